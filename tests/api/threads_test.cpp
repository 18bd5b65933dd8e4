// `make race-check` runs these under ThreadSanitizer.

#include <cstdlib>
#include <latch>
#include <thread>

#include "frit/frit.h"
#include "tests/io/scratch.h"

namespace frit {
namespace {

constexpr int kThreads = 8;

class Threads : public ::testing::Test {
 protected:
  // The environment is read on first use, so this gives the process an empty cache.
  static void SetUpTestSuite() {
    static const Scratch cache;
    setenv("FRIT_CACHE_DIR", cache.path("").c_str(), 1);
  }

  template <class Work>
  static void together(Work work) {
    std::latch start(kThreads);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int number = 0; number < kThreads; ++number) {
      threads.emplace_back([&, number] {
        start.arrive_and_wait();
        work(number);
      });
    }
  }

  // `run` must set y to x * factor.
  template <class Run>
  static void expect_scaled(std::int64_t count, float factor, Run run) {
    alignas(16) float x[256];
    alignas(16) float y[256] = {};
    for (int i = 0; i < count; ++i) x[i] = static_cast<float>(i);
    run(TensorView(x, f32, {count}), TensorView(y, f32, {count}));
    for (int i = 0; i < count; ++i) ASSERT_EQ(y[i], x[i] * factor);
  }
};

TEST_F(Threads, ThatWantOneKernelCompileItOnce) {
  const Program shared("y = x * 3", {.device = "sim"});
  const std::uint64_t before = counters().compiles;
  together([&](int number) {
    const Program program = number % 2 == 0 ? shared : Program("y = x * 3", {.device = "sim"});
    expect_scaled(64, 3, [&](const TensorView& x, const TensorView& y) { program({{"x", x}, {"y", y}}); });
  });
  EXPECT_EQ(counters().compiles - before, 1);
}

TEST_F(Threads, ShareAProgramWhileItGainsPlans) {
  const Program program("y = x * (5 if large else s)", {.device = "sim"});
  together([&](int number) {
    for (int round = 0; round < 30; ++round) {
      const bool large = (round + number) % 3 == 0;
      const int count = 1 + (round * 7 + number) % 200;
      expect_scaled(count, large ? 5 : number, [&](const TensorView& x, const TensorView& y) {
        EXPECT_EQ(program.outputs({{"x", x}, {"large", large}, {"s", number}})[0].shape[0], count);
        program({{"x", x}, {"large", large}, {"s", number}, {"y", y}});
      });
    }
  });
}

TEST_F(Threads, ShareABundleAndAKernelAcrossDevices) {
  const Scratch scratch;
  const std::string manifest = scratch.put(
      "m.toml", "[[kernel]]\nprogram = 'y = x * s'\nsignature = ['x=f32[?]', 's=float']\narchitectures = ['sm_75']");
  build_bundle(manifest, scratch.path("b"), {.threads = 4});
  const Program program("y = x * s", {.bundles = {Bundle::from_file(scratch.path("b"))}});
  const std::vector<NamedType> signature = {{"x", "f32[?]"}, {"s", "float"}};
  const Kernel shared = program.compile(signature, "sim");
  together([&](int number) {
    const Kernel own = program.compile(signature, number % 2 == 0 ? "sim:sm_80" : "sim:sm_120");
    for (int round = 0; round < 30; ++round) {
      const Kernel& kernel = round % 2 == 0 ? own : shared;
      expect_scaled(round * 8 + number, number, [&](const TensorView& x, const TensorView& y) {
        kernel.launch({x, number, y});
      });
    }
  });
}

}  // namespace
}  // namespace frit
