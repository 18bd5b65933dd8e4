#include "support/dtype.h"

#include <bit>
#include <cfloat>
#include <cmath>

namespace frit {
namespace {

struct TypeRow {
  std::string_view name;
  int bits;
  std::array<std::string_view, 2> aliases;
};

constexpr TypeRow kTypes[] = {
    {"f64", 64, {"float64", "double"}},
    {"f32", 32, {"float32"}},
    {"f16", 16, {"float16", "half"}},
    {"bf16", 16, {"bfloat16"}},
    {"e4m3", 8, {"float8_e4m3fn", "e4m3fn"}},
    {"e5m2", 8, {"float8_e5m2"}},
    {"e4m3fnuz", 8, {"float8_e4m3fnuz"}},
    {"e5m2fnuz", 8, {"float8_e5m2fnuz"}},
    {"e2m1", 4, {"float4_e2m1fn"}},
    {"e8m0", 8, {"float8_e8m0fnu"}},
    {"bool", 8, {"bool_"}},
    {"i8", 8, {"int8"}},
    {"i16", 16, {"int16"}},
    {"i32", 32, {"int32"}},
    {"i64", 64, {"int64"}},
    {"u8", 8, {"uint8"}},
    {"u16", 16, {"uint16"}},
    {"u32", 32, {"uint32"}},
    {"u64", 64, {"uint64"}},
};

constexpr FloatFormat kFormats[] = {
    {52, 1023, DBL_MAX, true, true, 0x7ff8000000000000},  // f64
    {23, 127, FLT_MAX, true, true, 0x7fc00000},           // f32
    {10, 15, 65504, true, true, 0x7fff},                  // f16
    {7, 127, 0x1.fep127, true, true, 0x7fff},             // bf16
    {3, 7, 448, false, true, 0x7f},                       // e4m3
    {2, 15, 57344, true, true, 0x7f},                     // e5m2
    {3, 8, 240, false, false, 0x80},                      // e4m3fnuz
    {2, 16, 57344, false, false, 0x80},                   // e5m2fnuz
    {1, 1, 6, false, true, 0x7},                          // e2m1 has no NaN, and gives +6
    {0, 127, 0x1p127, false, false, 0xff},                // e8m0
};

}  // namespace

std::string_view dtype_name(DType type) noexcept { return kTypes[static_cast<int>(type)].name; }

int dtype_bits(DType type) noexcept { return kTypes[static_cast<int>(type)].bits; }

std::optional<DType> parse_dtype(std::string_view name) noexcept {
  if (name.empty()) return std::nullopt;
  for (DType type : kAllTypes) {
    const TypeRow& row = kTypes[static_cast<int>(type)];
    if (name == row.name || name == row.aliases[0] || name == row.aliases[1]) return type;
  }
  return std::nullopt;
}

DType integer_type(int bits, bool is_signed) {
  return static_cast<DType>(static_cast<int>(is_signed ? i8 : u8) + std::countr_zero(static_cast<unsigned>(bits / 8)));
}

std::uint64_t integer_max(DType type) {
  if (type == boolean) return 1;
  return ~std::uint64_t{0} >> (64 - dtype_bits(type) + (is_signed_integer(type) ? 1 : 0));
}

std::int64_t integer_min(DType type) {
  return is_signed_integer(type) ? -static_cast<std::int64_t>(integer_max(type)) - 1 : 0;
}

double FloatFormat::min_normal() const { return std::ldexp(1.0, 1 - bias); }

double FloatFormat::min_subnormal() const { return std::ldexp(1.0, 1 - bias - mantissa_bits); }

const FloatFormat& float_format(DType type) { return kFormats[static_cast<int>(type)]; }

}  // namespace frit
