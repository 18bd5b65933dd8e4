#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "bench/trace/flow.h"
#include "bench/trace/steps.h"

namespace frit::trace {

// A tensor whose elements subscript an axis of `extent`. The trace reads it as distinct indices spread over the axis.
struct Indices {
  int element_bytes = 4;
  std::uint64_t extent = 1;
  bool is_guess = false;              // the memory holds other things too
  std::optional<std::uint64_t> same;  // what every element holds instead, as lengths do
};

struct Launch {
  std::vector<Step> steps;
  std::vector<Value> slots;  // at the start: constants, and the rest unknown
  std::int64_t blocks = 0;
  int threads = 0;
  int region_bits = 0;                       // an address's higher bits number its tensor
  std::map<std::uint64_t, Indices> indices;  // by that number
};

struct GlobalAccess {
  int step;
  int lanes;
  std::span<const std::uint64_t> sectors;  // each once
  bool is_guess;                           // data decided their addresses
};

// Is told what a warp does.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void issue(int /*first*/, int /*end*/) {}  // a run of steps
  virtual void access(const GlobalAccess& /*access*/) {}
  virtual void shared(int /*step*/, int /*passes*/) {}
  virtual void reach(int /*step*/) {}  // every step, but only in a detailed trace
  virtual void finish_warp() {}
};

// Runs the warps of a launch one at a time, with no memory behind them. It runs only what decides a branch or an
// address.
class Tracer {
 public:
  // A detailed trace also follows shared memory.
  Tracer(const Launch& launch, const std::vector<Branch>& branches, bool is_detailed);

  void run_block(std::int64_t block, Observer& observer);
  // The step of the block's first global access, which tells one section of a kernel from another.
  int first_access(std::int64_t block);
  // The steps run so far: a measure of time that repeats.
  std::int64_t work() const { return work_; }

 private:
  void run_warp(std::int64_t block, int first_thread);
  // Returns the lanes that arrive at `stop`, or that return.
  Mask run(int at, int stop, Mask active);
  Mask run_both_sides(int at, Mask active);
  void execute(int at, Mask active);
  void access_global(int at, Mask lanes);
  void load_indices(const Step& step, const Indices& indices);

  const Launch& launch_;
  const std::vector<Branch>& branches_;
  bool is_detailed_;
  std::vector<bool> needed_;
  std::vector<int> next_needed_;  // from each step on
  std::vector<int> written_;      // the slots that needed steps write
  std::vector<Value> slots_;
  std::array<Value, 4> results_;
  Observer* observer_ = nullptr;
  bool stops_at_access_ = false;
  int first_access_ = kEnd;
  std::int64_t work_ = 0;
};

}  // namespace frit::trace
