#pragma once

#include <array>
#include <cstdint>

#include "frit/dtype.h"

namespace frit {

inline constexpr std::array kAllTypes = {f64,     f32, f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e8m0,
                                         boolean, i8,  i16, i32,  i64,  u8,   u16,      u32,      u64};

constexpr bool is_float(DType type) { return type <= e8m0; }
// A float that is stored in under 32 bits and computed as f32.
constexpr bool is_narrow_float(DType type) { return type >= f16 && type <= e8m0; }
constexpr bool is_integer(DType type) { return type >= i8; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
constexpr bool is_unsigned_integer(DType type) { return type >= u8; }
constexpr DType compute_type(DType type) { return is_narrow_float(type) ? f32 : type; }

// The whole bytes that `count` elements take.
inline std::int64_t byte_count(DType type, std::int64_t count = 1) {
  const int bits = dtype_bits(type);
  return bits < 8 ? (count + 1) / 2 : count * (bits / 8);
}

DType integer_type(int bits, bool is_signed);
std::int64_t integer_min(DType type);
std::uint64_t integer_max(DType type);

struct FloatFormat {
  int mantissa_bits;
  int bias;
  double max;
  bool has_infinity;
  bool has_negative_zero;
  std::uint64_t nan;  // the code that a NaN becomes

  double min_normal() const;
  double min_subnormal() const;
};

const FloatFormat& float_format(DType type);

}  // namespace frit
