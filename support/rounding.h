#pragma once

#include <cstdint>

#include "support/dtype.h"

// Conversions between element types on the host. They define what a cast means.
namespace frit {

enum class Underflow : std::uint8_t {
  gradual,
  flush,  // a result that is subnormal after rounding becomes zero
  clamp,  // a non-zero value that would become zero becomes the smallest subnormal
};

enum class Overflow : std::uint8_t {
  by_type,  // infinity where the type has one, else its largest value
  saturate,
  non_finite,  // infinity where the type has one, else NaN
};

// The options of a cast to a float type.
struct Rounding {
  Overflow overflow = Overflow::by_type;
  Underflow underflow = Underflow::gradual;
  bool down = false;  // e8m0 only, which otherwise rounds up

  bool saturates(DType type) const {
    return overflow == Overflow::saturate || (overflow == Overflow::by_type && !float_format(type).has_infinity);
  }
  bool operator==(const Rounding&) const = default;
};

// An element travels as its bits, in the low end of 64 with zeros above.
using Bits = std::uint64_t;

// The exact value of a float.
double decode_float(DType type, Bits bits);

// `value` rounded once, to nearest even.
Bits encode_float(DType type, double value, Rounding rounding = {});

// An integer's or a bool's value, sign-extended if its type is signed. A u64 keeps its bits.
std::int64_t decode_integer(DType type, Bits bits);

// `value`, wrapped to the type's width.
Bits encode_integer(DType type, std::int64_t value);

// The language's cast, between any two types.
Bits convert(DType from, DType to, Bits bits, Rounding rounding = {});

// One element at `offset` elements from `base`, at any alignment.
Bits read_element(const void* base, DType type, std::int64_t offset);
void write_element(void* base, DType type, std::int64_t offset, Bits bits);

}  // namespace frit
