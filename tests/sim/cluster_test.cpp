// Clusters, distributed shared memory, mbarriers and barriers for part of a block.
#include <cstdlib>

#include "tests/sim/hopper.h"

namespace frit::sim::testing {
namespace {

constexpr char kSource[] = R"(
#define KERNEL(name) extern "C" __global__ void name(int* p, int wrong)
#define OWN p[B * 64 + T]
__shared__ int tile[64];
__shared__ u64 full, empty;
int load(unsigned address) { int v; PTX("ld.shared::cluster.b32 %0, [%1];" : "=r"(v) : "r"(address)); return v; }

KERNEL(positions) {
  const dim3 id = __clusterIdx(), count = __clusterGridDimInClusters(), own = __clusterRelativeBlockIdx(), shape = __clusterDim();
  int* row = p + 5 * (blockIdx.y * gridDim.x + B);
  row[0] = id.y * count.x + id.x, row[1] = own.y * shape.x + own.x, row[2] = rank();
  row[3] = __clusterSizeInBlocks() + 100 * __clusterDimIsSpecified();
  row[4] = __cluster_query_shared_rank(__cluster_map_shared_rank(tile, 5 - rank()));
}
extern "C" __global__ void __cluster_dims__(2) pairs(int* p) { p[B] = rank(); }

KERNEL(sum_of_blocks) {
  tile[T] = B * 64 + T;
  if (wrong == 1) __syncthreads(); else if (wrong == 2) sync_cluster_relaxed(); else sync_cluster();
  int sum = 0;
  for (int r = 0; r < __clusterSizeInBlocks() + (wrong == 3); ++r) sum += load(at(tile + 63 - T, r));
  if (wrong == 4) PTX("ld.shared.b32 %0, [%1];" : "=r"(sum) : "r"(at(tile, rank() ^ 1)));
  OWN = sum;
  if (wrong != 5) sync_cluster_relaxed();
}
KERNEL(leaves_first) {
  tile[T] = T;
  sync_cluster();
  if (rank() == 0) OWN = load(at(tile, 1));
  if (!wrong) sync_cluster();
}
KERNEL(leaves_last) {
  if (T == 0) tile[0] = 1, init(&full, 1);
  sync_cluster();
  if (rank() == 1 && T == 0) wait(&full, 0);
  if (rank() != 0 || T != 0) return;
  if (!wrong) OWN = load(at(tile, 1));
  arrive(&full, 1);
  if (wrong) OWN = load(at(tile, 1));
}
KERNEL(counts_in_first_block) {
  if (T == 0) tile[0] = 0;
  sync_cluster();
  int* total = (int*)__cluster_map_shared_rank(tile, 0);
  if (wrong) *total += 1; else atomicAdd(total, 1);
  sync_cluster();
  OWN = tile[0];
}
KERNEL(through_global) { OWN = B; if (wrong) __syncthreads(); else sync_cluster(); p[512 + B * 64 + T] = p[(B ^ 1) * 64 + T]; }

KERNEL(swaps) {
  if (T == 0) init(&full, 1);
  if (wrong != 1) PTX("fence.mbarrier_init.release.cluster;" ::);
  sync_cluster_relaxed();
  if (T == 0) expect(&full, wrong == 2 ? 252 : wrong == 3 ? 260 : 256);
  PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
      :: "r"(at(tile + T, rank() ^ 1)), "r"(B * 64 + T), "r"(at(&full, rank() ^ 1)));
  if (wrong == 4) return;
  if (wrong != 5) wait(&full, 0); else sync_cluster();
  OWN = tile[T];
}
KERNEL(adds_remotely) {
  if (T == 0) init(&full, 1), tile[0] = 1000, expect(&full, 256);
  sync_cluster();
  PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
      :: "r"(at(tile, rank() ^ 1)), "r"(T), "r"(at(&full, rank() ^ 1)));
  wait(&full, 0);
  OWN = tile[0];
}
KERNEL(signals_remotely) {
  if (T == 0) init(&full, 1);
  sync_cluster();
  if (T == 0) {
    *(int*)__cluster_map_shared_rank(tile, rank() ^ 1) = B;
    if (wrong) arrive(&full, rank() ^ 1);
    else PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(at(&full, rank() ^ 1)));
  }
  wait(&full, 0);
  OWN = tile[0];
}

// The second warp hands five rows to the first, through one buffer.
KERNEL(pipeline) {
  if (T == 0) init(&full, wrong == 1 ? 2 : 1), init(&empty, 32);
  if (wrong != 2) __syncthreads();
  int sum = 0;
  for (int i = 0; i < 5; ++i) {
    if (T >= 32) {
      wait(&empty, i % 2 ^ 1);
      tile[T - 32] = i * (T - 32);
      if (wrong != 3) __syncwarp();
      if (T == 32) arrive(&full);
    } else {
      wait(&full, i % 2);
      if (wrong == 4) arrive(&empty);
      sum += tile[31 - T];
      if (wrong != 4) arrive(&empty);
    }
  }
  OWN = sum;
}
KERNEL(misuses_mbarrier) {
  if (T != 0) return;
  if (wrong != 1) init(&full, 1);
  u64 state;
  PTX("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(at(&full)));
  if (wrong == 2) arrive(&full);
  PTX("{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" : "=r"(OWN) : "r"(at(&full)), "l"(state));
  PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 1; selp.b32 %0, 1, 0, p; }" : "=r"(p[B * 64 + 1]) : "r"(at(&full)));
  if (wrong != 3) PTX("mbarrier.inval.shared.b64 [%0];" :: "r"(at(&full)));
  *(volatile u64*)&full = 0;
}
KERNEL(tracks_copies) {
  if (T == 0) init(&full, 64);
  __syncthreads();
  PTX("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(at(tile + T)), "l"(p + 512 + T));
  if (wrong) arrive(&full); else PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(at(&full)));
  wait(&full, 0);
  OWN = tile[63 - T];
}
KERNEL(named_barriers) {
  if (T >= 32) {
    if (wrong == 1) PTX("bar.arrive 1, 64;" ::);
    tile[T - 32] = T;
    if (wrong == 2) PTX("bar.arrive 2, 64;" ::); else if (wrong != 1) PTX("bar.arrive 1, 64;" ::);
  } else {
    tile[32 + T] = 0;
    PTX("bar.sync 1, 64;" ::);
    OWN = tile[31 - T];
  }
}
)";

class SimCluster : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(std::string(kHopperPrelude) + kSource);
    return text;
  }
  std::vector<int> run(const char* kernel, unsigned cluster = 2) const {
    check(program.launch(kernel, {.blocks = 16, .threads = 64, .cluster = cluster}, data.address(), 0));
    return data.read();
  }
  void TearDown() override { unsetenv("FRIT_SIM_MAX_CLUSTER"); }

  const Program program{ptx()};
  const Buffer<int> data{counting(2048)};
};

TEST_F(SimCluster, SpecialRegisters) {
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  attribute.value.clusterDim = {3, 2, 1};
  const CUlaunchConfig config{6, 4, 1, 1, 1, 1, 0, nullptr, &attribute, 1};
  CUdeviceptr address = data.address();
  int wrong = 0;
  void* parameters[] = {&address, &wrong};
  check(cuLaunchKernelEx(&config, program.function("positions"), parameters, nullptr));
  std::vector<int> expected, values = data.read();
  for (int block = 0; block < 24; ++block) {
    const int x = block % 6, y = block / 6, rank = y % 2 * 3 + x % 3;
    expected.insert(expected.end(), {y / 2 * 2 + x / 3, rank, rank, 106, 5 - rank});
  }
  values.resize(expected.size());
  EXPECT_EQ(values, expected);
}

TEST_F(SimCluster, BlocksShareTheirMemory) {
  std::vector<int> values = run("sum_of_blocks", 4);
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(values[i], 4 * (i / 256 * 256 + 63 - i % 64) + 6 * 64) << i;
  values = run("swaps");
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(values[i], i ^ 64) << i;
  values = run("counts_in_first_block", 8);
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(values[i], i % 512 < 64 ? 512 : 0) << i;
  EXPECT_EQ(run("adds_remotely")[700], 1000 + 63 * 32);
  EXPECT_EQ(run("signals_remotely")[3 * 64], 2);
}

TEST_F(SimCluster, WarpsHandOverThroughBarriers) {
  EXPECT_EQ(run("pipeline", 0)[64 + 2], 10 * 29);
  EXPECT_EQ(run("named_barriers", 0)[64 + 2], 61);
  const std::vector<int> values = run("misuses_mbarrier", 0);
  EXPECT_EQ(values[0], 1);
  EXPECT_EQ(values[1], 0) << "a poll of a phase that never ends must come back";
}

TEST_F(SimCluster, FaultsBetweenBlocks) {
  expect_caught(program, {.blocks = 4, .threads = 64, .cluster = 2},
                {{"sum_of_blocks", 1, "early access"},
                 {"sum_of_blocks", 2, "shared race"},
                 {"sum_of_blocks", 3, "out of bounds", CUDA_ERROR_ILLEGAL_ADDRESS},
                 {"sum_of_blocks", 4, "of this block", CUDA_ERROR_ILLEGAL_ADDRESS},
                 {"sum_of_blocks", 5, "early exit"},
                 {"leaves_first", 1, "early exit"},
                 {"leaves_last", 1, "another block may still access"},
                 {"counts_in_first_block", 1, "shared race"},
                 {"through_global", 1, "another block of the cluster"},
                 {"swaps", 1, "after its initialisation"},
                 {"swaps", 2, "expects 252 bytes in this phase, and is sent 256"},
                 {"swaps", 3, "expects 260 bytes, and is sent 256", CUDA_ERROR_LAUNCH_TIMEOUT},
                 {"swaps", 4, "early exit"},
                 {"swaps", 5, "copy in flight"},
                 {"signals_remotely", 1, "another block wrote"}},
                data.address());
}

TEST_F(SimCluster, FaultsWithinABlock) {
  expect_caught(program, {.blocks = 2, .threads = 64},
                {{"pipeline", 1, "deadlock", CUDA_ERROR_LAUNCH_TIMEOUT},
                 {"pipeline", 2, "after its initialisation"},
                 {"pipeline", 3, "another warp wrote"},
                 {"pipeline", 4, "another warp read"},
                 {"misuses_mbarrier", 1, "not initialised"},
                 {"misuses_mbarrier", 2, "before any wait"},
                 {"misuses_mbarrier", 3, "not been invalidated"},
                 {"tracks_copies", 1, "copy in flight"},
                 {"named_barriers", 1, "another warp wrote"},
                 {"named_barriers", 2, "never come", CUDA_ERROR_ILLEGAL_INSTRUCTION}},
                data.address());
}

TEST_F(SimCluster, SizesThatFit) {
  CUfunction function = program.function("sum_of_blocks");
  const auto launch = [&](unsigned blocks, unsigned cluster) {
    return program.launch("sum_of_blocks", {.blocks = blocks, .threads = 64, .cluster = cluster}, data.address(), 0);
  };
  CUlaunchAttribute attribute{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  const CUlaunchConfig config{16, 1, 1, 1024, 1, 1, 0, nullptr, &attribute, 1};
  const auto largest = [&] {
    int size = 0;
    check(cuOccupancyMaxPotentialClusterSize(&size, function, &config));
    return size;
  };
  const auto resident = [&](unsigned cluster) {
    attribute.value.clusterDim = {cluster, 1, 1};
    int clusters = 0;
    check(cuOccupancyMaxActiveClusters(&clusters, function, &config));
    return clusters;
  };
  EXPECT_EQ(launch(6, 4), CUDA_ERROR_INVALID_CLUSTER_SIZE);
  EXPECT_EQ(launch(16, 16), CUDA_ERROR_INVALID_CLUSTER_SIZE);
  EXPECT_EQ(largest(), 8);
  EXPECT_EQ(resident(2), 132);  // two blocks of 1,024 threads on each multiprocessor
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  EXPECT_EQ(largest(), 16);
  EXPECT_EQ(launch(16, 16), CUDA_SUCCESS);
  EXPECT_EQ(data.read()[63], 120 * 64);

  setenv("FRIT_SIM_MAX_CLUSTER", "4", 1);
  EXPECT_EQ(largest(), 4);
  EXPECT_EQ(resident(8), 0);
  EXPECT_EQ(launch(16, 8), CUDA_ERROR_INVALID_CLUSTER_SIZE);
  EXPECT_EQ(launch(16, 4), CUDA_SUCCESS);
}

TEST_F(SimCluster, ACompiledShapeHolds) {
  check(program.launch("pairs", {.blocks = 4, .threads = 1}, data.address()));
  EXPECT_EQ(data.read()[3], 1);
  EXPECT_EQ(program.launch("pairs", {.blocks = 4, .cluster = 4}, data.address()), CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

}  // namespace
}  // namespace frit::sim::testing
