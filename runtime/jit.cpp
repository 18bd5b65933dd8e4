#include "runtime/jit.h"

#include <algorithm>
#include <chrono>

#include "runtime/counters.h"
#include "runtime/disk_cache.h"
#include "runtime/once_map.h"
#include "support/error.h"

namespace frit {
namespace {

using SharedCode = std::shared_ptr<const Code>;

SharedCode load_from(const DiskCache& disk, const std::string& key) {
  std::optional<Code> code = disk.load(key);
  if (!code) return nullptr;
  count(&Counters::disk_hits);
  log_line(fmt::format("read {} for {} from the cache", key, code->arch));
  return std::make_shared<const Code>(std::move(*code));
}

SharedCode compile_into(const DiskCache& disk, const std::string& key, const Variant& variant, const std::string& arch,
                        const Nvrtc& nvrtc) {
  const DiskCache::Lock lock(disk, key);
  if (SharedCode code = load_from(disk, key)) return code;
  const auto start = std::chrono::steady_clock::now();
  auto code = std::make_shared<const Code>(nvrtc.compile(variant.source, variant.compiler_options, arch));
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  log_line(fmt::format("compiled {} for {} in {:.0f} ms: {}", key, arch, taken.count(), variant.description));
  disk.store(*code);
  return code;
}

}  // namespace

SharedCode compile_cached(const Variant& variant, const std::string& arch, const Nvrtc& nvrtc, bool may_compile) {
  static auto* const memory = new OnceMap<std::string, SharedCode>;
  const std::string key = nvrtc.key(variant.source, variant.compiler_options, arch);
  bool was_in_memory = true;
  SharedCode found = memory->get(key, [&] {
    was_in_memory = false;
    const DiskCache disk = DiskCache::from_environment();
    const SharedCode code = load_from(disk, key);
    return code || !may_compile ? code : compile_into(disk, key, variant, arch, nvrtc);
  });
  if (was_in_memory) count(&Counters::memory_hits);
  return found;
}

const Nvrtc& nvrtc_for(const Gpu& gpu) {
  // A forked child could load nothing, and might wait for ever on a lock that a compiling thread of its parent held.
  gpu.driver().check_process("compiling");
  return Nvrtc::get(gpu.driver().version / 1000);
}

std::string jit_arch(const Gpu& gpu, const Nvrtc& nvrtc) {
  constexpr int kOldest = 75;
  const std::vector<int>& known = nvrtc.capabilities();
  const auto later = std::upper_bound(known.begin(), known.end(), gpu.capability());
  if (later == known.begin() || later[-1] < kOldest) {
    fail_system("{} ({}, {}) is too old for frit with {} and the driver for CUDA {}; use a GPU of sm_{} or later",
                gpu.name(), gpu.model(), gpu.arch(), nvrtc.name(), gpu.driver().version_text(), kOldest);
  }
  // Only code for exactly one chip may use its conversions of e2m1 and e8m0.
  constexpr int kFirstWithBlockFormats = 100;
  const bool is_specific = later[-1] == gpu.capability() && gpu.capability() >= kFirstWithBlockFormats;
  return fmt::format("sm_{}{}", later[-1], is_specific ? "a" : "");
}

}  // namespace frit
