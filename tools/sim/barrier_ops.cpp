// bar and barrier, for a warp, a block or a cluster. Barriers keeps their state.
#include "tools/sim/cluster.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

void decode_cluster_barrier(Statement& s) {
  Instruction& in = s.out;
  s.require_capability(90);
  s.kernel().synchronises_in_part = true;
  in.allows_exited_lanes = true;
  if (s.take_one({".arrive", ".wait"}) == 1) {
    s.take(".acquire");
    in.acquires = true;
    in.run = [](Warp& warp, In, LaneMask) { warp.cluster->barriers.wait_in_cluster(warp); };
    return;
  }
  in.releases = s.take_any({".relaxed", ".release"}) != 0;
  in.run = [](Warp& warp, In in, LaneMask) {
    warp.cluster->barriers.arrive_in_cluster(warp, in.releases ? kWritesDone : kExecuted);
  };
}

void decode_block_barrier(Statement& s) {
  Instruction& in = s.out;
  s.take(".cta");
  const int kind = s.take_one({".arrive", ".sync", ".red"});
  const bool reduces = kind == 2;
  in.mode = reduces ? s.take_one({".popc", ".and", ".or"}) : kArriveOnly + kind;
  in.acquires = in.mode != kArriveOnly;
  if (reduces) {
    s.take_type();
    in.operands[0] = s.result();
  }
  in.operands[1] = s.source(kU32Type);
  if (in.mode == kArriveOnly || s.operands_left() > (reduces ? 1 : 0)) {
    in.operands[3] = s.source(kU32Type);
    s.kernel().synchronises_in_part = true;
  }
  if (reduces) in.operands[2] = s.predicate();
  in.run = [](Warp& warp, In in, LaneMask lanes) { warp.cluster->barriers.arrive_in_block(warp, in, lanes); };
}

}  // namespace

bool decode_barrier(Statement& s) {
  if (s.opcode != "bar" && s.opcode != "barrier") return false;
  Instruction& in = s.out;
  if (s.take(".warp")) {
    s.take_one({".sync"});
    in.flow = Flow::kWarpSync;
    in.members = s.source(kU32Type);
    in.run = [](Warp& warp, In, LaneMask lanes) { warp.cluster->clocks.synchronise_lanes(warp.index, lanes); };
    return true;
  }
  in.flow = Flow::kBarrier;
  in.aligned = s.take(".aligned") || s.opcode == "bar";
  (s.take(".cluster") ? decode_cluster_barrier : decode_block_barrier)(s);
  return true;
}

}  // namespace frit::sim
