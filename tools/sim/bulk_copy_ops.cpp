// cp.async.bulk and cp.reduce.async.bulk, of a range or of a tensor's box. The bytes move at once, but count as in
// flight until a wait: any access that could tell the difference is a fault.
#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "tools/sim/atomic.h"
#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/tensor_map.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

constexpr uint32_t kChunkBytes = SharedMemory::kChunkBytes;
constexpr Access kChunkRead{.bytes = kChunkBytes, .reads = true};
// Among the operands, which start with a tensor's `count` coordinates. `count` is 0 for a plain range.
enum Slot { kSize = TensorMap::kMaxRank, kMulticastMask };

void check_alignment(uint64_t value, uint32_t alignment, const char* what) {
  if (value % alignment == 0) return;
  fail(kMisalignedAddress,
       fmt::format("misaligned: a bulk copy's {}, {:#x}, is not a multiple of {}", what, value, alignment));
}

TensorMap read_tensor_map(Warp& warp, uint64_t address) {
  check_alignment(address, TensorMap::kAlignment, "tensor map");
  const Space space = space_of(address);
  const uint64_t offset = address - window_of(space);
  std::array<uint8_t, TensorMap::kBytes> bytes;
  if (space == Space::kGlobal) {
    for (uint32_t at = 0; at < bytes.size(); at += kChunkBytes) {
      const Access read{.bytes = kChunkBytes, .reads = true, .counted = false};
      std::memcpy(&bytes[at], warp.global->access(address + at, read, nullptr), kChunkBytes);
    }
  } else {
    require(space == Space::kParameter && offset + bytes.size() <= warp.parameters.size(), kIllegalAddress,
            "tensor map: it must be a __grid_constant__ parameter, or in constant or global memory");
    std::memcpy(bytes.data(), &warp.parameters[offset], bytes.size());
  }
  TensorMap map;
  std::memcpy(&map, bytes.data(), sizeof map);
  require(map.magic == TensorMap::kMagic, kIllegalInstruction, "tensor map: it was never encoded");
  return map;
}

// One lane's copy, as chunks.
struct Copy {
  std::vector<Segment> segments;
  Type type;
  uint64_t fill = 0;  // for elements outside the tensor
};

Copy plan_copy(Warp& warp, In in, int lane, const Address& shared_side, const Address& other_side, bool stores) {
  warp.blamed_lane = lane;
  warp.global->begin_warp_access(warp.index);
  const uint64_t shared = warp.resolve(shared_side, lane);
  const uint64_t other = warp.resolve(other_side, lane);
  check_alignment(shared, in.count == 0 ? kChunkBytes : 128, "shared address");
  if (in.count == 0) {
    const auto bytes = static_cast<uint32_t>(warp.read(in.operands[kSize])[lane]);
    check_alignment(other, kChunkBytes, "address");
    check_alignment(bytes, kChunkBytes, "size");
    require(bytes <= kSharedStride, kIllegalAddress, "out of bounds: a bulk copy is larger than shared memory");
    Copy copy{.type = in.type};
    for (uint32_t at = 0; at < bytes; at += kChunkBytes)
      copy.segments.push_back({shared + at, other + at, kChunkBytes});
    return copy;
  }
  const TensorMap map = read_tensor_map(warp, other);
  require(map.rank == in.count, kIllegalInstruction, "tensor map: its rank is not that of the instruction");
  TensorMap::Coordinates start{};
  uint64_t box_bytes = map.strides[0];
  for (int axis = 0; axis < in.count; ++axis) {
    start[axis] = static_cast<int32_t>(warp.read(in.operands[axis])[lane]);
    require(!stores || start[axis] >= 0, kIllegalInstruction, "tensor map: a store starts at a negative coordinate");
    box_bytes *= axis == 0 ? map.box[axis] : (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
  }
  require(box_bytes <= kSharedStride, kIllegalAddress, "out of bounds: a bulk copy is larger than shared memory");
  check_alignment(start[0] * map.strides[0], kChunkBytes, "offset in the tensor's row");
  const Type type = map.element_type();
  return {map.segments(start, shared), type, map.fills_with_nan ? type.format->nan : 0};
}

// A reduction is `strong`.
void write_chunk(In in, const Type& type, uint8_t* to, const uint8_t* from, uint32_t bytes) {
  if (!in.strong) {
    std::memcpy(to, from, bytes);
    return;
  }
  require(type.bits >= (type.is_float() ? 16 : 32) &&
              (!type.is_float() || in.mode == kAtomicAdd || (in.mode <= kAtomicMax && type.bits == 16)),
          kIllegalInstruction, "a bulk reduction does not have this operation for this type");
  const Instruction operation{.type = type, .mode = in.mode, .ftz = type.format == &kF32};
  for (uint32_t at = 0; at < bytes; at += type.bytes()) {
    uint64_t value = 0;
    std::memcpy(&value, from + at, type.bytes());
    update(operation, to + at, value);
  }
}

Access write_access(In in, uint32_t bytes) {
  return {.bytes = bytes, .reads = in.strong, .writes = true, .strong = in.strong, .async_proxy = true};
}

// The mbarrier of a copy into `block`, which learns only that the copy was issued.
Mbarrier& mbarrier_for(Warp& warp, In in, int lane, uint64_t address, int block) {
  require(block_of_shared_address(address, warp.block) == block, kIllegalInstruction,
          "mbarrier misuse: it is not in the block that is written to");
  Mbarrier& mbarrier = warp.cluster->mbarriers.find(warp, lane, address, in.remote);
  warp.cluster->clocks.release(warp.index, 1U << lane, kExecuted, mbarrier.released);
  return mbarrier;
}

void load(Warp& warp, In in, LaneMask lanes) {
  const bool multicast = in.operands[kMulticastMask] != kSinkRow;
  for (const int lane : Lanes{lanes}) {
    const Copy copy = plan_copy(warp, in, lane, in.address, in.source_address, false);
    for (const auto& [shared, global, bytes] : copy.segments) {
      if (bytes != 0) warp.global->bulk_access(global, {.bytes = bytes, .reads = true});
    }
    const int named = block_of_shared_address(warp.resolve(in.address, lane), warp.block);
    const uint64_t blocks =
        multicast ? warp.read(in.operands[kMulticastMask])[lane] & 0xffff : uint64_t{1} << (named & 63);
    require(blocks != 0 && blocks >> warp.cluster->blocks == 0, kIllegalAddress,
            "out of bounds: a bulk copy goes to no block, or to one that is not in the cluster");
    for (const int block : Lanes{static_cast<LaneMask>(blocks)}) {
      const auto in_block = [&](uint64_t address) {
        return multicast ? shared_address_in_block(address, block) : address;
      };
      Mbarrier& mbarrier = mbarrier_for(warp, in, lane, in_block(warp.resolve(in.mbarrier_address, lane)), block);
      const Access write = write_access(in, kChunkBytes);
      for (const auto& [shared, global, bytes] : copy.segments) {
        const Place place = warp.shared->locate(warp, in_block(shared), write, in.remote);
        const Piece piece{place, kChunkBytes, {host_pointer(global), bytes}, true};
        uint8_t* data = warp.shared->begin_write(place, write, warp.index, lane);
        std::copy(piece.source.begin(), piece.source.end(), data);
        for (uint32_t at = bytes; at < kChunkBytes; at += copy.type.bytes())
          std::memcpy(data + at, &copy.fill, copy.type.bytes());
        mbarrier.written.push_back(piece);
      }
      warp.cluster->mbarriers.track(mbarrier, copy.segments.size() * kChunkBytes);
    }
  }
}

void store(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    const Copy copy = plan_copy(warp, in, lane, in.source_address, in.address, true);
    BulkStore pending;
    for (const auto& [shared, global, bytes] : copy.segments) {
      const Place place = warp.shared->locate(warp, shared, kChunkRead);
      if (bytes == 0) continue;
      const uint8_t* source = warp.shared->begin_read(place, warp.index, 1, lane, bytes);
      write_chunk(in, copy.type, warp.global->bulk_access(global, write_access(in, bytes)), source, bytes);
      pending.read.push_back(place);
      pending.written.emplace_back(global, bytes);
    }
    warp.cluster->copies.add_bulk(warp.index, lane, std::move(pending));
  }
}

void copy_between_blocks(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    const Copy copy = plan_copy(warp, in, lane, in.source_address, in.address, true);
    const int block = block_of_shared_address(warp.resolve(in.address, lane), warp.block);
    require(block != warp.block, kIllegalInstruction, "a bulk copy within shared memory must be to another block");
    Mbarrier& mbarrier = mbarrier_for(warp, in, lane, warp.resolve(in.mbarrier_address, lane), block);
    const Access write = write_access(in, kChunkBytes);
    for (const auto& [own, other, bytes] : copy.segments) {
      const Place from = warp.shared->locate(warp, own, kChunkRead);
      const Place to = warp.shared->locate(warp, other, write, true);
      const uint8_t* source = warp.shared->begin_read(from, warp.index, 1, lane);
      write_chunk(in, copy.type, warp.shared->begin_write(to, write, warp.index, lane), source, bytes);
      mbarrier.read.push_back(from);
      mbarrier.written.push_back({to, bytes, {}, true});
    }
    warp.cluster->mbarriers.track(mbarrier, copy.segments.size() * kChunkBytes);
  }
}

void commit(Warp& warp, In /*in*/, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) warp.cluster->copies.commit_bulk(warp.index, lane);
}

// `mode` is 1 for .read.
void wait(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) warp.cluster->copies.wait_bulk(warp.index, lane, in.count, in.mode == 1);
}

Address global_operand(Statement& s) { return s.out.count == 0 ? s.other_address() : s.tensor_address(); }

void decode_copy(Statement& s) {
  Instruction& in = s.out;
  const Space to = s.take_space();
  const bool to_cluster = std::exchange(in.remote, false);
  const Space from = s.take_space();
  const bool loads = to == Space::kShared && from == Space::kGlobal;
  const bool stores = to == Space::kGlobal && from == Space::kShared;
  s.check(!in.remote && (loads || stores || (to_cluster && from == Space::kShared && in.count == 0)),
          "does not copy between these spaces");
  in.remote = to_cluster;
  s.take_one({stores ? ".bulk_group" : ".mbarrier::complete_tx::bytes"});
  in.strong = !loads && s.take(".reduce");
  if (in.strong) {
    in.mode = take_atomic_operation(s);
    s.check(in.mode < kAtomicExchange, "does not have this reduction");
    s.take(".noftz");
    if (in.count == 0) in.type = s.take_type();
  }
  in.address = stores ? global_operand(s) : s.other_address();
  in.source_address = loads ? global_operand(s) : s.other_address();
  if (in.count == 0) in.operands[kSize] = s.source(kU32Type);
  if (!stores) in.mbarrier_address = s.other_address();
  if (loads && to_cluster && s.take(".multicast::cluster")) in.operands[kMulticastMask] = s.source(kU32Type);
  in.run = loads ? load : stores ? store : copy_between_blocks;
}

}  // namespace

bool decode_bulk_copy(Statement& s) {
  if (s.opcode != "cp" || !s.take(".bulk")) return false;
  Instruction& in = s.out;
  s.take_one({".async"});
  s.require_capability(90);
  s.kernel().synchronises_in_part = true;
  if (s.take(".commit_group")) {
    in.run = commit;
    return true;
  }
  if (s.take(".wait_group")) {
    in.mode = s.take(".read");
    in.count = static_cast<int>(s.immediate());
    in.run = wait;
    return true;
  }
  in.count = s.take(".tensor") ? 1 + s.take_one({".1d", ".2d", ".3d", ".4d", ".5d"}) : 0;
  if (in.count != 0) s.take(".tile");
  if (s.take(".prefetch")) {
    s.check(s.take(".L2") && s.take_space() == Space::kGlobal, "prefetches only from .global to .L2");
    global_operand(s);
    if (in.count == 0) s.source(kU32Type);
    in.run = [](Warp&, In, LaneMask) {};
  } else {
    decode_copy(s);
  }
  if (s.take(".L2::cache_hint")) s.source(Type{});
  return true;
}

}  // namespace frit::sim
