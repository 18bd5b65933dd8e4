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

bool overflows(Op op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  switch (op) {
    case Op::add: return __builtin_add_overflow(a, b, &result);
    case Op::subtract: return __builtin_sub_overflow(a, b, &result);
    case Op::multiply: return __builtin_mul_overflow(a, b, &result);
    case Op::negate:
    case Op::abs: return a == INT64_MIN;
    case Op::floor_divide: return a == INT64_MIN && b == -1;
    case Op::shift_left: return a != 0 && (b > 63 || (a << b) >> b != a);
    case Op::power:
      for (std::int64_t i = 0; i < std::min<std::int64_t>(b, 64); ++i) {
        if (__builtin_mul_overflow(result, a, &result)) return true;
      }
      return false;
    default: return false;
  }
}

// The atoms of an integer expression, multiplied out.
std::size_t complexity(const Expr& expr) {
  std::size_t atoms = 0;
  for (const Expr::Term& term : expr.terms()) atoms += term.value.factors().size();
  return atoms;
}

void check_integers(Context& context, Op op, const Expr& a, const Expr& b) {
  if (op == Op::shift_left || op == Op::shift_right) {
    constexpr std::string_view kMessage = "a shift count must not be negative";
    if (!context.require(less_equal(0, b), kMessage)) fail("{}, and this one is {}", kMessage, context.show(b));
  }
  if (a.as_int() && b.as_int()) {
    if (overflows(op, *a.as_int(), *b.as_int())) fail("this integer does not fit in i64; write a float, such as 2.0");
    return;
  }
  const std::size_t left = complexity(a);
  const std::size_t right = complexity(b);
  const std::size_t atoms = std::max(left + right, op == Op::multiply ? left * right : 0);
  if (atoms > kMaxScalarTerms)
    fail("this scalar is too complex; the limit is {} terms, multiplied out", kMaxScalarTerms);
  context.spend(atoms);
}

void check_divisor(Op op, const Expr& a, const Expr& b) {
  const auto is_zero = [](const Expr& x) { return x.constant() && !x.constant()->is_true(); };
  const bool divides = op == Op::divide || op == Op::floor_divide || op == Op::modulo;
  if ((divides && is_zero(b)) || (op == Op::power && is_zero(a) && b.constant() && b.constant()->as_real() < 0)) {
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
  const Expr& first = operands.front().get<Scalar>()->expr;
  const Expr& last = operands.back().get<Scalar>()->expr;
  if (type == boolean && op != Op::where) {
    if (const std::optional<Expr> result = logical(op, first, last)) return Scalar::truth(*result);
    type = i64;
  }
  if (op_info(op).takes == Takes::floats) type = f64;
  if (op == Op::power && type == i64 && !context.assume(less_equal(0, last))) type = f64;
  check_divisor(op, first, last);
  if (type == i64) check_integers(context, op, first, last);

  std::vector<Expr> x;
  for (const Value& operand : choices) x.push_back(convert_scalar(*operand.get<Scalar>(), type).expr);
  if (op == Op::where) {
    return {apply(Fn::select, {convert_scalar(*operands[0].get<Scalar>(), boolean).expr, x[0], x[1]}), type};
  }
  return {compute(op, std::move(x)), op_info(op).gives_bool ? boolean : type};
}

Scalar convert_scalar(const Scalar& scalar, DType type) {
  if (scalar.type == type) return scalar;
  if (type == f64) return {apply(Fn::to_real, {scalar.expr}), f64};
  if (type == i64) return {scalar.type == f64 ? apply(Fn::to_integer, {scalar.expr}) : scalar.expr, i64};
  return Scalar::truth(negation(equal(scalar.expr, scalar.type == f64 ? Expr::real(0) : Expr(0))));
}

}  // namespace frit::frontend
