#include "tools/sim/mbarriers.h"

#include <fmt/core.h>

#include "tools/sim/fault.h"
#include "tools/sim/machine.h"

namespace frit::sim {
namespace {

constexpr uint32_t kMaxCount = (1 << 20) - 1;

}  // namespace

void Mbarriers::refuse(const Mbarrier& mbarrier, const char* kind, const std::string& why) const {
  fail(kLaunchFailed, fmt::format("{}: the mbarrier at {:#x} {}", kind, shared_.offset_of(mbarrier.place), why));
}

void Mbarriers::end_block(int block) const {
  for (const auto& [place, mbarrier] : mbarriers_) {
    if (shared_.block_of(place) != block || mbarrier.bytes == 0) continue;
    refuse(mbarrier, "early exit", fmt::format("has {} bytes in flight when its block ends", mbarrier.bytes));
  }
}

Place Mbarriers::locate(const Warp& warp, uint64_t address, bool remote) {
  if (address % 8 != 0) fail(kMisalignedAddress, fmt::format("misaligned: an mbarrier at {:#x}", address));
  return shared_.locate(warp, address, {.bytes = 8, .writes = true}, remote);
}

void Mbarriers::initialise(const Warp& warp, int lane, uint64_t address, uint32_t arrivals) {
  const Place place = locate(warp, address, false);
  shared_.reserve(place, warp.index, lane);
  if (!agents_.contains(place)) agents_[place] = clocks_.add_agent();
  Mbarrier& mbarrier = mbarriers_[place] = {.place = place,
                                            .initialised = clocks_.visit(warp.index, lane),
                                            .agent = agents_[place],
                                            .expected_arrivals = arrivals,
                                            .pending_arrivals = arrivals};
  if (arrivals - 1 >= kMaxCount) refuse(mbarrier, "mbarrier misuse", fmt::format("cannot count {} arrivals", arrivals));
}

void Mbarriers::invalidate(const Warp& warp, int lane, uint64_t address) {
  const Mbarrier& mbarrier = find(warp, lane, address, false);
  if (mbarrier.bytes != 0) refuse(mbarrier, "mbarrier misuse", "is invalidated while a copy is in flight");
  const Place place = mbarrier.place;
  shared_.unreserve(place, warp.index, lane);
  mbarriers_.erase(place);
}

Mbarrier& Mbarriers::find(const Warp& warp, int lane, uint64_t address, bool remote) {
  const Place place = locate(warp, address, remote);
  const auto found = mbarriers_.find(place);
  if (found == mbarriers_.end()) refuse({.place = place}, "mbarrier misuse", "is not initialised");
  if (!clocks_.precedes(found->second.initialised, warp.index, lane, kReadsDone)) {
    refuse(found->second, "mbarrier misuse", "is used with no barrier, or no fence, after its initialisation");
  }
  return found->second;
}

void Mbarriers::arrive(Mbarrier& mbarrier, uint32_t arrivals) {
  if (arrivals - 1 >= mbarrier.pending_arrivals) {
    refuse(mbarrier, "mbarrier misuse",
           fmt::format("gets {} arrivals when its phase lacks {}", arrivals, mbarrier.pending_arrivals));
  }
  if (!mbarrier.observed)
    refuse(mbarrier, "mbarrier misuse", "gets an arrival before any wait has seen its last phase end");
  mbarrier.pending_arrivals -= arrivals;
  settle(mbarrier);
}

void Mbarriers::expect(Mbarrier& mbarrier, int64_t bytes) {
  mbarrier.expected_bytes += bytes;
  if (std::abs(mbarrier.expected_bytes) > kMaxCount) refuse(mbarrier, "wrong transaction count", "overflows");
  settle(mbarrier);
}

void Mbarriers::track(Mbarrier& mbarrier, uint32_t bytes) {
  mbarrier.bytes += bytes;
  settle(mbarrier);
}

void Mbarriers::settle(Mbarrier& mbarrier) {
  if (mbarrier.pending_arrivals != 0) return;
  if (mbarrier.bytes > mbarrier.expected_bytes) {
    refuse(mbarrier, "wrong transaction count",
           fmt::format("expects {} bytes in this phase, and is sent {}", mbarrier.expected_bytes, mbarrier.bytes));
  }
  if (mbarrier.expected_bytes == 0 && mbarrier.copies.empty()) complete_phase(mbarrier);
}

void Mbarriers::complete_phase(Mbarrier& mbarrier) {
  Visit visit = clocks_.complete(mbarrier.agent, mbarrier.released);
  for (const Place place : mbarrier.read) shared_.end_read(place, visit);
  for (const Piece& piece : mbarrier.written) {
    visit.async_proxy = piece.async_proxy;
    land(shared_, piece, visit);
  }
  visit.async_proxy = false;
  for (const auto& [warp, lane, copies] : mbarrier.copies) copies_.complete(warp, lane, copies, visit);
  mbarrier.read.clear();
  mbarrier.written.clear();
  mbarrier.copies.clear();
  mbarrier.bytes = mbarrier.expected_bytes = 0;
  mbarrier.pending_arrivals = mbarrier.expected_arrivals;
  mbarrier.completed = mbarrier.released;
  mbarrier.observed = false;
  mbarrier.waiter = -1;
  ++mbarrier.phase;
}

bool Mbarriers::test(Mbarrier& mbarrier, uint32_t parity, int warp) {
  if (mbarrier.phase % 2 == parity) {
    mbarrier.waiter = warp;
    if (mbarrier.pending_arrivals != 0 || mbarrier.bytes != mbarrier.expected_bytes) return false;
    complete_phase(mbarrier);
  }
  mbarrier.observed = true;
  return true;
}

const Mbarrier* Mbarriers::find_stuck() const {
  const Mbarrier* stuck = nullptr;
  for (const auto& [place, mbarrier] : mbarriers_) {
    if (mbarrier.waiter < 0) continue;
    if (mbarrier.pending_arrivals == 0) return &mbarrier;
    if (stuck == nullptr) stuck = &mbarrier;
  }
  return stuck;
}

std::string Mbarriers::describe_stuck(const Mbarrier& mbarrier) const {
  const std::string name =
      fmt::format("phase {} of the mbarrier at {:#x}", mbarrier.phase, shared_.offset_of(mbarrier.place));
  if (mbarrier.pending_arrivals != 0)
    return fmt::format("deadlock: {} lacks {} arrivals", name, mbarrier.pending_arrivals);
  return fmt::format("wrong transaction count: {} expects {} bytes, and is sent {}", name, mbarrier.expected_bytes,
                     mbarrier.bytes);
}

}  // namespace frit::sim
