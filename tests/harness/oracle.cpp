#include "tests/harness/oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

namespace frit::testing {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);
constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
constexpr long double kNan = std::numeric_limits<long double>::quiet_NaN();

struct Format {
  enum Specials { ieee, nan_at_top, nan_at_minus_zero, none };

  int exponent_bits, mantissa_bits, bias;
  Specials specials;
  // The magnitude of each code. The last lies one step past the largest finite value.
  std::vector<long double> magnitudes;

  Bits sign() const { return Bits{1} << (exponent_bits + mantissa_bits); }
  Bits beyond() const { return magnitudes.size() - 1; }
  Bits nan() const { return specials == nan_at_minus_zero ? sign() : sign() - 1; }
};

Format with_values(Format format) {
  const Bits unit = Bits{1} << format.mantissa_bits;
  const Bits reserved = format.specials == Format::ieee ? unit : format.specials == Format::nan_at_top ? 1 : 0;
  long double value = 0, step = std::ldexp(1.0L, 1 - format.bias - format.mantissa_bits);
  for (Bits code = 0; code <= format.sign() - reserved; ++code, value += step) {
    format.magnitudes.push_back(value);
    if (code > unit && code % unit == 0) step *= 2;
  }
  return format;
}

const std::map<DType, Format>& formats() {
  static const std::map<DType, Format> all = {
      {f16, with_values({5, 10, 15, Format::ieee})},
      {bf16, with_values({8, 7, 127, Format::ieee})},
      {e4m3, with_values({4, 3, 7, Format::nan_at_top})},
      {e5m2, with_values({5, 2, 15, Format::ieee})},
      {e4m3fnuz, with_values({4, 3, 8, Format::nan_at_minus_zero})},
      {e5m2fnuz, with_values({5, 2, 16, Format::nan_at_minus_zero})},
      {e2m1, with_values({2, 1, 1, Format::none})},
  };
  return all;
}

Bits nearest_narrow(const Format& format, long double value, Rounding rounding) {
  if (std::isnan(value)) return format.nan();
  const std::vector<long double>& values = format.magnitudes;
  const long double size = std::fabs(value);
  Bits code = std::lower_bound(values.begin(), values.end() - 1, size) - values.begin();
  if (code > 0) {
    const long double middle = (values[code - 1] + values[code]) / 2;
    if (size < middle || (size == middle && code % 2 == 1)) --code;
  }
  if (code == format.beyond()) {
    const bool has_infinity = format.specials == Format::ieee;
    if (rounding.overflow == Overflow::non_finite && !has_infinity) return format.nan();
    if (rounding.overflow == Overflow::saturate || !has_infinity) --code;
  }
  if (rounding.underflow == Underflow::flush && code < Bits{1} << format.mantissa_bits) code = 0;
  if (rounding.underflow == Underflow::clamp && code == 0 && size != 0) code = 1;
  const bool drops_sign = code == 0 && format.specials == Format::nan_at_minus_zero;
  return std::signbit(value) && !drops_sign ? code | format.sign() : code;
}

template <class T, class Word>
Bits nearest_wide(long double value, Rounding rounding) {
  using Limits = std::numeric_limits<T>;
  T size = std::fabs(static_cast<T>(value));
  if (rounding.overflow == Overflow::saturate && std::isinf(size)) size = Limits::max();
  if (rounding.underflow == Underflow::flush && size < Limits::min()) size = 0;
  if (rounding.underflow == Underflow::clamp && size == 0 && value != 0) size = Limits::denorm_min();
  return std::bit_cast<Word>(std::signbit(value) ? -size : size);
}

Bits all_ones(DType type) { return ~Bits{0} >> (64 - dtype_bits(type)); }

// Whole numbers with a tie at each place that some format rounds at.
std::vector<long double> whole_boundaries() {
  std::vector<long double> points;
  for (int top = 0; top <= 64; ++top) {
    const long double power = std::ldexp(1.0L, top);
    points.push_back(power);
    for (int precision : {3, 4, 8, 11, 24, 53}) {
      const long double half = std::ldexp(power, -precision);
      if (half >= 1)
        points.insert(points.end(), {power + half, power + 3 * half, 2 * power - half, 2 * power - 3 * half});
    }
  }
  return points;
}

std::vector<long double> float_boundaries() {
  std::vector<long double> points = whole_boundaries();
  points.insert(points.end(), {0, 0.5L, 0x1p-150L, 0x1p-149L, 0x3p-150L, 0x1.fffffep-127L, 0x1p-126L, 0x1p-1022L,
                               0x1.fffffep127L, 0x1.ffffffp127L, 1e300L, kInfinity, kNan});
  for (const auto& [type, format] : formats()) {
    const std::vector<long double>& values = format.magnitudes;
    const std::size_t unit = std::size_t{1} << format.mantissa_bits;
    for (std::size_t code = 0; code < format.beyond(); ++code) {
      // Of the 16-bit formats, the first and last few values with each exponent.
      if ((code + 3) % unit < 8) points.insert(points.end(), {values[code], (values[code] + values[code + 1]) / 2});
    }
  }
  return points;
}

}  // namespace

long double exact_value(DType type, Bits bits) {
  if (type == f64) return std::bit_cast<double>(bits);
  if (type == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  if (type == e8m0) return bits == 255 ? kNan : std::ldexp(1.0L, static_cast<int>(bits) - 127);
  if (!is_float(type)) {
    const bool negative = is_signed_integer(type) && bits > all_ones(type) / 2;
    return static_cast<long double>(bits) - (negative ? std::ldexp(1.0L, dtype_bits(type)) : 0);
  }
  const Format& format = formats().at(type);
  const Bits code = bits & (format.sign() - 1);
  if (format.specials == Format::nan_at_minus_zero && bits == format.sign()) return kNan;
  const bool is_infinite = code == format.beyond() && format.specials == Format::ieee;
  const long double size = code < format.beyond() ? format.magnitudes[code] : is_infinite ? kInfinity : kNan;
  return bits == code ? size : -size;
}

Bits expected_cast(DType to, long double value, bool from_integer, Rounding rounding) {
  if (to == boolean) return value != 0 ? 1 : 0;
  if (to == f64) return nearest_wide<double, std::uint64_t>(value, rounding);
  if (to == f32) return nearest_wide<float, std::uint32_t>(value, rounding);
  if (is_float(to)) return nearest_narrow(formats().at(to), value, rounding);
  if (std::isnan(value)) return 0;
  if (!from_integer) {
    const auto largest = static_cast<long double>(is_signed_integer(to) ? all_ones(to) / 2 : all_ones(to));
    value = std::clamp(value, is_signed_integer(to) ? -largest - 1 : 0, largest);
  }
  const auto size = static_cast<Bits>(std::fabs(value));
  return (value < 0 ? 0 - size : size) & all_ones(to);
}

std::vector<Bits> telling_elements(DType type) {
  std::vector<Bits> elements;
  if (dtype_bits(type) <= 16) {
    elements.resize(type == boolean ? 2 : all_ones(type) + 1);
    std::iota(elements.begin(), elements.end(), 0);
    return elements;
  }
  for (long double point : is_float(type) ? float_boundaries() : whole_boundaries()) {
    for (long double value : {point, -point}) {
      const Bits centre = expected_cast(type, value, false);
      for (Bits bits : {centre - 1, centre, centre + 1}) elements.push_back(bits & all_ones(type));
    }
  }
  std::sort(elements.begin(), elements.end());
  elements.erase(std::unique(elements.begin(), elements.end()), elements.end());
  return elements;
}

}  // namespace frit::testing
