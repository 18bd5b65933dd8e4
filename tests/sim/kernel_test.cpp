// Correct kernels: they must give the right answers, raise no fault, and be counted rightly.
#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

constexpr char kSource[] = R"(
#define KERNEL extern "C" __global__ void
#define T (int)threadIdx.x
extern __shared__ int dynamic[];

KERNEL block_sums(const int* in, int* out) {
  __shared__ int partial[32];
  int v = in[blockIdx.x * blockDim.x + T];
  for (int step = 16; step > 0; step /= 2) v += __shfl_xor_sync(~0u, v, step);
  if (T % 32 == 0) partial[T / 32] = v;
  __syncthreads();
  if (T >= 32) return;
  v = __reduce_add_sync(~0u, T < blockDim.x / 32 ? partial[T] : 0);
  if (T == 0) out[blockIdx.x] = v;
}

KERNEL collectives(int* out) {
  int* row = out + T * 10;
  row[0] = __shfl_up_sync(~0u, T, 3, 8);
  row[1] = __shfl_down_sync(~0u, T, 3, 16);
  row[2] = __shfl_sync(~0u, T, 5, 4);
  row[3] = __ballot_sync(~0u, T % 4 == 0);
  row[4] = __all_sync(~0u, T < 40) + 2 * __any_sync(~0u, T == 40);
  row[5] = __match_any_sync(~0u, T / 8);
  row[6] = __reduce_min_sync(0xffu << (T & 24), 3 - T);
  row[7] = __syncthreads_count(T % 3 == 0);
  row[8] = __syncthreads_or(T == 63) + 2 * __syncthreads_and(T != 63);
  if (T & 1) row[9] = __shfl_xor_sync(0xaaaaaaaa, T, 2);
}

KERNEL collatz(int* out) {
  int steps = 0;
  for (int n = T + 1; n != 1; ++steps) {
    if (__builtin_expect(n & 1, 0)) { n = 3 * n + 1; out[64 + T] = n; } else n /= 2;
  }
  out[T] = steps;
  out[32 + T] = __activemask();
}

struct Record { short table[6]; char tag; double weight; };
__constant__ int kPrimes[4] = {2, 3, 5, 7};
__device__ int squares[4] = {0, 1, 4, 9};
__device__ const int* upper_squares = squares + 2;
__noinline__ int through(const int* p, int i) { return i < 0 ? -1 : p[i]; }
__noinline__ Record retag(Record r, int i) { r.tag += r.table[i] + through(kPrimes, 0); return r; }
KERNEL spaces(bool flag, Record record, const __grid_constant__ int4 quad, int* out) {
  int local[8];
  for (int i = 0; i < 8; ++i) local[i] = i * T;
  dynamic[T] = 100 + T;
  __syncwarp();
  int* row = out + T * 6;
  row[0] = record.table[T % 6] + record.weight + flag;
  row[1] = through(local, T % 8) + through(local, -T - 1);
  row[2] = through(dynamic, 31 - T);
  row[3] = kPrimes[T % 4] + upper_squares[T % 2];
  row[4] = retag(record, T % 6).tag;
  row[5] = through(&quad.x, T % 4);
}

KERNEL histogram(int* bins, float* total) {
  __shared__ int counts[4];
  if (T < 4) counts[T] = 0;
  __syncthreads();
  atomicAdd(&counts[T % 4], 1);
  __syncthreads();
  if (T < 4) atomicAdd(&bins[T], counts[T]);
  atomicMax(&bins[4], T - 5);
  atomicCAS(&bins[5], 0, 77);
  atomicAdd(total, 0.5f);
}

KERNEL last_block_sums(int* parts, unsigned* tickets, int* out) {
  parts[blockIdx.x] = blockIdx.x;
  __threadfence();
  if (atomicInc(tickets, gridDim.x - 1) != gridDim.x - 1) return;
  int sum = 0;
  for (int i = 0; i < gridDim.x; ++i) sum += parts[i];
  *out = sum;
}

KERNEL coordinates(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block * 100 + lane;
}

KERNEL strided_copy(const int4* in, int4* out, int stride) {
  int4 v;
  asm("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(in + T * stride));
  __stcs(out + T, v);
}

KERNEL strided_shared(int* out, int stride) {
  dynamic[T * stride] = 1;
  __syncthreads();
  out[T] = dynamic[0];
}
)";

class SimKernel : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(kSource);
    return text;
  }
  static FritSimCounters counters() {
    FritSimCounters result{};
    fritSimCounters(&result);
    return result;
  }
  static std::vector<int> iota(size_t size) {
    std::vector<int> values(size);
    std::iota(values.begin(), values.end(), 0);
    return values;
  }
  void SetUp() override { fritSimResetCounters(); }

  const Program program{ptx()};
};

TEST_F(SimKernel, ReducesAcrossLanesAndWarps) {
  const Buffer<int> in(iota(512));
  const Buffer<int> out(2);
  check(program.launch("block_sums", {2, 256}, in.address(), out.address()));
  EXPECT_EQ(out.read(), (std::vector{255 * 128, 255 * 128 + 65536}));
  EXPECT_EQ(counters().launches, 1U);
  EXPECT_EQ(counters().barriers, 2U * 8);
  EXPECT_EQ(counters().shuffles, 2U * (8 * 5 + 1));
}

TEST_F(SimKernel, Collectives) {
  const Buffer<int> out(640);
  check(program.launch("collectives", {1, 64}, out.address()));
  std::vector<int> expected;
  for (int t = 0; t < 64; ++t) {
    expected.insert(expected.end(),
                    {t % 8 < 3 ? t : t - 3, t % 16 > 12 ? t : t + 3, t / 4 * 4 + 1, 0x11111111, t < 32 ? 1 : 2,
                     static_cast<int>(0xffU << (t & 24)), 3 - (t | 7), 22, 1, t % 2 == 1 ? t ^ 2 : -1});
  }
  EXPECT_EQ(out.read(), expected);
}

TEST_F(SimKernel, LanesMeetAgainAfterADivergentLoop) {
  const Buffer<int> out(96);
  check(cuMemsetD8(out.address(), 0, 96 * sizeof(int)));
  check(program.launch("collatz", {}, out.address()));
  const std::vector<int> result = out.read();
  EXPECT_EQ(std::vector(&result[0], &result[10]), (std::vector{0, 1, 7, 2, 5, 8, 16, 3, 19, 6}));
  EXPECT_EQ(result[26], 111);
  EXPECT_EQ(std::vector(&result[32], &result[64]), std::vector(32, -1));
}

TEST_F(SimKernel, EveryStateSpaceAndCalls) {
  struct Record {
    short table[6];
    char tag;
    double weight;
  };
  const Buffer<int> out(192);
  check(program.launch("spaces", {1, 32, 128}, true, Record{{0, -1, -2, -3, -4, -5}, 40, 8.0}, std::array{9, 8, 7, 6},
                       out.address()));
  std::vector<int> expected;
  for (int t = 0; t < 32; ++t) {
    expected.insert(expected.end(),
                    {9 - t % 6, t % 8 * t - 1, 131 - t, std::array{6, 12, 9, 16}[t % 4], 42 - t % 6, 9 - t % 4});
  }
  EXPECT_EQ(out.read(), expected);
  EXPECT_GT(counters().local_accesses, 0U);
}

TEST_F(SimKernel, AtomicsDoNotRace) {
  const Buffer<int> bins(std::vector(6, 0));
  const Buffer<float> total(std::vector{0.0F});
  check(program.launch("histogram", {3, 66}, bins.address(), total.address()));
  EXPECT_EQ(bins.read(), (std::vector{51, 51, 48, 48, 60, 77}));
  EXPECT_EQ(total.read()[0], 99);
}

TEST_F(SimKernel, AFenceAndAnAtomicOrderBlocks) {
  const Buffer<int> parts(5);
  const Buffer<unsigned> tickets(std::vector{0U});
  const Buffer<int> out(1);
  check(program.launch("last_block_sums", {5, 1}, parts.address(), tickets.address(), out.address()));
  EXPECT_EQ(out.read()[0], 10);
  EXPECT_EQ(tickets.read()[0], 0U);
}

TEST_F(SimKernel, ThreeDimensions) {
  const Buffer<int> out(24 * 60);
  CUdeviceptr address = out.address();
  void* parameters[] = {&address};
  check(cuLaunchKernel(program.function("coordinates"), 2, 3, 4, 5, 4, 3, 0, nullptr, parameters, nullptr));
  std::vector<int> expected = iota(24 * 60);
  for (int& i : expected) i = i / 60 * 100 + i % 60 % 32;
  EXPECT_EQ(out.read(), expected);
}

TEST_F(SimKernel, CountsSectors) {
  for (const auto& [stride, sectors] : {std::pair{0, 1U}, {1, 16U}, {2, 32U}, {4, 32U}}) {
    const Buffer<int> in(iota(512));
    const Buffer<int> out(128);
    fritSimResetCounters();
    check(program.launch("strided_copy", {}, in.address(), out.address(), stride));
    EXPECT_EQ(out.read()[7], stride * 4 + 3);
    EXPECT_EQ(counters().sectors_loaded, sectors);
    EXPECT_EQ(counters().sectors_stored, 16U);
    EXPECT_EQ(counters().thread_instructions, 32 * counters().warp_instructions);
    uint64_t loaded = 0;
    uint64_t stored = 0;
    ASSERT_EQ(fritSimTraffic(reinterpret_cast<void*>(in.address() + 100), &loaded, &stored), 0);
    EXPECT_EQ(loaded, sectors * 32);
    EXPECT_EQ(stored, 0U);
  }
}

TEST_F(SimKernel, CountsBankConflicts) {
  const Buffer<int> out(32);
  for (const auto& [stride, conflicts] : {std::pair{0, 0U}, {1, 0U}, {2, 1U}, {32, 31U}, {33, 0U}}) {
    fritSimResetCounters();
    check(program.launch("strided_shared", {1, 32, 8192}, out.address(), stride));
    EXPECT_EQ(counters().bank_conflicts, conflicts) << stride;
  }
}

TEST(SimMatrices, StoreAndLoadWithATranspose) {
  const Program program(compile(R"(
    extern "C" __global__ void k(unsigned* out) {
      __shared__ alignas(16) unsigned short tile[16][8];
      const unsigned lane = threadIdx.x, row = __cvta_generic_to_shared(tile[lane % 16]);
      unsigned a = 2 * lane | (2 * lane + 1) << 16, b = a + 0x400040;
      asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(a), "r"(b) : "memory");
      __syncwarp();
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(row));
      out[lane] = tile[lane / 2][5], out[32 + lane] = a, out[64 + lane] = b;
    })"));
  const Buffer<unsigned> out(96);
  check(program.launch("k", {}, out.address()));
  const std::vector<unsigned> values = out.read();
  for (unsigned lane = 0; lane < 32; ++lane) {
    const unsigned first = 8 * (lane % 4 * 2) + lane / 4;  // each half holds its own position in the tile
    EXPECT_EQ(values[lane], 8 * (lane / 2) + 5);
    EXPECT_EQ(values[32 + lane], first | (first + 8) << 16);
    EXPECT_EQ(values[64 + lane], (first + 64) | (first + 72) << 16);
  }
}

}  // namespace
}  // namespace frit::sim::testing
