// The sixteen barriers of each block, and the one of the cluster.
#pragma once

#include "tools/sim/machine.h"
#include "tools/sim/shared_memory.h"

namespace frit::sim {

// The `mode` of a block's barrier instruction. Its operands are the result, the barrier's number, the predicate and
// the number of threads, which is kSinkRow for the whole block.
enum BarrierMode { kArriveOnly = -2, kPlainBarrier, kCountBarrier, kAllBarrier, kAnyBarrier };

class Barriers {
 public:
  Barriers(int blocks, int warps_per_block, Clocks& clocks, SharedMemory& shared)
      : warps_per_block_(warps_per_block), clocks_(clocks), shared_(shared), blocks_(blocks) {}

  void begin_cluster();
  void arrive_in_block(Warp& warp, const Instruction& in, LaneMask lanes);
  void arrive_in_cluster(const Warp& warp, Order order);
  void wait_in_cluster(Warp& warp);
  // No barrier of a whole block or cluster waits for the warp any more. If it was the last of its block, returns what
  // the block's warps knew at their ends.
  const Clock* exit(const Warp& warp);

 private:
  struct Barrier {
    const Instruction* first = nullptr;  // null while no warp has arrived
    uint32_t warps = 0;                  // 0 for the whole block
    uint32_t arrived = 0;                // a bit for each warp
    uint32_t threads = 0;
    uint32_t votes = 0;
    std::vector<std::pair<Warp*, const Instruction*>> waiting;
    Clock released;
  };
  struct Block {
    std::array<Barrier, 16> barriers;
    uint32_t in_use = 0;  // a bit for each barrier
    int living = 0;
    Clock exited;
  };

  void try_to_complete(Block& block, int number);
  void try_to_complete_cluster();

  int warps_per_block_;
  Clocks& clocks_;
  SharedMemory& shared_;
  std::vector<Block> blocks_;

  // The cluster's barrier.
  int living_ = 0;
  int missing_ = 0;
  uint32_t phase_ = 0;
  std::vector<uint32_t> tickets_;  // for each warp, the phase that it has arrived in and not waited for, or 0
  std::vector<Warp*> waiting_;
  Clock released_;
  Clock completed_;
};

}  // namespace frit::sim
