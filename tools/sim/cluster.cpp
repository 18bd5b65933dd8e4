#include "tools/sim/cluster.h"

namespace frit::sim {

Cluster::Cluster(const Kernel& kernel, const Launch& launch, FritSimCounters& counters, Predecessors predecessors)
    : kernel(kernel),
      blocks(static_cast<int>(volume(launch.cluster))),
      warps_per_block(static_cast<int>(align_up(volume(launch.block), kWarpSize) / kWarpSize)),
      clocks(blocks * warps_per_block, blocks > 1 || kernel.synchronises_in_part),
      global(launch.device, counters, clocks, blocks, warps_per_block, std::move(predecessors)),
      shared(kernel, launch.dynamic_shared_bytes, blocks, warps_per_block, clocks),
      copies(blocks * warps_per_block, clocks, shared, global),
      mbarriers(clocks, shared, copies),
      barriers(blocks, warps_per_block, clocks, shared),
      warpgroups(kernel.has_warpgroups ? blocks * align_up(warps_per_block, Warpgroup::kWarps) / Warpgroup::kWarps
                                       : 0) {}

void Cluster::begin() {
  clocks.begin_cluster();
  global.begin_cluster();
  shared.begin_cluster();
  copies.begin_cluster();
  mbarriers.begin_cluster();
  barriers.begin_cluster();
  for (Warpgroup& group : warpgroups) group.begin(kernel.rows, static_cast<int>(kernel.register_bound()));
}

void Cluster::exit(const Warp& warp) {
  if (const Clock* exited = barriers.exit(warp)) {
    mbarriers.end_block(warp.block);
    shared.end_block(warp.block, *exited);
  }
}

}  // namespace frit::sim
