// Programmatic dependent launch: what a kernel may touch before griddepcontrol.wait.
#include "tests/sim/hopper.h"

namespace frit::sim::testing {
namespace {

enum Order {
  kWaitsFirst,
  kLoadsFirst,
  kStoresFirst,
  kLoadsNonCoherently,
  kNeverWaits,
  kOneWarpWaits,
  kBarrierAfterWait,
  kLetsNextStart
};

constexpr char kSource[] = R"(
void wait() { PTX("griddepcontrol.wait;" ::); }
extern "C" __global__ void add_one(const volatile int* from, volatile int* to, int order) {
  if (order == 7) PTX("griddepcontrol.launch_dependents;" ::);
  int value = order == 1 ? from[T] : 0;
  if (order == 2) to[T] = 0;
  if (order != 4 && (T < 32 || (order != 5 && order != 6))) wait();
  if (order == 6) __syncthreads();
  if (order == 3) value = __ldg((const int*)from + T); else PTX("ld.global.b32 %0, [%1];" : "=r"(value) : "l"(from + T));
  to[T] = value + 1;
}
)";

class SimDependentLaunch : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(std::string(kHopperPrelude) + kSource);
    return text;
  }
  void SetUp() override { check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)); }
  void TearDown() override { check(cuStreamDestroy(stream)); }

  CUresult add(const Buffer<int>& from, const Buffer<int>& to, Order order, bool dependent = true) const {
    return program.launch("add_one", {.threads = 64, .stream = stream, .dependent = dependent}, from.address(),
                          to.address(), order);
  }

  const Program program{ptx()};
  const Buffer<int> a{counting(64)}, b{64}, c{64}, d{64};
  CUstream stream = nullptr;
};

TEST_F(SimDependentLaunch, WhatTheLastKernelWroteNeedsTheWait) {
  for (const auto& [order, words] : {std::pair{kLoadsFirst, "comes before griddepcontrol.wait"},
                                     {kLoadsNonCoherently, "may move above"},
                                     {kOneWarpWaits, "thread (32, 0, 0)"}}) {
    check(add(a, b, kWaitsFirst));
    EXPECT_EQ(add(b, c, order), CUDA_ERROR_LAUNCH_FAILED);
    EXPECT_TRUE(reported(words));
  }
  for (const Order order : {kWaitsFirst, kBarrierAfterWait}) {
    check(add(a, b, kWaitsFirst));
    EXPECT_EQ(add(b, c, order), CUDA_SUCCESS) << fritSimLastError();
    EXPECT_EQ(c.read()[40], 42);
  }
}

TEST_F(SimDependentLaunch, WhatItReadMayBeReadButNotWritten) {
  check(add(a, b, kWaitsFirst));
  EXPECT_EQ(add(a, c, kLoadsFirst), CUDA_SUCCESS);
  EXPECT_EQ(add(a, d, kLoadsNonCoherently), CUDA_SUCCESS);
  EXPECT_EQ(add(b, a, kStoresFirst), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_TRUE(reported("an earlier kernel read it"));
}

TEST_F(SimDependentLaunch, SomeThreadMustWait) {
  EXPECT_EQ(add(a, b, kNeverWaits), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_TRUE(reported("no thread runs griddepcontrol.wait"));
}

TEST_F(SimDependentLaunch, AnEarlySignalLetsThreeKernelsOverlap) {
  for (const Order middle : {kWaitsFirst, kLetsNextStart}) {
    check(add(a, b, kWaitsFirst));
    check(add(a, c, middle));
    EXPECT_EQ(add(b, d, kLoadsFirst), middle == kWaitsFirst ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED);
  }
}

TEST_F(SimDependentLaunch, NothingOverlapsAnOrdinaryLaunchACopyOrAWaitOnTheHost) {
  check(add(a, b, kWaitsFirst));
  EXPECT_EQ(add(b, c, kLoadsFirst, false), CUDA_SUCCESS);
  check(cuStreamSynchronize(stream));
  EXPECT_EQ(add(c, d, kLoadsFirst), CUDA_SUCCESS);
  check(cuMemsetD8Async(b.address(), 0, 4, stream));
  EXPECT_EQ(add(d, b, kLoadsFirst), CUDA_SUCCESS);
  check(cuCtxSynchronize());
  EXPECT_EQ(add(b, c, kLoadsFirst), CUDA_SUCCESS);
}

TEST_F(SimDependentLaunch, AGraphKeepsTheAttribute) {
  for (const Order second : {kWaitsFirst, kLoadsFirst}) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    check(add(a, b, kLoadsFirst));  // one replay ends before the next begins
    check(add(b, a, second));
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiate(&executable, graph, 0));
    for (int replay = 0; replay < 2; ++replay) {
      EXPECT_EQ(cuGraphLaunch(executable, stream), second == kWaitsFirst ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED);
    }
    EXPECT_EQ(a.read()[1], 5);
    check(cuGraphExecDestroy(executable));
    check(cuGraphDestroy(graph));
  }
}

}  // namespace
}  // namespace frit::sim::testing
