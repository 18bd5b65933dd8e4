// The host's time for one launch through libfrit.so, on the driver of null_driver.cpp.
#include <benchmark/benchmark.h>

#include "frit/frit.h"

extern "C" int cuLaunchKernel();  // NOLINT(readability-identifier-naming)

namespace {

constexpr std::int64_t kWidth = 4096;
constexpr std::int64_t kMaxTokens = 64;
constexpr char kBlend[] = "C = A*m + B*(1-m)";

// The driver never looks at it.
alignas(256) char memory[4][2 * kMaxTokens * kWidth];

frit::TensorView tensor(int which, std::int64_t tokens) { return {memory[which], frit::bf16, {tokens, kWidth}}; }

// As in a server, each launch has new views, and another number of tokens than the last.
template <class Launch>
void time_launches(benchmark::State& state, Launch launch) {
  for (std::int64_t tokens = 2; tokens <= kMaxTokens; ++tokens) launch(tokens);
  std::int64_t tokens = 2;
  for ([[maybe_unused]] auto iteration : state) launch(tokens = tokens == kMaxTokens ? 2 : tokens + 1);
}

void driver_alone(benchmark::State& state) {
  time_launches(state, [](std::int64_t) { cuLaunchKernel(); });
}

void prepared(benchmark::State& state) {
  const frit::Kernel kernel =
      frit::Program(kBlend).compile({{"A", "bf16[T,4096]"}, {"B", "bf16[T,4096]"}, {"m", "bf16[T,4096]"}});
  time_launches(state, [&](std::int64_t n) {
    kernel.launch({tensor(0, n), tensor(1, n), tensor(2, n), tensor(3, n)});
  });
}

void by_name(benchmark::State& state) {
  const frit::Program blend(kBlend);
  time_launches(state, [&](std::int64_t n) {
    blend({{"A", tensor(0, n)}, {"B", tensor(1, n)}, {"m", tensor(2, n)}, {"C", tensor(3, n)}});
  });
}

BENCHMARK(driver_alone);
BENCHMARK(prepared);
BENCHMARK(by_name);

}  // namespace
