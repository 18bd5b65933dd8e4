// Entry points that need no initialised driver: names, versions, and the simulator's own extensions.
#include <dlfcn.h>

#include <string_view>

#include "tools/sim/driver.h"

namespace frit::sim {
namespace {

constexpr int kDriverVersion = 13000;

struct ErrorText {
  Result code;
  const char* name;
  const char* meaning;
};

constexpr ErrorText kErrors[] = {
    {kSuccess, "CUDA_SUCCESS", "no error"},
    {kInvalidValue, "CUDA_ERROR_INVALID_VALUE", "an argument is not valid"},
    {kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialised"},
    {kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "there is no such device"},
    {kInvalidImage, "CUDA_ERROR_INVALID_IMAGE", "the image is not valid"},
    {kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "there is no valid context"},
    {kNoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU", "the image has no code for this device"},
    {kInvalidPtx, "CUDA_ERROR_INVALID_PTX", "the PTX was refused"},
    {kUnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the PTX is newer than the driver"},
    {kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "a handle is not valid"},
    {kIllegalState, "CUDA_ERROR_ILLEGAL_STATE", "the call does not fit the present state"},
    {kNotFound, "CUDA_ERROR_NOT_FOUND", "the name was not found"},
    {kIllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "a kernel touched memory that it may not"},
    {kLaunchOutOfResources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "the launch does not fit the kernel"},
    {kLaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "a kernel did not end"},
    {kContextIsDestroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context was destroyed"},
    {kIllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "a kernel misused an instruction"},
    {kMisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "a kernel used a misaligned address"},
    {kLaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "a kernel failed"},
    {kNotSupported, "CUDA_ERROR_NOT_SUPPORTED", "this is not supported"},
    {kCaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "the call is not allowed during a capture"},
    {kCaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "an earlier error invalidated the capture"},
    {kCaptureImplicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "the legacy stream would wait for a capture"},
    {kCapturedEvent, "CUDA_ERROR_CAPTURED_EVENT", "the event was recorded in a capture"},
    {kCaptureWrongThread, "CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD", "another thread began the capture"},
    {kInvalidClusterSize, "CUDA_ERROR_INVALID_CLUSTER_SIZE", "the cluster does not fit the launch or the device"},
};

int describe(int code, const char** text, const char* ErrorText::*field) {
  if (text == nullptr) return kInvalidValue;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *text = error.*field;
  }
  return *text != nullptr ? kSuccess : kInvalidValue;
}

// The suffix of the signature that a caller of this version expects. Most `_v2`s are older than cuGetProcAddress.
const char* suffix_for(std::string_view name, int version) {
  if (name == "cuCtxCreate") return version >= 12050 ? "_v4" : version >= 11040 ? "_v3" : "_v2";
  if (name == "cuCtxSynchronize" || name == "cuCtxGetDevice") return version >= 13000 ? "_v2" : "";
  if (name == "cuStreamGetCtx") return version >= 12050 ? "_v2" : "";
  if (name == "cuGraphInstantiate" && version >= 12000) return "WithFlags";
  return "_v2";
}

void* own_symbol(const std::string& name) {
  static void* const self = [] {
    Dl_info info{};
    dladdr(kErrors, &info);
    return dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  }();
  // dlsym would also find the C library's names.
  const bool of_driver = name.size() > 2 && name.starts_with("cu") && name[2] >= 'A' && name[2] <= 'Z';
  return of_driver ? dlsym(self, name.c_str()) : nullptr;
}

}  // namespace

FRIT_SIM_EXPORT int cuDriverGetVersion(int* version) {
  return guarded([&] { output(version) = kDriverVersion; });
}

FRIT_SIM_EXPORT int cuGetErrorName(int code, const char** name) { return describe(code, name, &ErrorText::name); }

FRIT_SIM_EXPORT int cuGetErrorString(int code, const char** text) { return describe(code, text, &ErrorText::meaning); }

FRIT_SIM_EXPORT int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t /*flags*/,
                                        int* status) {
  return guarded([&] {
    require(name != nullptr && version <= kDriverVersion, kInvalidValue, "the name is null or the version too new");
    output(function) = own_symbol(std::string(name) + suffix_for(name, version));
    if (*function == nullptr) *function = own_symbol(name);
    if (status != nullptr) *status = *function == nullptr;
  });
}

}  // namespace frit::sim

namespace sim = frit::sim;

FRIT_SIM_EXPORT const char* fritSimLastError() { return sim::this_thread().last_error.c_str(); }

FRIT_SIM_EXPORT int fritSimMapHost(const void* base, size_t bytes, int writable) {
  return sim::guarded([&] { sim::map_host(reinterpret_cast<uint64_t>(base), bytes, writable != 0); });
}

FRIT_SIM_EXPORT int fritSimUnmapHost(const void* base, size_t bytes, int writable) {
  return sim::guarded([&] { sim::unmap_host(reinterpret_cast<uint64_t>(base), bytes, writable != 0); });
}

FRIT_SIM_EXPORT void fritSimCounters(struct FritSimCounters* counters) { *counters = sim::this_thread().counters; }

FRIT_SIM_EXPORT void fritSimResetCounters() { sim::this_thread().counters = {}; }

FRIT_SIM_EXPORT uint64_t fritSimMatrixMultiplies() { return sim::this_thread().counters.matrix_multiplies; }

FRIT_SIM_EXPORT int fritSimTraffic(const void* base, uint64_t* loaded_bytes, uint64_t* stored_bytes) {
  return sim::guarded([&] {
    const std::shared_ptr<sim::Region> region = sim::find_region(reinterpret_cast<uint64_t>(base), 1);
    sim::require(region != nullptr, sim::kInvalidValue, "the address is not within an allocation or mapping");
    sim::output(loaded_bytes) = region->loaded_bytes;
    sim::output(stored_bytes) = region->stored_bytes;
  });
}
