#include "tools/sim/clocks.h"

#include "tools/sim/machine.h"

namespace frit::sim {

// Two sets of lanes are merged at the later time, which may hide a race but never invents one.
void Clock::Horizon::join(const Horizon& other) {
  all = std::max(all, other.all);
  if (other.some <= all) return;
  lanes = (some > all ? lanes : 0) | other.lanes;
  some = std::max(some, other.some);
}

Clock::Horizons& Clock::of(size_t agent) {
  if (agent >= agents_.size()) agents_.resize(agent + 1);
  return agents_[agent];
}

void Clock::join(const Clock& other, Order most) {
  earlier_grids_done_ = earlier_grids_done_ || other.earlier_grids_done_;
  if (other.agents_.size() > agents_.size()) agents_.resize(other.agents_.size());
  for (size_t agent = 0; agent < other.agents_.size(); ++agent) {
    for (int order = 0; order <= most; ++order) agents_[agent][order].join(other.agents_[agent][order]);
  }
}

void Clocks::begin_cluster() {
  began_ = settled_ = ++now_;
  agents_ = static_cast<int>(warps_.size());
  for (WarpClock& clock : warps_) {
    clock.known.clear();
    clock.fenced.clear();
    clock.observed.clear();
    clock.partly_synchronised = 0;
  }
}

bool Clocks::met_since(const WarpClock& clock, Time time, int lane, LaneMask others) {
  if (clock.pair_synchronised.empty()) return false;
  for (const int other : Lanes{others}) {
    if (time >= clock.pair_synchronised[lane][other]) return false;
  }
  return true;
}

void Clocks::synchronise_lanes(int warp, LaneMask lanes) {
  WarpClock& clock = warps_[warp];
  ++now_;
  if (lanes == kAllLanes) {
    clock.all_synchronised = now_;
    clock.partly_synchronised = 0;
    return;
  }
  clock.partly_synchronised |= lanes;
  clock.pair_synchronised.resize(kWarpSize);
  for (const int a : Lanes{lanes}) {
    for (const int b : Lanes{lanes}) clock.pair_synchronised[a][b] = now_;
  }
}

Clock::Horizon Clocks::own_past(int warp, LaneMask lanes) {
  const WarpClock& clock = warps_[warp];
  ++now_;
  if ((lanes & clock.partly_synchronised) != 0) lanes |= clock.partly_synchronised;
  return lanes == kAllLanes ? Clock::Horizon{now_} : Clock::Horizon{clock.all_synchronised, now_, lanes};
}

void Clocks::release(int warp, LaneMask lanes, Order most, Clock& into) {
  into.join(warps_[warp].known, most);
  if (!partial_) return;
  if (most != kWritesDone) into.join(warps_[warp].fenced);
  const Clock::Horizon past = own_past(warp, lanes);
  Clock::Horizons& own = into.of(warp);
  own[kExecuted].all = now_;
  if (most >= kReadsDone) own[kReadsDone].join(past);
  if (most >= kWritesDone) own[kWritesDone].join(past);
}

void Clocks::acquire(int warp, const Clock& from, Order most) {
  warps_[warp].known.join(from, most);
  if (most != kWritesDone) warps_[warp].observed.join(from);
}

void Clocks::fence(int warp, LaneMask lanes, Order most, bool acquires) {
  if (!partial_) return;
  WarpClock& clock = warps_[warp];
  if (acquires) clock.known.join(clock.observed, most);
  release(warp, lanes, most, clock.fenced);
}

void Clocks::proxy_fence(int warp, LaneMask lanes) {
  if (!partial_) return;
  Clock& known = warps_[warp].known;
  for (Clock::Horizons& agent : known.agents_) agent[kProxyFenced].join(agent[kReadsDone]);
  known.of(warp)[kProxyFenced].join(own_past(warp, lanes));
}

Visit Clocks::complete(int agent, Clock& into) {
  const Visit visit{now_++, static_cast<uint16_t>(agent), true, kAllLanes};
  into.of(agent).fill({now_});
  return visit;
}

}  // namespace frit::sim
