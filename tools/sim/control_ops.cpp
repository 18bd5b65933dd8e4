// Instructions that make lanes meet, or end them. Branches and calls are the assembler's.
#include <fmt/core.h>

#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

void fill(Values& values, LaneMask lanes, uint64_t value) {
  for (const int lane : Lanes{lanes}) values[lane] = value;
}

void do_nothing(Warp& /*warp*/, const Instruction& /*in*/, LaneMask /*lanes*/) {}

void shuffle(Warp& warp, const Instruction& in, LaneMask lanes) {
  enum { kUp, kDown, kButterfly };
  const Values values = warp.read(in.operands[1]);
  for (const int lane : Lanes{lanes}) {
    const auto step = static_cast<int>(warp.read(in.operands[2])[lane] & 31);
    const uint64_t control = warp.read(in.operands[3])[lane];
    const auto segment = static_cast<int>(control >> 8 & 31);
    const int limit = (lane & segment) | (static_cast<int>(control & 31) & ~segment);
    int from = in.mode == kUp          ? lane - step
               : in.mode == kDown      ? lane + step
               : in.mode == kButterfly ? lane ^ step
                                       : (lane & segment) | (step & ~segment);
    const bool in_range = in.mode == kUp ? from >= limit : from <= limit;
    if (!in_range) from = lane;
    if ((lanes >> from & 1) == 0) {
      warp.blamed_lane = lane;
      fail(kIllegalInstruction, fmt::format("divergent shuffle: lane {}, its source, does not take part", from));
    }
    warp.write(in.operands[0])[lane] = values[from];
    warp.write(in.second_result)[lane] = in_range;
  }
}

void vote(Warp& warp, const Instruction& in, LaneMask lanes) {
  const LaneMask ayes = lanes & warp.lanes_where(in.operands[1], in.predicate_negated);
  const uint64_t outcomes[] = {ayes == lanes, ayes != 0, ayes == lanes || ayes == 0, ayes};
  fill(warp.write(in.operands[0]), lanes, outcomes[in.mode]);
}

void match(Warp& warp, const Instruction& in, LaneMask lanes) {
  const Values values = warp.read(in.operands[1]);
  const bool all = in.mode == 1;
  for (const int lane : Lanes{lanes}) {
    LaneMask same = 0;
    for (const int other : Lanes{lanes}) {
      if (in.type.extend(values[other]) == in.type.extend(values[lane])) same |= 1U << other;
    }
    warp.write(in.operands[0])[lane] = all && same != lanes ? 0 : same;
    warp.write(in.second_result)[lane] = same == lanes;
  }
}

enum Reduction { kMin, kMax, kAdd, kAnd, kOr, kXor };

uint64_t reduce_pair(const Instruction& in, uint64_t a, uint64_t b) {
  if (in.type.is_float()) {
    const double x = to_double(a, kF32);
    const double y = to_double(b, kF32);
    return from_double(
        float_extreme(in.absolute ? std::abs(x) : x, in.absolute ? std::abs(y) : y, in.mode == kMax, in.keep_nan),
        kF32);
  }
  switch (in.mode) {
    case kMin: return in.type.less(a, b) ? a : b;
    case kMax: return in.type.less(a, b) ? b : a;
    case kAdd: return a + b;
    case kAnd: return a & b;
    case kOr: return a | b;
    default: return a ^ b;
  }
}

void reduce(Warp& warp, const Instruction& in, LaneMask lanes) {
  const Values& values = warp.read(in.operands[1]);
  uint64_t total = in.mode == kAdd || in.mode == kXor ? 0 : values[*Lanes{lanes}];
  for (const int lane : Lanes{lanes}) total = reduce_pair(in, total, values[lane]);
  fill(warp.write(in.operands[0]), lanes, total);
}

void decode_redux(Statement& s) {
  Instruction& in = s.out;
  s.require_capability(80);
  in.mode = s.take_one({".min", ".max", ".add", ".and", ".or", ".xor"});
  if (in.type.is_float()) {
    s.check(s.target().capability / 10 == 10 && s.target().suffix != 0 && in.mode <= kMax && in.type.format == &kF32,
            "has floats only for min and max, in the sm_100 family");
    in.absolute = s.take(".abs");
    in.keep_nan = s.take(".NaN");
  }
  s.simple_operands(1);
  in.run = reduce;
}

void decode_collective(Statement& s) {
  Instruction& in = s.out;
  s.take_one({".sync"});
  in.type = s.take_type();
  in.flow = Flow::kWarpSync;
  in.exchanges = true;
  if (s.opcode == "shfl") {
    in.mode = s.take_one({".up", ".down", ".bfly", ".idx"});
    in.operands = {s.result_pair(), s.source(in.type), s.source(kU32Type), s.source(kU32Type)};
    in.run = shuffle;
  } else if (s.opcode == "vote") {
    in.mode = s.take_one({".all", ".any", ".uni", ".ballot"});
    in.operands = {s.result(), s.predicate()};
    in.run = vote;
  } else if (s.opcode == "match") {
    in.mode = s.take_one({".any", ".all"});
    in.operands = {s.result_pair(), s.source(in.type)};
    in.run = match;
  } else {
    decode_redux(s);
  }
  in.members = s.source(kU32Type);
}

void elect(Warp& warp, const Instruction& in, LaneMask lanes) {
  const int leader = *Lanes{lanes};
  fill(warp.write(in.operands[0]), lanes, leader);
  for (const int lane : Lanes{lanes}) warp.write(in.second_result)[lane] = lane == leader;
}

void wait_for_predecessors(Warp& warp, const Instruction& /*in*/, LaneMask /*lanes*/) {
  warp.cluster->clocks.wait_for_earlier_grids(warp.index);
  warp.global->wait_for_predecessors();
}

void launch_dependents(Warp& warp, const Instruction& /*in*/, LaneMask /*lanes*/) { warp.global->launch_dependents(); }

}  // namespace

bool decode_control(Statement& s) {
  Instruction& in = s.out;
  if (s.opcode == "shfl" || s.opcode == "vote" || s.opcode == "match" || s.opcode == "redux") {
    decode_collective(s);
  } else if (s.opcode == "elect") {
    s.require_capability(90);
    s.take_one({".sync"});
    in.operands[0] = s.result_pair();
    in.members = s.source(kU32Type);
    in.flow = Flow::kWarpSync;
    in.run = elect;
  } else if (s.opcode == "activemask") {
    s.take_one({".b32"});
    s.simple_operands(0);
    in.run = [](Warp& warp, const Instruction& in, LaneMask lanes) { fill(warp.write(in.operands[0]), lanes, lanes); };
  } else if (s.opcode == "exit") {
    in.flow = Flow::kExit;
  } else if (s.opcode == "trap") {
    in.run = [](Warp& warp, const Instruction&, LaneMask lanes) {
      warp.blamed_lane = *Lanes{lanes};
      fail(kLaunchFailed, "trap");
    };
  } else if (s.opcode == "griddepcontrol") {
    s.require_capability(90);
    in.run = s.take_one({".wait", ".launch_dependents"}) == 0 ? wait_for_predecessors : launch_dependents;
  } else if (s.opcode == "pmevent") {  // only a profiler sees it
    s.take(".mask");
    s.source(kU32Type);
    in.run = do_nothing;
  } else if (s.opcode == "nanosleep") {
    s.source(s.take_type());
    in.run = do_nothing;
  } else {
    return false;
  }
  return true;
}

}  // namespace frit::sim
