// Loads, stores, atomics, fences and address conversion.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/fault.h"
#include "tools/sim/global_memory.h"
#include "tools/sim/machine.h"
#include "tools/sim/shared_memory.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;
constexpr int kMaxAccessBytes = 32;

Space space_of(uint64_t generic_address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic_address >> 32 == window_of(space) >> 32) return space;
  }
  return Space::kGlobal;
}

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
                in.space != Space::kConstant} {
    warp.global->begin_warp_access();
    if (in.releases) warp.global->fence();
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
      case Space::kShared:
        shared_addresses_[lane] = address;
        shared_lanes_ |= 1U << lane;
        return warp_.shared->access(address, access_, stored, warp_.index, lane);
      case Space::kParameter:
        if (access_.writes) refuse(kIllegalAddress, "read-only memory", "parameter ", address);
        return within(warp_.parameters, address, "parameter ");
      case Space::kLocal: local_ = true; [[fallthrough]];
      case Space::kFrame:
        return within({warp_.frames + size_t{warp_.frame_bytes} * lane, warp_.frame_bytes}, address, "local ");
      default:
        if (!in_.block_scope) return warp_.global->access(address, access_, stored);
        Access weak = access_;  // to other blocks, which are all that global races are looked for between
        weak.strong = false;
        return warp_.global->access(address, weak, stored);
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

enum Atomic { kAdd, kMin, kMax, kAnd, kOr, kXor, kIncrement, kDecrement, kExchange, kCompareAndSwap };

uint64_t updated(In in, uint64_t old, uint64_t b, uint64_t c) {
  const Type& type = in.type;
  if (type.is_float()) {
    uint64_t packed = 0;
    for (int i = 0; i < type.count; ++i) {
      const double x = float_operand(in, type.element(old, i));
      const double y = float_operand(in, type.element(b, i));
      packed |= float_result(in, in.mode == kAdd ? x + y : float_extreme(x, y, in.mode == kMax, false))
                << (i * type.bits);
    }
    return packed;
  }
  switch (in.mode) {
    case kAdd: return old + b;
    case kMin: return type.less(old, b) ? old : b;
    case kMax: return type.less(old, b) ? b : old;
    case kAnd: return old & b;
    case kOr: return old | b;
    case kXor: return old ^ b;
    case kIncrement: return type.less(old, b) ? old + 1 : 0;
    case kDecrement: return old == 0 || type.less(b, old) ? b : old - 1;
    case kExchange: return b;
    default: return type.extend(old) == type.extend(b) ? c : old;
  }
}

// The operands are the results, then as many sources, then the new value of a `cas`.
void atomic(Warp& warp, In in, LaneMask lanes) {
  WarpAccess access(warp, in, true, true);
  for (const int lane : Lanes{lanes}) {
    uint8_t* bytes = access.locate(lane);
    std::array<uint64_t, 8> old{};
    for (int i = 0; i < in.count; ++i, bytes += in.type.bytes()) {
      std::memcpy(&old[i], bytes, in.type.bytes());
      const uint64_t value =
          updated(in, old[i], warp.read(in.operands[in.count + i])[lane], warp.read(in.operands[2 * in.count])[lane]);
      std::memcpy(bytes, &value, in.type.bytes());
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
  in.block_scope = s.take_any({".cta", ".cluster", ".gpu", ".sys"}) == 0;
  in.releases = in.releases && !in.block_scope;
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
  in.mode = s.take_one({".add", ".min", ".max", ".and", ".or", ".xor", ".inc", ".dec", ".exch", ".cas"});
  in.count = 1 << (s.take_any({".v2", ".v4", ".v8"}) + 1);
  if (in.count > 1 || in.type.format == &kBf16) s.require_capability(90);
  s.check(in.count == 1 || (in.type.is_float() && in.count * in.type.bytes() <= 16 && in.space <= Space::kGlobal),
          "takes vectors only of floats in global memory");
  s.check(!in.type.is_float() || in.mode == kAdd || (in.mode <= kMax && in.count > 1 && in.type.bits == 16),
          "can only add floats, but for min and max of 16-bit vectors");
  s.take(".noftz");
  if (s.opcode == "atom") s.vector(in.type, true);
  s.address();
  s.check(in.space <= Space::kShared && in.space != Space::kConstant, "works only on global and shared memory");
  in.ftz = in.type.format == &kF32 && in.space != Space::kShared;
  s.vector(in.type, false, in.count);
  if (in.mode == kCompareAndSwap) in.operands[2] = s.source(in.type);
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
    in.run = lanewise([](In in, Sources x) { return space_of(x.a) == in.space; });
  } else if (s.opcode == "membar" || s.opcode == "fence") {
    s.take_any({".sc", ".acq_rel", ".acquire", ".release"});
    in.releases = s.take_one({".cta", ".cluster", ".gl", ".gpu", ".sys"}) >= 2;
    in.run = [](Warp& warp, In in, LaneMask) {
      if (in.releases) warp.global->fence();
    };
  } else if (s.opcode == "prefetch") {
    s.take_space();
    s.take_one({".L1", ".L2", ".L2::evict_last", ".L2::evict_normal"});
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
