// mma, ldmatrix and cp.async in hand-written kernels. Their indices are the PTX manual's formulas, element by element.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

FritSimCounters take_counters() {
  FritSimCounters counters{};
  fritSimCounters(&counters);
  fritSimResetCounters();
  return counters;
}

// d = a b + c, with a[16][K], b[K][8] and c[16][8] given as floats and narrowed by NVIDIA's headers.
constexpr char kOneTile[] = R"(
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
typedef __half f16; typedef __nv_bfloat16 bf16; typedef __nv_fp8_e4m3 e4m3; typedef __nv_fp8_e5m2 e5m2;

template <class A, class B, int K>
void gather(const float* a, const float* b, unsigned* x, unsigned* y) {
  const int group = threadIdx.x >> 2, member = threadIdx.x % 4;
  A as[K / 2]; B bs[K / 4];
  for (int i = 0; i < K / 2; ++i) {
    int row, column;
    if (sizeof(A) == 2) row = i < 2 || (i >= 4 && i < 6) ? group : group + 8, column = member * 2 + (i & 1) + (i < 4 ? 0 : 8);
    else row = i < 4 || (i >= 8 && i < 12) ? group : group + 8, column = member * 4 + (i & 3) + (i < 8 ? 0 : 16);
    as[i] = A(a[row * K + column]);
  }
  for (int i = 0; i < K / 4; ++i) {
    const int row = sizeof(B) == 2 ? member * 2 + (i & 1) + (i < 2 ? 0 : 8) : member * 4 + (i & 3) + (i < 4 ? 0 : 16);
    bs[i] = B(b[row * 8 + group]);
  }
  memcpy(x, as, sizeof as), memcpy(y, bs, sizeof bs);
}

#define KERNEL(A, B, K, FRAGMENTS) \
  extern "C" __global__ void A##_##B##_##K(const float* a, const float* b, float* c) { \
    unsigned x[4] = {}, y[2] = {}; \
    gather<A, B, K>(a, b, x, y); \
    c += (threadIdx.x >> 2) * 8 + threadIdx.x % 4 * 2; \
    asm("mma.sync.aligned.m16n8k" #K ".row.col.f32." #A "." #B ".f32 {%0, %1, %2, %3}, " FRAGMENTS ", {%0, %1, %2, %3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[64]), "+f"(c[65]) \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1])); \
  }
#define SHORT "{%4, %5}, {%8}"
#define LONG "{%4, %5, %6, %7}, {%8, %9}"
KERNEL(f16, f16, 8, SHORT) KERNEL(f16, f16, 16, LONG) KERNEL(bf16, bf16, 8, SHORT) KERNEL(bf16, bf16, 16, LONG)
KERNEL(e4m3, e4m3, 32, LONG) KERNEL(e4m3, e5m2, 32, LONG) KERNEL(e5m2, e4m3, 32, LONG) KERNEL(e5m2, e5m2, 32, LONG)
KERNEL(e4m3, e5m2, 16, SHORT)
)";

class SimMma : public ::testing::Test {
 protected:
  using Floats = std::vector<float>;

  static const std::string& ptx() {
    static const std::string text = compile(kOneTile, 89);
    return text;
  }
  Floats multiply(const char* kernel, const Floats& a, const Floats& b, const Floats& c) const {
    const Buffer<float> left(a), right(b), sums(c);
    check(program.launch(kernel, {}, left.address(), right.address(), sums.address()));
    return sums.read();
  }

  const Program program{ptx(), 89};
};

TEST_F(SimMma, EveryShapeAndTypeMatchesAPlainLoop) {
  std::mt19937 random(1);
  const auto draw = [&](size_t count) {  // exact in every type, as are the sums
    Floats values(count);
    for (float& value : values) value = static_cast<float>(static_cast<int>(random() % 15) - 7) / 4;
    return values;
  };
  for (const std::string kernel : {"f16_f16_8", "f16_f16_16", "bf16_bf16_8", "bf16_bf16_16", "e4m3_e4m3_32",
                                   "e4m3_e5m2_32", "e5m2_e4m3_32", "e5m2_e5m2_32", "e4m3_e5m2_16"}) {
    const size_t depth = std::stoul(kernel.substr(kernel.rfind('_') + 1));
    const Floats a = draw(16 * depth), b = draw(depth * 8), c = draw(128);
    Floats expected = c;
    for (size_t at = 0; at < expected.size(); ++at) {
      for (size_t k = 0; k < depth; ++k) expected[at] += a[at / 8 * depth + k] * b[k * 8 + at % 8];
    }
    take_counters();
    EXPECT_EQ(multiply(kernel.c_str(), a, b, c), expected) << kernel;
    const FritSimCounters counters = take_counters();
    EXPECT_EQ(counters.shuffles, 0U);
    EXPECT_EQ(counters.matrix_multiplies, expected.size() * depth);
  }
}

TEST_F(SimMma, SpecialValuesStayInTheirRowAndSumsRoundTowardZero) {
  Floats a(256), b(128), c(128);
  b[0] = 0x1p-13F, b[1] = 0x1p100F;
  a[0] = INFINITY, a[16] = -0x1p-13F, a[32] = 0x1p100F, a[48] = 0x1p-130F;
  c[8] = 1;
  const Floats d = multiply("bf16_bf16_16", a, b, c);
  EXPECT_EQ(d[0], INFINITY);
  EXPECT_TRUE(std::isnan(d[2]));
  EXPECT_EQ(d[8], 1 - 0x1p-24F);
  EXPECT_EQ(d[10], 0);
  EXPECT_EQ(d[17], INFINITY);
  EXPECT_EQ(d[25], 0x1p-30F);
}

TEST(SimMmaOfIntegers, WrapsOrSaturates) {
  const Program program(compile(R"(
    extern "C" __global__ void k(const unsigned* a, const unsigned* b, int* c) {
      const int lane = threadIdx.x;  // a is [8][16] and b is [8][16], so a lane's four bytes are its word
      asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+r"(c[2 * lane]), "+r"(c[2 * lane + 1]) : "r"(a[lane]), "r"(b[lane]));
      asm("mma.sync.aligned.m8n8k16.row.col.satfinite.s32.s8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
          : "+r"(c[64 + 2 * lane]), "+r"(c[64 + 2 * lane + 1]) : "r"(a[lane]), "r"(b[lane]));
    })",
                                75),
                        75);
  std::mt19937 random(1);
  std::vector<int8_t> a(128);
  std::vector<uint8_t> b(128);
  for (int i = 0; i < 128; ++i) a[i] = static_cast<int8_t>(random()), b[i] = static_cast<uint8_t>(random());
  const Buffer<int8_t> left(a);
  const Buffer<uint8_t> right(b);
  const Buffer<int> sums(std::vector(128, INT32_MAX));
  check(program.launch("k", {}, left.address(), right.address(), sums.address()));
  std::vector<int> expected(128);
  for (int at = 0; at < 64; ++at) {
    int64_t sum = INT32_MAX;
    for (int k = 0; k < 16; ++k) sum += a[at / 8 * 16 + k] * b[at % 8 * 16 + k];
    expected[at] = static_cast<int>(sum);
    expected[64 + at] = static_cast<int>(std::min<int64_t>(sum, INT32_MAX));
  }
  EXPECT_EQ(sums.read(), expected);
}

TEST(SimMatrixPtx, EachFormNeedsItsTarget) {
  struct Form {
    const char* instruction;
    int capability;
    const char* refusal;  // empty if it loads
  };
  const Form forms[] = {
      {"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {r,r,r,r}, {r,r}, {r}, {r,r,r,r}", 75, ""},
      {"mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {r,r,r,r}, {r,r}, {r}, {r,r,r,r}", 75, "needs sm_80"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 75, "needs sm_80"},
      {"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 86, "sm_89"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.bf16.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 90, "cannot mix"},
      {"mma.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 90, "this shape"},
      {"mma.sync.aligned.m16n8k8.col.row.f32.f16.f16.f32 {r,r,r,r}, {r,r}, {r}, {r,r,r,r}", 90, ".row.col"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {r,r,r,r}, {r,r}, {r}, {r,r,r,r}", 90, "wrong length"},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [r]", 75, ""},
      {"ldmatrix.sync.aligned.m8n8.x1.global.b16 {r}, [w]", 90, "only on shared"},
      {"cp.async.cg.shared.global [r], [w], 16", 75, "needs sm_80"},
      {"cp.async.cg.shared::cta.global.L2::cache_hint.L2::128B [r], [w], 16, r, w", 80, ""},
      {"cp.async.cg.shared.global [r], [w], 8", 80, "copies 16 bytes"},
      {"cp.async.ca.global.shared [w], [r], 8", 80, "from .global to .shared"},
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 75, "needs sm_80"},
      {"mma.sync.aligned.m16n8k32.row.col.s32.s8.e4m3.s32 {r,r,r,r}, {r,r,r,r}, {r,r}, {r,r,r,r}", 90, "cannot mix"},
      {"wgmma.fence.sync.aligned", 90, "needs sm_90a"},
      {"mapa.shared::cluster.u32 r, r, 1", 89, "needs sm_90"},
      {"mbarrier.init.shared::cluster.b64 [r], 1", 90, "block's own"},
      {"cp.async.bulk.global.global.bulk_group [w], [w], 16", 90, "between these spaces"},
      {"cp.async.wait_group r", 80, "needs a constant"},
  };
  use_device(90);
  for (const Form& form : forms) {
    const std::string ptx = ".version 8.8\n.target sm_" + std::to_string(form.capability) +
                            "\n.address_size 64\n.visible .entry k() { .reg .b32 r; .reg .b64 w;\n" + form.instruction +
                            ";}";
    CUmodule module = nullptr;
    const std::string error = cuModuleLoadData(&module, ptx.c_str()) == CUDA_SUCCESS ? "" : fritSimLastError();
    if (module != nullptr) cuModuleUnload(module);
    EXPECT_EQ(error.empty(), *form.refusal == 0) << form.instruction << ": " << error;
    EXPECT_NE(error.find(form.refusal), std::string::npos) << error;
  }
}

// Each kernel runs as one block of 64 threads on 1024 bytes. Where it plants a fault, `wrong` = 1 turns that on.
constexpr char kMoves[] = R"(
#define KERNEL(name) extern "C" __global__ void name(uint4* p, int wrong)
#define T (int)threadIdx.x
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define COMMIT ASM("cp.async.commit_group;" ::)
#define WAIT(n) ASM("cp.async.wait_group " #n ";" ::)
#define WAIT_ALL ASM("cp.async.wait_all;" ::)
__shared__ uint4 tile[256];
unsigned shared(const void* at) { return __cvta_generic_to_shared(at); }
// Half h of row i holds 8 * i + h.
uint4 numbered(unsigned i) { const unsigned x = 8 * i * 0x10001 + 0x10000; return {x, x + 0x20002, x + 0x40004, x + 0x60006}; }
void fill() { for (int i = T; i < 256; i += 64) tile[i] = numbered(i); __syncthreads(); }
uint4 load4(unsigned at) {
  uint4 v;
  ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(at));
  return v;
}

KERNEL(rows) { fill(); p[T] = load4(shared(&tile[T % 32 * wrong])); }
KERNEL(columns) {
  fill();
  ASM("ldmatrix.sync.aligned.m8n8.x4.trans.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(p[T].x), "=r"(p[T].y), "=r"(p[T].z), "=r"(p[T].w) : "l"(&tile[T % 32]));
}
KERNEL(unused_lanes) {
  fill();
  ASM("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(p[T].x) : "r"(shared(&tile[T % 32 < 8 ? 0 : 256 * wrong])));
}
KERNEL(misaligned_row) { fill(); p[T] = load4(shared(&tile[T]) + 8 * wrong); }
KERNEL(row_past_end) { fill(); p[T] = load4(shared(&tile[192 + T + wrong])); }
KERNEL(unwritten_row) { if (T >= wrong) tile[T] = p[T]; __syncthreads(); p[T] = load4(shared(&tile[T])); }
KERNEL(racing_row) { tile[T] = p[T]; if (!wrong) __syncthreads(); p[T] = load4(shared(&tile[T % 32])); }
KERNEL(half_a_warp) { fill(); if (T < 64 - 16 * wrong) p[T] = load4(shared(&tile[T])); }

#if __CUDA_ARCH__ >= 800
void copy(void* to, const void* from, int bytes = 16) {
  ASM("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared(to)), "l"(from), "r"(bytes));
}
KERNEL(short_sources) { fill(); copy(&tile[T], T < 16 ? &p[T] : nullptr, T < 16 ? T + 1 : 0); WAIT_ALL; p[T] = tile[T]; }
KERNEL(narrow_copies) {
  ASM("cp.async.ca.shared.global [%0], [%1 + 8], 8;" :: "r"(shared(&tile[T])), "l"(&p[T]));
  ASM("cp.async.ca.shared.global [%0 + 8], [%1], 4;" :: "r"(shared(&tile[T])), "l"(&p[T]));
  ASM("{ .reg .pred odd; setp.ne.s32 odd, %2, 0; cp.async.ca.shared.global [%0 + 12], [%1 + 4], 4, odd; }"
      :: "r"(shared(&tile[T])), "l"(&p[T]), "r"(T % 2));
  WAIT_ALL;
  p[T] = tile[T];
}
KERNEL(read_before_wait) { copy(&tile[T], &p[T]); COMMIT; if (!wrong) WAIT(0); __syncthreads(); p[T].x = tile[T].y; }
KERNEL(write_before_wait) { copy(&tile[T], &p[T]); if (!wrong) WAIT_ALL; __syncthreads(); tile[T].z = 0; }
KERNEL(copy_before_wait) { copy(&tile[T], &p[T]); if (!wrong) WAIT_ALL; copy(&tile[T], &p[T]); }
KERNEL(never_committed) { copy(&tile[T], &p[T]); if (!wrong) COMMIT; WAIT(0); p[T] = tile[T]; }
KERNEL(latest_group) {
  copy(&tile[T], &p[T]); COMMIT; copy(&tile[64 + T], &p[T]); COMMIT; COMMIT;
  WAIT(2);
  p[T] = tile[64 * wrong + T];
}
KERNEL(barrier_before_wait) {
  copy(&tile[T], &p[T]);
  __syncthreads();
  WAIT_ALL;
  if (!wrong) __syncthreads();
  if (T >= 32) p[T] = tile[T - 32];
}
KERNEL(lanes_copy) { copy(&tile[T], &p[T]); __syncwarp(); WAIT_ALL; if (!wrong) __syncwarp(); p[T] = tile[T ^ 1]; }
KERNEL(refill_too_soon) { fill(); p[T] = tile[T % 32]; if (!wrong) __syncthreads(); if (T >= 32) copy(&tile[T - 32], &p[T]); }
KERNEL(source_changes) { copy(&tile[T], &p[T]); if (wrong) ++p[T].x; WAIT_ALL; }
KERNEL(source_past_end) { copy(&tile[T], &p[T + 1], T < 63 ? 16 : wrong); }
KERNEL(source_too_long) { copy(&tile[T], &p[0], 16 + wrong); }
KERNEL(misaligned_source) { copy(&tile[T], &p[0].x + wrong); }
KERNEL(misaligned_copy) { copy(&tile[T].x + wrong, &p[T]); }
#endif
)";

class SimMoves : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(kMoves, 80);
    return text;
  }
  template <class T>
  std::vector<T> run(const char* kernel, int argument = 0) const {
    std::vector<T> numbers(1024 / sizeof(T));
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<T>(i | 1 << (8 * sizeof(T) - 1));
    const Buffer<T> data(numbers);
    take_counters();
    check(program.launch(kernel, {1, 64}, data.address(), argument));
    return data.read();
  }

  const Program program{ptx(), 80};
};

TEST_F(SimMoves, FourMatricesByRowsAndByColumns) {
  const std::vector<uint16_t> rows = run<uint16_t>("rows", 1), columns = run<uint16_t>("columns");
  for (int at = 0; at < 256; ++at) {
    const int lane = at / 8, matrix = at / 2 % 4, place = lane % 4 * 2 + at % 2;
    EXPECT_EQ(rows[at], 64 * matrix + 8 * (lane / 4) + place);
    EXPECT_EQ(columns[at], 64 * matrix + 8 * place + lane / 4);
  }
}

TEST_F(SimMoves, BankConflictsAreCountedForEachMatrix) {
  // Rows 16 * stride bytes apart; two warps load four matrices each.
  for (const auto& [stride, passes] : {std::pair{0, 1}, {1, 1}, {2, 2}, {3, 1}, {4, 4}, {8, 8}}) {
    run<uint16_t>("rows", stride);
    EXPECT_EQ(take_counters().bank_conflicts, 8U * (passes - 1)) << stride;
  }
}

TEST_F(SimMoves, AShortSourceIsPaddedWithZerosAndOnlyItIsTraffic) {
  const std::vector<uint8_t> bytes = run<uint8_t>("short_sources");
  for (int at = 0; at < 1024; ++at) EXPECT_EQ(bytes[at], at < 256 && at % 16 <= at / 16 ? at | 0x80 : 0) << at;
  EXPECT_EQ(take_counters().sectors_loaded, 8U);
}

TEST_F(SimMoves, NarrowCopiesAndAnIgnoredSource) {
  const std::vector<uint16_t> halves = run<uint16_t>("narrow_copies");
  for (int at = 0; at < 512; ++at) EXPECT_EQ(halves[at], at % 16 >= 14 ? 0 : (at ^ 4) | 0x8000) << at;
}

TEST_F(SimMoves, EachFaultIsCaught) {
  struct Plant {
    const char* kernel;
    CUresult code;
    const char* words;
  };
  const Plant plants[] = {
      {"misaligned_row", CUDA_ERROR_MISALIGNED_ADDRESS, "a matrix row"},
      {"row_past_end", CUDA_ERROR_ILLEGAL_ADDRESS, "16-byte shared read"},
      {"unwritten_row", CUDA_ERROR_LAUNCH_FAILED, "unwritten shared memory"},
      {"racing_row", CUDA_ERROR_LAUNCH_FAILED, "another warp wrote"},
      {"half_a_warp", CUDA_ERROR_ILLEGAL_INSTRUCTION, "the whole warp"},
      {"read_before_wait", CUDA_ERROR_LAUNCH_FAILED, "copy in flight: 4-byte shared read"},
      {"write_before_wait", CUDA_ERROR_LAUNCH_FAILED, "copy in flight: 4-byte shared write"},
      {"copy_before_wait", CUDA_ERROR_LAUNCH_FAILED, "copy in flight: 16-byte shared write"},
      {"never_committed", CUDA_ERROR_LAUNCH_FAILED, "has not waited"},
      {"latest_group", CUDA_ERROR_LAUNCH_FAILED, "has not waited"},
      {"barrier_before_wait", CUDA_ERROR_LAUNCH_FAILED, "another warp wrote"},
      {"lanes_copy", CUDA_ERROR_LAUNCH_FAILED, "no __syncwarp"},
      {"refill_too_soon", CUDA_ERROR_LAUNCH_FAILED, "another warp read"},
      {"source_changes", CUDA_ERROR_LAUNCH_FAILED, "the source of a cp.async changed"},
      {"source_past_end", CUDA_ERROR_ILLEGAL_ADDRESS, "1-byte global read"},
      {"source_too_long", CUDA_ERROR_ILLEGAL_INSTRUCTION, "exceeds its copy size"},
      {"misaligned_source", CUDA_ERROR_MISALIGNED_ADDRESS, "cp.async from"},
      {"misaligned_copy", CUDA_ERROR_MISALIGNED_ADDRESS, "cp.async to"},
  };
  const Buffer<int> data(256);
  for (const Plant& plant : plants) {
    SCOPED_TRACE(plant.kernel);
    EXPECT_EQ(program.launch(plant.kernel, {1, 64}, data.address(), 0), CUDA_SUCCESS) << fritSimLastError();
    EXPECT_EQ(program.launch(plant.kernel, {1, 64}, data.address(), 1), plant.code);
    EXPECT_NE(std::string(fritSimLastError()).find(plant.words), std::string::npos) << fritSimLastError();
  }
}

TEST_F(SimMoves, OnlySm75NeedsAddressesFromUnusedLanes) {
  EXPECT_NO_THROW(run<uint16_t>("unused_lanes", 1));
  const Program turing(compile(kMoves, 75), 75);
  const Buffer<int> data(256);
  EXPECT_EQ(turing.launch("unused_lanes", {1, 64}, data.address(), 0), CUDA_SUCCESS);
  EXPECT_EQ(turing.launch("unused_lanes", {1, 64}, data.address(), 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace
}  // namespace frit::sim::testing
