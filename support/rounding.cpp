#include "support/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace frit {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Bits sign_bit(DType type) { return Bits{1} << (dtype_bits(type) - 1); }

// The code of the finite, non-negative value nearest to `magnitude`, as if the exponent had no upper limit.
Bits magnitude_code(const FloatFormat& format, double magnitude) {
  const int exponent = magnitude < format.min_normal() ? 1 - format.bias : std::ilogb(magnitude);
  const double steps = std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  return (static_cast<Bits>(exponent + format.bias - 1) << format.mantissa_bits) + static_cast<Bits>(steps);
}

Bits encode_e8m0(double value, Rounding rounding) {
  const double magnitude = std::max(std::fabs(value), 0x1p-127);
  const int floor = std::isinf(magnitude) ? 128 : std::ilogb(magnitude);
  const int exponent = floor + (!rounding.down && magnitude > std::ldexp(1.0, floor) ? 1 : 0);
  return std::min(exponent + 127, rounding.saturates(e8m0) ? 254 : 255);
}

// Rounding to odd keeps enough to make a second rounding, to a narrower type, equal a single one.
double round_to_odd(std::uint64_t magnitude) {
  const int excess = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const std::uint64_t kept = magnitude >> excess;
  return std::ldexp(static_cast<double>(kept | (kept << excess != magnitude ? 1 : 0)), excess);
}

Bits integer_to_float(DType from, DType to, Bits bits, Rounding rounding) {
  const std::int64_t value = decode_integer(from, bits);
  const bool negative = from != u64 && value < 0;
  const std::uint64_t magnitude = negative ? 0 - static_cast<std::uint64_t>(value) : value;
  const double wide = to == f64 ? static_cast<double>(magnitude) : round_to_odd(magnitude);
  return encode_float(to, negative ? -wide : wide, rounding);
}

Bits float_to_integer(DType to, double value) {
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(integer_max(to))) return integer_max(to);
  if (value <= static_cast<double>(integer_min(to))) return encode_integer(to, integer_min(to));
  return to == u64 ? static_cast<Bits>(value) : encode_integer(to, static_cast<std::int64_t>(value));
}

}  // namespace

double decode_float(DType type, Bits bits) {
  if (type == f64) return std::bit_cast<double>(bits);
  if (type == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == bf16) return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  if (type == e8m0) return bits == 0xff ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  const FloatFormat& format = float_format(type);
  if (!format.has_negative_zero && bits == sign_bit(type)) return kNan;
  const Bits hidden = Bits{1} << format.mantissa_bits;
  const Bits mantissa = bits & (hidden - 1);
  const int exponent = static_cast<int>((bits & (sign_bit(type) - 1)) >> format.mantissa_bits);
  double magnitude = std::ldexp(static_cast<double>(exponent == 0 ? mantissa : mantissa + hidden),
                                std::max(exponent, 1) - format.bias - format.mantissa_bits);
  if (magnitude > format.max) magnitude = format.has_infinity && mantissa == 0 ? HUGE_VAL : kNan;
  return (bits & sign_bit(type)) != 0 ? -magnitude : magnitude;
}

Bits encode_float(DType type, double value, Rounding rounding) {
  if (type == f32 && rounding == Rounding{}) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (type == f64 && rounding == Rounding{}) return std::bit_cast<Bits>(value);
  const FloatFormat& format = float_format(type);
  if (std::isnan(value)) return format.nan;
  if (type == e8m0) return encode_e8m0(value, rounding);
  const Bits largest = magnitude_code(format, format.max);
  Bits code = std::isinf(value) ? largest + 1 : magnitude_code(format, std::fabs(value));
  if (code > largest) {
    if (!rounding.saturates(type) && !format.has_infinity) return format.nan;
    code = rounding.saturates(type) ? largest : largest + 1;
  }
  if (rounding.underflow == Underflow::flush && code >> format.mantissa_bits == 0) code = 0;
  if (rounding.underflow == Underflow::clamp && code == 0 && value != 0) code = 1;
  return std::signbit(value) && (code != 0 || format.has_negative_zero) ? code | sign_bit(type) : code;
}

std::int64_t decode_integer(DType type, Bits bits) {
  if (type == boolean) return bits != 0 ? 1 : 0;
  const int spare = 64 - dtype_bits(type);
  return is_signed_integer(type) ? static_cast<std::int64_t>(bits << spare) >> spare : static_cast<std::int64_t>(bits);
}

Bits encode_integer(DType type, std::int64_t value) {
  if (type == boolean) return value != 0 ? 1 : 0;
  return static_cast<Bits>(value) & (~Bits{0} >> (64 - dtype_bits(type)));
}

Bits convert(DType from, DType to, Bits bits, Rounding rounding) {
  if (!is_float(from)) {
    return is_float(to) ? integer_to_float(from, to, bits, rounding) : encode_integer(to, decode_integer(from, bits));
  }
  const double value = decode_float(from, bits);
  if (to == boolean) return value != 0 ? 1 : 0;
  return is_float(to) ? encode_float(to, value, rounding) : float_to_integer(to, value);
}

Bits read_element(const void* base, DType type, std::int64_t offset) {
  const auto* bytes = static_cast<const unsigned char*>(base);
  if (type == e2m1) return bytes[offset >> 1] >> (offset & 1) * 4 & 15;
  Bits bits = 0;
  std::memcpy(&bits, bytes + offset * byte_count(type), byte_count(type));
  return bits;
}

void write_element(void* base, DType type, std::int64_t offset, Bits bits) {
  auto* bytes = static_cast<unsigned char*>(base);
  if (type == e2m1) {
    const int shift = static_cast<int>(offset & 1) * 4;
    bytes[offset >> 1] = static_cast<unsigned char>((bytes[offset >> 1] & ~(15 << shift)) | bits << shift);
    return;
  }
  std::memcpy(bytes + offset * byte_count(type), &bits, byte_count(type));
}

}  // namespace frit
