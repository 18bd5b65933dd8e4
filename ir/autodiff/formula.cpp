#include "ir/autodiff/formula.h"

namespace frit::autodiff {

Formula Formula::view(Shape shape, std::vector<Subscript> subscripts) const {
  return with(graph_->view(node_, std::move(shape), std::move(subscripts)));
}

Formula Formula::filled(double value, DType type) const {
  const Expr number = is_float(type) ? Expr::real(value) : Expr(static_cast<std::int64_t>(value));
  return with(graph_->full(node_->shape, number, type));
}

Formula Formula::reduce(Op combine, std::vector<int> axes) const {
  return with(graph_->reduce(combine, node_, std::move(axes)));
}

Formula fma(Formula a, Formula b, Formula c) { return a.with(a.graph().map(Op::fma, {a.node(), b.node(), c.node()})); }

Formula where(Formula condition, Formula if_true, Formula if_false) {
  return condition.with(condition.graph().map(Op::where, {condition.node(), if_true.node(), if_false.node()}));
}

}  // namespace frit::autodiff
