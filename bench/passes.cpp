// The time that frit's own passes take, from a program's text to its CUDA source.
#include <benchmark/benchmark.h>

#include "tools/cli/job.h"

namespace {

void passes(benchmark::State& state, const char* program, const std::vector<std::string>& inputs) {
  const frit::cli::JobOptions options{.program = program, .inputs = inputs};
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(frit::cli::Job(options).dense_plan("sm_90"));
}

BENCHMARK_CAPTURE(passes, blend, "C = A*m + B*(1-m)", {"A=bf16[2048,4096]", "B=bf16[2048,4096]", "m=bf16[2048,4096]"})
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(passes, softmax, "y = softmax(x)", {"x=bf16[2048,4096]"})->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(passes, router, "y, indices = fused_add_topk_div(x, bias, 8, 4, 2, 8, True, 2.5)",
                  {"x=bf16[2048,256]", "bias=f32[256]"})
    ->Unit(benchmark::kMillisecond);

}  // namespace
