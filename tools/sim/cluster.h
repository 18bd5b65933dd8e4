// What the warps of the running cluster share. In a launch without clusters, each block is a cluster of one.
#pragma once

#include "tools/sim/barriers.h"
#include "tools/sim/execute.h"
#include "tools/sim/mbarriers.h"
#include "tools/sim/warpgroup.h"

namespace frit::sim {

struct Cluster {
  Cluster(const Kernel& kernel, const Launch& launch, FritSimCounters& counters, Predecessors predecessors);

  // The same object serves each cluster of the grid in turn.
  void begin();
  void exit(const Warp& warp);

  std::span<Warpgroup> warpgroups_of(int block) {
    const size_t count = warpgroups.size() / blocks;
    return std::span(warpgroups).subspan(block * count, count);
  }
  Warpgroup& warpgroup_of(const Warp& warp) {
    return warpgroups_of(warp.block)[(warp.index - warp.block * warps_per_block) / Warpgroup::kWarps];
  }

  const Kernel& kernel;
  const int blocks;
  const int warps_per_block;
  Clocks clocks;
  GlobalMemory global;
  SharedMemory shared;
  CopyGroups copies;
  Mbarriers mbarriers;
  Barriers barriers;
  std::vector<Warpgroup> warpgroups;  // empty unless the kernel uses them
};

}  // namespace frit::sim
