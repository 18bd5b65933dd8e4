#include <numbers>

#include "ir/autodiff/rules.h"
#include "support/error.h"

namespace frit::autodiff {
namespace {

// 0 for a zero and for NaN.
Formula sign(Formula x) { return where(x < 0.0, x.filled(-1), where_else_zero(x.filled(0) < x, x.filled(1))); }

// A NaN wins, and a tie is shared.
Cotangent through_extreme(Op op, Formula own, Formula other, const Cotangent& g) {
  const Formula is_chosen = (op == Op::maximum ? other <= own : own <= other) | is_nan(own);
  return g.with_value(where(equals(own, other), g.value * 0.5, g.value)).only(is_chosen);
}

// A NaN loses, and a tie goes to the first operand.
Cotangent through_number_extreme(Op op, int operand, Formula a, Formula b, const Cotangent& g) {
  const Formula takes_first = (op == Op::fmax ? b <= a : a <= b) | is_nan(b);
  return g.only(operand == 0 ? takes_first : ~takes_first);
}

// a ** 0 does not change with a, nor 0 ** b with b, though the general forms give NaN there.
Cotangent through_power(int operand, Formula a, Formula b, Formula result, const Cotangent& g) {
  if (operand == 0) return g.with_value(g.value * (b * a.map(Op::power, b - 1.0))).only(~equals(b, 0.0));
  return g.with_value(g.value * (result * a.map(Op::log))).only(~(equals(a, 0.0) & (b.filled(0) <= b)));
}

// s * (1 - s) for s = sigmoid(x). It is even, and on the negative side 1 - s does not cancel.
Formula sigmoid_slope(Formula x) {
  const Formula s = where(x < 0.0, x, -x).map(Op::sigmoid);
  return fma(-s, s, s);
}

// g times the derivative of a function of one operand.
Formula chain(Op op, Formula x, Formula y, Formula g) {
  switch (op) {
    case Op::abs: return g * sign(x);
    case Op::sqrt: return g * 0.5 / y;
    case Op::rsqrt: return g * y * y * (y * -0.5);  // y * y * y alone would overflow sooner
    case Op::exp: return g * y;
    case Op::exp2: return g * (y * std::numbers::ln2);
    case Op::expm1: return g * x.map(Op::exp);
    case Op::log: return g / x;
    case Op::log2: return g * std::numbers::log2e / x;
    case Op::log1p: return g / (x + 1.0);
    case Op::sin: return g * x.map(Op::cos);
    case Op::cos: return -g * x.map(Op::sin);
    case Op::tanh: return g * (sigmoid_slope(x * 2.0) * 4.0);
    case Op::erf: return g * ((-x * x).map(Op::exp) * (2 * std::numbers::inv_sqrtpi));
    case Op::sigmoid: return g * sigmoid_slope(x);
    case Op::silu: {
      const Formula s = x.map(Op::sigmoid);
      return g * fma(y, 1.0 - s, s);
    }
    default: fail_internal("there is no rule for the derivative of {}", op_info(op).name);
  }
}

}  // namespace

Cotangent through_map(Formula node, int operand, const Cotangent& g) {
  const Takes takes = op_info(node->op).takes;
  if (node->op == Op::bitcast || takes == Takes::integers || takes == Takes::integers_and_bool) {
    node.graph().position = node->position;
    fail("an operation on bits has no derivative; to treat its result as a constant, put it in stop_gradient");
  }
  // Only an integer that was cast from a float is not of this type already.
  const DType type = g.value->type;
  const auto input = [&](int index) { return node.operand(index).to(type); };
  switch (node->op) {
    case Op::negate: return g.negated();
    case Op::add: return g;
    case Op::subtract: return operand == 0 ? g : g.negated();
    case Op::multiply: return g.with_value(g.value * input(1 - operand));
    case Op::fma: return operand == 2 ? g : g.with_value(g.value * input(1 - operand));
    case Op::divide: return g.with_value(operand == 0 ? g.value / input(1) : -(g.value / input(1) * node));
    case Op::modulo: return operand == 0 ? g : g.with_value(-g.value * input(0).map(Op::floor_divide, input(1)));
    case Op::power: return through_power(operand, input(0), input(1), node.to(type), g);
    case Op::maximum:
    case Op::minimum: return through_extreme(node->op, node.operand(operand), node.operand(1 - operand), g);
    case Op::fmax:
    case Op::fmin: return through_number_extreme(node->op, operand, input(0), input(1), g);
    case Op::copysign: return g.with_value(g.value * (sign(input(0)) * sign(node)));
    default: return g.with_value(chain(node->op, input(0), node.to(type), g.value));
  }
}

}  // namespace frit::autodiff
