// For programs that use libtorch. All of it is inline, so frit itself does not depend on PyTorch.
#pragma once

#include <ATen/DLConvertor.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "frit/frit.h"

// A build of PyTorch with CUDA has the first header, and the second is on the path of whoever can use it.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDAStream.h>
#define FRIT_TORCH_HAS_CUDA 1
#endif

namespace frit {

// The tensor's memory, with its type, shape and strides. The view does not keep the tensor alive.
inline TensorView view_of(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.layout() != at::kStrided || tensor.is_neg() || tensor.is_quantized()) {
    throw Error(Error::Kind::input,
                "frit takes plain strided tensors, not undefined, sparse, quantised or negated ones");
  }
  return TensorView(DLTensor{.data = tensor.data_ptr(),
                             .device = {},
                             .ndim = static_cast<std::int32_t>(tensor.dim()),
                             .dtype = at::getDLDataType(tensor),
                             .shape = const_cast<std::int64_t*>(tensor.sizes().data()),
                             .strides = const_cast<std::int64_t*>(tensor.strides().data()),
                             .byte_offset = 0});
}

// PyTorch's current stream on the device, for LaunchOptions; null for the CPU.
inline void* current_stream(const at::Device& device) {
  if (!device.is_cuda()) return nullptr;
#ifdef FRIT_TORCH_HAS_CUDA
  return c10::cuda::getCurrentCUDAStream(device.index()).stream();
#else
  throw Error(Error::Kind::system, "frit/torch.h was compiled without CUDA's headers, so it cannot find the stream");
#endif
}

// A tensor or a scalar, by name.
struct TorchArgument {
  TorchArgument(std::string_view name, const at::Tensor& tensor)
      : named{name, view_of(tensor)}, device(tensor.device()) {}
  TorchArgument(std::string_view name, Argument value) : named{name, std::move(value)} {}

  NamedArgument named;
  std::optional<at::Device> device;
};

// Runs the program on the tensors' GPU, on PyTorch's current stream and with a workspace from its allocator. Outputs
// are among the arguments. Autograd does not see the call.
inline void call(const Program& program, List<TorchArgument> arguments) {
  const Device& target = program.options().device;
  const bool on_gpu = target.kind() == Device::Kind::cuda;
  std::optional<at::Device> device;
  std::vector<NamedArgument> named;
  for (const TorchArgument& argument : arguments) {
    named.push_back(argument.named);
    if (!argument.device) continue;
    if (!device) device = argument.device;
    const bool fits =
        on_gpu ? device->is_cuda() && (target == Device() || target.name() == device->str()) : device->is_cpu();
    if (fits && *device == *argument.device) continue;
    throw Error(Error::Kind::input, "'" + std::string(argument.named.name) + "' is on " + argument.device->str() +
                                        (fits ? ", but earlier tensors are on " + device->str()
                                              : ", but the program runs on " + target.name()));
  }
  if (!device) throw Error(Error::Kind::input, "none of the arguments is an at::Tensor");

  const c10::DeviceGuard guard(*device);
  LaunchOptions options{.stream = current_stream(*device), .workspace_bytes = program.workspace_bytes(named)};
  at::Tensor workspace;
  if (options.workspace_bytes != 0) {
    workspace = at::empty({static_cast<std::int64_t>(options.workspace_bytes)}, at::device(*device).dtype(at::kByte));
    options.workspace = workspace.data_ptr();
  }
  program(named, options);
}

}  // namespace frit
