// The number formats of tensor cores, which mma and wgmma share.
#pragma once

#include "tools/sim/statement.h"

namespace frit::sim {

// A 32-bit float is a tf32.
Type multiplicand_type(const Statement& s, std::string_view name);
bool can_mix(const Type& a, const Type& b);

// The values of the elements in 16 bytes.
void decode_chunk(const Type& type, const uint8_t* chunk, std::array<double, 16>& values);

// Sums are doubles, which hold those of integers exactly. An accumulator is f32, f16 or s32.
inline double from_accumulator(const Type& type, uint64_t bits) {
  return type.is_float() ? to_double(bits & low_bits(type.bits), *type.format) : static_cast<int32_t>(bits);
}

// The manual leaves the rounding open. Toward zero is the least kind choice, since its errors do not cancel.
inline uint64_t to_accumulator(const Type& type, double sum, bool saturate) {
  if (!type.is_float()) return static_cast<int64_t>(saturate ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum);
  if (std::isnan(sum)) return type.format->nan;
  if (type.bits == 16) return from_double(sum, kF16, std::abs(sum) < 0x1p16 ? Rounding::kZero : Rounding::kNearest);
  const auto nearest = static_cast<float>(sum);
  return std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(sum) && std::abs(sum) < 0x1p128);
}

// Eight rows of A, or eight columns of B, indexed by k first.
using Panel = std::array<std::array<double, 8>, 32>;
using Sums = std::array<double, 8>;

// Adds one row of `a` times `b`.
inline void accumulate(Sums& sums, const Panel& a, int row, const Panel& b, int depth) {
  Sums sum = sums;
  for (int k = 0; k < depth; ++k) {
    const double factor = a[k][row];
#pragma GCC unroll 8
    for (int column = 0; column < 8; ++column) sum[column] += factor * b[k][column];
  }
  sums = sum;
}

// One register of a fragment, which is the `step`th 16 bytes along k: lane l has the four bytes at 4 * (l % 4) of
// row l / 4.
void unpack_fragment(const Type& type, const std::array<uint64_t, kWarpSize>& fragment, int step, Panel& panel);

}  // namespace frit::sim
