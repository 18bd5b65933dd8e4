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

// Ten times the program should take at most twenty times as long. N in the text is the benchmark's argument.
void growth(benchmark::State& state, std::string program, const char* input) {
  program.replace(program.find('N'), 1, std::to_string(state.range(0)));
  passes(state, program.c_str(), {input});
}

void tenfold(benchmark::internal::Benchmark* benchmark) { benchmark->Arg(40)->Arg(400)->Unit(benchmark::kMillisecond); }

BENCHMARK_CAPTURE(growth, column_updates, "for i in range(N): x[:, i] = x[:, i] + 1", "x=f32[64,2048]")->Apply(tenfold);
BENCHMARK_CAPTURE(growth, alternating_reductions, "y = x\nfor i in range(N): y = y - max(y, i % 2, keepdims=True)",
                  "x=f32[2048,2048]")
    ->Apply(tenfold);
BENCHMARK_CAPTURE(growth, concatenations, "y = x\nfor i in range(N): y = concatenate([y, x + i], 1)", "x=f32[64,24]")
    ->Apply(tenfold);
BENCHMARK_CAPTURE(growth, table, "f32([1.5, 2, 3, 4, 5, 6, 7, 8, 9, 10] * N)[i]", "i=i32[4096]")->Apply(tenfold);

}  // namespace
