#include "frontend/scalars.h"

#include <algorithm>

#include "frontend/limits.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

// The ops that are a function of numbers as they stand.
Fn host_function(Op op) {
  constexpr std::pair<Op, Fn> kFunctions[] = {{Op::abs, Fn::abs},
                                              {Op::floor_divide, Fn::floor_divide},
                                              {Op::modulo, Fn::modulo},
                                              {Op::power, Fn::power},
                                              {Op::maximum, Fn::maximum},
                                              {Op::minimum, Fn::minimum},
                                              {Op::divide, Fn::divide},
                                              {Op::fma, Fn::fma},
                                              {Op::copysign, Fn::copysign},
                                              {Op::sqrt, Fn::sqrt},
                                              {Op::floor, Fn::floor},
                                              {Op::ceil, Fn::ceil},
                                              {Op::trunc, Fn::trunc},
                                              {Op::rint, Fn::rint},
                                              {Op::exp, Fn::exp},
                                              {Op::exp2, Fn::exp2},
                                              {Op::expm1, Fn::expm1},
                                              {Op::log, Fn::log},
                                              {Op::log2, Fn::log2},
                                              {Op::log1p, Fn::log1p},
                                              {Op::sin, Fn::sin},
                                              {Op::cos, Fn::cos},
                                              {Op::tanh, Fn::tanh},
                                              {Op::erf, Fn::erf},
                                              {Op::bit_and, Fn::bit_and},
                                              {Op::bit_or, Fn::bit_or},
                                              {Op::bit_xor, Fn::bit_xor},
                                              {Op::shift_left, Fn::shift_left},
                                              {Op::shift_right, Fn::shift_right},
                                              {Op::equal, Fn::equal},
                                              {Op::less, Fn::less},
                                              {Op::less_equal, Fn::less_equal},
                                              {Op::add, Fn::add},
                                              {Op::multiply, Fn::multiply},
                                              {Op::negate, Fn::negate}};
  for (const auto& [from, to] : kFunctions) {
    if (from == op) return to;
  }
  fail_internal("{} has no form on the host", op_info(op).name);
}

Expr sigmoid(const Expr& x) { return apply(Fn::divide, {Expr::real(1), Expr::real(1) + apply(Fn::exp, {-x})}); }

Expr drop_nan(const Expr& a, const Expr& otherwise) { return apply(Fn::select, {equal(a, a), a, otherwise}); }

Expr compute(Op op, std::vector<Expr> x) {
  switch (op) {
    case Op::subtract: return x[0] - x[1];
    case Op::bit_not: return -x[0] - 1;
    case Op::not_equal: return negation(equal(x[0], x[1]));
    case Op::rsqrt: return apply(Fn::divide, {Expr::real(1), apply(Fn::sqrt, {x[0]})});
    case Op::sigmoid: return sigmoid(x[0]);
    case Op::silu: return x[0] * sigmoid(x[0]);
    case Op::fmax: return maximum(drop_nan(x[0], x[1]), drop_nan(x[1], x[0]));
    case Op::fmin: return minimum(drop_nan(x[0], x[1]), drop_nan(x[1], x[0]));
    default: return apply(host_function(op), std::move(x));
  }
}

std::optional<Int128> integer_constant(const Scalar& scalar) {
  if (scalar.wide) return scalar.wide;
  return scalar.expr.as_int();
}

Int128 checked_product(Int128 a, Int128 b) {
  constexpr Int128 kLimit = Int128{1} << 126;  // leaves room for a sum
  const auto magnitude = [](Int128 x) { return x < 0 ? -x : x; };
  if (b != 0 && magnitude(a) > kLimit / magnitude(b)) fail("this integer is too large; write a float, such as 2.0");
  return a * b;
}

// Python's arithmetic on integer constants. A divisor is not 0, and an exponent or a shift count is not negative.
Int128 fold(Op op, Int128 a, Int128 b) {
  constexpr Int128 kMostBits = 127;
  const auto rounds_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case Op::negate: return -a;
    case Op::abs: return a < 0 ? -a : a;
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return checked_product(a, b);
    case Op::floor_divide: return a / b - (rounds_up() ? 1 : 0);
    case Op::modulo: return a % b + (rounds_up() ? b : 0);
    case Op::power: {
      Int128 result = 1;
      // Past that many steps only 0, 1 and -1 have not overflowed, and only the exponent's parity matters.
      for (Int128 steps = std::min(b, 2 * kMostBits + b % 2); steps > 0; --steps) result = checked_product(result, a);
      return result;
    }
    case Op::maximum: return std::max(a, b);
    case Op::minimum: return std::min(a, b);
    case Op::bit_not: return ~a;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shift_left: return a == 0 ? 0 : checked_product(a, fold(Op::power, 2, b));
    case Op::shift_right: return a >> std::min(b, kMostBits);
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    case Op::less_equal: return a <= b;
    default: fail_internal("{} is not an operation on integers", op_info(op).name);
  }
}

// The result, if it does not depend on a run-time value. A wide constant is beyond every such value.
std::optional<Scalar> fold_integers(Op op, const Scalar& a, const Scalar& b) {
  constexpr Int128 kLargest = (Int128{1} << 126) - 1;
  const std::optional<Int128> left = integer_constant(a), right = integer_constant(b);
  const bool compares = op_info(op).gives_bool;
  if (!left || !right) {
    if (!a.wide && !b.wide) return std::nullopt;
    if (op == Op::maximum || op == Op::minimum) {
      return (left.value_or(0) > right.value_or(0)) == (op == Op::maximum) ? a : b;
    }
    if (!compares) return std::nullopt;
  }
  const Int128 result = fold(op, left.value_or(0), right.value_or(0));
  if (result > kLargest || result < -kLargest) fail("this integer is too large; write a float, such as 2.0");
  return compares ? Scalar::truth(result != 0) : Scalar::integer(result);
}

// The atoms of an integer expression, multiplied out.
std::size_t complexity(const Expr& expr) {
  std::size_t atoms = 0;
  for (const Expr::Term& term : expr.terms()) atoms += term.value.factors().size();
  return atoms;
}

void check_shift(Context& context, const Expr& count) {
  constexpr std::string_view kMessage = "a shift count must not be negative";
  if (!context.require(less_equal(0, count), kMessage)) fail("{}, and this one is {}", kMessage, context.show(count));
}

void check_complexity(Context& context, Op op, const Expr& a, const Expr& b) {
  const std::size_t left = complexity(a);
  const std::size_t right = complexity(b);
  const std::size_t atoms = std::max(left + right, op == Op::multiply ? left * right : 0);
  if (atoms > kMaxScalarTerms)
    fail("this scalar is too complex; the limit is {} terms, multiplied out", kMaxScalarTerms);
  context.spend(atoms);
}

void check_divisor(Op op, const Scalar& a, const Scalar& b) {
  const auto constant = [](const Scalar& x) { return convert_scalar(x, f64).expr.constant(); };
  const auto is_zero = [&](const Scalar& x) { return constant(x) && !constant(x)->is_true(); };
  const bool divides = op == Op::divide || op == Op::floor_divide || op == Op::modulo;
  if ((divides && is_zero(b)) || (op == Op::power && is_zero(a) && constant(b) && constant(b)->real < 0)) {
    fail("division by zero");
  }
}

std::optional<Expr> logical(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::bit_not: return negation(a);
    case Op::bit_and:
    case Op::minimum: return both(a, b);
    case Op::bit_or:
    case Op::maximum: return either(a, b);
    case Op::bit_xor: return negation(equal(a, b));
    default: return std::nullopt;
  }
}

}  // namespace

Scalar map_scalars(Context& context, Op op, std::span<const Value> operands) {
  const auto choices = operands.subspan(op == Op::where ? 1 : 0);
  DType type = boolean;
  for (const Value& operand : choices) {
    if (type != f64 && operand.element_type() != boolean) type = operand.element_type();
  }
  const Scalar& first = *operands.front().get<Scalar>();
  const Scalar& last = *operands.back().get<Scalar>();
  if (type == boolean && op != Op::where) {
    if (const std::optional<Expr> result = logical(op, first.expr, last.expr)) return Scalar::truth(*result);
    type = i64;
  }
  if (op_info(op).takes == Takes::floats) type = f64;
  if (op == Op::power && type == i64 && !context.assume(less_equal(0, last.as_i64()))) type = f64;
  if (op == Op::shift_left || op == Op::shift_right) check_shift(context, last.as_i64());
  check_divisor(op, first, last);
  if (type == i64 && op != Op::where) {
    if (std::optional<Scalar> result = fold_integers(op, first, last)) return *result;
  }
  if (type == i64) check_complexity(context, op, first.expr, last.expr);

  std::vector<Expr> x;
  for (const Value& operand : choices) x.push_back(convert_scalar(*operand.get<Scalar>(), type).as_i64());
  if (op == Op::where) return {apply(Fn::select, {convert_scalar(first, boolean).expr, x[0], x[1]}), type};
  return {compute(op, std::move(x)), op_info(op).gives_bool ? boolean : type};
}

Scalar literal_scalar(Number number) {
  return number.is_real ? Scalar{Expr(number), f64} : Scalar::integer(static_cast<std::uint64_t>(number.integer));
}

Scalar convert_scalar(const Scalar& scalar, DType type) {
  if (scalar.type == type) return scalar;
  if (scalar.wide) return type == f64 ? Scalar{Expr::real(static_cast<double>(*scalar.wide)), f64} : Scalar::truth(1);
  if (type == f64) return {apply(Fn::to_real, {scalar.expr}), f64};
  if (type == i64) return {scalar.type == f64 ? apply(Fn::to_integer, {scalar.expr}) : scalar.expr, i64};
  return Scalar::truth(negation(equal(scalar.expr, scalar.type == f64 ? Expr::real(0) : Expr(0))));
}

}  // namespace frit::frontend
