#pragma once

#include "ir/graph.h"

namespace frit::autodiff {

// A node together with its graph, so that a derivative can be written as arithmetic. Operands have one shape and one
// type, and a number takes those of the other operand.
class Formula {
 public:
  Formula() = default;
  Formula(Graph& graph, const Node* node) : graph_(&graph), node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_; }
  const Node* node() const { return node_; }
  Graph& graph() const { return *graph_; }

  Formula with(const Node* node) const { return {*graph_, node}; }
  Formula operand(int index) const { return with(node_->operands[index]); }
  Formula to(DType type) const { return with(graph_->cast(node_, type)); }
  Formula view(Shape shape, std::vector<Subscript> subscripts) const;

  // A constant of this shape.
  Formula filled(double value, DType type) const;
  Formula filled(double value) const { return filled(value, node_->type); }

  Formula map(Op op) const { return with(graph_->map(op, {node_})); }
  Formula map(Op op, Formula second) const { return with(graph_->map(op, {node_, second.node_})); }
  Formula map(Op op, double second) const { return map(op, filled(second)); }
  Formula reduce(Op combine, std::vector<int> axes) const;

 private:
  Graph* graph_ = nullptr;
  const Node* node_ = nullptr;
};

inline Formula operator-(Formula a) { return a.map(Op::negate); }
inline Formula operator~(Formula a) { return a.map(Op::bit_not); }
inline Formula operator+(Formula a, auto b) { return a.map(Op::add, b); }
inline Formula operator-(Formula a, auto b) { return a.map(Op::subtract, b); }
inline Formula operator-(double a, Formula b) { return b.filled(a) - b; }
inline Formula operator*(Formula a, auto b) { return a.map(Op::multiply, b); }
inline Formula operator/(Formula a, auto b) { return a.map(Op::divide, b); }
inline Formula operator<(Formula a, auto b) { return a.map(Op::less, b); }
inline Formula operator<=(Formula a, auto b) { return a.map(Op::less_equal, b); }
inline Formula operator&(Formula a, Formula b) { return a.map(Op::bit_and, b); }
inline Formula operator|(Formula a, Formula b) { return a.map(Op::bit_or, b); }
inline Formula equals(Formula a, auto b) { return a.map(Op::equal, b); }
inline Formula is_nan(Formula a) { return a.map(Op::not_equal, a); }

Formula fma(Formula a, Formula b, Formula c);
Formula where(Formula condition, Formula if_true, Formula if_false);
inline Formula where_else_zero(Formula condition, Formula value) { return where(condition, value, value.filled(0)); }

}  // namespace frit::autodiff
