#pragma once

#include <array>
#include <deque>
#include <vector>

#include "bench/trace/warp.h"

namespace frit::trace {

// The bytes that warps have asked of memory and not yet used. Loads return in order, so the use of one waits for
// those before it. A load has the most that was in flight during its wait, and a warp the mean of that over its bytes.
class InFlight {
 public:
  explicit InFlight(const Launch& launch) : steps_(launch.steps), loaded_by_(launch.slots.size()) {}

  void reach(int at) {
    const Step& step = steps_[at];
    for (const int slot : step.uses) retire(queues_[0], loaded_by_[slot]);
    if (step.op == Op::commit) groups_.push_back(loads_);
    for (; step.op == Op::wait && std::ssize(groups_) > step.detail; groups_.pop_front()) {
      retire(queues_[1], groups_.front());
    }
  }

  void load(int at, double bytes) {
    queues_[steps_[at].op == Op::async_load].push_back({++loads_, bytes, 0});
    for (const int slot : steps_[at].results) loaded_by_[slot] = loads_;
    pending_ += bytes;
    warp_bytes_ += bytes;
  }

  void finish_warp() {
    for (std::deque<Load>& queue : queues_) retire(queue, loads_);
    if (warp_bytes_ > 0) block_in_flight_ += weighted_peaks_ / warp_bytes_;
    block_bytes_ += warp_bytes_;
    pending_ = warp_bytes_ = weighted_peaks_ = 0;
    groups_.clear();
  }

  void finish_block() {
    bytes_ += block_bytes_;
    if (block_bytes_ > 0) round_trips_ += block_bytes_ / block_in_flight_;
    block_bytes_ = block_in_flight_ = 0;
  }

  double bytes_for_each_block() const { return bytes_ > 0 ? bytes_ / round_trips_ : 0; }

 private:
  struct Load {
    std::int64_t number;
    double bytes;
    double peak;
  };

  void retire(std::deque<Load>& queue, std::int64_t last) {
    if (queue.empty() || queue.front().number > last) return;
    // The later loads' peaks are never higher than the earlier ones', so those that rise are at the end.
    for (auto load = queue.rbegin(); load != queue.rend() && load->peak < pending_; ++load) load->peak = pending_;
    for (; !queue.empty() && queue.front().number <= last; queue.pop_front()) {
      weighted_peaks_ += queue.front().bytes * queue.front().peak;
      pending_ -= queue.front().bytes;
    }
  }

  const std::vector<Step>& steps_;
  std::vector<std::int64_t> loaded_by_;     // for each slot
  std::array<std::deque<Load>, 2> queues_;  // to registers, and to shared memory
  std::deque<std::int64_t> groups_;         // the last load of each
  std::int64_t loads_ = 0;
  double pending_ = 0, warp_bytes_ = 0, weighted_peaks_ = 0;
  double block_bytes_ = 0, block_in_flight_ = 0;
  double bytes_ = 0, round_trips_ = 0;
};

}  // namespace frit::trace
