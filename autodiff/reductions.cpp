#include <algorithm>
#include <cmath>

#include "autodiff/rules.h"

namespace frit::autodiff {
namespace {

// Reduces over a node's axes, and spreads the result over them again.
class Rows {
 public:
  explicit Rows(const Node& reduce) : shape_(reduce.operands[0]->shape), axes_(reduce.axes) {
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      if (!std::binary_search(axes_.begin(), axes_.end(), axis)) kept_.push_back(Subscript::along(axis));
    }
  }

  Formula spread(Formula reduced) const { return reduced.view(shape_, kept_); }
  Cotangent spread(const Cotangent& reduced) const { return reduced.view(shape_, kept_); }
  Formula combined(Op op, Formula x) const { return spread(x.reduce(op, axes_)); }

 private:
  const Shape& shape_;
  const std::vector<int>& axes_;
  std::vector<Subscript> kept_;
};

// For each element, the product of the others in its row. Zeros are kept out of the division.
Formula product_of_others(const Rows& rows, Formula x) {
  const Formula is_zero = equals(x, 0.0);
  const Formula factor = where(is_zero, x.filled(1), x);
  const Formula other_zeros = rows.combined(Op::add, is_zero.to(x->type)) - is_zero.to(x->type);
  // Where one other element is zero, this is that element: its value is 0, but a second derivative needs its slope.
  const Formula zero = where_else_zero(is_zero, x);
  const Formula other_zero = where_else_zero(equals(other_zeros, 1.0), rows.combined(Op::add, zero) - zero);
  const Formula rest = rows.combined(Op::multiply, factor) / factor;
  // Beside a zero the product is 0, even if the rest overflows.
  const Formula beside_zero = where_else_zero(~equals(rest.map(Op::abs), HUGE_VAL), rest * other_zero);
  return where(equals(other_zeros, 0.0), rest, beside_zero);
}

}  // namespace

Cotangent through_reduce(Formula node, const Cotangent& g) {
  const Rows rows(*node.node());
  const Cotangent each = rows.spread(g);
  const Formula x = node.operand(0);
  const DType type = g.value->type;
  if (node->combine == Op::add) return each;
  if (node->combine == Op::multiply) return each.with_value(each.value * product_of_others(rows, x.to(type)));
  const Formula is_extreme = equals(x, rows.spread(node)) | is_nan(x);
  return each.with_value(each.value / rows.combined(Op::add, is_extreme.to(type))).only(is_extreme);
}

}  // namespace frit::autodiff
