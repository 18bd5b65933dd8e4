// What `frit doctor` reports.

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "api/inspect.h"
#include "runtime/disk_cache.h"
#include "runtime/jit.h"
#include "runtime/loader.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Only trying shows whether the compiler, the driver and the GPU suit each other.
void load_a_kernel(Gpu& gpu) {
  const Nvrtc& nvrtc = nvrtc_for(gpu);
  const KernelLaunch launch{.name = "nothing"};
  load_kernels(gpu, nvrtc.compile("extern \"C\" __global__ void nothing() {}", {}, jit_arch(gpu, nvrtc)), {&launch, 1});
}

std::string examine_gpu(Gpu& gpu) {
  const std::string text = fmt::format("{}, {}, {} MiB", gpu.model(), gpu.arch(), gpu.memory_bytes() >> 20);
  try {
    load_a_kernel(gpu);
  } catch (const Error& error) {
    fail_system("{}; {}", text, error.what());
  }
  return text + "; a test kernel compiles and loads";
}

std::string examine_nvrtc(int driver_major) {
  const Nvrtc& nvrtc = Nvrtc::get(driver_major);
  nvrtc.compile("", {}, "sm_80");
  return fmt::format("{} at {}, for sm_{} to sm_{}", nvrtc.name(), nvrtc.path(),
                     std::max(75, nvrtc.capabilities().front()), nvrtc.capabilities().back());
}

std::string examine_cache() {
  const DiskCache cache = DiskCache::from_environment();
  if (cache.folder().empty()) fail_system("off, since none of FRIT_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
  if (cache.max_bytes() == 0) return "off, since FRIT_CACHE_MAX_BYTES is 0";
  const auto [entries, bytes] = cache.usage();
  const bool is_read_only = access(cache.folder().c_str(), W_OK) != 0 && errno != ENOENT;
  return fmt::format("{}{}, {} entries, {:.1f} of {:.1f} MiB", cache.folder(), is_read_only ? " (read-only)" : "",
                     entries, static_cast<double>(bytes) / (1 << 20),
                     static_cast<double>(cache.max_bytes()) / (1 << 20));
}

}  // namespace

std::vector<Finding> examine_system() {
  std::vector<Finding> findings;
  const auto examine = [&](const std::string& subject, const std::function<std::string()>& describe) {
    try {
      findings.push_back({subject, describe()});
    } catch (const Error& error) {
      findings.push_back({subject, error.what(), false});
    }
  };
  const Driver* driver = nullptr;
  examine("driver", [&] {
    driver = &Driver::cuda();
    return fmt::format("{}, for CUDA {}", driver->path, driver->version_text());
  });
  for (int ordinal = 0; driver != nullptr && ordinal < driver->device_count; ++ordinal) {
    examine(fmt::format("cuda:{}", ordinal), [&] { return examine_gpu(Gpu::at(*driver, ordinal)); });
  }
  examine("NVRTC", [&] { return examine_nvrtc(driver == nullptr ? Nvrtc::kNewestMajor : driver->version / 1000); });
  examine("simulator", [] { return Driver::simulator().path; });
  examine("cache", examine_cache);
  if (!environment().disabled.empty()) {
    examine("settings", [] {
      without({}, environment().disabled);
      return "FRIT_DISABLE turns off " + join(environment().disabled);
    });
  }
  for (const std::string& sentence : environment().ignored) findings.push_back({"settings", sentence, false});
  return findings;
}

}  // namespace frit
