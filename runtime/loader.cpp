#include "runtime/loader.h"

#include <llvm/ADT/ScopeExit.h>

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
constexpr int kMaxDynamicSharedBytes = 8;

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
    const int bytes = launches[i].max_shared_bytes;
    if (bytes != 0 && driver.kernel_set_attribute(kMaxDynamicSharedBytes, bytes, kernels[i], gpu.handle()) != 0) {
      fail_system("code made for {} needs {} bytes of shared memory a block, which {} ({}) lacks; compile it for {}",
                  code.arch, bytes, gpu.name(), gpu.model(), gpu.arch());
    }
  }
  return kernels;
}

}  // namespace frit
