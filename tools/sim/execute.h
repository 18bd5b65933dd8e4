// Runs a grid: one cluster after another, and in a cluster each warp in turn, until it ends or must wait.
#pragma once

#include <vector>

#include "tools/sim/frit_sim.h"
#include "tools/sim/global_memory.h"
#include "tools/sim/kernel.h"

namespace frit::sim {

struct Launch {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster{1, 1, 1};
  bool explicit_cluster = false;
  bool dependent = false;  // programmatic dependent launch
  uint32_t dynamic_shared_bytes = 0;
  int device = 0;
  std::vector<uint8_t> parameters;
};

// Throws a Fault that says where the kernel went wrong. Returns the predecessors of a dependent launch after it.
Predecessors execute(const Kernel& kernel, Launch launch, Predecessors predecessors, FritSimCounters& counters);

}  // namespace frit::sim
