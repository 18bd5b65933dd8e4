// The state that instructions act on, and the means to write an instruction as a function of one lane.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <vector>

#include "tools/sim/frit_sim.h"
#include "tools/sim/kernel.h"

namespace frit::sim {

struct Cluster;
class GlobalMemory;
class SharedMemory;

inline constexpr LaneMask kAllLanes = ~LaneMask{0};
using Values = std::array<uint64_t, kWarpSize>;

// `for (int lane : Lanes{mask})` visits the set bits.
struct Lanes {
  LaneMask mask;

  Lanes begin() const { return *this; }
  static Lanes end() { return {0}; }
  bool operator==(const Lanes&) const = default;
  int operator*() const { return __builtin_ctz(mask); }
  void operator++() { mask &= mask - 1; }
};

struct Warp {
  Values* registers = nullptr;
  const Values* constants = nullptr;
  uint8_t* frames = nullptr;  // each lane's local memory, one after another
  uint32_t frame_bytes = 0;
  std::span<uint8_t> parameters;
  GlobalMemory* global = nullptr;
  SharedMemory* shared = nullptr;
  FritSimCounters* counters = nullptr;
  Cluster* cluster = nullptr;
  int index = 0;                 // among the warps of the cluster
  int block = 0;                 // its block's rank in the cluster
  const char* awaits = nullptr;  // unless null, it is stopped until another warp clears this; the words for a deadlock
  int blamed_lane = 0;           // named in the message of a fault

  const Values& read(Row row) const { return row >= kConstantRow ? constants[row - kConstantRow] : registers[row]; }
  Values& write(Row row) const { return registers[row]; }
  uint64_t resolve(const Address& address, int lane) const {
    return (read(address.base)[lane] + address.offset) & address.mask;
  }
  // For an instruction whose address is either shared or generic.
  uint64_t shared_address(const Instruction& in, const Address& address, int lane) const {
    return resolve(address, lane) - (in.space == Space::kGeneric ? window_of(Space::kShared) : 0);
  }

  LaneMask lanes_where(Row predicate, bool negated) const {
    const Values& values = read(predicate);
    LaneMask mask = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) mask |= static_cast<LaneMask>(values[lane] & 1) << lane;
    return negated ? ~mask : mask;
  }
};

// One lane's source operands, as raw bits.
struct Sources {
  uint64_t a, b, c, d;
};

// The handler for `result = function(instruction, sources)`. The function may capture nothing.
template <class Function>
constexpr Handler lanewise(Function /*function*/) {
  return [](Warp & warp, const Instruction& instruction, LaneMask lanes) __attribute__((flatten)) {
    const Instruction in = instruction;  // a copy that the stores below cannot alias
    Values& result = warp.write(in.operands[0]);
    const Values& a = warp.read(in.operands[1]);
    const Values& b = warp.read(in.operands[2]);
    const Values& c = warp.read(in.operands[3]);
    const Values& d = warp.read(in.operands[4]);
    for (const int lane : Lanes{lanes}) result[lane] = Function{}(in, Sources{a[lane], b[lane], c[lane], d[lane]});
  };
}

// Likewise, for each element of a type that may be packed.
template <class Function>
constexpr Handler elementwise(Function /*function*/) {
  return lanewise([](const Instruction& in, Sources x) {
    const Type& type = in.type;
    uint64_t packed = 0;
    for (int i = 0; i < type.count; ++i) {
      const uint64_t result = Function{}(in, Sources{type.element(x.a, i), type.element(x.b, i), type.element(x.c, i)});
      packed |= (result & low_bits(type.bits)) << (i * type.bits);
    }
    return packed;
  });
}

inline double float_operand(const Instruction& in, uint64_t code) {
  return to_double(in.ftz ? flush(code, *in.type.format) : code, *in.type.format);
}

// PTX's min or max: -0 is below +0, and a single NaN is dropped unless `keep_nan`.
inline double float_extreme(double a, double b, bool largest, bool keep_nan) {
  if (std::isnan(a)) return keep_nan ? a : b;
  if (std::isnan(b)) return keep_nan ? b : a;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == largest ? b : a;
}

// Applies .sat or .relu.
inline double clamp_result(const Instruction& in, double value) {
  if (in.saturate) return value > 0 ? std::min(value, 1.0) : 0.0;
  return in.relu && value <= 0 ? 0.0 : value;
}

inline uint64_t float_result(const Instruction& in, double value) {
  const uint64_t code = from_double(clamp_result(in, value), *in.type.format, in.rounding, in.finite);
  return in.ftz ? flush(code, *in.type.format) : code;
}

}  // namespace frit::sim
