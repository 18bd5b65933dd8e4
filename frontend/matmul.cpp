#include "frontend/matmul.h"

#include <array>

#include "frontend/promotion.h"
#include "frontend/shapes.h"
#include "ir/matmul.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

// Rounded to its own type.
Tensor as_operand(Context& context, const Value& value) {
  const auto* tensor = value.get<Tensor>();
  if (tensor == nullptr || tensor->rank() == 0) {
    fail("@ takes tensors with at least one axis, not {}; use * to scale",
         tensor == nullptr ? value.describe() : "one with none");
  }
  return {context.graph.cast(tensor->node, tensor->type), tensor->type};
}

DType result_type(const Tensor& a, const Tensor& b) {
  const auto is_small_float = [](DType type) { return is_float(type) && dtype_bits(type) < 16; };
  if (is_small_float(a.type) && is_small_float(b.type)) return f32;
  const DType type = arithmetic_type(std::array<Value, 2>{a, b});
  return is_integer(type) && dtype_bits(type) < 32 ? i32 : type;
}

Shape batch_of(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape batch, const Expr& rows, const Expr& columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

}  // namespace

Tensor matmul(Context& context, const Value& left, const Value& right, bool relaxed) {
  Graph& graph = context.graph;
  const Tensor first = as_operand(context, left);
  const Tensor second = as_operand(context, right);
  const Tensor a = first.rank() == 1 ? expand_dims(context, first, {0}) : first;
  const Tensor b = second.rank() == 1 ? expand_dims(context, second, {1}) : second;
  const Expr rows = a.shape()[a.rank() - 2];
  const Expr depth = a.shape().back();
  const Expr other_depth = b.shape()[b.rank() - 2];
  const Expr columns = b.shape().back();
  if (!context.same(depth, other_depth) &&
      !context.require(equal(depth, other_depth),
                       fmt::format("{} must equal {} for @", context.spell(depth), context.spell(other_depth)))) {
    fail("the inner sizes of {} @ {} differ: {} and {}", context.show(first.shape()), context.show(second.shape()),
         context.show(depth), context.show(other_depth));
  }
  const DType type = result_type(a, b);
  const Shape batch = broadcast_shapes(context, batch_of(a), batch_of(b));
  Shape shape = with_matrix(batch, rows, columns);
  context.check_shape(shape);
  // A batch that shares one matrix is one tall product, which reads that matrix far less often.
  const Node* product_node =
      b.rank() == 2
          ? graph.matmul(graph.reshape(a.node, {product(batch) * rows, depth}), b.node, compute_type(type), relaxed)
          : graph.matmul(broadcast_to(context, a.node, with_matrix(batch, rows, depth)),
                         broadcast_to(context, b.node, with_matrix(batch, other_depth, columns)), compute_type(type),
                         relaxed);
  if (first.rank() == 1) shape.erase(shape.end() - 2);
  if (second.rank() == 1) shape.pop_back();
  return {graph.reshape(product_node, shape), type};
}

Value ragged_dot(Context& context, std::span<const Value> arguments) {
  const Tensor x = as_operand(context, arguments[0]);
  const Tensor w = as_operand(context, arguments[1]);
  const Tensor sizes = as_operand(context, arguments[2]);
  const DType type = result_type(x, w);
  context.check_shape({x.shape()[0], w.shape().back()});
  return Tensor{add_ragged_matmul(context.graph, x.node, w.node, sizes.node, compute_type(type)), type};
}

}  // namespace frit::frontend
