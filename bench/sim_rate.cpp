// How fast the simulator itself runs on one core of this host. It says nothing about a GPU.
#include <algorithm>
#include <cstdio>
#include <ctime>

#include "tests/sim/harness.h"

namespace {

using namespace frit::sim::testing;

constexpr char kSource[] = R"(
#include <cuda_fp8.h>
struct alignas(16) Vector { __nv_bfloat162 pairs[4]; };
#define KERNEL(name) extern "C" __global__ void name(const Vector* __restrict__ in, Vector* out)
#define I (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(copy) { out[I] = in[I]; }

KERNEL(blend_bf16) {
  Vector a = in[I], b = in[I ^ 1], m = in[I ^ 2];
  const __nv_bfloat162 one = __float2bfloat162_rn(1);
  for (int j = 0; j < 4; ++j) a.pairs[j] = a.pairs[j] * m.pairs[j] + b.pairs[j] * (one - m.pairs[j]);
  out[I] = a;
}

KERNEL(silu) {
  Vector v = in[I];
  for (auto& pair : v.pairs) {
    float2 x = __bfloat1622float2(pair);
    pair = __floats2bfloat162_rn(x.x / (1 + expf(-x.x)), x.y / (1 + expf(-x.y)));
  }
  out[I] = v;
}

KERNEL(rms_norm_fp8) {
  __shared__ float partial[8];
  Vector v = in[I];
  float sum = 0;
  for (auto pair : v.pairs) sum += float(pair.x) * float(pair.x) + float(pair.y) * float(pair.y);
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (float part : partial) sum += part;
  float scale = rsqrtf(sum / 2048);
  struct alignas(8) { __nv_fp8x2_e4m3 pairs[4]; } q;
  for (int j = 0; j < 4; ++j) q.pairs[j] = __nv_fp8x2_e4m3(make_float2(float(v.pairs[j].x) * scale, float(v.pairs[j].y) * scale));
  reinterpret_cast<decltype(q)*>(out)[I] = q;
}
)";

// The least processor time of five runs.
template <class Function>
double best_seconds(Function function) {
  double best = 1e9;
  for (int run = 0; run < 5; ++run) {
    const std::clock_t start = std::clock();
    function();
    best = std::min(best, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

}  // namespace

int main() {
  constexpr unsigned kBlocks = 1024;
  constexpr unsigned kThreads = 256;
  const std::string ptx = compile(kSource);
  const Program program(ptx);
  std::vector<uint16_t> values(size_t{kBlocks} * kThreads * 8);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 0x3e00 + (i * 2654435761 >> 16 & 0x81ff);
  const Buffer<uint16_t> in(values);
  const Buffer<uint16_t> out(values.size());
  for (const char* name : {"copy", "blend_bf16", "silu", "rms_norm_fp8"}) {
    const double seconds = best_seconds([&] {
      fritSimResetCounters();
      check(program.launch(name, {kBlocks, kThreads}, in.address(), out.address()));
    });
    FritSimCounters counters{};
    fritSimCounters(&counters);
    std::printf("%-14s %6.0f M thread-instructions a second\n", name,
                static_cast<double>(counters.thread_instructions) / seconds / 1e6);
  }
  std::printf("loading %zu bytes of PTX takes %.2f ms\n", ptx.size(),
              1e3 * best_seconds([&] { const Program again(ptx); }));
}
