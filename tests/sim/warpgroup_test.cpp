// wgmma and setmaxnreg in hand-written kernels. Shared layouts are the PTX manual's canonical ones.
#include <random>

#include "tests/sim/hopper.h"

namespace frit::sim::testing {
namespace {

constexpr char kSource[] = R"(
#define KERNEL(name) extern "C" __global__ void name(float* p, int wrong)
#define D "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
extern __shared__ __align__(1024) uint4 memory[];
__shared__ u64 full, empty;  // puts the dynamic memory at an offset
void fence() { PTX("wgmma.fence.sync.aligned;" ::); }
void commit() { PTX("wgmma.commit_group.sync.aligned;" ::); }
template <int N> void wait(float* d) { PTX("wgmma.wait_group.sync.aligned %4;" : D : "n"(N)); }
u64 describe(const void* start, u64 rest = 8 << 16 | 16ull << 32) { return (at(start) & 0x3ffff) >> 4 | rest; }
void product(float* d, u64 a, u64 b) {
  PTX("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;" : D : "l"(a), "l"(b));
}
void fill(unsigned word) { for (int i = T; i < 256; i += 128) memory[i] = {word, word, word, word}; }

// p = -(a b), from an image of shared memory with A at 0 and B at 8 KiB.
template <int TRANSPOSED> void one_tile(const uint4* image, u64 rest, float* p) {
  if (T == 0) init(&full, 1), expect(&full, 16384), bulk_load(memory, image, 16384, &full);
  __syncthreads();
  wait(&full, 0);
  float d[8];
  fence();
  PTX("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 0, -1, 1, %10, %10;"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]), "=f"(d[4]), "=f"(d[5]), "=f"(d[6]), "=f"(d[7])
      : "l"(describe(memory, rest)), "l"(describe(memory + 512, rest)), "n"(TRANSPOSED));
  commit();
  wait<0>(d);
  for (int i = 0; i < 8; ++i) p[(T / 32 * 16 + T % 32 / 4 + i / 2 % 2 * 8) * 16 + i / 4 * 8 + T % 4 * 2 + i % 2] = d[i];
}
extern "C" __global__ void depth_major(const uint4* image, u64 rest, float* p) { one_tile<0>(image, rest, p); }
extern "C" __global__ void transposed(const uint4* image, u64 rest, float* p) { one_tile<1>(image, rest, p); }

KERNEL(ones) {
  fill(0x3f803f80);
  if (wrong != 1) proxy_fence();
  if (wrong != 2) __syncthreads();
  float d[4] = {p[512], p[513], p[514], p[515]};
  const u64 a = describe(memory);
  const u64 b = wrong == 3 ? describe(memory + 8, 1ull << 62) : wrong == 4 ? describe(memory + 1020) : a + (wrong == 5) * T;
  if (wrong == 6 && T >= 96) return;
  PTX("" : D :);
  if (wrong != 7) fence();
  product(d, a, b);
  product(d, a, b);
  if (wrong != 8) commit();
  if (wrong == 9) { __syncthreads(); fill(0); }
  if (wrong == 10) wait<1>(d); else wait<0>(d);
  p[T] = d[0] + d[3];
}
KERNEL(from_registers) {
  fill(0x38383838);
  proxy_fence();
  __syncthreads();
  float d[4] = {p[512], p[512], p[512], p[512]};
  unsigned a = __float_as_uint(p[513]);
#pragma unroll 1
  for (int i = 0; i <= wrong; ++i) {
    PTX("or.b32 %4, %4, 8;" : D, "+r"(a) :);
    fence();
    PTX("wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1;"
        : D, "+r"(a) : "l"(describe(memory)));
    commit();
  }
  wait<0>(d);
  p[T] = d[0];
}

// A producer feeds four tiles to a consumer, one thread of which releases each.
extern "C" __global__ void __launch_bounds__(384, 1) specialised(float* p, int wrong) {
  if (T == 0) init(&full, 1), init(&empty, 1);
  __syncthreads();
  if (T >= 128) {
    if (wrong == 1) PTX("setmaxnreg.dec.sync.aligned.u32 160;" ::); else PTX("setmaxnreg.dec.sync.aligned.u32 40;" ::);
    for (int i = 0; T == 128 && i < 4; ++i) wait(&empty, i % 2 ^ 1), expect(&full, 2048), bulk_load(memory, p + 1024, 2048, &full);
    return;
  }
  PTX("setmaxnreg.inc.sync.aligned.u32 232;" ::);
  float d[4] = {};
  for (int i = 0; i < 4; ++i) {
    wait(&full, i % 2);
    fence();
    product(d, describe(memory), describe(memory));
    commit();
    if (wrong == 2 && T == 0) arrive(&empty);
    wait<0>(d);
    if (wrong != 2 && T == 0) arrive(&empty);
  }
  p[T] = d[0];
}

// Two warpgroups take turns, each waiting at its own barrier and arriving at the other's. A turn appends a digit.
KERNEL(in_turns) {
  const int group = T / 128;
  unsigned* digits = &memory[T % 128].x;
  if (group == 1) { *digits = 0; PTX("bar.arrive 1, 256;" ::); }
  for (int i = 0; i < 3; ++i) {
    PTX("bar.sync %0, 256;" :: "r"(1 + group));
    if (wrong == 1) PTX("bar.arrive %0, 256;" :: "r"(2 - group));
    *digits = *digits * 10 + 1 + group;
    if (wrong != 1 && (wrong != 2 || i != 1)) PTX("bar.arrive %0, 256;" :: "r"(2 - group));
  }
  if (group == 1) p[T - 128] = *digits;
}
)";

class SimWarpgroup : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(std::string(kHopperPrelude) + kSource, 90, true);
    return text;
  }
  static constexpr Shape kGroup{1, 128, 16384};
  static constexpr Shape kThreeGroups{2, 384, 2048};

  const Program program{ptx()};
};

TEST_F(SimWarpgroup, EveryCanonicalLayoutMatchesAPlainLoop) {
  std::mt19937 random(1);
  for (const bool transposed : {false, true}) {
    for (const uint64_t mode : {0, 1, 2, 3}) {
      // In elements, of which a chunk has 8. `across` chunks make one row of the swizzle.
      const int across = mode == 0 ? 1 : 16 >> mode;
      const int leading = mode == 0 ? 1024 : 128 * across, stride = mode == 0 ? 128 : 64 * across;
      const auto place = [&](int mn, int k) {
        const int plain =
            !transposed ? mn % 8 * 8 * across + mn / 8 * stride + k % 8 + k / 8 * (mode == 0 ? leading : 8)
            : mode == 0 ? mn % 8 + mn / 8 * stride + k % 8 * 8 + k / 8 * leading
                        : mn % (8 * across) + mn / (8 * across) * leading + k % 8 * 8 * across + k / 8 * stride;
        return plain ^ (plain / 64 % across * 8);
      };
      std::vector<uint16_t> image(8192, 0xffff);
      std::vector<float> values(80 * 16), expected(64 * 16);  // A's 64 rows, then B's 16 columns
      for (int i = 0; i < 80 * 16; ++i) {
        values[i] = static_cast<float>(random() % 15) - 7;
        image[i / 1024 * 4096 + place(i % 1024 / 16, i % 16)] = bits(values[i]) >> 16;
      }
      for (int at = 0; at < 64 * 16; ++at) {
        for (int k = 0; k < 16; ++k) expected[at] -= values[at / 16 * 16 + k] * values[1024 + at % 16 * 16 + k];
      }
      const Buffer<uint16_t> in(image);
      const Buffer<float> out(expected.size());
      const uint64_t rest =
          mode << 62 | static_cast<uint64_t>(stride / 8) << 32 | static_cast<uint64_t>(leading / 8) << 16;
      check(program.launch(transposed ? "transposed" : "depth_major", kGroup, in.address(), rest, out.address()));
      EXPECT_EQ(out.read(), expected) << transposed << " " << mode;
    }
  }
}

TEST_F(SimWarpgroup, Fp8SumsKeep14Bits) {
  for (const auto& [start, sum] : {std::pair{0x1p18F, 0x1p18F + 32}, {0x1p19F, 0x1p19F}}) {
    std::vector<float> values(514, start);
    values[513] = as<float>(0x38383838);  // four ones
    const Buffer<float> data(values);
    check(program.launch("from_registers", kGroup, data.address(), 0));
    EXPECT_EQ(data.read()[77], sum);
  }
}

TEST_F(SimWarpgroup, AProducerFeedsAConsumer) {
  const Buffer<float> data(std::vector(2048, as<float>(0x40004000)));  // pairs of twos
  check(program.launch("specialised", kThreeGroups, data.address(), 0));
  EXPECT_EQ(data.read()[100], 4 * 16 * 4);
  expect_caught(program, kThreeGroups,
                {{"specialised", 1, "more registers than the others give up", CUDA_ERROR_LAUNCH_TIMEOUT},
                 {"specialised", 2, "shared write"}},
                data.address());
}

TEST_F(SimWarpgroup, TwoGroupsTakeTurnsAtBarriersThatARegisterNames) {
  const Shape two_groups{1, 256, 2048};
  const Buffer<float> data(128);
  check(program.launch("in_turns", two_groups, data.address(), 0));
  EXPECT_EQ(data.read(), std::vector(128, 121212.0F));
  expect_caught(program, two_groups,
                {{"in_turns", 1, "shared race"}, {"in_turns", 2, "divergent barrier", CUDA_ERROR_ILLEGAL_INSTRUCTION}},
                data.address());
}

TEST_F(SimWarpgroup, AProductCountsOnceForItsFourWarps) {
  const Buffer<float> data(std::vector(1024, 1.0F));
  fritSimResetCounters();
  check(program.launch("ones", kGroup, data.address(), 0));
  EXPECT_EQ(fritSimMatrixMultiplies(), 2U * 64 * 8 * 16);
  check(program.launch("from_registers", kGroup, data.address(), 0));
  EXPECT_EQ(fritSimMatrixMultiplies(), 2U * 64 * 8 * 16 + 64 * 8 * 32);
}

TEST_F(SimWarpgroup, Faults) {
  const Buffer<float> data(std::vector(1024, 1.0F));
  check(program.launch("ones", kGroup, data.address(), 0));
  EXPECT_EQ(data.read()[127], 2 * (1 + 2 * 16));
  expect_caught(program, kGroup,
                {{"ones", 1, "missing proxy fence"},
                 {"ones", 2, "shared race"},
                 {"ones", 3, "whose swizzle repeats every 1024", CUDA_ERROR_MISALIGNED_ADDRESS},
                 {"ones", 4, "unwritten shared memory"},
                 {"ones", 5, "different operands", CUDA_ERROR_ILLEGAL_INSTRUCTION},
                 {"ones", 6, "divergent warpgroup", CUDA_ERROR_ILLEGAL_INSTRUCTION},
                 {"ones", 7, "missing wgmma.fence"},
                 {"ones", 8, "wgmma in flight"},
                 {"ones", 9, "read in flight"},
                 {"ones", 10, "wgmma in flight"},
                 {"from_registers", 1, "wgmma in flight"}},
                data.address());
}

}  // namespace
}  // namespace frit::sim::testing
