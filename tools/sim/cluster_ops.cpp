// Addresses in other blocks' shared memory, and st.async and red.async to them.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/atomic.h"
#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

uint64_t window_of_operand(In in) { return in.space == Space::kGeneric ? window_of(Space::kShared) : 0; }

// A rank beyond the cluster gives an address that faults when it is used.
uint64_t map_address(In in, Sources x) {
  const uint64_t window = window_of_operand(in);
  return window + shared_address_in_block(x.a - window, std::min(static_cast<uint32_t>(x.b), 30U));
}

void find_rank(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    const auto address = static_cast<uint32_t>(warp.read(in.operands[1])[lane] - window_of_operand(in));
    warp.write(in.operands[0])[lane] = block_of_shared_address(address, warp.block);
  }
}

// A reduction is `strong`.
void store_asynchronously(Warp& warp, In in, LaneMask lanes) {
  Cluster& cluster = *warp.cluster;
  require(cluster.blocks > 1, kIllegalInstruction, "st.async and red.async need a cluster of several blocks");
  const auto bytes = static_cast<uint32_t>(in.count * in.type.bytes());
  const Access access{.bytes = bytes, .reads = in.strong, .writes = true, .strong = in.strong};
  for (const int lane : Lanes{lanes}) {
    warp.blamed_lane = lane;
    const uint64_t address = warp.shared_address(in, in.address, lane);
    if (address % bytes != 0)
      fail(kMisalignedAddress, fmt::format("misaligned: {}-byte write at {:#x}", bytes, address));
    const Place place = cluster.shared.locate(warp, address, access, true);
    Mbarrier& mbarrier = cluster.mbarriers.find(warp, lane, warp.shared_address(in, in.mbarrier_address, lane), true);
    const int block = cluster.shared.block_of(place);
    require(block == cluster.shared.block_of(mbarrier.place), kIllegalInstruction,
            "mbarrier misuse: it is not in the block that is written to");
    require(!in.strong || block != warp.block, kIllegalInstruction, "red.async must be to another block");
    uint8_t* data = cluster.shared.begin_write(place, access, warp.index, lane);
    for (int i = 0; i < in.count; ++i, data += in.type.bytes()) update(in, data, warp.read(in.operands[i])[lane]);
    mbarrier.written.push_back({place, bytes});
    cluster.clocks.release(warp.index, 1U << lane, kWritesDone, mbarrier.released);
    cluster.mbarriers.track(mbarrier, bytes);
  }
}

void decode_asynchronous_store(Statement& s) {
  Instruction& in = s.out;
  s.kernel().synchronises_in_part = true;
  in.strong = s.opcode == "red";
  s.take(in.strong ? ".relaxed" : ".weak");
  s.take(".cluster");
  s.take_one({".mbarrier::complete_tx::bytes"});
  in.mode = in.strong ? take_atomic_operation(s) : kAtomicExchange;
  in.type = s.take_type();
  in.count = in.strong ? 1 : 1 << (s.take_any({".v2", ".v4"}) + 1);
  s.check(in.type.bits >= 32 && in.count * in.type.bytes() <= 16, "takes 4 to 16 bytes, in words");
  s.check(!in.strong || (!in.type.is_float() && in.mode < kAtomicExchange), "does not have this reduction");
  s.address();
  s.vector(in.type, false);
  in.mbarrier_address = s.other_address();
  if (!in.strong) in.type = {Type::kBits, in.type.bits * in.type.count};
  in.run = store_asynchronously;
}

}  // namespace

bool decode_cluster(Statement& s) {
  const bool stores = (s.opcode == "st" || s.opcode == "red") && s.take(".async");
  if (!stores && s.opcode != "mapa" && s.opcode != "getctarank") return false;
  Instruction& in = s.out;
  s.require_capability(90);
  in.space = s.take_space();
  s.check(in.remote || in.space == Space::kGeneric, "works only on .shared::cluster");
  if (stores) {
    decode_asynchronous_store(s);
    return true;
  }
  in.type = s.take_type();
  s.simple_operands(s.opcode == "mapa" ? 2 : 1);
  in.run = s.opcode == "mapa" ? lanewise([](In in, Sources x) { return map_address(in, x); }) : find_rank;
  return true;
}

}  // namespace frit::sim
