// PTX's types, and exact conversion between their bits and doubles.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace frit::sim {

enum class Rounding : uint8_t { kNearest, kZero, kDown, kUp };

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  uint64_t max_finite;
  uint64_t nan;  // what the GPU produces; the largest value in a format that has no NaN
  bool has_infinity;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
};

inline constexpr FloatFormat kF64{11, 52, 0x7fefffffffffffff, 0x7fffffffffffffff, true};
inline constexpr FloatFormat kF32{8, 23, 0x7f7fffff, 0x7fffffff, true};
inline constexpr FloatFormat kF16{5, 10, 0x7bff, 0x7fff, true};
inline constexpr FloatFormat kBf16{8, 7, 0x7f7f, 0x7fff, true};
inline constexpr FloatFormat kE5m2{5, 2, 0x7b, 0x7f, true};
inline constexpr FloatFormat kE4m3{4, 3, 0x7e, 0x7f, false};
inline constexpr FloatFormat kE2m1{2, 1, 0x7, 0x7, false};
inline constexpr FloatFormat kUe8m0{8, 0, 0xfe, 0xff, false};  // unsigned and without zero: only cvt handles it

constexpr uint64_t low_bits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

struct Type {
  enum Kind : uint8_t { kPredicate, kBits, kUnsigned, kSigned, kFloat };
  Kind kind = kBits;
  int bits = 64;  // of one element
  int count = 1;  // elements packed in a register
  const FloatFormat* format = nullptr;

  bool is_float() const { return kind == kFloat; }
  bool is_signed() const { return kind == kSigned; }
  int bytes() const { return bits * count / 8; }
  uint64_t element(uint64_t packed, int index) const { return (packed >> (index * bits)) & low_bits(bits); }
  // The low element, sign- or zero-extended.
  uint64_t extend(uint64_t value) const {
    const int spare = 64 - bits;
    return is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare) : value << spare >> spare;
  }
  bool less(uint64_t a, uint64_t b) const {
    return is_signed() ? static_cast<int64_t>(extend(a)) < static_cast<int64_t>(extend(b)) : extend(a) < extend(b);
  }
};

inline constexpr Type kPredicateType{Type::kPredicate, 1};
inline constexpr Type kU32Type{Type::kUnsigned, 32};

// `name` has its dot, as in ".f16x2".
std::optional<Type> find_type(std::string_view name);

inline double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

// A subnormal becomes the zero of its sign.
inline uint64_t flush(uint64_t code, const FloatFormat& format) {
  return (code & (format.sign_bit() - 1)) >> format.mantissa_bits == 0 ? code & format.sign_bit() : code;
}

inline double to_double(uint64_t code, const FloatFormat& format) {
  if (&format == &kF32) return std::bit_cast<float>(static_cast<uint32_t>(code));
  if (&format == &kBf16) return std::bit_cast<float>(static_cast<uint32_t>(code << 16));
  if (&format == &kF64) return std::bit_cast<double>(code);
  const uint64_t magnitude = code & (format.sign_bit() - 1);
  // Laid into a double's fields, the code is off only by the difference of the biases, even when it is subnormal.
  double value = std::bit_cast<double>(magnitude << (52 - format.mantissa_bits)) * power_of_two(1023 - format.bias());
  if (magnitude > format.max_finite) {
    if (!format.has_infinity || magnitude != format.max_finite + 1) return std::numeric_limits<double>::quiet_NaN();
    value = std::numeric_limits<double>::infinity();
  }
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) | uint64_t{magnitude != code} << 63);
}

// Rounds once. With `finite`, an overflow or an infinity gives the largest value of its sign.
inline uint64_t from_double(double value, const FloatFormat& format, Rounding rounding = Rounding::kNearest,
                            bool finite = false) {
  const auto bits = std::bit_cast<uint64_t>(value);
  if (&format == &kF64) return bits;
  if (std::isnan(value)) return format.nan;
  const bool negative = bits >> 63 != 0;
  const int field = static_cast<int>(bits >> 52) & 0x7ff;
  const uint64_t significand = (bits & low_bits(52)) | uint64_t{field != 0} << 52;
  const int exponent = field - 1023 + format.bias();
  const int dropped = std::min(63, 52 - format.mantissa_bits + std::max(0, 1 - exponent));
  const bool nearest = rounding == Rounding::kNearest;
  const bool outward = rounding == (negative ? Rounding::kDown : Rounding::kUp);
  const uint64_t push = nearest   ? low_bits(dropped - 1) + (significand >> dropped & 1)
                        : outward ? low_bits(dropped)
                                  : 0;
  uint64_t code = (static_cast<uint64_t>(std::max(exponent, 1) - 1) << format.mantissa_bits);
  code += (significand + push) >> dropped;
  if (code > format.max_finite) code = format.max_finite + (!finite && (nearest || outward || std::isinf(value)));
  return code | format.sign_bit() * negative;
}

}  // namespace frit::sim
