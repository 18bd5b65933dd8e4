#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "frit/error.h"

namespace frit {

// An element type. The numbers are stable.
enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e2m1,
  e8m0,
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
};
using enum DType;

// The type's name in the language: "bf16", "bool".
FRIT_API std::string_view dtype_name(DType type) noexcept;

// The width of one element.
FRIT_API int dtype_bits(DType type) noexcept;

// The type with this name, or with this NumPy or PyTorch alias ("float16", "float8_e4m3fn").
FRIT_API std::optional<DType> parse_dtype(std::string_view name) noexcept;

}  // namespace frit
