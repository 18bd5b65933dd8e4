#include "runtime/loader.h"

#include <llvm/ADT/ScopeExit.h>

#include "runtime/environment.h"
#include "runtime/launch.h"
#include "runtime/once_map.h"
#include "support/error.h"

namespace frit {
namespace {

enum Result {
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kInvalidPtx = 218,
  kJitMissing = 221,
  kPtxTooNew = 222,
  kJitDisabled = 223,
  kInvalidSource = 300,
};
constexpr int kRelaxedCapture = 2;
constexpr int kSharedBytesOnRequest = 97;  // of a device
constexpr int kHasClusters = 120;          // of a device
constexpr int kMaxDynamicSharedBytes = 8;  // of a kernel

bool is_refusal(int result) {
  return result == kInvalidImage || result == kNoBinaryForGpu || result == kInvalidPtx || result == kInvalidSource ||
         (result >= kJitMissing && result <= kJitDisabled);
}

[[noreturn]] void fail_mismatch(const Gpu& gpu, const Code& code, int result) {
  const Driver& driver = gpu.driver();
  const std::string reason = driver.describe(result);
  std::string cure;
  if (result == kJitMissing || result == kJitDisabled) {
    cure = fmt::format(
        "{}, or compile for {} with an NVRTC that knows it",
        result == kJitMissing ? "Install the driver's libnvidia-ptxjitcompiler" : "Unset CUDA_DISABLE_PTX_JIT",
        gpu.arch());
  } else {
    cure = fmt::format(
        "Update the driver to one for that CUDA release (525 or later for 12, 580 or later for 13), or set FRIT_NVRTC "
        "to an NVRTC no newer than {} that knows {}, and build any bundle again with it",
        driver.version_text(), gpu.arch());
  }
  fail_system("the driver for CUDA {} cannot load what {} made for {} on {} ({}, {}): {}. {}", driver.version_text(),
              code.compiler, code.arch, gpu.name(), gpu.model(), gpu.arch(), reason, cure);
}

// A library reaches a context lazily, so asking for the functions is what shows whether the GPU can run it.
int find_kernels(const Driver& driver, void* library, std::span<const KernelLaunch> launches,
                 std::vector<void*>& kernels) {
  kernels.assign(launches.size(), nullptr);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    void* function = nullptr;
    if (const int result = driver.library_get_kernel(&kernels[i], library, launches[i].name.c_str())) return result;
    if (const int result = driver.kernel_get_function(&function, kernels[i])) return result;
  }
  return 0;
}

void* load_library(const Gpu& gpu, const Code& code, std::span<const KernelLaunch> launches) {
  const Driver& driver = gpu.driver();
  int result = kNoBinaryForGpu;
  for (const std::string* image : {&code.cubin, &code.ptx}) {
    if (image->empty()) continue;
    void* library = nullptr;
    result = driver.library_load(&library, image->c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (result == 0) {
      std::vector<void*> kernels;
      result = find_kernels(driver, library, launches, kernels);
      if (result == 0) return library;
      driver.library_unload(library);
    }
    if (!is_refusal(result)) driver.fail(result, "loading a kernel");
  }
  if (result == kInvalidPtx && driver.sim_last_error != nullptr) driver.fail(result, "loading a kernel");
  fail_mismatch(gpu, code, result);
}

// The limit is raised as far as it goes, since plans with different bounds may share the code.
void allow_shared_memory(const Gpu& gpu, const Code& code, const KernelLaunch& launch, void* kernel) {
  int available = gpu.attribute(kSharedBytesOnRequest);
  for (const KernelResources& used : code.kernels) available -= used.name == launch.name ? used.shared_bytes : 0;
  if (launch.max_shared_bytes > available) {
    fail_system(
        "{} was made for {} and needs up to {} bytes of dynamic shared memory, but {} ({}) has {}; compile it for {}",
        launch.name, code.arch, launch.max_shared_bytes, gpu.name(), gpu.model(), available, gpu.arch());
  }
  gpu.driver().check(gpu.driver().kernel_set_attribute(kMaxDynamicSharedBytes, available, kernel, gpu.handle()),
                     "raising a kernel's limit on shared memory");
}

}  // namespace

std::vector<void*> load_kernels(Gpu& gpu, const Code& code, std::span<const KernelLaunch> launches) {
  static auto* const libraries = new OnceMap<std::pair<const Gpu*, std::string>, void*>;
  const Driver& driver = gpu.driver();
  const ContextScope scope(gpu);
  // Loading allocates, which would otherwise spoil a capture that is open on any thread.
  int mode = kRelaxedCapture;
  driver.check(driver.exchange_capture_mode(&mode), "setting the capture mode");
  const auto restorer = llvm::make_scope_exit([&] { driver.exchange_capture_mode(&mode); });

  void* library = libraries->get({&gpu, code.key}, [&] { return load_library(gpu, code, launches); });
  std::vector<void*> kernels;
  driver.check(find_kernels(driver, library, launches, kernels), "loading a kernel");
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (launches[i].max_shared_bytes != 0) allow_shared_memory(gpu, code, launches[i], kernels[i]);
  }
  return kernels;
}

// The driver answers only about a kernel. A block of this one fills a multiprocessor, so the answer holds for any
// other.
int find_cluster_limit(Gpu& gpu) {
  if (gpu.attribute(kHasClusters) == 0) return 1;
  const Code code{.key = "cluster probe",
                  .arch = "sm_90",
                  .compiler = "frit",
                  .ptx = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry probe() { ret; }\n"};
  KernelLaunch probe{.name = "probe", .threads = 1024, .max_shared_bytes = gpu.attribute(kSharedBytesOnRequest)};
  const Driver& driver = gpu.driver();
  const ContextScope scope(gpu);
  void* function = nullptr;
  try {
    driver.check(driver.kernel_get_function(&function, load_kernels(gpu, code, {&probe, 1})[0]), "loading a kernel");
  } catch (const Error& error) {
    // Such as a driver with no PTX compiler, which can still run cubins.
    log_line(fmt::format("clusters are off, since the driver cannot be asked about them: {}", error.what()));
    return 1;
  }
  for (probe.cluster_blocks = kMaxClusterBlocks; probe.cluster_blocks > 1; probe.cluster_blocks /= 2) {
    const LaunchConfig config(probe, probe.cluster_blocks, probe.max_shared_bytes, nullptr);
    int clusters = 0;
    if (driver.max_active_clusters(&clusters, function, &config) == 0 && clusters > 0) break;
  }
  return probe.cluster_blocks;
}

}  // namespace frit
