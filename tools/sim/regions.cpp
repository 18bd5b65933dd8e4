#include "tools/sim/regions.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<Region>> regions;  // by base and size
};

// Never destroyed: callers unmap from their own static destructors.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::atomic<int>& mappings(Region& region, bool writable) {
  return writable ? region.writable_mappings : region.read_only_mappings;
}

}  // namespace

Region::~Region() {
  if (owns_memory) std::free(host_pointer(base));
}

std::shared_ptr<Region> find_region(uint64_t address, uint64_t bytes) {
  const std::lock_guard lock(registry().mutex);
  auto& regions = registry().regions;
  std::shared_ptr<Region> found;
  // Mappings may overlap, so any that starts at or before the address can hold it.
  for (auto entry = regions.upper_bound({address, UINT64_MAX}); entry != regions.begin();) {
    const std::shared_ptr<Region>& region = (--entry)->second;
    if (!region->holds(address, bytes)) continue;
    if (region->writable_mappings > 0 || region->owns_memory) return region;
    if (!found) found = region;
  }
  return found;
}

void map_host(uint64_t base, uint64_t bytes, bool writable) {
  if (bytes == 0) return;
  require(base != 0 && base + bytes > base, kInvalidValue, "the range to map is not valid");
  const std::lock_guard lock(registry().mutex);
  std::shared_ptr<Region>& region = registry().regions[{base, bytes}];
  if (!region) region = std::make_shared<Region>(base, bytes, kAnyDevice, false);
  ++mappings(*region, writable);
}

void unmap_host(uint64_t base, uint64_t bytes, bool writable) {
  if (bytes == 0) return;
  const std::lock_guard lock(registry().mutex);
  const auto entry = registry().regions.find({base, bytes});
  require(entry != registry().regions.end() && mappings(*entry->second, writable) > 0, kInvalidValue,
          "the range to unmap is not mapped");
  Region& region = *entry->second;
  --mappings(region, writable);
  if (region.read_only_mappings + region.writable_mappings == 0) registry().regions.erase(entry);
}

Allocation::Allocation(uint64_t bytes, int device, bool writable) {
  void* memory = nullptr;
  require(posix_memalign(&memory, 256, bytes) == 0, kOutOfMemory, "the host is out of memory");
  std::memset(memory, kPoison, bytes);
  region_ = std::make_shared<Region>(reinterpret_cast<uint64_t>(memory), bytes, device, true);
  ++mappings(*region_, writable);
  const std::lock_guard lock(registry().mutex);
  registry().regions[{region_->base, bytes}] = region_;
}

Allocation::~Allocation() {
  const std::lock_guard lock(registry().mutex);
  registry().regions.erase({region_->base, region_->bytes});
}

}  // namespace frit::sim
