// A libcuda.so.1 whose calls do nothing, so that a launch's time is the caller's alone. It claims one sm_90 GPU.
#include "python/native/dlpack.h"

// NOLINTBEGIN(readability-identifier-naming)
#define DRIVER_FUNCTION extern "C" __attribute__((visibility("default"))) int

namespace {

constexpr int kCapabilityMajor = 75;
constexpr int kNotSupported = 801;
char only_handle;

template <class T, class Value>
int give(T* result, Value value) {
  *result = value;
  return 0;
}

}  // namespace

// For python_launch.py: a DLPack table that lends the same arrays as `table`, and says that they are on the GPU.
extern "C" __attribute__((visibility("default"))) const void* relabel_as_gpu(const void* table) {
  namespace dlpack = frit::python::dlpack;
  static const dlpack::Exchange original = *static_cast<const dlpack::Exchange*>(table);
  static dlpack::Exchange relabelled = original;
  relabelled.borrow = [](void* array, dlpack::Tensor* tensor) {
    const int result = original.borrow(array, tensor);
    tensor->device_type = dlpack::kCuda;
    return result;
  };
  relabelled.current_stream = [](std::int32_t, std::int32_t, void** stream) { return give(stream, nullptr); };
  return &relabelled;
}

DRIVER_FUNCTION cuDriverGetVersion(int* version) { return give(version, 13000); }
DRIVER_FUNCTION cuDeviceGetCount(int* count) { return give(count, 1); }
DRIVER_FUNCTION cuDeviceGetAttribute(int* value, int which) { return give(value, which == kCapabilityMajor ? 9 : 0); }

#define GIVES_DEVICE(name) \
  DRIVER_FUNCTION name(int* device) { return give(device, 0); }
#define GIVES_HANDLE(name) \
  DRIVER_FUNCTION name(void** handle) { return give(handle, &only_handle); }
#define SUCCEEDS(name) \
  DRIVER_FUNCTION name() { return 0; }
#define FAILS(name) \
  DRIVER_FUNCTION name() { return kNotSupported; }

// clang-format off
GIVES_DEVICE(cuDeviceGet) GIVES_DEVICE(cuCtxGetDevice)

GIVES_HANDLE(cuDevicePrimaryCtxRetain) GIVES_HANDLE(cuCtxGetCurrent) GIVES_HANDLE(cuLibraryLoadData)
GIVES_HANDLE(cuLibraryGetKernel) GIVES_HANDLE(cuKernelGetFunction)

SUCCEEDS(cuInit) SUCCEEDS(cuLaunchKernel) SUCCEEDS(cuLibraryUnload) SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cuLaunchKernelEx) SUCCEEDS(cuOccupancyMaxActiveClusters) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuKernelSetAttribute)

FAILS(cuGetErrorName) FAILS(cuGetErrorString) FAILS(cuDeviceGetName) FAILS(cuDeviceTotalMem_v2)
FAILS(cuCtxPushCurrent_v2) FAILS(cuCtxPopCurrent_v2) FAILS(cuStreamGetCtx) FAILS(cuStreamSynchronize)
FAILS(cuMemAlloc_v2) FAILS(cuMemFree_v2) FAILS(cuMemAllocAsync) FAILS(cuMemFreeAsync) FAILS(cuMemcpyHtoD_v2)
FAILS(cuMemcpyDtoH_v2) FAILS(cuMemcpyDtoDAsync_v2) FAILS(cuPointerGetAttribute) FAILS(cuEventCreate)
FAILS(cuEventRecord) FAILS(cuEventSynchronize) FAILS(cuEventElapsedTime) FAILS(cuEventDestroy_v2)
// NOLINTEND(readability-identifier-naming)
