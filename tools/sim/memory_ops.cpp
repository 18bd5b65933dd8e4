// Loads, stores, atomics, fences and address conversion.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/atomic.h"
#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;
constexpr int kMaxAccessBytes = 32;

// One warp-wide access: finds and checks each lane's bytes, and counts what the whole costs.
class WarpAccess {
 public:
  WarpAccess(Warp& warp, In in, bool reads, bool writes)
      : warp_(warp),
        in_(in),
        access_{static_cast<uint32_t>(in.type.bytes() * in.count),
                reads,
                writes,
                in.strong,
                in.non_coherent,
                in.space != Space::kConstant,
                false,
                in.scope} {
    warp.global->begin_warp_access(warp.index);
    if (in.releases && in.scope == Scope::kDevice) warp.global->fence();
  }
  ~WarpAccess() {
    if (shared_lanes_ != 0)
      warp_.counters->bank_conflicts += count_bank_conflicts(shared_addresses_, shared_lanes_, access_.bytes);
    warp_.counters->local_accesses += local_;
  }

  uint8_t* locate(int lane, const uint8_t* stored = nullptr) {
    warp_.blamed_lane = lane;
    uint64_t address = warp_.resolve(in_.address, lane);
    if ((address & (access_.bytes - 1)) != 0) refuse(kMisalignedAddress, "misaligned", "", address);
    Space space = in_.space;
    if (space == Space::kGeneric) {
      space = space_of(address);
      address -= window_of(space);
    }
    switch (space) {
      case Space::kShared: {
        shared_addresses_[lane] = address;
        shared_lanes_ |= 1U << lane;
        const Place place = warp_.shared->locate(warp_, address, access_, in_.remote || in_.space == Space::kGeneric);
        if (address >= kSharedRankStride) warp_.shared->note_visit(place, warp_);
        return warp_.shared->access(place, access_, stored, warp_.index, lane);
      }
      case Space::kParameter:
        if (access_.writes) refuse(kIllegalAddress, "read-only memory", "parameter ", address);
        return within(warp_.parameters, address, "parameter ");
      case Space::kLocal: local_ = true; [[fallthrough]];
      case Space::kFrame:
        return within({warp_.frames + size_t{warp_.frame_bytes} * lane, warp_.frame_bytes}, address, "local ");
      default: return warp_.global->access(address, access_, stored);
    }
  }

 private:
  [[noreturn]] void refuse(Result code, const char* kind, const char* space, uint64_t address) const {
    fail(code, fmt::format("{}: {}-byte {}{} at {:#x}", kind, access_.bytes, space, access_.verb(), address));
  }

  uint8_t* within(std::span<uint8_t> memory, uint64_t address, const char* space) const {
    if (address >= memory.size() || address + access_.bytes > memory.size()) {
      refuse(kIllegalAddress, "out of bounds", space, address);
    }
    return &memory[address];
  }

  Warp& warp_;
  In in_;
  Access access_;
  Values shared_addresses_;
  LaneMask shared_lanes_ = 0;
  bool local_ = false;
};

template <class Element>
void load(Warp& warp, In in, LaneMask lanes) {
  WarpAccess access(warp, in, true, false);
  const bool uniform = in.space == Space::kParameter && in.address.base >= kConstantRow;
  const uint8_t* bytes = nullptr;
  for (const int lane : Lanes{lanes}) {
    if (bytes == nullptr || !uniform) bytes = access.locate(lane);
    for (int i = 0; i < in.count; ++i) {
      Element element;
      std::memcpy(&element, bytes + i * sizeof(Element), sizeof(Element));
      warp.write(in.operands[i])[lane] = in.type.is_signed() ? in.type.extend(element) : element;
    }
  }
}

template <class Element>
void store(Warp& warp, In in, LaneMask lanes) {
  WarpAccess access(warp, in, false, true);
  for (const int lane : Lanes{lanes}) {
    std::array<Element, kMaxAccessBytes / sizeof(Element)> elements;
    for (int i = 0; i < in.count; ++i) elements[i] = static_cast<Element>(warp.read(in.operands[i])[lane]);
    uint8_t* bytes = access.locate(lane, reinterpret_cast<const uint8_t*>(elements.data()));
    for (int i = 0; i < in.count; ++i) std::memcpy(bytes + i * sizeof(Element), &elements[i], sizeof(Element));
  }
}

// The operands are the results, then as many sources, then the new value of a `cas`.
void atomic(Warp& warp, In in, LaneMask lanes) {
  WarpAccess access(warp, in, true, true);
  for (const int lane : Lanes{lanes}) {
    uint8_t* bytes = access.locate(lane);
    std::array<uint64_t, 8> old{};
    for (int i = 0; i < in.count; ++i, bytes += in.type.bytes()) {
      old[i] =
          update(in, bytes, warp.read(in.operands[in.count + i])[lane], warp.read(in.operands[2 * in.count])[lane]);
    }
    for (int i = 0; i < in.count; ++i) warp.write(in.operands[i])[lane] = old[i];
  }
}

void take_access_modifiers(Statement& s) {
  Instruction& in = s.out;
  in.space = s.take_space();
  in.type = s.take_type();
  s.check(in.type.bytes() > 0, "does not take this type");
  const int ordering = s.take_any({".release", ".acq_rel", ".acquire", ".relaxed", ".volatile"});
  in.strong = ordering >= 0;
  in.releases = ordering == 0 || ordering == 1;
  s.take(".weak");
  s.take_scope();
}

void decode_load_or_store(Statement& s) {
  Instruction& in = s.out;
  const bool loads = s.opcode != "st";
  take_access_modifiers(s);
  in.count = 1 << (s.take_any({".v2", ".v4", ".v8"}) + 1);
  const int bytes = in.count * in.type.bytes();
  s.check(bytes <= 16 || (bytes == kMaxAccessBytes && in.space <= Space::kGlobal), "is too wide");
  if (bytes == kMaxAccessBytes) s.require_capability(100);
  in.non_coherent = loads && (s.take(".nc") || s.opcode == "ldu");
  // Cache hints do not change what is read or written.
  s.take_any({".ca", ".cg", ".cs", ".lu", ".cv", ".wb", ".wt"});
  s.take_any({".L1::no_allocate", ".L1::evict_first", ".L1::evict_last", ".L1::evict_normal", ".L1::evict_unchanged"});
  s.take_any({".L2::evict_first", ".L2::evict_last", ".L2::evict_normal"});
  if (loads) s.take_any({".L2::64B", ".L2::128B", ".L2::256B"});
  if (loads) s.vector(in.type, true);
  s.address();
  if (!loads) s.vector(in.type, false);
  if (s.take(".L2::cache_hint")) s.source(Type{});
  static constexpr Handler kLoads[] = {load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint64_t>};
  static constexpr Handler kStores[] = {store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint64_t>};
  in.run = (loads ? kLoads : kStores)[std::countr_zero(static_cast<unsigned>(in.type.bytes()))];
}

void decode_atomic(Statement& s) {
  Instruction& in = s.out;
  take_access_modifiers(s);
  in.strong = true;
  in.mode = take_atomic_operation(s);
  in.count = 1 << (s.take_any({".v2", ".v4", ".v8"}) + 1);
  if (in.count > 1 || in.type.format == &kBf16) s.require_capability(90);
  s.check(in.count == 1 || (in.type.is_float() && in.count * in.type.bytes() <= 16 && in.space <= Space::kGlobal),
          "takes vectors only of floats in global memory");
  s.check(!in.type.is_float() || in.mode == kAtomicAdd || (in.mode <= kAtomicMax && in.count > 1 && in.type.bits == 16),
          "can only add floats, but for min and max of 16-bit vectors");
  s.take(".noftz");
  if (s.opcode == "atom") s.vector(in.type, true);
  s.address();
  s.check(in.space <= Space::kShared && in.space != Space::kConstant, "works only on global and shared memory");
  in.ftz = in.type.format == &kF32 && in.space != Space::kShared;
  s.vector(in.type, false, in.count);
  if (in.mode == kAtomicCompareAndSwap) in.operands[2] = s.source(in.type);
  if (s.take(".L2::cache_hint")) s.source(Type{});
  in.run = atomic;
}

void decode_cvta(Statement& s) {
  Instruction& in = s.out;
  const bool from_generic = s.take(".to");
  const uint64_t window = window_of(s.take_space());
  s.take_one({".u64"});
  s.simple_operands(1);
  in.address.offset = from_generic ? -window : window;
  in.run = lanewise([](In in, Sources x) { return x.a + in.address.offset; });
}

void fence(Warp& warp, In in, LaneMask lanes) {
  if (in.releases && in.scope == Scope::kDevice) warp.global->fence();
  const bool narrow = in.scope == Scope::kBlock && warp.cluster->blocks > 1;
  warp.cluster->clocks.fence(warp.index, lanes, narrow ? kProxyFenced : kWritesDone, in.acquires);
}

void proxy_fence(Warp& warp, In in, LaneMask lanes) {
  if (in.space != Space::kShared) warp.global->proxy_fence();
  if (in.space != Space::kGlobal) warp.cluster->clocks.proxy_fence(warp.index, lanes);
}

void decode_fence(Statement& s) {
  Instruction& in = s.out;
  const int semantics = s.take_any({".acquire", ".release", ".sc", ".acq_rel"});
  in.acquires = semantics != 1;
  in.releases = semantics != 0;
  const bool scoped = s.take(".gl") || s.take_scope();
  if (s.take_any({".sync_restrict::shared::cta", ".sync_restrict::shared::cluster"}) >= 0) in.space = Space::kShared;
  if (!s.take(".proxy")) {
    s.check(scoped, "lacks a scope");
    in.run = fence;
    if (!s.take(".mbarrier_init")) return;
    s.check(in.scope == Scope::kCluster && !in.acquires, "needs .release.cluster with .mbarrier_init");
    // Enough for using an mbarrier, and too little for reading data.
    in.run = [](Warp& warp, In, LaneMask lanes) { warp.cluster->clocks.fence(warp.index, lanes, kReadsDone, false); };
    return;
  }
  const int kind = s.take_one({".alias", ".tensormap::generic", ".async", ".async::generic"});
  if (kind > 0) s.require_capability(90);
  if (kind == 2) in.space = s.take_space();
  if (kind == 1 && !in.releases) {
    s.address();
    s.check(s.immediate() == 128, "covers 128 bytes");
  }
  // Nothing here has two addresses, and no instruction here changes a tensor map.
  in.run = kind >= 2 ? proxy_fence : +[](Warp&, In, LaneMask) {};
}

}  // namespace

bool decode_memory(Statement& s) {
  Instruction& in = s.out;
  if (s.opcode == "ld" || s.opcode == "st" || s.opcode == "ldu") {
    decode_load_or_store(s);
  } else if (s.opcode == "atom" || s.opcode == "red") {
    decode_atomic(s);
  } else if (s.opcode == "cvta") {
    decode_cvta(s);
  } else if (s.opcode == "isspacep") {
    in.space = s.take_space();
    s.check(in.space != Space::kGeneric && in.space != Space::kConstant, "does not take this space");
    s.simple_operands(1);
    in.run = [](Warp& warp, In in, LaneMask lanes) {
      for (const int lane : Lanes{lanes}) {
        const uint64_t address = warp.read(in.operands[1])[lane];
        const bool elsewhere = in.space == Space::kShared && !in.remote &&
                               block_of_shared_address(address - window_of(in.space), warp.block) != warp.block;
        warp.write(in.operands[0])[lane] = space_of(address) == in.space && !elsewhere;
      }
    };
  } else if (s.opcode == "membar" || s.opcode == "fence") {
    decode_fence(s);
  } else if (s.opcode == "prefetch") {
    s.take_space();
    s.take_one({".L1", ".L2", ".L2::evict_last", ".L2::evict_normal", ".tensormap"});
    s.address();
    in.run = [](Warp&, In, LaneMask) {};
  } else if (s.opcode == "createpolicy") {  // the policy is opaque, and nothing here reads it
    s.take_one({".fractional"});
    s.take_one({".L2::evict_first", ".L2::evict_last", ".L2::evict_normal", ".L2::evict_unchanged"});
    s.take_any({".L2::evict_first", ".L2::evict_unchanged"});
    s.take_one({".b64"});
    s.simple_operands(s.operands_left() > 1 ? 1 : 0);
    in.run = [](Warp&, In, LaneMask) {};
  } else {
    return false;
  }
  return true;
}

}  // namespace frit::sim
