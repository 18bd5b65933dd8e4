#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/autodiff/rules.h"
#include "ir/matmul.h"

namespace frit::autodiff {
namespace {

// Reduces over some axes of a shape, and spreads the result over them again.
class Rows {
 public:
  Rows(Shape shape, std::vector<int> axes) : shape_(std::move(shape)), axes_(std::move(axes)) {
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      if (!std::binary_search(axes_.begin(), axes_.end(), axis)) kept_.push_back(Subscript::along(axis));
    }
  }

  Formula spread(Formula reduced) const { return reduced.view(shape_, kept_); }
  Cotangent spread(const Cotangent& reduced) const { return reduced.view(shape_, kept_); }
  Formula combined(Op op, Formula x) const { return spread(x.reduce(op, axes_)); }

 private:
  Shape shape_;
  std::vector<int> axes_;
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

Formula transposed(Formula matrices) {
  std::vector<int> order(matrices->rank());
  std::iota(order.begin(), order.end(), 0);
  std::iter_swap(order.rbegin(), order.rbegin() + 1);
  return matrices.with(matrices.graph().transpose(matrices.node(), order));
}

}  // namespace

Cotangent through_reduce(Formula node, const Cotangent& g) {
  const Rows rows(node->operands[0]->shape, node->axes);
  const Cotangent each = rows.spread(g);
  const Formula x = node.operand(0);
  const DType type = g.value->type;
  if (node->combine == Op::add) return each;
  if (node->combine == Op::multiply) return each.with_value(each.value * product_of_others(rows, x.to(type)));
  const Formula is_extreme = equals(x, rows.spread(node)) | is_nan(x);
  return each.with_value(each.value / rows.combined(Op::add, is_extreme.to(type))).only(is_extreme);
}

// A product cannot select term by term. So a row of a, or a column of b, is left out if all that it makes is.
// Other terms that are not selected may be.
Cotangent through_matmul(Formula node, int operand, const Cotangent& g) {
  const Ragged ragged = ragged_axis(node.node());
  const auto is_used = [&](int index) {
    // The product's other axis is where this operand has its inner one. The groups are an axis that only one has.
    std::vector<int> across = {node->rank() - 1 - index}, inner = {k_axis(node.node(), index)};
    if (ragged == Ragged::depth) across.insert(across.begin(), 0);
    if (ragged == Ragged::rows && index == 1) inner.insert(inner.begin(), 0);
    return Rows(node->operands[index]->shape, inner).spread(g.mask.reduce(Op::bit_or, across));
  };
  const auto multiply = [&](Formula left, Formula right) {
    Graph& graph = node.graph();
    const Node* sizes = group_sizes(node.node());
    return node.with(sizes ? add_ragged_matmul(graph, left.node(), right.node(), sizes, g.value->type)
                           : graph.matmul(left.node(), right.node(), g.value->type, node->relaxed || g.mask));
  };
  Formula other = node.operand(1 - operand);
  if (g.mask) other = where_else_zero(is_used(1 - operand), other);
  // A matrix for each group can only be the second operand.
  const Formula value = operand == 1              ? multiply(transposed(other), g.settled())
                        : ragged == Ragged::depth ? transposed(multiply(other, transposed(g.settled())))
                                                  : multiply(g.settled(), transposed(other));
  return {value, g.mask ? is_used(operand) : Formula()};
}

}  // namespace frit::autodiff
