#include <bit>
#include <cmath>
#include <type_traits>

#include "ir/evaluate.h"
#include "support/error.h"

namespace frit {
namespace {

[[noreturn]] void fail_op(Op op) { fail_internal("the evaluator has no {} for this type", op_info(op).name); }

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    default: return a <= b;
  }
}

template <class T>
T float_modulo(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// The quotient that goes with float_modulo(), which floor(a / b) is not.
template <class T>
T float_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  T quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T whole = std::floor(quotient);
  return quotient - whole > T{0.5} ? whole + 1 : whole;
}

// The language leaves the order of -0 and +0 open. Here -0 is the lesser.
template <class T>
T extreme(T a, T b, bool greatest, bool keep_nan) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == keep_nan ? a : b;
  return (a < b || (a == b && std::signbit(a))) == greatest ? b : a;
}

template <class Wide>
Wide approximate(Op op, Wide a, Wide b) {
  switch (op) {
    case Op::power: return std::pow(a, b);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::exp2: return std::exp2(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log2: return std::log2(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::sigmoid: return 1 / (1 + std::exp(-a));
    case Op::silu: return a / (1 + std::exp(-a));
    default: fail_op(op);
  }
}

template <class T>
T float_function(Op op, T a, T b, T c) {
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return std::fabs(a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::floor_divide: return float_floor_divide(a, b);
    case Op::modulo: return float_modulo(a, b);
    case Op::maximum: return extreme(a, b, true, true);
    case Op::minimum: return extreme(a, b, false, true);
    case Op::fmax: return extreme(a, b, true, false);
    case Op::fmin: return extreme(a, b, false, false);
    case Op::fma: return std::fma(a, b, c);
    case Op::copysign: return std::copysign(a, b);
    case Op::sqrt: return std::sqrt(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::rint: return std::nearbyint(a);
    default: return static_cast<T>(approximate<Wide>(op, a, b));
  }
}

bool is_comparison(Op op) { return op_info(op).gives_bool; }

template <class T, class Word>
Bits float_map(Op op, std::span<const Bits> operands) {
  const auto operand = [&](std::size_t i) {
    return i < operands.size() ? std::bit_cast<T>(static_cast<Word>(operands[i])) : T{0};
  };
  if (is_comparison(op)) return compare(op, operand(0), operand(1)) ? 1 : 0;
  return std::bit_cast<Word>(float_function(op, operand(0), operand(1), operand(2)));
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

// T is a 64-bit integer with the signedness of the element, which is `width` bits wide. The caller wraps the result.
template <class T>
std::uint64_t integer_function(Op op, int width, T a, T b) {
  const auto negative = [](T value) { return std::is_signed_v<T> && static_cast<std::int64_t>(value) < 0; };
  const std::uint64_t x = a, y = b;
  const bool by_minus_one = negative(b) && y + 1 == 0;  // the one division that can overflow
  const auto rounds_down = [&] { return a % b != 0 && negative(a) != negative(b); };
  const bool shifts_out = y >= static_cast<std::uint64_t>(width);
  if (is_comparison(op)) return compare(op, a, b) ? 1 : 0;
  switch (op) {
    case Op::negate: return 0 - x;
    case Op::abs: return negative(a) ? 0 - x : x;
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::floor_divide: return b == 0 ? 0 : by_minus_one ? 0 - x : a / b - (rounds_down() ? 1 : 0);
    case Op::modulo: return b == 0 || by_minus_one ? 0 : a % b + (rounds_down() ? b : 0);
    case Op::power: return negative(b) && x != 1 && x + 1 != 0 ? 0 : wrapping_power(x, y);
    case Op::maximum: return a < b ? y : x;
    case Op::minimum: return a < b ? x : y;
    case Op::bit_not: return ~x;
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return shifts_out ? 0 : x << y;
    case Op::shift_right: return !shifts_out ? a >> y : negative(a) ? ~std::uint64_t{0} : 0;
    default: fail_op(op);
  }
}

Bits integer_map(Op op, DType type, std::span<const Bits> operands) {
  const std::int64_t a = decode_integer(type, operands.front()), b = decode_integer(type, operands.back());
  const std::uint64_t result = is_signed_integer(type) ? integer_function<std::int64_t>(op, dtype_bits(type), a, b)
                                                       : integer_function<std::uint64_t>(op, dtype_bits(type), a, b);
  return result & (type == boolean ? 1 : encode_integer(type, -1));
}

}  // namespace

Bits evaluate_map(const Node& node, std::span<const Bits> operands) {
  const DType type = node.operands[0]->type;
  switch (node.op) {
    case Op::cast: return convert(type, node.type, operands[0], node.rounding);
    case Op::assume_unique:
    case Op::bitcast: return operands[0];
    case Op::where: return operands[operands[0] != 0 ? 1 : 2];
    default: break;
  }
  if (type == f32) return float_map<float, std::uint32_t>(node.op, operands);
  if (type == f64) return float_map<double, std::uint64_t>(node.op, operands);
  if (is_float(type)) fail_op(node.op);
  return integer_map(node.op, type, operands);
}

}  // namespace frit
