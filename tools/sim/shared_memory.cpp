#include "tools/sim/shared_memory.h"

#include <fmt/core.h>

#include <cstring>

#include "tools/sim/fault.h"
#include "tools/sim/machine.h"

namespace frit::sim {
namespace {

constexpr Access kMbarrierAccess{.bytes = 8, .writes = true};

}  // namespace

SharedMemory::SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int blocks, int warps_per_block,
                           Clocks& clocks)
    : clocks_(clocks),
      warps_per_block_(warps_per_block),
      variables_{{kernel.dynamic_shared_offset, dynamic_bytes}},
      block_bytes_(align_up(std::max(kernel.shared_bytes, kernel.dynamic_shared_offset + dynamic_bytes), kChunkBytes)),
      data_(block_bytes_ * blocks, kPoison),
      chunks_(data_.size() / kChunkBytes),
      blocks_(blocks) {
  variables_.insert(variables_.end(), kernel.shared_variables.begin(), kernel.shared_variables.end());
}

void SharedMemory::begin_cluster() {
  forget_visits();
  for (Block& block : blocks_) {
    block.exited = false;
    block.remote_visits.clear();
  }
}

void SharedMemory::end_block(int block, const Clock& exited) {
  Block& ended = blocks_[block];
  ended.exited = true;
  require(ended.reads_in_flight == 0, kLaunchFailed,
          "early exit: the block ends while a bulk copy or a wgmma may still read its shared memory");
  for (const Visit& visit : ended.remote_visits) {
    require(visit.time == 0 || exited.covers(visit, kExecuted), kLaunchFailed,
            "early exit: the block ends while another block may still access its shared memory");
  }
}

bool SharedMemory::holds(uint64_t address, uint32_t bytes) const {
  const uint64_t index = address % kSharedRankStride / kSharedStride - 1;
  if (index >= variables_.size() || address / kSharedRankStride > blocks_.size()) return false;
  const uint64_t offset = address % kSharedStride;
  return offset >= variables_[index].offset && offset + bytes <= variables_[index].offset + variables_[index].bytes;
}

uint64_t SharedMemory::address_at(uint32_t offset) const {
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (offset - variables_[i].offset < variables_[i].bytes) return (i + 1) * kSharedStride + offset;
  }
  return offset % kSharedStride;
}

Place SharedMemory::locate(const Warp& warp, uint64_t address, const Access& access, bool remote) {
  const int block = block_of_shared_address(address, warp.block);
  if (!holds(address, access.bytes) || (block != warp.block && !remote)) {
    fail(kIllegalAddress, fmt::format("out of bounds: {}-byte shared {} at {:#x} is not within a shared variable{}",
                                      access.bytes, access.verb(), address, remote ? "" : " of this block"));
  }
  if (block != warp.block) enter_remote_block(block, warp.index);
  return block * block_bytes_ + address % kSharedStride;
}

void SharedMemory::enter_remote_block(int block, int warp) {
  bool started = false;
  for (int other = block * warps_per_block_; !started && other < (block + 1) * warps_per_block_; ++other) {
    started = clocks_.precedes({clocks_.began(), static_cast<uint16_t>(other)}, warp, 0, kExecuted);
  }
  if (blocks_[block].exited) {
    fail(kLaunchFailed, fmt::format("early exit: block {} of the cluster has ended, and its shared memory too", block));
  }
  if (!started) {
    fail(kLaunchFailed, fmt::format("early access: no barrier shows that block {} of the cluster has started", block));
  }
}

void SharedMemory::note_remote_visit(int block, const Visit& visit) {
  std::vector<Visit>& visits = blocks_[block].remote_visits;
  if (visit.agent >= visits.size()) visits.resize(visit.agent + 1);
  visits[visit.agent] = visit;
}

void SharedMemory::note_visit(Place place, const Warp& warp) {
  if (block_of(place) != warp.block) note_remote_visit(block_of(place), clocks_.visit(warp.index, 0));
}

void SharedMemory::refuse(Place place, const Access& access, const char* kind, std::string_view why) const {
  const std::string block = blocks_.size() == 1 ? "" : fmt::format(" in block {} of the cluster", block_of(place));
  fail(kLaunchFailed, fmt::format("{}: {}-byte shared {} at {:#x}{} is of bytes {}", kind, access.bytes, access.verb(),
                                  offset_of(place), block, why));
}

void SharedMemory::refuse_race(Place place, const Access& access, int warp, const Visit& other, const char* did) const {
  const bool of_block = other.agent / warps_per_block_ == warp / warps_per_block_;
  const auto [who, missing] = !clocks_.is_warp(other.agent) ? std::pair{"an asynchronous operation", "wait"}
                              : other.agent == warp         ? std::pair{"another lane", "__syncwarp"}
                              : of_block                    ? std::pair{"another warp", "barrier"}
                                                            : std::pair{"another block", "barrier of cluster scope"};
  refuse(place, access, "shared race", fmt::format("that {} {}, with no {} between", who, did, missing));
}

void SharedMemory::check_idle(Place place, const Access& access, const History& history) const {
  if (history.writers.latest.time < clocks_.began()) {
    if (access.reads) refuse(place, access, "unwritten shared memory", "that this block has not written");
  } else if (history.state == kMbarrier) {
    refuse(place, access, "mbarrier misuse", "of an mbarrier that has not been invalidated");
  } else if (history.state != kIdle) {
    refuse(place, access, "copy in flight", "of an asynchronous copy that this thread has not waited for");
  } else if (access.writes && history.reads_in_flight != 0) {
    refuse(place, access, "read in flight", "that a wgmma or a bulk copy may still be reading");
  }
}

template <class Predicate>
const Visit* SharedMemory::find_visit(const Visitors& visitors, Predicate predicate) const {
  for (const Visitors* each = &visitors; each->latest.time >= clocks_.settled();) {
    if (predicate(each->latest)) return &each->latest;
    each = &earlier_visits_[each->earlier];
  }
  return nullptr;
}

const Visit* SharedMemory::find_unordered(const Visitors& visitors, int warp, int lane, Order order) const {
  return find_visit(visitors, [&](const Visit& visit) { return !clocks_.precedes(visit, warp, lane, order); });
}

void SharedMemory::check_proxy(Place place, const Access& access, const Visitors& visitors, int warp, int lane) const {
  const auto unfenced = [&](const Visit& visit) {
    return !visit.async_proxy && !clocks_.precedes(visit, warp, lane, kProxyFenced);
  };
  if (find_visit(visitors, unfenced) != nullptr) {
    refuse(place, access, "missing proxy fence", "that ordinary instructions touched, with no fence.proxy.async since");
  }
}

void SharedMemory::add(Visitors& visitors, const Visit& visit, bool strong, Order order) {
  Visit& latest = visitors.latest;
  if (latest.time < clocks_.settled()) {
    visitors = {visit, 0, strong};
    return;
  }
  const bool alike = latest.agent == visit.agent && latest.async_proxy == visit.async_proxy;
  if (alike && latest.time == visit.time) {
    latest.lanes |= visit.lanes;
  } else if (alike &&
             (!clocks_.is_warp(visit.agent) || clocks_.precedes(latest, visit.agent, *Lanes{visit.lanes}, order))) {
    latest = visit;
  } else {
    if (earlier_visits_.back() != visitors) earlier_visits_.push_back(visitors);
    visitors.latest = visit;
    visitors.earlier = earlier_visits_.size() - 1;
  }
  visitors.strong = visitors.strong != 0 && strong;
}

std::span<SharedMemory::History> SharedMemory::histories(Place place, uint32_t bytes) {
  Chunk& chunk = chunks_[place / kChunkBytes];
  if (bytes == kChunkBytes && chunk.grain == kChunkBytes) return {&chunk.whole, 1};
  if (chunk.split == 0) {
    splits_.emplace_back();
    chunk.split = splits_.size();
  }
  std::array<History, kChunkBytes>& parts = splits_[chunk.split - 1];
  if (bytes < chunk.grain) {
    if (chunk.grain == kChunkBytes) parts[0] = chunk.whole;
    for (uint32_t i = kChunkBytes / bytes - 1; i > 0; --i) parts[i] = parts[i * bytes / chunk.grain];
    chunk.grain = bytes;
  }
  const int shift = std::countr_zero(chunk.grain + 0U);
  const std::span<History> touched = std::span(parts).subspan(place % kChunkBytes >> shift, bytes >> shift);
  if (bytes < kChunkBytes || std::count(touched.begin(), touched.end(), parts[0]) != std::ssize(touched))
    return touched;
  chunk.whole = parts[0];
  chunk.grain = kChunkBytes;
  return {&chunk.whole, 1};
}

[[gnu::flatten]] uint8_t* SharedMemory::access(Place place, const Access& access, const uint8_t* value, int warp,
                                               int lane) {
  const Visit visit = clocks_.visit(warp, lane);
  const std::span<History> parts = histories(place, access.bytes);
  for (size_t i = 0; i < parts.size(); ++i) {
    History& history = parts[i];
    Visitors& writers = history.writers;
    check_idle(place, access, history);
    // A copy that is known to have ended cannot land on the next one's bytes, whether or not its own are visible yet.
    const bool follows_copy = access.async_proxy && !clocks_.is_warp(writers.latest.agent) && writers.earlier == 0;
    const Visit* writer = find_unordered(writers, warp, lane, access.writes && follows_copy ? kReadsDone : kWritesDone);
    if (writer != nullptr && !(access.strong && writers.strong != 0)) {
      // Threads may store the same value together, and each may then read it back.
      const size_t grain = access.bytes / parts.size();
      const auto own = [&](const Visit& other) { return other.agent == warp && (other.lanes & visit.lanes) != 0; };
      const bool harmless =
          access.writes ? value != nullptr && std::memcmp(value + i * grain, data(place + i * grain), grain) == 0
                        : !history.atomically_written && find_visit(writers, own) != nullptr;
      if (!harmless) refuse_race(place, access, warp, *writer, "wrote");
    }
    if (!access.writes) {
      add(history.readers, visit, access.strong, kReadsDone);
      continue;
    }
    const Visit* reader = find_unordered(history.readers, warp, lane, kReadsDone);
    if (reader != nullptr && !(access.strong && history.readers.strong != 0) &&
        (writer == nullptr || value == nullptr)) {
      refuse_race(place, access, warp, *reader, "read");
    }
    if (access.async_proxy) {
      check_proxy(place, access, writers, warp, lane);
      check_proxy(place, access, history.readers, warp, lane);
    }
    if (reader == nullptr) history.readers = {};
    if (writer == nullptr) writers = {};
    add(writers, visit, access.strong, kWritesDone);
    history.state = kIdle;
    history.atomically_written = access.strong;
  }
  return data(place);
}

uint8_t* SharedMemory::begin_write(Place place, const Access& access, int warp, int lane) {
  for (History& history : histories(place, access.bytes)) {
    // Reductions may overlap one another.
    if (access.strong && history.state == kBeingReduced) history.state = kIdle;
  }
  this->access(place, access, nullptr, warp, lane);
  for (History& history : histories(place, access.bytes)) {
    history.state = access.strong ? kBeingReduced : kBeingWritten;
    history.writers.latest.async_proxy = access.async_proxy;
  }
  return data(place);
}

// The write counts as happening now, so that only later synchronisation shows it to other threads.
void SharedMemory::end_write(Place place, uint32_t bytes, const Visit& visit) {
  for (History& history : histories(place, bytes)) {
    history.writers = {visit};
    history.state = kIdle;
  }
}

const uint8_t* SharedMemory::begin_read(Place place, int warp, int warps, int lane, uint32_t bytes) {
  static constexpr Access kRead{.bytes = kChunkBytes, .reads = true};
  const std::span<History> parts = histories(place, kChunkBytes);
  const Visitors* checked = nullptr;
  for (size_t i = 0; i < parts.size(); ++i) {
    History& history = parts[i];
    ++history.reads_in_flight;
    if (i * kChunkBytes >= bytes * parts.size()) continue;
    check_idle(place, kRead, history);
    if (checked != nullptr && *checked == history.writers) continue;
    checked = &history.writers;
    for (int each = warp; each < warp + warps; ++each) {
      if (const Visit* writer = find_unordered(history.writers, each, lane, kWritesDone)) {
        refuse_race(place, kRead, each, *writer, "wrote");
      }
      check_proxy(place, kRead, history.writers, each, lane);
    }
  }
  ++blocks_[block_of(place)].reads_in_flight;
  return data(place);
}

void SharedMemory::end_read(Place place, const Visit& visit) {
  for (History& history : histories(place, kChunkBytes)) {
    --history.reads_in_flight;
    add(history.readers, visit, false, kReadsDone);
  }
  --blocks_[block_of(place)].reads_in_flight;
  if (blocks_.size() > 1 && !clocks_.is_warp(visit.agent)) note_remote_visit(block_of(place), visit);
}

void SharedMemory::reserve(Place place, int warp, int lane) {
  access(place, kMbarrierAccess, nullptr, warp, lane);
  for (History& history : histories(place, kMbarrierAccess.bytes)) history.state = kMbarrier;
}

void SharedMemory::unreserve(Place place, int warp, int lane) {
  std::memset(data(place), kPoison, kMbarrierAccess.bytes);
  end_write(place, kMbarrierAccess.bytes, clocks_.visit(warp, lane));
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
