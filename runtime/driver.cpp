#include "runtime/driver.h"

#include <unistd.h>

#include "runtime/library.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr int kOldestVersion = 12000;
constexpr char kSimulatorFile[] = "libfrit_sim.so";

enum Result {
  kNotInitialised = 3,
  kShuttingDown = 4,
  kStubLibrary = 34,
  kNoDevice = 100,
  kPartsMismatched = 803,
  kNoForwardCompatibility = 804,
  kCaptureImplicit = 906,
};

constexpr std::string_view kForkAdvice =
    "CUDA cannot be used in a process that was forked after CUDA was initialised; fork before the first call, or start "
    "workers with exec (in Python, the 'spawn' method)";

std::string_view advice_on_start(int result) {
  switch (result) {
    case kNotInitialised: return kForkAdvice;
    case kStubLibrary: return "this is the toolkit's stub, not a driver; take its folder off LD_LIBRARY_PATH";
    case kNoDevice: return "check CUDA_VISIBLE_DEVICES, and that a container was started with access to a GPU";
    case kPartsMismatched:
    case kNoForwardCompatibility:
      return "the library does not match the kernel's module; reboot after a driver update, or remove a cuda-compat "
             "folder from the library path";
    default: return "see whether nvidia-smi works";
  }
}

// An exported name keeps its signature for ever, so these are the ones that cuda.h of 12.0 means.
void find_functions(void* library, Driver& driver) {
  const auto need = [&](const char* name, auto*& function) {
    if (!find_symbol(library, name, function)) fail_system("the driver {} has no {}", driver.path, name);
  };
  need("cuDeviceGet", driver.device_get);
  need("cuDeviceGetName", driver.device_get_name);
  need("cuDeviceGetAttribute", driver.device_get_attribute);
  need("cuDeviceTotalMem_v2", driver.device_total_memory);
  need("cuDevicePrimaryCtxRetain", driver.primary_context_retain);
  need("cuCtxGetCurrent", driver.context_get_current);
  need("cuCtxGetDevice", driver.context_get_device);
  need("cuCtxPushCurrent_v2", driver.context_push);
  need("cuCtxPopCurrent_v2", driver.context_pop);
  need("cuStreamGetCtx", driver.stream_get_context);
  need("cuStreamSynchronize", driver.stream_synchronize);
  need("cuThreadExchangeStreamCaptureMode", driver.exchange_capture_mode);
  need("cuLibraryLoadData", driver.library_load);
  need("cuLibraryUnload", driver.library_unload);
  need("cuLibraryGetKernel", driver.library_get_kernel);
  need("cuKernelGetFunction", driver.kernel_get_function);
  need("cuKernelSetAttribute", driver.kernel_set_attribute);
  need("cuLaunchKernel", driver.launch_kernel);
  need("cuLaunchKernelEx", driver.launch_kernel_ex);
  need("cuOccupancyMaxActiveClusters", driver.max_active_clusters);
  need("cuMemAlloc_v2", driver.allocate);
  need("cuMemFree_v2", driver.free);
  need("cuMemAllocAsync", driver.allocate_async);
  need("cuMemFreeAsync", driver.free_async);
  need("cuMemcpyHtoD_v2", driver.copy_to_device);
  need("cuMemcpyDtoH_v2", driver.copy_to_host);
  need("cuMemcpyDtoDAsync_v2", driver.copy_on_device_async);
  need("cuPointerGetAttribute", driver.pointer_get_attribute);
  need("cuEventCreate", driver.event_create);
  need("cuEventRecord", driver.event_record);
  need("cuEventSynchronize", driver.event_synchronize);
  need("cuEventElapsedTime", driver.event_elapsed_time);
  need("cuEventDestroy_v2", driver.event_destroy);
  find_symbol(library, "cuTensorMapEncodeTiled", driver.encode_tensor_map);
  if (!find_symbol(library, "fritSimLastError", driver.sim_last_error)) return;
  need("fritSimMapHost", driver.sim_map_host);
  need("fritSimUnmapHost", driver.sim_unmap_host);
  need("fritSimTraffic", driver.sim_traffic);
  need("fritSimMatrixMultiplies", driver.sim_matrix_multiplies);
}

std::string simulator_path() {
  for (const std::string& folder : own_library_folders()) {
    if (std::string path = folder + "/" + kSimulatorFile; access(path.c_str(), F_OK) == 0) return path;
  }
  return kSimulatorFile;
}

}  // namespace

Driver Driver::open(const std::string& library_path) {
  std::string error;
  void* library = open_library(library_path, error);
  if (library == nullptr) {
    fail_system("{} was not found ({})", library_path.ends_with(kSimulatorFile) ? "the simulator" : "NVIDIA's driver",
                error);
  }
  int (*get_version)(int*) = nullptr;
  int (*initialise)(unsigned) = nullptr;
  int (*get_device_count)(int*) = nullptr;
  Driver driver{};
  if (!find_symbol(library, "cuDriverGetVersion", get_version) || !find_symbol(library, "cuInit", initialise) ||
      !find_symbol(library, "cuDeviceGetCount", get_device_count) ||
      !find_symbol(library, "cuGetErrorName", driver.get_error_name) ||
      !find_symbol(library, "cuGetErrorString", driver.get_error_string)) {
    fail_system("{} is not a CUDA driver", library_path);
  }
  driver.path = file_holding(reinterpret_cast<const void*>(initialise));
  driver.process = getpid();
  if (const int result = initialise(0)) {
    fail_system("the driver {} did not start: {}; {}", driver.path, driver.describe(result), advice_on_start(result));
  }
  driver.check(get_version(&driver.version), "reading the driver's version");
  if (driver.version < kOldestVersion) {
    fail_system("the driver {} supports CUDA {}, and frit needs 12.0; install driver 525 or later", driver.path,
                driver.version_text());
  }
  find_functions(library, driver);
  driver.check(get_device_count(&driver.device_count), "counting GPUs");
  return driver;
}

const Driver& Driver::cuda() {
  static const Driver* const driver = new Driver(open("libcuda.so.1"));
  return *driver;
}

const Driver& Driver::simulator() {
  static const Driver* const driver = [] {
    Driver opened = open(simulator_path());
    if (opened.sim_map_host == nullptr) fail_system("{} is not frit's simulator", opened.path);
    opened.maps_host_memory = true;
    return new Driver(std::move(opened));
  }();
  return *driver;
}

std::string Driver::describe(int result) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (get_error_name(result, &name) != 0 || get_error_string(result, &meaning) != 0) {
    return fmt::format("CUDA error {}", result);
  }
  return fmt::format("{} ({})", name,
                     sim_last_error != nullptr && *sim_last_error() != '\0' ? sim_last_error() : meaning);
}

void Driver::check_process(std::string_view action) const {
  if (process != getpid()) fail_system("{} failed: {}", action, kForkAdvice);
}

void Driver::fail(int result, std::string_view action) const {
  check_process(action);
  if (result == kShuttingDown) fail_system("{} failed: the process is exiting, and the driver has shut down", action);
  if (result == kCaptureImplicit) {
    fail_system("{} failed: a stream is being captured, and the default stream was used; pass frit the captured stream",
                action);
  }
  fail_system("{} failed: {}", action, describe(result));
}

std::string Driver::version_text() const { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace frit
