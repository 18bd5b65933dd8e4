#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "checkpoint/io/tensor.h"
#include "support/rounding.h"

// Casts of many values at a time. Both the audit and the conversion rest on one fact: a value's sign, its exponent, the
// mantissa bits that a type keeps, the next one, and whether any bit is set below that, decide how it rounds.
namespace frit::audit {

inline constexpr int kSingleMantissaBits = 23;
inline constexpr std::uint32_t kMagnitudeMask = 0x7fffffff;
inline constexpr std::uint32_t kInfinityBits = 0x7f800000;

// An input error unless tensors can be narrowed to this type.
void check_target(DType to);

// Takes pages of a mapped file out of the process, which reads them again if it needs to. Other memory is left alone.
void release_pages(const SharedBytes& bytes);

enum class FromDouble {
  nearest,
  to_odd,  // so that a later cast gives what one cast from the f64 would
};

// Reads a float tensor's elements from `begin` on, and lets go of the pages of a file that held them.
void load_floats(const HostTensor& tensor, std::int64_t begin, std::span<float> values, FromDouble from_double);

// Of the magnitudes that are finite and not zero.
struct Range {
  double smallest = HUGE_VAL;
  double largest = 0;

  void add(const Range& other) { *this = {std::min(smallest, other.smallest), std::max(largest, other.largest)}; }
};

// Of some elements of an f64 tensor, which load_floats would confine to f32's range.
Range range_of_doubles(const HostTensor& tensor, std::int64_t begin, std::int64_t count);

// encode_float as a table.
class Encoder {
 public:
  Encoder(DType to, Rounding rounding);

  // As they are stored. There must be an even number of e2m1.
  std::string encode(std::span<const float> values) const;

  struct Losses {
    std::int64_t underflow = 0;  // are not zero, and become zero
    std::int64_t overflow = 0;   // are finite, and round past the largest value
  };
  Losses losses(std::span<const float> values) const;

 private:
  std::uint16_t code(float value) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return codes_[bits >> dropped_bits_ << 1 | (bits << (32 - dropped_bits_) != 0 ? 1 : 0)];
  }

  DType to_;
  int dropped_bits_;
  std::vector<std::uint16_t> codes_;
  // The bits of the least magnitudes that do not become zero, and that overflow.
  std::uint32_t least_kept_ = 0;
  std::uint32_t least_overflow_ = 0;
};

}  // namespace frit::audit
