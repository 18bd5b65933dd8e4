// The blend as a server would run it: compiled once, then launched on device memory and a stream of the caller's own.
// Memory and streams from the CUDA runtime (cudaMalloc, cudaStream_t) are passed in the same way.
//
//   example_blend_on_gpu [DEVICE]

#include <cuda.h>
#include <frit/frit.h>

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

template <class T>
void* to_device(const std::vector<T>& values) {
  CUdeviceptr pointer = 0;
  check(cuMemAlloc(&pointer, values.size() * sizeof(T)));
  check(cuMemcpyHtoD(pointer, values.data(), values.size() * sizeof(T)));
  return reinterpret_cast<void*>(pointer);
}

}  // namespace

int main(int argc, char** argv) try {
  CUdevice gpu = 0;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&gpu, 0));
  check(cuDevicePrimaryCtxRetain(&context, gpu));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));

  const frit::Program blend("C = A*m + B*(1-m)", {.device = argc > 1 ? argv[1] : "cuda"});
  const frit::Kernel kernel = blend.compile({{"A", "bf16[?,4096]"}, {"B", "bf16[?,4096]"}, {"m", "bool[?,4096]"}});

  constexpr std::int64_t kRows = 8;
  constexpr std::uint16_t kOne = 0x3f80;
  constexpr std::uint16_t kTwo = 0x4000;
  std::vector<std::uint16_t> result(kRows * 4096);
  std::vector<std::uint8_t> mask(result.size());
  for (std::size_t i = 0; i < mask.size(); i += 3) mask[i] = 1;
  void* c = to_device(result);
  const frit::TensorView a(to_device(std::vector(result.size(), kOne)), frit::bf16, {kRows, 4096});
  const frit::TensorView b(to_device(std::vector(result.size(), kTwo)), frit::bf16, {kRows, 4096});
  const frit::TensorView m(to_device(mask), frit::boolean, {kRows, 4096});

  // In the order of kernel.parameters(): the inputs as they first appear, then the output.
  kernel.launch({a, m, b, frit::TensorView(c, frit::bf16, {kRows, 4096})}, {.stream = stream});

  check(cuStreamSynchronize(stream));
  check(cuMemcpyDtoH(result.data(), reinterpret_cast<CUdeviceptr>(c), result.size() * sizeof(kOne)));
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < result.size(); ++i) wrong += result[i] == (mask[i] != 0 ? kOne : kTwo) ? 0 : 1;
  std::printf("%zu of %zu elements are wrong\n", wrong, result.size());
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
