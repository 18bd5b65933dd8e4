#include "symbolic/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>

namespace frit {
namespace {

constexpr std::string_view kNames[] = {
    "constant",      "size",     "stride",   "address",  "scalar",       "workspace",   "multiprocessors",
    "cluster_limit", "variable", "add",      "multiply", "floor_divide", "modulo",      "power",
    "minimum",       "maximum",  "negate",   "abs",      "less",         "less_equal",  "equal",
    "to_integer",    "bit_and",  "bit_or",   "bit_xor",  "shift_left",   "shift_right", "bit_width",
    "to_real",       "divide",   "copysign", "sqrt",     "exp",          "exp2",        "expm1",
    "log",           "log2",     "log1p",    "sin",      "cos",          "tanh",        "erf",
    "floor",         "ceil",     "trunc",    "rint",     "select",       "fma"};
static_assert(std::size(kNames) == static_cast<int>(Fn::fma) + 1);

std::uint64_t integer_power(std::uint64_t base, std::int64_t exponent) {
  if (exponent < 0 && base + 1 > 2) return 0;
  std::uint64_t result = 1;
  for (std::uint64_t rest = exponent; rest != 0; rest >>= 1, base *= base) {
    if ((rest & 1) != 0) result *= base;
  }
  return result;
}

std::uint64_t integer_floor_divide(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return 0 - static_cast<std::uint64_t>(a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::uint64_t apply_to_integers(Fn fn, std::int64_t a, std::int64_t b) {
  const std::uint64_t x = a;
  const std::uint64_t y = b;
  switch (fn) {
    case Fn::add: return x + y;
    case Fn::multiply: return x * y;
    case Fn::floor_divide: return integer_floor_divide(a, b);
    case Fn::modulo: return b == 0 ? 0 : x - y * integer_floor_divide(a, b);
    case Fn::power: return integer_power(x, b);
    case Fn::minimum: return std::min(a, b);
    case Fn::maximum: return std::max(a, b);
    case Fn::negate: return 0 - x;
    case Fn::abs: return a < 0 ? 0 - x : x;
    case Fn::less: return a < b;
    case Fn::less_equal: return a <= b;
    case Fn::equal: return a == b;
    case Fn::bit_and: return x & y;
    case Fn::bit_or: return x | y;
    case Fn::bit_xor: return x ^ y;
    case Fn::shift_left: return y < 64 ? x << y : 0;
    case Fn::shift_right: return a >> std::min<std::uint64_t>(y, 63);
    case Fn::bit_width: return std::bit_width(x);
    default: return x;
  }
}

double real_modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double real_floor_divide(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (quotient == 0) return std::copysign(0.0, a / b);
  const double below = std::floor(quotient);
  return quotient - below > 0.5 ? below + 1 : below;
}

double apply_to_reals(Fn fn, double a, double b, double c) {
  switch (fn) {
    case Fn::add: return a + b;
    case Fn::multiply: return a * b;
    case Fn::floor_divide: return real_floor_divide(a, b);
    case Fn::modulo: return real_modulo(a, b);
    case Fn::power: return std::pow(a, b);
    case Fn::minimum: return std::isnan(a) || a < b ? a : b;
    case Fn::maximum: return std::isnan(a) || a > b ? a : b;
    case Fn::negate: return -a;
    case Fn::abs: return std::fabs(a);
    case Fn::divide: return a / b;
    case Fn::copysign: return std::copysign(a, b);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::exp: return std::exp(a);
    case Fn::exp2: return std::exp2(a);
    case Fn::expm1: return std::expm1(a);
    case Fn::log: return std::log(a);
    case Fn::log2: return std::log2(a);
    case Fn::log1p: return std::log1p(a);
    case Fn::sin: return std::sin(a);
    case Fn::cos: return std::cos(a);
    case Fn::tanh: return std::tanh(a);
    case Fn::erf: return std::erf(a);
    case Fn::floor: return std::floor(a);
    case Fn::ceil: return std::ceil(a);
    case Fn::trunc: return std::trunc(a);
    case Fn::rint: return std::nearbyint(a);
    case Fn::fma: return std::fma(a, b, c);
    default: return a;
  }
}

}  // namespace

Bits to_bits(Number number, DType type) {
  if (!number.is_real && !is_float(type)) return encode_integer(type, number.integer);
  return number.is_real ? convert(f64, type, std::bit_cast<Bits>(number.real)) : convert(i64, type, number.integer);
}

std::string_view fn_name(Fn fn) { return kNames[static_cast<int>(fn)]; }

Number apply(Fn fn, Number a, Number b, Number c) {
  if (fn == Fn::select) return a.is_true() ? b : c;
  if (fn < Fn::to_real && !a.is_real && !b.is_real) {
    return Number::of_integer(static_cast<std::int64_t>(apply_to_integers(fn, a.integer, b.integer)));
  }
  switch (fn) {
    case Fn::less: return Number::of_integer(a.as_real() < b.as_real());
    case Fn::less_equal: return Number::of_integer(a.as_real() <= b.as_real());
    case Fn::equal: return Number::of_integer(a.as_real() == b.as_real());
    case Fn::to_integer: return Number::of_integer(static_cast<std::int64_t>(to_bits(a, i64)));
    default: return Number::of_real(apply_to_reals(fn, a.as_real(), b.as_real(), c.as_real()));
  }
}

}  // namespace frit
