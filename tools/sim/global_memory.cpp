#include "tools/sim/global_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

constexpr uint64_t kSectorBytes = Footprint::kSectorBytes;
constexpr uint64_t kSectorsPerPage = Footprint::kSectorsPerPage;
constexpr uint64_t kPageBytes = kSectorBytes * kSectorsPerPage;
// Bounds the memory that a long chain of dependent launches keeps.
constexpr size_t kMaxPredecessors = 8;

uint32_t bytes_in_sector(uint64_t address, uint32_t bytes) {
  return static_cast<uint32_t>(((uint64_t{1} << bytes) - 1) << (address % kSectorBytes));
}

// Storing what is already there has the same effect in either order.
bool changes_nothing(uint64_t address, const Access& access, const uint8_t* value) {
  return value != nullptr && std::memcmp(value, host_pointer(address), access.bytes) == 0;
}

[[noreturn, gnu::noinline]] void fail_access(Result code, const char* kind, uint64_t address, const Access& access,
                                             const char* why) {
  fail(code, fmt::format("{}: {}-byte global {} at {:#x} {}", kind, access.bytes, access.verb(), address, why));
}

}  // namespace

GlobalMemory::GlobalMemory(int device, FritSimCounters& counters, const Clocks& clocks, int blocks, int warps_per_block,
                           Predecessors predecessors)
    : device_(device),
      counters_(counters),
      clocks_(clocks),
      has_clusters_(blocks > 1),
      has_predecessors_(!predecessors.empty()),
      warps_per_block_(warps_per_block),
      predecessors_(std::move(predecessors)) {}

GlobalMemory::~GlobalMemory() {
  for (const Use& use : uses_) {
    use.region->loaded_bytes += use.sectors_loaded * kSectorBytes;
    use.region->stored_bytes += use.sectors_stored * kSectorBytes;
    counters_.sectors_loaded += use.sectors_loaded;
    counters_.sectors_stored += use.sectors_stored;
  }
}

void GlobalMemory::begin_cluster() {
  ++cluster_;
  earlier_block_fenced_ = fenced_;
  synchronised_ = proxy_fenced_ = launched_dependents_ = false;
  if (has_clusters_) recent_.clear();
}

// A dependent starts only when every block has let it, so one block that waits first is enough to hold it back.
void GlobalMemory::wait_for_predecessors() {
  waited_ = true;
  holds_back_dependents_ = holds_back_dependents_ || !launched_dependents_;
}

Predecessors GlobalMemory::hand_over() {
  if (holds_back_dependents_) predecessors_.clear();
  if (predecessors_.size() == kMaxPredecessors) predecessors_.erase(predecessors_.begin());
  for (const Use& use : uses_) footprint_.regions.emplace_back(use.region);
  predecessors_.push_back(std::make_shared<const Footprint>(std::move(footprint_)));
  return std::move(predecessors_);
}

GlobalMemory::Use& GlobalMemory::use_of(uint64_t address, const Access& access) {
  const auto serves = [&](const Use& use) {
    return use.region->holds(address, access.bytes) && (use.writable || !access.writes);
  };
  if (last_use_ < uses_.size() && serves(uses_[last_use_])) return uses_[last_use_];
  last_use_ = std::find_if(uses_.begin(), uses_.end(), serves) - uses_.begin();
  if (last_use_ < uses_.size()) return uses_[last_use_];

  std::shared_ptr<Region> region = find_region(address, access.bytes);
  if (!region) fail_access(kIllegalAddress, "out of bounds", address, access, "is not within an allocation or mapping");
  if (region->device != kAnyDevice && region->device != device_) {
    fail_access(kIllegalAddress, "wrong device", address, access, "is in another device's memory");
  }
  const bool writable = region->writable_mappings > 0;
  if (access.writes && !writable) fail_access(kIllegalAddress, "read-only memory", address, access, "is not allowed");
  uses_.push_back({std::move(region), writable});
  return uses_.back();
}

GlobalMemory::Sector& GlobalMemory::sector_of(uint64_t address) {
  const uint64_t page_number = address / kPageBytes;
  if (page_number != last_page_number_) {
    last_page_ = &footprint_.pages[page_number];
    last_page_number_ = page_number;
  }
  Sector& sector = (*last_page_)[address / kSectorBytes % kSectorsPerPage];
  if (sector.cluster != cluster_) {
    sector.by_earlier.read |= sector.by_cluster.read;
    sector.by_earlier.written |= sector.by_cluster.written;
    sector.by_earlier.strongly_written |= sector.by_cluster.strongly_written;
    sector.by_cluster = {};
    sector.in_flight = 0;
    sector.cluster = cluster_;
  }
  return sector;
}

bool GlobalMemory::is_new_sector(uint64_t sector) {
  if (sector_count_ == 0 || sector > highest_sector_) {
    highest_sector_ = sector;
  } else if (sector == highest_sector_ || std::count(sectors_.begin(), sectors_.begin() + sector_count_, sector) != 0) {
    return false;
  }
  sectors_[sector_count_++] = sector;
  return true;
}

void GlobalMemory::check_predecessors(uint64_t address, const Access& access) const {
  for (const std::shared_ptr<const Footprint>& earlier : predecessors_) {
    const auto page = earlier->pages.find(address / kPageBytes);
    if (page == earlier->pages.end()) continue;
    const Sector& sector = page->second[address / kSectorBytes % kSectorsPerPage];
    const uint32_t bytes = bytes_in_sector(address, access.bytes);
    const bool written = ((sector.by_cluster.written | sector.by_cluster.strongly_written | sector.by_earlier.written |
                           sector.by_earlier.strongly_written) &
                          bytes) != 0;
    if (!written && !(access.writes && ((sector.by_cluster.read | sector.by_earlier.read) & bytes) != 0)) continue;
    // Memory that was freed or unmapped since is other memory now.
    const auto still_holds = [&](const std::weak_ptr<Region>& weak) {
      const std::shared_ptr<Region> region = weak.lock();
      return region != nullptr && region->holds(address, access.bytes);
    };
    if (std::none_of(earlier->regions.begin(), earlier->regions.end(), still_holds)) continue;
    fail_access(kLaunchFailed, "dependent launch", address, access,
                access.non_coherent ? "is .nc, so may move above griddepcontrol.wait, and an earlier kernel wrote it"
                : written           ? "comes before griddepcontrol.wait, and an earlier kernel wrote it"
                                    : "comes before griddepcontrol.wait, and an earlier kernel read it");
  }
}

void GlobalMemory::check_cluster(uint64_t address, const Access& access, const uint8_t* value) {
  RecentPair& recent = recent_[address / kPageBytes][address / kSectorBytes % kSectorsPerPage];
  Recent now{clocks_.visit(warp_, 0), bytes_in_sector(address, access.bytes),
             access.strong && access.scope != Scope::kBlock};
  now.visit.lanes = 0;  // not tracked here
  const auto races = [&](const Recent& other, Order order) {
    return (other.bytes & now.bytes) != 0 && !(other.strong && now.strong) && !synchronised_ &&
           other.visit.agent / warps_per_block_ != warp_ / warps_per_block_ &&
           !clocks_.precedes(other.visit, warp_, 0, order);
  };
  if (races(recent.write, kWritesDone) && !changes_nothing(address, access, value)) {
    fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block of the cluster wrote");
  }
  if (access.writes && races(recent.read, kReadsDone)) {
    fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block of the cluster read");
  }
  Recent& latest = access.writes ? recent.write : recent.read;
  if (latest.visit == now.visit && latest.strong == now.strong) now.bytes |= latest.bytes;
  latest = now;
  earlier_block_fenced_ = fenced_;
}

void GlobalMemory::check_races(uint64_t address, const Access& access, const uint8_t* value) {
  if (has_clusters_ || has_predecessors_) [[unlikely]] {
    // ptxas may move a non-coherent load anywhere.
    if (access.non_coherent || !clocks_.follows_earlier_grids(warp_)) check_predecessors(address, access);
    if (has_clusters_) check_cluster(address, access, value);
  }
  Sector& sector = sector_of(address);
  const Footprint::Touched& earlier = sector.by_earlier;
  Footprint::Touched& own = sector.by_cluster;
  const uint32_t bytes = bytes_in_sector(address, access.bytes);
  const bool strong = access.strong && access.scope == Scope::kDevice;
  if ((sector.in_flight & bytes) != 0 && !strong) {
    fail_access(kLaunchFailed, "copy in flight", address, access, "is of bytes of a bulk store that has not completed");
  }
  if (access.non_coherent &&
      ((earlier.written | earlier.strongly_written | own.written | own.strongly_written) & bytes) != 0) {
    fail_access(kLaunchFailed, "non-coherent load", address, access, "is of bytes that this launch has written");
  }
  if (!synchronised_) {
    const uint32_t written = earlier.written | (strong ? 0 : earlier.strongly_written);
    if ((written & bytes) != 0 && !changes_nothing(address, access, value)) {
      fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block wrote");
    }
    if (access.writes && (earlier.read & bytes) != 0) {
      fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block read");
    }
  }
  if (access.writes) {
    (strong ? own.strongly_written : own.written) |= bytes;
  } else if (!strong) {
    own.read |= bytes;
  }
  if (strong && access.reads) synchronised_ = earlier_block_fenced_;
}

[[gnu::flatten]] uint8_t* GlobalMemory::access(uint64_t address, const Access& access, const uint8_t* value) {
  Use& use = use_of(address, access);
  check_races(address, access, value);
  if (access.counted && is_new_sector(address / kSectorBytes)) {
    use.sectors_loaded += access.reads;
    use.sectors_stored += access.writes;
  }
  return host_pointer(address);
}

uint8_t* GlobalMemory::bulk_access(uint64_t address, const Access& access) {
  Use& use = use_of(address, access);
  Sector& sector = sector_of(address);
  const uint32_t bytes = bytes_in_sector(address, access.bytes);
  if (!access.writes && !proxy_fenced_ && (sector.by_cluster.written & bytes) != 0) {
    fail_access(kLaunchFailed, "missing proxy fence", address, access, "is of bytes that this block wrote");
  }
  check_races(address, access, nullptr);
  if (access.writes) sector.in_flight |= bytes;
  if (sector_count_ == 0 || address / kSectorBytes != highest_sector_) {
    sector_count_ = 1;
    highest_sector_ = address / kSectorBytes;
    use.sectors_loaded += access.reads;
    use.sectors_stored += access.writes;
  }
  return host_pointer(address);
}

void GlobalMemory::end_bulk_write(uint64_t address, uint32_t bytes) {
  sector_of(address).in_flight &= ~bytes_in_sector(address, bytes);
  proxy_fence();  // completion implies one
}

}  // namespace frit::sim
