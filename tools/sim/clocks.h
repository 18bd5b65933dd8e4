// What is sure to have happened before what, among the warps of one cluster: vector clocks.
#pragma once

#include <array>
#include <vector>

#include "tools/sim/kernel.h"

namespace frit::sim {

using Time = uint32_t;

// An access by some lanes of an agent: a warp, or whatever completes asynchronous work (an mbarrier or a warpgroup).
struct Visit {
  Time time = 0;
  uint16_t agent = 0;
  bool async_proxy = false;
  LaneMask lanes = 0;

  bool operator==(const Visit&) const = default;
};

// How much is known of a visit. Synchronisation that passes on one of these also passes on those above it.
enum Order {
  kExecuted,     // all that a relaxed operation tells
  kReadsDone,    // its bytes may be overwritten
  kProxyFenced,  // a fence.proxy.async came after it
  kWritesDone,   // its bytes may be read
};

class Clock {
 public:
  bool covers(const Visit& visit, Order order) const {
    if (visit.agent >= agents_.size()) return false;
    const Horizon& known = agents_[visit.agent][order];
    return visit.time < known.all || (visit.time < known.some && (visit.lanes & ~known.lanes) == 0);
  }
  void join(const Clock& other, Order most = kWritesDone);
  void clear() {
    agents_.clear();
    earlier_grids_done_ = false;
  }

 private:
  friend class Clocks;

  // Every lane's visits before `all`, and those of `lanes` before `some`.
  struct Horizon {
    Time all = 0;
    Time some = 0;
    LaneMask lanes = 0;

    void join(const Horizon& other);
  };
  using Horizons = std::array<Horizon, kWritesDone + 1>;

  Horizons& of(size_t agent);

  std::vector<Horizons> agents_;
  bool earlier_grids_done_ = false;
};

// What one lane acquires, its whole warp is taken to know.
class Clocks {
 public:
  // Unless `partial`, warps meet only at barriers of the whole block. One time then stands for all of the vectors.
  Clocks(int warps, bool partial) : warps_(warps), partial_(partial) {}

  // No history needs clearing: whatever is older than `began()` counts as never having happened.
  void begin_cluster();
  bool partial() const { return partial_; }
  Time began() const { return began_; }
  // Visits before this time precede everything.
  Time settled() const { return settled_; }
  Visit visit(int warp, int lane) const { return {now_, static_cast<uint16_t>(warp), false, 1U << lane}; }
  bool is_warp(int agent) const { return agent < std::ssize(warps_); }
  int add_agent() { return agents_++; }

  // Whether the visit is sure to come before what this lane does now.
  bool precedes(const Visit& visit, int warp, int lane, Order order) const {
    if (visit.time < settled_) return true;
    if (visit.agent == warp && order != kProxyFenced && precedes_in_warp(visit, lane)) return true;
    return warps_[warp].known.covers(visit, order);
  }

  void synchronise_lanes(int warp, LaneMask lanes);
  void synchronise_block() { settled_ = ++now_; }
  void release(int warp, LaneMask lanes, Order most, Clock& into);
  void acquire(int warp, const Clock& from, Order most = kWritesDone);
  // Strengthens the relaxed releases after it and, if `acquires`, the relaxed acquires before it.
  void fence(int warp, LaneMask lanes, Order most, bool acquires);
  void proxy_fence(int warp, LaneMask lanes);
  // The visit of asynchronous work that completes now. Whoever acquires `into` comes after it.
  Visit complete(int agent, Clock& into);

  // Whether a griddepcontrol.wait comes before what the warp does now.
  bool follows_earlier_grids(int warp) const { return warps_[warp].known.earlier_grids_done_; }
  void wait_for_earlier_grids(int warp) { warps_[warp].known.earlier_grids_done_ = true; }

 private:
  struct WarpClock {
    Clock known;
    Clock fenced;    // what it knew at its last fence
    Clock observed;  // what its relaxed acquires will tell it after a fence
    Time all_synchronised = 0;
    LaneMask partly_synchronised = 0;                            // since then
    std::vector<std::array<Time, kWarpSize>> pair_synchronised;  // empty until part of the warp meets
  };

  bool precedes_in_warp(const Visit& visit, int lane) const {
    const WarpClock& clock = warps_[visit.agent];
    const LaneMask others = visit.lanes & ~(1U << lane);
    return visit.time < clock.all_synchronised || others == 0 || met_since(clock, visit.time, lane, others);
  }
  static bool met_since(const WarpClock& clock, Time time, int lane, LaneMask others);
  // The warp's own visits that come before what these lanes do now.
  Clock::Horizon own_past(int warp, LaneMask lanes);

  std::vector<WarpClock> warps_;
  bool partial_;
  int agents_ = 0;
  Time now_ = 0;
  Time began_ = 0;
  Time settled_ = 0;
};

}  // namespace frit::sim
