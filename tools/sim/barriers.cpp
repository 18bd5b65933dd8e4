#include "tools/sim/barriers.h"

#include "tools/sim/fault.h"

namespace frit::sim {

void Barriers::begin_cluster() {
  for (Block& block : blocks_) {
    for (const int number : Lanes{block.in_use}) block.barriers[number] = {};
    block.in_use = 0;
    block.living = warps_per_block_;
    block.exited.clear();
  }
  living_ = missing_ = warps_per_block_ * static_cast<int>(blocks_.size());
  phase_ = 1;
  tickets_.assign(living_, 0);
  released_.clear();
}

void Barriers::arrive_in_block(Warp& warp, const Instruction& in, LaneMask lanes) {
  const bool whole = in.operands[3] == kSinkRow;
  const auto number = static_cast<uint32_t>(warp.read(in.operands[1])[0]);
  const uint32_t threads = whole ? 0 : static_cast<uint32_t>(warp.read(in.operands[3])[0]);
  Block& block = blocks_[warp.block];
  require(number < block.barriers.size(), kIllegalInstruction, "barrier misuse: a block has only 16");
  require(whole || (threads != 0 && threads % kWarpSize == 0), kIllegalInstruction,
          "barrier misuse: the number of threads is not that of whole warps");
  Barrier& barrier = block.barriers[number];
  if (barrier.first == nullptr) {
    barrier.first = &in;
    barrier.warps = threads / kWarpSize;
    block.in_use |= 1U << number;
  }
  const bool must_be_same = whole && (in.aligned || barrier.first->aligned);
  require(barrier.warps == threads / kWarpSize && (!must_be_same || barrier.first == &in) &&
              (in.mode >= kCountBarrier) == (barrier.first->mode >= kCountBarrier),
          kIllegalInstruction, "divergent barrier: warps wait at different ones");
  const uint32_t bit = 1U << (warp.index - warp.block * warps_per_block_);
  require((barrier.arrived & bit) == 0, kIllegalInstruction,
          "barrier misuse: a warp arrives twice before it completes");
  barrier.arrived |= bit;
  barrier.threads += std::popcount(lanes);
  if (in.mode >= kCountBarrier)
    barrier.votes += std::popcount(lanes & warp.lanes_where(in.operands[2], in.predicate_negated));
  clocks_.release(warp.index, kAllLanes, kWritesDone, barrier.released);
  ++warp.counters->barriers;
  if (in.mode != kArriveOnly) {
    warp.awaits = "divergent barrier: warps wait at different ones, or for threads that never come";
    barrier.waiting.emplace_back(&warp, &in);
  }
  try_to_complete(block, static_cast<int>(number));
}

void Barriers::try_to_complete(Block& block, int number) {
  Barrier& barrier = block.barriers[number];
  if (std::popcount(barrier.arrived) != (barrier.warps == 0 ? block.living : static_cast<int>(barrier.warps))) return;
  if (barrier.warps == 0) barrier.released.join(block.exited);
  for (const auto& [warp, in] : barrier.waiting) {
    if (in->mode >= kCountBarrier) {
      const uint32_t results[] = {barrier.votes, barrier.votes == barrier.threads, barrier.votes != 0};
      warp->write(in->operands[0]).fill(results[in->mode]);
    }
    clocks_.acquire(warp->index, barrier.released);
    warp->awaits = nullptr;
  }
  if (!clocks_.partial()) {
    clocks_.synchronise_block();
    shared_.forget_visits();
  }
  barrier.first = nullptr;
  barrier.arrived = barrier.threads = barrier.votes = 0;
  barrier.waiting.clear();
  barrier.released.clear();
  block.in_use &= ~(1U << number);
}

void Barriers::arrive_in_cluster(const Warp& warp, Order order) {
  require(tickets_[warp.index] == 0, kIllegalInstruction,
          "barrier misuse: two arrivals in the cluster with no wait between");
  tickets_[warp.index] = phase_;
  clocks_.release(warp.index, kAllLanes, order, released_);
  --missing_;
  try_to_complete_cluster();
}

void Barriers::wait_in_cluster(Warp& warp) {
  require(tickets_[warp.index] != 0, kIllegalInstruction,
          "barrier misuse: a wait for the cluster with no arrival before");
  ++warp.counters->barriers;
  if (tickets_[warp.index] == phase_) {
    warp.awaits = "divergent barrier: part of the cluster never arrives";
    waiting_.push_back(&warp);
    return;
  }
  tickets_[warp.index] = 0;
  clocks_.acquire(warp.index, completed_);
}

void Barriers::try_to_complete_cluster() {
  if (missing_ != 0 || living_ == 0) return;
  missing_ = living_;
  ++phase_;
  completed_ = released_;
  for (Warp* warp : waiting_) {
    tickets_[warp->index] = 0;
    clocks_.acquire(warp->index, completed_);
    warp->awaits = nullptr;
  }
  waiting_.clear();
}

const Clock* Barriers::exit(const Warp& warp) {
  Block& block = blocks_[warp.block];
  clocks_.release(warp.index, kAllLanes, kWritesDone, block.exited);
  --block.living;
  for (const int number : Lanes{block.in_use}) {
    if (block.barriers[number].warps == 0) try_to_complete(block, number);
  }
  --living_;
  if (clocks_.partial() && tickets_[warp.index] != phase_) {
    clocks_.release(warp.index, kAllLanes, kWritesDone, released_);
    --missing_;
    try_to_complete_cluster();
  }
  return block.living == 0 ? &block.exited : nullptr;
}

}  // namespace frit::sim
