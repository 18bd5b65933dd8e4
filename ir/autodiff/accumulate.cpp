// The derivative of a store that accumulates. Each place reduces its old element and the values that reach it.

#include "ir/autodiff/rules.h"

namespace frit::autodiff {
namespace {

// Carries values between the elements of the store and the places that they name.
class Places {
 public:
  explicit Places(Formula node) : node_(node), indices_(std::span(node->operands).subspan(2)) {}

  Formula combined(Op op, Formula base, Formula value) const {
    return node_.with(node_.graph().accumulate(op, base.node(), value.node(), node_->subscripts, indices_));
  }

  Formula read(Formula whole) const {
    std::vector<Subscript> subscripts = node_->subscripts;
    for (Subscript& subscript : subscripts) subscript.index -= subscript.index < 0 ? 0 : 1;
    return node_.with(node_.graph().view(whole.node(), node_->operands[1]->shape, subscripts, indices_));
  }

 private:
  Formula node_;
  std::span<const Node* const> indices_;
};

}  // namespace

Cotangent through_accumulate(Formula node, int operand, const Cotangent& g, ShapeEnv& shape_env) {
  const Cotangent own = operand == 0 ? g : through_store(node, 1, g, shape_env);
  if (node->combine == Op::add) return own;

  const Places places(node);
  const DType type = g.value->type;
  const Formula base = node.operand(0), value = node.operand(1);
  const auto for_operand = [&](Formula whole) { return operand == 0 ? whole : places.read(whole); };
  const auto count = [&](Formula in_base, Formula in_value) {
    return for_operand(places.combined(Op::add, in_base.to(type), in_value.to(type)));
  };
  if (node->combine != Op::multiply) {
    const Formula in_base = equals(base, node) | is_nan(base);
    const Formula in_value = equals(value, places.read(node)) | is_nan(value);
    return own.with_value(own.value / count(in_base, in_value)).only(operand == 0 ? in_base : in_value);
  }
  // The product of the others, with zeros kept out of the division.
  const auto factor = [&](Formula x) { return where(equals(x, 0.0), x.filled(1), x).to(type); };
  const Formula x = node.operand(operand);
  const Formula rest = for_operand(places.combined(Op::multiply, factor(base), factor(value))) / factor(x);
  const Formula other_zeros = count(equals(base, 0.0), equals(value, 0.0)) - equals(x, 0.0).to(type);
  return own.with_value(own.value * where_else_zero(equals(other_zeros, 0.0), rest));
}

}  // namespace frit::autodiff
