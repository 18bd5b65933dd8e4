// mov and cvt.
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

void unpack(Warp& warp, In in, LaneMask lanes) {
  const Values whole = warp.read(in.operands[in.count]);
  for (int i = 0; i < in.count; ++i) {
    Values& part = warp.write(in.operands[i]);
    const int shift = i * in.source_type.bits;
    for (const int lane : Lanes{lanes}) part[lane] = whole[lane] >> shift;
  }
}

uint64_t pack(In in, Sources x) {
  const Type& part = in.source_type;
  const uint64_t low = part.extend(x.a) | part.extend(x.b) << part.bits;
  return in.count == 2 ? low : low | (part.extend(x.c) | part.extend(x.d) << part.bits) << (2 * part.bits);
}

void decode_move(Statement& s) {
  Instruction& in = s.out;
  in.type = s.take_type();
  const bool unpacks = s.peek_operand().kind == Operand::kVector;
  in.count = static_cast<int>(s.peek_operand(unpacks ? 0 : 1).terms);
  s.check(in.count == 1 || ((in.count == 2 || in.count == 4) && in.type.bytes() >= in.count),
          "has a vector of the wrong length");
  in.source_type = {Type::kBits, in.type.bits * in.type.count / in.count};
  in.moved = unpacks ? in.count : 1;
  if (unpacks) {
    s.vector(in.source_type, true);
    in.operands[in.count] = s.source(in.type);
    in.run = unpack;
  } else {
    in.operands[0] = s.result();
    s.vector(in.count == 1 ? in.type : in.source_type, false, 1);
    in.run = in.count == 1 ? lanewise([](In, Sources x) { return x.a; })
                           : lanewise([](In in, Sources x) { return pack(in, x); });
  }
}

uint64_t clamp_to(const Type& type, __int128_t value) {
  const __int128_t largest = low_bits(type.bits - type.is_signed());
  return static_cast<uint64_t>(std::clamp<__int128_t>(value, type.is_signed() ? -largest - 1 : 0, largest));
}

__int128_t integer_source(In in, uint64_t bits) {
  const uint64_t value = in.source_type.extend(bits);
  return in.source_type.is_signed() ? __int128_t{static_cast<int64_t>(value)} : __int128_t{value};
}

// cvt's .ftz concerns only the side that is f32.
inline double float_source(In in, uint64_t code) {
  const FloatFormat& format = *in.source_type.format;
  if (&format == &kUe8m0) return code == format.nan ? NAN : power_of_two(static_cast<int>(code) - 127);
  return to_double(in.ftz && &format == &kF32 ? flush(code, format) : code, format);
}

uint64_t to_scale(In in, double value) {
  if (std::isnan(value)) return kUe8m0.nan;
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(std::abs(value), 0x1p-127, 0x1p128), &exponent);
  const uint64_t code = exponent + 126 + (in.rounding == Rounding::kUp && fraction > 0.5);
  return in.finite ? std::min(code, kUe8m0.max_finite) : code;
}

inline uint64_t float_target(In in, double value) {
  const FloatFormat& format = *in.type.format;
  if (&format == &kUe8m0) return to_scale(in, value);
  const uint64_t code = from_double(clamp_result(in, value), format, in.rounding, in.finite);
  return in.ftz && &format == &kF32 ? flush(code, format) : code;
}

double whole_number(In in, uint64_t bits) {
  const double value = float_source(in, in.source_type.element(bits, 0));
  switch (in.rounding) {
    case Rounding::kNearest: return std::nearbyint(value);
    case Rounding::kZero: return std::trunc(value);
    case Rounding::kDown: return std::floor(value);
    default: return std::ceil(value);
  }
}

uint64_t float_to_integer(In in, Sources x) {
  const double value = whole_number(in, x.a);
  if (std::isnan(value)) {
    return in.source_type.bits == 64 || in.type.bits == 64 ? in.type.extend(uint64_t{1} << (in.type.bits - 1)) : 0;
  }
  if (std::abs(value) < 0x1p63) return clamp_to(in.type, static_cast<int64_t>(value));
  return clamp_to(in.type, static_cast<__int128_t>(std::clamp(value, -0x1p65, 0x1p65)));
}

uint64_t integer_to_float(In in, Sources x) {
  const __int128_t value = integer_source(in, x.a);
  const auto magnitude = static_cast<uint64_t>(value < 0 ? -value : value);
  // The host rounds a magnitude, so the direction is applied here, on the bits that a double cannot hold.
  const int excess = std::max(0, 11 - std::countl_zero(magnitude));
  uint64_t kept = magnitude >> excess;
  if (const uint64_t rest = magnitude & low_bits(excess)) {
    const uint64_t half = uint64_t{1} << (excess - 1);
    if (in.type.format != &kF64) {
      kept |= 1;  // enough to steer the rounding to a narrower type
    } else if (in.rounding == Rounding::kNearest) {
      kept += rest + (kept & 1) > half;
    } else {
      kept += in.rounding == (value < 0 ? Rounding::kDown : Rounding::kUp);
    }
  }
  const double result = static_cast<double>(static_cast<int64_t>(kept)) * power_of_two(excess);
  return float_target(in, value < 0 ? -result : result);
}

uint64_t float_to_float(In in, Sources x) {
  const Type& from = in.source_type;
  const auto convert = [&](uint64_t bits, int i) { return float_target(in, float_source(in, from.element(bits, i))); };
  if (in.type.count == 1) return convert(x.a, 0);
  // Of two sources, the first fills the upper half.
  return convert(x.a, from.count - 1) << in.type.bits | convert(from.count == 1 ? x.b : x.a, 0);
}

void check_availability(const Statement& s) {
  const Type& to = s.out.type;
  const Type& from = s.out.source_type;
  const auto involves = [&](const FloatFormat& format) { return to.format == &format || from.format == &format; };
  if (involves(kE2m1) || involves(kUe8m0)) {
    s.check(s.target().capability >= 100 && s.target().suffix != 0, "needs an 'a' or 'f' target from sm_100 on");
  } else if (involves(kE4m3) || involves(kE5m2)) {
    s.require_capability(89);
  } else if (involves(kBf16)) {
    s.require_capability(involves(kF32) ? 80 : 90);
  } else if (to.count == 2) {
    s.require_capability(80);
  }
}

void decode_float_to_float(Statement& s, bool rounds) {
  Instruction& in = s.out;
  const Type& from = in.source_type;
  in.relu = s.take(".relu");
  in.finite = s.take(".satfinite");
  s.check(rounds || in.type.bits >= from.bits, "needs a rounding mode");
  s.check(in.type.bits >= 16 || in.type.format == &kUe8m0 || (in.finite && in.rounding == Rounding::kNearest),
          "needs .rn.satfinite for this type");
  s.check(in.type.count >= from.count, "does not take these types");
  if (in.type.count > from.count) in.operands[2] = s.source(from);
  const bool widens_bf16 = from.format == &kBf16 && in.type.format == &kF32 && !in.ftz && !in.saturate;
  in.run = widens_bf16 ? lanewise([](In, Sources x) { return x.a << 16; })
                       : lanewise([](In in, Sources x) { return float_to_float(in, x); });
}

void decode_cvt(Statement& s) {
  Instruction& in = s.out;
  in.type = s.take_type();
  in.source_type = s.take_type();
  check_availability(s);
  in.ftz = s.take(".ftz");
  in.saturate = s.take(".sat");
  in.operands = {s.result(), s.source(in.source_type)};
  const bool scalar = in.type.count == 1 && in.source_type.count == 1;
  const int to_whole = scalar && in.source_type.is_float() ? s.take_any({".rni", ".rzi", ".rmi", ".rpi"}) : -1;
  if (to_whole >= 0) {
    in.rounding = static_cast<Rounding>(to_whole);
    in.run = in.type.is_float() ? lanewise([](In in, Sources x) { return float_target(in, whole_number(in, x.a)); })
                                : lanewise([](In in, Sources x) { return float_to_integer(in, x); });
  } else if (in.source_type.is_float()) {
    s.check(in.type.is_float(), "needs an integer rounding mode");
    decode_float_to_float(s, s.take_rounding());
  } else if (in.type.is_float()) {
    s.check(scalar && s.take_rounding(), "needs scalars and a rounding mode");
    in.run = lanewise([](In in, Sources x) { return integer_to_float(in, x); });
  } else {
    s.check(scalar, "does not take these types");
    in.run = in.saturate ? lanewise([](In in, Sources x) { return clamp_to(in.type, integer_source(in, x.a)); })
                         : lanewise([](In in, Sources x) { return in.type.extend(in.source_type.extend(x.a)); });
  }
}

// A tf32 is an f32 whose low 13 bits are zero.
uint64_t to_tf32(In in, Sources x) {
  static constexpr FloatFormat kTf32{8, 10, 0x3fbff, 0x3ffff, true};
  const double value = clamp_result(in, to_double(x.a, kF32));
  // A nudge outward, far below an f32's last bit, turns rounding to even into rounding away at ties.
  return from_double(in.mode == 1 ? value * (1 + 0x1p-40) : value, kTf32, in.rounding, in.finite) << 13;
}

void decode_cvt_tf32(Statement& s) {
  Instruction& in = s.out;
  in.mode = s.take(".rna");
  s.check(in.mode == 1 || (s.take_rounding() && in.rounding <= Rounding::kZero), "needs .rna, .rn or .rz");
  s.require_capability(in.mode == 1 ? 80 : 90);
  in.finite = s.take(".satfinite");
  in.relu = s.take(".relu");
  in.type = s.take_type();
  s.check(in.type.format == &kF32, "makes tf32 only from f32");
  s.simple_operands(1);
  in.run = lanewise([](In in, Sources x) { return to_tf32(in, x); });
}

// Saturates two integers into the low bits, and fills the rest from c.
void decode_cvt_pack(Statement& s) {
  Instruction& in = s.out;
  s.take_one({".sat"});
  in.type = s.take_type();
  in.source_type = s.take_type();
  s.check(!in.type.is_float() && in.type.bits <= 16, "does not take this type");
  s.simple_operands(s.take(".b32") ? 3 : 2);
  in.run = lanewise([](In in, Sources x) {
    const auto narrow = [&](uint64_t bits) { return in.type.element(clamp_to(in.type, integer_source(in, bits)), 0); };
    return (x.c << in.type.bits | narrow(x.a)) << in.type.bits | narrow(x.b);
  });
}

}  // namespace

bool decode_convert(Statement& s) {
  if (s.opcode == "mov") {
    decode_move(s);
  } else if (s.opcode != "cvt") {
    return false;
  } else if (s.take(".pack")) {
    decode_cvt_pack(s);
  } else if (s.take(".tf32")) {
    decode_cvt_tf32(s);
  } else {
    decode_cvt(s);
  }
  return true;
}

}  // namespace frit::sim
