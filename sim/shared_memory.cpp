#include "sim/shared_memory.h"

#include <fmt/core.h>

#include "sim/fault.h"
#include "sim/machine.h"

namespace frit::sim {

SharedMemory::SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps) {
  const auto add_array = [&](uint32_t bytes) {
    arrays_.push_back({std::vector<uint8_t>(bytes, kPoison), std::vector<History>(bytes)});
  };
  add_array(dynamic_bytes);
  for (const uint32_t bytes : kernel.shared_variables) add_array(bytes);
  if (dynamic_bytes + kernel.shared_bytes > 0) clocks_.resize(warps);
}

// Nothing is cleared: whatever is older than the block counts as never having happened.
void SharedMemory::begin_block() { block_began_ = block_synchronised_ = ++now_; }

void SharedMemory::synchronise_lanes(int warp, LaneMask lanes) {
  if (clocks_.empty()) return;
  WarpClock& clock = clocks_[warp];
  ++now_;
  if (lanes == kAllLanes) {
    clock.all_synchronised = now_;
    return;
  }
  for (const int a : Lanes{lanes}) {
    for (const int b : Lanes{lanes}) clock.pair_synchronised[a][b] = now_;
  }
}

bool SharedMemory::precede(const Visitors& visitors, int warp, int lane) const {
  if (visitors.time < block_synchronised_) return true;
  if (visitors.warps != 1U << warp) return false;
  const WarpClock& clock = clocks_[warp];
  if (visitors.time < clock.all_synchronised) return true;
  for (const int other : Lanes{visitors.lanes & ~(1U << lane)}) {
    if (visitors.time >= clock.pair_synchronised[lane][other]) return false;
  }
  return true;
}

void SharedMemory::add(Visitors& visitors, int warp, int lane) const {
  if (visitors.time < block_synchronised_ ||
      (visitors.warps == 1U << warp && visitors.time < clocks_[warp].all_synchronised)) {
    visitors = {now_, 0, 0};
  }
  visitors.warps |= 1U << warp;
  visitors.lanes |= 1U << lane;
}

uint8_t* SharedMemory::access(uint64_t address, const Access& access, const uint8_t* value, int warp, int lane) {
  const uint64_t index = address / kSharedStride - 1;
  const uint64_t offset = address % kSharedStride;
  const auto refuse = [&](Result code, const char* kind, const char* why) {
    fail(code, fmt::format("{}: {}-byte shared {} at {:#x} {}", kind, access.bytes, access.verb(), address, why));
  };
  const auto race = [&](const Visitors& others, const char* did) {
    const std::string why = others.warps == 1U << warp
                                ? fmt::format("is of bytes that another lane {}, with no __syncwarp between", did)
                                : fmt::format("is of bytes that another warp {}, with no barrier between", did);
    refuse(kLaunchFailed, "shared race", why.c_str());
  };
  if (index >= arrays_.size() || offset + access.bytes > arrays_[index].data.size()) {
    refuse(kIllegalAddress, "out of bounds", "is not within a shared variable");
  }
  uint8_t* data = &arrays_[index].data[offset];
  for (uint32_t i = 0; i < access.bytes; ++i) {
    History& history = arrays_[index].history[offset + i];
    Visitors& writers = history.writers;
    if (access.reads && writers.time < block_began_) {
      refuse(kLaunchFailed, "unwritten shared memory", "is of bytes that this block has not written");
    }
    const bool ordered = precede(writers, warp, lane);
    if (!ordered && !(access.strong && history.strong_write)) {
      // Threads may store the same value together, and each may then read it back.
      const bool among_writers = !history.strong_write && (writers.warps >> warp & writers.lanes >> lane & 1) != 0;
      if (access.writes ? value == nullptr || value[i] != data[i] : !among_writers) race(writers, "wrote");
    }
    if (!access.writes) {
      history.strong_reads = access.strong && (history.strong_reads || history.readers.time < block_synchronised_);
      add(history.readers, warp, lane);
      continue;
    }
    if (precede(history.readers, warp, lane)) {
      history.readers = {};
    } else if (!(access.strong && history.strong_reads) && (ordered || value == nullptr)) {
      race(history.readers, "read");
    }
    if (ordered) writers = {};
    add(writers, warp, lane);
    history.strong_write = access.strong;
  }
  return data;
}

int count_bank_conflicts(const std::array<uint64_t, kWarpSize>& addresses, LaneMask lanes, uint32_t bytes) {
  // A pass moves 128 bytes, so wide accesses are served a half or a quarter of the warp at a time.
  const uint32_t unit = std::max(bytes, 4U);
  const uint32_t group = 128 / unit;
  int conflicts = 0;
  for (uint32_t first = 0; first < kWarpSize; first += group) {
    std::array<std::array<uint32_t, kWarpSize>, kWarpSize> units_in_bank;
    std::array<int, kWarpSize> depth{};
    int passes = 1;
    for (const int lane : Lanes{lanes & static_cast<LaneMask>(low_bits(group) << first)}) {
      const auto number = static_cast<uint32_t>(addresses[lane] >> std::countr_zero(unit));
      const uint32_t bank = number & (group - 1);
      uint32_t* seen = units_in_bank[bank].data();
      if (std::count(seen, seen + depth[bank], number) != 0) continue;
      seen[depth[bank]++] = number;
      passes = std::max(passes, depth[bank]);
    }
    conflicts += passes - 1;
  }
  return conflicts;
}

}  // namespace frit::sim
