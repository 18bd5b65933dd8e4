#include "tools/sim/global_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

[[noreturn]] void fail_access(Result code, const char* kind, uint64_t address, const Access& access, const char* why) {
  fail(code, fmt::format("{}: {}-byte global {} at {:#x} {}", kind, access.bytes, access.verb(), address, why));
}

}  // namespace

GlobalMemory::~GlobalMemory() {
  for (const Use& use : uses_) {
    use.region->loaded_bytes += use.sectors_loaded * kSectorBytes;
    use.region->stored_bytes += use.sectors_stored * kSectorBytes;
    counters_.sectors_loaded += use.sectors_loaded;
    counters_.sectors_stored += use.sectors_stored;
  }
}

void GlobalMemory::begin_block() {
  ++block_;
  earlier_block_fenced_ = fenced_;
  synchronised_ = false;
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
  const uint64_t page_number = address / (kSectorBytes * kSectorsPerPage);
  if (page_number != last_page_number_) {
    last_page_ = &pages_[page_number];
    last_page_number_ = page_number;
  }
  Sector& sector = (*last_page_)[address / kSectorBytes % kSectorsPerPage];
  if (sector.block != block_) {
    sector.by_earlier.read |= sector.by_block.read;
    sector.by_earlier.written |= sector.by_block.written;
    sector.by_earlier.strongly_written |= sector.by_block.strongly_written;
    sector.by_block = {};
    sector.block = block_;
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

void GlobalMemory::check_races(uint64_t address, const Access& access, const uint8_t* value) {
  Sector& sector = sector_of(address);
  const Touched& earlier = sector.by_earlier;
  Touched& own = sector.by_block;
  const auto bytes = static_cast<uint32_t>(((uint64_t{1} << access.bytes) - 1) << (address % kSectorBytes));
  if (access.non_coherent &&
      ((earlier.written | earlier.strongly_written | own.written | own.strongly_written) & bytes) != 0) {
    fail_access(kLaunchFailed, "non-coherent load", address, access, "is of bytes that this launch has written");
  }
  if (!synchronised_) {
    const uint32_t written = earlier.written | (access.strong ? 0 : earlier.strongly_written);
    // Storing what is already there has the same effect in either order.
    if ((written & bytes) != 0 && (value == nullptr || std::memcmp(value, host_pointer(address), access.bytes) != 0)) {
      fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block wrote");
    }
    if (access.writes && (earlier.read & bytes) != 0) {
      fail_access(kLaunchFailed, "global race", address, access, "is of bytes that another block read");
    }
  }
  if (access.writes) {
    (access.strong ? own.strongly_written : own.written) |= bytes;
  } else if (!access.strong) {
    own.read |= bytes;
  }
  if (access.strong && access.reads) synchronised_ = earlier_block_fenced_;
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

}  // namespace frit::sim
