#include "frontend/gradients.h"

#include <algorithm>

#include "frontend/advice.h"
#include "frontend/pointwise.h"
#include "frontend/shapes.h"
#include "ir/autodiff/differentiate.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

bool holds_floats(const Value& value) { return value.is_numeric() && is_float(value.element_type()); }

void add_seeds(Context& context, const Value& y, const Value& dy, std::vector<autodiff::Seed>& seeds) {
  if (const auto* results = y.items()) {
    if (!dy.items() || dy.items()->size() != results->size()) {
      fail("y is {}, so dy must have as many items, but it is {}", y.describe(), dy.describe());
    }
    for (std::size_t i = 0; i < results->size(); ++i) add_seeds(context, (*results)[i], (*dy.items())[i], seeds);
    return;
  }
  if (!holds_floats(y)) fail("only floats have a derivative, and y is {}", y.describe());
  const Tensor result = to_tensor(context, y);
  const Node* gradient = to_operand(context, dy, result.type).node;
  seeds.push_back({result.node, broadcast_to(context, gradient, result.shape())});
}

void add_targets(const Value& x, std::vector<const Node*>& targets) {
  if (const auto* items = x.items()) {
    for (const Value& item : *items) add_targets(item, targets);
    return;
  }
  if (x.is<Scalar>())
    fail("a scalar has no gradient; make a tensor of it first, as in s = f32(s), and compute y from that");
  x.expect_numeric();
  if (!holds_floats(x)) fail("only floats have a gradient, and x is {}; cast it first, as in x = f32(x)", x.describe());
  targets.push_back(x.get<Tensor>()->node);
}

// The next gradients, in the form of `x`.
Value arranged_like(Context& context, const Value& x, std::vector<const Node*>::const_iterator& next) {
  if (const auto* tensor = x.get<Tensor>()) {
    const Tensor gradient{*next++, tensor->type};
    return to_operand(context, gradient, tensor->type);
  }
  std::vector<Value> items;
  for (const Value& item : *x.items()) items.push_back(arranged_like(context, item, next));
  return Sequence(std::move(items), x.get<Sequence>()->kind());
}

}  // namespace

Value named(Context& context, const Value& value) {
  if (!context.differentiates) return value;
  if (const auto* items = value.items()) {
    context.spend(items->size());
    std::vector<Value> result;
    for (const Value& item : *items) result.push_back(named(context, item));
    Sequence sequence(std::move(result), value.get<Sequence>()->kind());
    sequence.is_selection = value.get<Sequence>()->is_selection;
    return sequence;
  }
  const auto* tensor = value.get<Tensor>();
  if (!tensor || tensor->is_named || !is_float(tensor->type)) return value;
  return Tensor{context.marks.add(context.graph, tensor->node, {tensor->node}), tensor->type, true, tensor->pair};
}

Value unnamed(const Value& value) {
  const auto* tensor = value.get<Tensor>();
  return tensor ? Tensor{tensor->node, tensor->type} : value;
}

Value rerouted(Context& context, const Value& value, const Value& source, const Value& slope) {
  value.expect_numeric();
  const auto* tensor = value.get<Tensor>();
  if (!tensor || !context.differentiates) return value;
  autodiff::Marks::Route route;
  if (!source.is<None>()) route.source = broadcast_to(context, to_tensor(context, source).node, tensor->shape());
  if (!slope.is<None>())
    route.slope = broadcast_to(context, to_operand(context, slope, tensor->type).node, tensor->shape());
  return Tensor{context.marks.add(context.graph, tensor->node, route), tensor->type};
}

Tensor with_rounded_gradient(Context& context, const Tensor& x, bool keeps_mask) {
  if (!context.differentiates || dtype_bits(x.type) != 16) return x;
  return {context.marks.add(context.graph, x.node, {.source = x.node, .rounded_to = x.type, .keeps_mask = keeps_mask}),
          x.type};
}

Value vjp(Context& context, const Value& y, const Value& x, const Value& dy) {
  std::vector<const Node*> targets;
  add_targets(x, targets);
  std::vector<autodiff::Seed> seeds;
  add_seeds(context, y, dy, seeds);
  const autodiff::Gradients gradients = differentiate(context.graph, context.shape_env, context.marks, seeds, targets);
  context.spend(gradients.nodes_visited);
  for (const autodiff::OneHotSum& sum : gradients.one_hot_sums) advise_on_gather(context, sum);
  auto next = gradients.values.cbegin();
  return arranged_like(context, x, next);
}

Value grad(Context& context, const Value& y, const Value& x) {
  y.expect_numeric();
  const Shape shape = to_tensor(context, y).shape();
  const auto is_one = [&](const Expr& extent) {
    return context.looks_like_one(extent) && context.require(equal(extent, 1), "the y of grad must have one element");
  };
  if (!std::all_of(shape.begin(), shape.end(), is_one)) {
    fail("grad needs a scalar y, and this one has the shape {}; use grad(sum(y), x), or vjp(y, x, dy)",
         context.show(shape));
  }
  return vjp(context, y, x, Scalar{1});
}

}  // namespace frit::frontend
