#include "compiler/passes/small_scatter.h"

#include <algorithm>

#include "compiler/shapes.h"

namespace frit {
namespace {

constexpr int kMaxSelections = 16;

// The axes of the stored value that lead to one row of the base.
std::vector<int> free_axes(const Node& store) {
  std::vector<int> axes;
  for (int axis = 0; axis < store.operands[1]->rank(); ++axis) {
    const auto follows = [&](const Subscript& subscript) { return subscript.axis == axis; };
    if (std::none_of(store.subscripts.begin(), store.subscripts.end(), follows)) axes.push_back(axis);
  }
  return axes;
}

// Whether each element's coordinate on `axis` is the one that `index` means.
const Node* is_at(Graph& graph, const Node* index, int axis) {
  const Shape& shape = index->shape;
  const DType type = dtype_bits(index->type) < 32 || index->type == i32 ? i32 : i64;
  const Node* wide = graph.cast(index, type);
  const Node* from_end = graph.map(Op::add, {wide, graph.full(shape, shape[axis], type)});
  const Node* is_negative = graph.map(Op::less, {wide, graph.full(shape, 0, type)});
  return graph.map(Op::equal,
                   {graph.coordinate(shape, axis, type), graph.map(Op::where, {is_negative, from_end, wide})});
}

}  // namespace

bool is_small_scatter(const Graph& graph, const Node& node, Specialiser& specialiser) {
  Guards& guards = specialiser.guards();
  if (!is_scatter(&node)) return false;
  const Node* base = node.operands[0];
  while (base->op == Op::store) base = base->operands[0];
  if (base->op == Op::input && graph.parameters[base->parameter].is_written()) return false;
  const Shape& walked = node.operands[1]->shape;
  for (int axis = 0; axis < node.rank(); ++axis) {
    const Subscript& subscript = node.subscripts[axis];
    if (subscript.index < 0 && !follows_whole(subscript, node.shape[axis], walked)) return false;
    // A u64 index would seem negative, and coordinates must fit i32.
    if (subscript.index >= 0 &&
        (node.operands[subscript.index]->type == u64 || !guards.prefer(less(node.shape[axis], INT32_MAX))))
      return false;
  }
  const Expr count = product(extents_on(walked, free_axes(node)));
  const std::optional<Number> example = guards.shape_env().example(count);
  if (!example || example->integer > kMaxSelections || guards.shape_env().has_token_count(count)) return false;
  return specialiser.to_example(count);
}

const Node* scatter_by_selection(Graph& graph, const Node& store, const ShapeEnv& shape_env) {
  const Node* value = store.operands[1];
  const std::vector<int> free = free_axes(store);
  std::vector<Subscript> subscripts(value->rank());
  for (int axis = 0; axis < store.rank(); ++axis) {
    if (store.subscripts[axis].axis >= 0) subscripts[store.subscripts[axis].axis] = Subscript::along(axis);
  }
  const Node* result = store.operands[0];
  const std::int64_t count = shape_env.simplify(product(extents_on(value->shape, free))).offset();
  for (std::int64_t number = 0; number < count; ++number) {
    std::int64_t rest = number;
    for (auto axis = free.rbegin(); axis != free.rend(); ++axis) {
      const std::int64_t extent = shape_env.simplify(value->shape[*axis]).offset();
      subscripts[*axis] = Subscript::at(rest % extent);
      rest /= extent;
    }
    const Node* hit = nullptr;
    for (int axis = 0; axis < store.rank(); ++axis) {
      if (store.subscripts[axis].index < 0) continue;
      const Node* here =
          is_at(graph, graph.view(store.operands[store.subscripts[axis].index], store.shape, subscripts), axis);
      hit = hit == nullptr ? here : graph.map(Op::bit_and, {hit, here});
    }
    result = graph.map(Op::where, {hit, graph.view(value, store.shape, subscripts), result});
  }
  return result;
}

}  // namespace frit
