#include "tools/sim/shared_memory.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "tools/sim/fault.h"
#include "tools/sim/machine.h"

namespace frit::sim {

SharedMemory::SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps) : copies_(warps) {
  const auto add_array = [&](uint32_t bytes) {
    arrays_.push_back(
        {std::vector<uint8_t>(bytes, kPoison), std::vector<Chunk>((bytes + kChunkBytes - 1) / kChunkBytes)});
  };
  add_array(dynamic_bytes);
  for (const uint32_t bytes : kernel.shared_variables) add_array(bytes);
  if (dynamic_bytes + kernel.shared_bytes > 0) clocks_.resize(warps);
}

// No history is cleared: whatever is older than the block counts as never having happened.
void SharedMemory::begin_block() {
  block_began_ = block_synchronised_ = ++now_;
  if (!std::exchange(block_copied_, false)) return;
  for (auto& warp : copies_) {
    for (CopyQueue& queue : warp) queue.in_flight.clear();
  }
}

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

bool SharedMemory::holds(uint64_t address, uint32_t bytes) const {
  const uint64_t index = address / kSharedStride - 1;
  return index < arrays_.size() && address % kSharedStride + bytes <= arrays_[index].data.size();
}

uint8_t* SharedMemory::data_at(uint64_t address) {
  return &arrays_[address / kSharedStride - 1].data[address % kSharedStride];
}

std::span<SharedMemory::History> SharedMemory::histories(uint64_t address, uint32_t bytes) {
  Chunk& chunk = arrays_[address / kSharedStride - 1].chunks[address % kSharedStride / kChunkBytes];
  const History& first = chunk.bytes[0];
  if (bytes == kChunkBytes) {
    chunk.alike = chunk.alike || std::count(chunk.bytes.begin(), chunk.bytes.end(), first) == kChunkBytes;
    return std::span(chunk.bytes).first(chunk.alike ? 1 : kChunkBytes);
  }
  if (std::exchange(chunk.alike, false)) std::fill(chunk.bytes.begin() + 1, chunk.bytes.end(), first);
  return std::span(chunk.bytes).subspan(address % kChunkBytes, bytes);
}

uint8_t* SharedMemory::access(uint64_t address, const Access& access, const uint8_t* value, int warp, int lane) {
  const auto refuse = [&](Result code, const char* kind, const char* why) {
    fail(code, fmt::format("{}: {}-byte shared {} at {:#x} {}", kind, access.bytes, access.verb(), address, why));
  };
  const auto race = [&](const Visitors& others, const char* did) {
    const std::string why = others.warps == 1U << warp
                                ? fmt::format("is of bytes that another lane {}, with no __syncwarp between", did)
                                : fmt::format("is of bytes that another warp {}, with no barrier between", did);
    refuse(kLaunchFailed, "shared race", why.c_str());
  };
  if (!holds(address, access.bytes)) refuse(kIllegalAddress, "out of bounds", "is not within a shared variable");
  uint8_t* data = data_at(address);
  const std::span<History> parts = histories(address, access.bytes);
  const size_t part_bytes = parts.size() == 1 ? access.bytes : 1;
  for (size_t i = 0; i < parts.size(); ++i) {
    History& history = parts[i];
    Visitors& writers = history.writers;
    if (history.in_flight && writers.time >= block_began_) {
      refuse(kLaunchFailed, "copy in flight", "is of bytes of a cp.async that its thread has not waited for");
    }
    if (access.reads && writers.time < block_began_) {
      refuse(kLaunchFailed, "unwritten shared memory", "is of bytes that this block has not written");
    }
    const bool ordered = precede(writers, warp, lane);
    if (!ordered && !(access.strong && history.strong_write)) {
      // Threads may store the same value together, and each may then read it back.
      const bool among_writers = !history.strong_write && (writers.warps >> warp & writers.lanes >> lane & 1) != 0;
      if (access.writes ? value == nullptr || std::memcmp(value + i, data + i, part_bytes) != 0 : !among_writers) {
        race(writers, "wrote");
      }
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
    history.in_flight = false;
  }
  return data;
}

void SharedMemory::begin_copy(uint64_t address, uint32_t bytes, std::span<const uint8_t> source, int warp, int lane) {
  uint8_t* data = access(address, {.bytes = bytes, .writes = true}, nullptr, warp, lane);
  std::fill(std::copy(source.begin(), source.end(), data), data + bytes, 0);
  for (History& history : histories(address, bytes)) history.in_flight = true;
  CopyQueue& queue = copies_[warp][lane];
  queue.in_flight.push_back({address, bytes, queue.groups, source});
  block_copied_ = true;
}

void SharedMemory::wait_for_copies(int warp, int lane, uint32_t pending) {
  CopyQueue& queue = copies_[warp][lane];
  auto copy = queue.in_flight.begin();
  for (; copy != queue.in_flight.end() && queue.groups - copy->group > pending; ++copy) {
    require(std::equal(copy->source.begin(), copy->source.end(), data_at(copy->address)), kLaunchFailed,
            "copy in flight: the source of a cp.async changed before its thread waited");
    // The write counts as happening now, so that only a later barrier shows it to other threads.
    for (History& history : histories(copy->address, copy->bytes)) {
      history.writers = {now_, 1U << warp, 1U << lane};
      history.in_flight = false;
    }
  }
  queue.in_flight.erase(queue.in_flight.begin(), copy);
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
