// Runs a grid: one block after another, and in a block each warp until it ends or meets a barrier.
#pragma once

#include <vector>

#include "tools/sim/frit_sim.h"
#include "tools/sim/kernel.h"

namespace frit::sim {

struct Launch {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  int device = 0;
  std::vector<uint8_t> parameters;
};

// The `mode` of a Flow::kBarrier instruction. Its operands are the result, the barrier's number and the predicate.
enum BarrierMode { kPlainBarrier = -1, kCountBarrier, kAllBarrier, kAnyBarrier };

// Throws a Fault that says where the kernel went wrong.
void execute(const Kernel& kernel, Launch launch, FritSimCounters& counters);

}  // namespace frit::sim
