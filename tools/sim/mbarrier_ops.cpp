// The mbarrier instructions. Mbarriers keeps their state.
#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

// The bits of an arrival's mode.
enum Arrival { kExpects = 1, kDrops = 2, kMustNotComplete = 4 };

uint32_t operand(const Warp& warp, In in, int lane) { return static_cast<uint32_t>(warp.read(in.operands[1])[lane]); }

// Calls `action(mbarrier, lanes)` once for each mbarrier that the lanes name.
template <class Action>
void for_each_mbarrier(Warp& warp, In in, LaneMask lanes, Action action) {
  while (lanes != 0) {
    const int first = warp.blamed_lane = *Lanes{lanes};
    LaneMask same = 0;
    for (const int lane : Lanes{lanes}) {
      if (warp.resolve(in.address, lane) == warp.resolve(in.address, first)) same |= 1U << lane;
    }
    lanes &= ~same;
    // The last lane, because the first is the likeliest to have initialised it.
    const int last = warp.blamed_lane = std::bit_width(same) - 1;
    Mbarrier& mbarrier =
        warp.cluster->mbarriers.find(warp, last, warp.shared_address(in, in.address, first), in.remote);
    warp.shared->note_visit(mbarrier.place, warp);
    action(mbarrier, same);
  }
}

void initialise(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    warp.blamed_lane = lane;
    warp.cluster->mbarriers.initialise(warp, lane, warp.shared_address(in, in.address, lane), operand(warp, in, lane));
  }
}

void invalidate(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    warp.blamed_lane = lane;
    warp.cluster->mbarriers.invalidate(warp, lane, warp.shared_address(in, in.address, lane));
  }
}

// `mode` is the sign: 1 to expect bytes, and -1 to complete them.
void count_bytes(Warp& warp, In in, LaneMask lanes) {
  for_each_mbarrier(warp, in, lanes, [&](Mbarrier& mbarrier, LaneMask same) {
    warp.cluster->clocks.release(warp.index, same, kExecuted, mbarrier.released);
    for (const int lane : Lanes{same})
      warp.cluster->mbarriers.expect(mbarrier, in.mode * int64_t{operand(warp, in, lane)});
  });
}

// The state that it returns is the phase, with the pending arrivals in the upper half.
void arrive(Warp& warp, In in, LaneMask lanes) {
  Mbarriers& mbarriers = warp.cluster->mbarriers;
  for_each_mbarrier(warp, in, lanes, [&](Mbarrier& mbarrier, LaneMask same) {
    const bool remote = warp.shared->block_of(mbarrier.place) != warp.block;
    require(!remote || in.operands[0] == kSinkRow, kIllegalInstruction,
            "mbarrier misuse: an arrival in another block returns no state");
    // At block scope, another block may reuse what this one read, as in CUTLASS's pipelines, but sees no writes.
    const Order order = !in.releases ? kExecuted : remote && in.scope == Scope::kBlock ? kProxyFenced : kWritesDone;
    warp.cluster->clocks.release(warp.index, same, order, mbarrier.released);
    for (const int lane : Lanes{same}) {
      warp.blamed_lane = lane;
      const uint32_t arrivals = (in.mode & kExpects) != 0 ? 1 : operand(warp, in, lane);
      if ((in.mode & kExpects) != 0) mbarriers.expect(mbarrier, operand(warp, in, lane));
      if ((in.mode & kDrops) != 0) mbarrier.expected_arrivals -= arrivals;
      require((in.mode & kMustNotComplete) == 0 || arrivals < mbarrier.pending_arrivals, kLaunchFailed,
              "mbarrier misuse: a .noComplete arrival is the last of its phase");
      warp.write(in.operands[0])[lane] = uint64_t{mbarrier.pending_arrivals} << 32 | mbarrier.phase;
      mbarriers.arrive(mbarrier, arrivals);
    }
  });
}

// cp.async.mbarrier.arrive. `mode` is 1 for .noinc, the only form that changes the count on balance.
void arrive_after_copies(Warp& warp, In in, LaneMask lanes) {
  Cluster& cluster = *warp.cluster;
  for_each_mbarrier(warp, in, lanes, [&](Mbarrier& mbarrier, LaneMask same) {
    cluster.clocks.release(warp.index, same, kExecuted, mbarrier.released);
    for (const int lane : Lanes{same}) {
      warp.blamed_lane = lane;
      mbarrier.copies.push_back({warp.index, lane, cluster.copies.begun(warp.index, lane)});
      if (in.mode == 1) cluster.mbarriers.arrive(mbarrier, 1);
    }
  });
}

// `mode` is 1 if the operand is a parity, and 0 if it is a state.
void test(Warp& warp, In in, LaneMask lanes) {
  for_each_mbarrier(warp, in, lanes, [&](Mbarrier& mbarrier, LaneMask same) {
    bool any_over = false;
    for (const int lane : Lanes{same}) {
      warp.blamed_lane = lane;
      const uint32_t phase = operand(warp, in, lane);
      require((in.mode == 1 ? phase : mbarrier.phase - phase) <= 1, kLaunchFailed,
              "mbarrier misuse: a wait names neither the current phase nor the last");
      const bool over = warp.cluster->mbarriers.test(mbarrier, phase % 2, warp.index);
      warp.write(in.operands[0])[lane] = over;
      any_over = any_over || over;
    }
    if (any_over) warp.cluster->clocks.acquire(warp.index, mbarrier.completed, in.acquires ? kWritesDone : kExecuted);
  });
}

void decode_arrival(Statement& s, bool drops) {
  Instruction& in = s.out;
  in.mode =
      (s.take(".expect_tx") ? kExpects : 0) | (drops ? kDrops : 0) | (s.take(".noComplete") ? kMustNotComplete : 0);
  in.releases = s.take_any({".relaxed", ".release"}) != 0;
  in.operands[0] = s.result();
  s.address();
  const bool counted = (in.mode & ~kDrops) != 0 || s.operands_left() > 0;
  if (counted && (in.mode & kMustNotComplete) == 0) s.require_capability(90);
  in.operands[1] = counted ? s.source(kU32Type) : s.constant(1);
  in.run = arrive;
}

void decode_wait(Statement& s, bool may_suspend) {
  Instruction& in = s.out;
  if (may_suspend) s.require_capability(90);
  in.mode = s.take(".parity");
  in.acquires = s.take_any({".relaxed", ".acquire"}) != 0;
  in.operands[0] = s.result();
  s.address();
  in.operands[1] = s.source(kU32Type);
  if (may_suspend && s.operands_left() > 0) s.source(kU32Type);  // a hint of how long
  in.flow = Flow::kPoll;
  in.run = test;
}

}  // namespace

bool decode_mbarrier(Statement& s) {
  const bool of_copies = s.opcode == "cp" && s.take(".mbarrier");
  if (!of_copies && s.opcode != "mbarrier") return false;
  Instruction& in = s.out;
  s.require_capability(80);
  s.kernel().synchronises_in_part = true;
  s.take_one({".b64"});
  in.space = s.take_space();
  in.scope = Scope::kBlock;
  s.take_scope();
  enum { kArrive, kArriveDrop, kExpect, kComplete, kTest, kTry, kInit, kInvalidate, kPendingCount };
  const int operation = s.take_one({".arrive", ".arrive_drop", ".expect_tx", ".complete_tx", ".test_wait", ".try_wait",
                                    ".init", ".inval", ".pending_count"});
  const bool may_be_remote = operation <= kComplete && !of_copies;
  s.check(may_be_remote || !in.remote, "works only in the block's own shared memory");
  if (of_copies) {
    s.check(s.take(".async") && operation == kArrive, "has only .async.mbarrier.arrive");
    in.mode = s.take(".noinc");
    s.address();
    in.run = arrive_after_copies;
  } else if (operation <= kArriveDrop) {
    decode_arrival(s, operation == kArriveDrop);
  } else if (operation == kTest || operation == kTry) {
    decode_wait(s, operation == kTry);
  } else if (operation == kPendingCount) {
    s.simple_operands(1);
    in.run = lanewise([](In, Sources x) { return x.a >> 32; });
  } else {
    if (may_be_remote) s.require_capability(90);
    s.take(".relaxed");
    s.address();
    if (operation != kInvalidate) in.operands[1] = s.source(kU32Type);
    in.mode = operation == kExpect ? 1 : -1;
    in.run = operation == kInit ? initialise : operation == kInvalidate ? invalidate : count_bytes;
  }
  s.check(in.space == Space::kShared || in.space == Space::kGeneric, "works only on shared memory");
  in.remote = in.remote || (may_be_remote && in.space == Space::kGeneric);
  return true;
}

}  // namespace frit::sim
