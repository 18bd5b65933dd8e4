// cp.async, from global to shared memory, with its groups. CopyGroups keeps track of what is in flight.
#include <fmt/core.h>

#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

// What operands[0] says about the source.
enum SourceOperand { kSourceSize, kIgnoreSource };

void copy(Warp& warp, In in, LaneMask lanes) {
  const auto bytes = static_cast<uint32_t>(in.count);
  const auto aligned = [&](const Address& operand, int lane, const char* side) {
    const uint64_t address = warp.resolve(operand, lane);
    if (address % bytes != 0) {
      fail(kMisalignedAddress, fmt::format("misaligned: {}-byte cp.async {} {:#x}", bytes, side, address));
    }
    return address;
  };
  Values destinations;
  warp.global->begin_warp_access(warp.index);
  for (const int lane : Lanes{lanes}) {
    warp.blamed_lane = lane;
    auto source_bytes = static_cast<uint32_t>(warp.read(in.operands[0])[lane]);
    if (in.mode == kIgnoreSource) source_bytes = ((source_bytes & 1) != 0) == in.predicate_negated ? bytes : 0;
    require(source_bytes <= bytes, kIllegalInstruction, "the source size of a cp.async exceeds its copy size");
    const uint8_t* source = nullptr;
    if (source_bytes != 0) {
      const uint64_t address = aligned(in.source_address, lane, "from");
      source = warp.global->access(address, {.bytes = source_bytes, .reads = true}, nullptr);
    }
    destinations[lane] = aligned(in.address, lane, "to");
    const Access write{.bytes = bytes, .writes = true};
    const Piece piece{warp.shared->locate(warp, destinations[lane], write), bytes, {source, source_bytes}};
    uint8_t* data = warp.shared->begin_write(piece.place, write, warp.index, lane);
    std::fill(std::copy(piece.source.begin(), piece.source.end(), data), data + bytes, 0);
    warp.cluster->copies.add(warp.index, lane, piece);
  }
  warp.counters->bank_conflicts += count_bank_conflicts(destinations, lanes, bytes);
}

void commit(Warp& warp, In /*in*/, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) warp.cluster->copies.commit(warp.index, lane);
}

void wait(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    warp.blamed_lane = lane;
    warp.cluster->copies.wait(warp.index, lane, in.count);
  }
}

void commit_and_wait(Warp& warp, In in, LaneMask lanes) {
  commit(warp, in, lanes);
  wait(warp, in, lanes);
}

void decode_copy(Statement& s) {
  Instruction& in = s.out;
  const bool past_l1 = s.take_one({".ca", ".cg"}) == 1;
  const Space to = s.take_space();
  s.check(to == Space::kShared && !in.remote && s.take_space() == Space::kGlobal,
          "copies only from .global to .shared");
  s.take_any({".L2::64B", ".L2::128B", ".L2::256B"});
  const size_t policies = s.take(".L2::cache_hint") ? 1 : 0;
  in.address = s.other_address();
  in.source_address = s.other_address();
  in.count = static_cast<int>(s.immediate());
  s.check(in.count == 16 || (!past_l1 && (in.count == 4 || in.count == 8)), "copies 16 bytes, or with .ca 4 or 8");
  if (s.operands_left() <= policies) {
    in.operands[0] = s.constant(in.count);
  } else if (s.terms[s.peek_operand().first_term].register_bits == 1) {
    in.mode = kIgnoreSource;
    in.operands[0] = s.predicate();
  } else {
    in.operands[0] = s.source(kU32Type);
  }
  if (policies != 0) s.source(Type{});
  in.run = copy;
}

}  // namespace

bool decode_async_copy(Statement& s) {
  if (s.opcode != "cp") return false;
  Instruction& in = s.out;
  s.take_one({".async"});
  s.require_capability(80);
  if (s.take(".commit_group")) {
    in.run = commit;
  } else if (s.take(".wait_group")) {
    in.count = static_cast<int>(s.immediate());
    in.run = wait;
  } else if (s.take(".wait_all")) {
    in.count = 0;
    in.run = commit_and_wait;
  } else {
    decode_copy(s);
  }
  return true;
}

}  // namespace frit::sim
