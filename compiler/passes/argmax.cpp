#include "compiler/passes/argmax.h"

namespace frit {
namespace {

// Up to here a row's greatest element is found as any top-k is.
constexpr int kMaxRowInRounds = 8192;
// Up to here one block finds a row's greatest element sooner than two kernels do.
constexpr int kMaxSearchedRow = 65536;

// The lowest index at which the maximum is, as two reductions, which take a row of any length.
const Node* top_one_by_search(Graph& g, const Node* source, int axis, const Shape& result) {
  std::vector<Subscript> kept;
  for (int i = 0; i < source->rank(); ++i) {
    if (i != axis) kept.push_back(Subscript::along(i));
  }
  const Node* greatest = g.view(g.reduce(Op::maximum, source, {axis}), source->shape, kept);
  const Node* is_best =
      g.map(Op::bit_or, {g.map(Op::equal, {source, greatest}), g.map(Op::not_equal, {source, source})});
  const Node* places =
      g.map(Op::where, {is_best, g.coordinate(source->shape, axis, i32), g.full(source->shape, INT32_MAX, i32)});
  return g.reshape(g.reduce(Op::minimum, places, {axis}), result);
}

// The greatest of 64-bit keys, which have the element's order in their high half and its index, inverted, in the low.
const Node* top_one_by_key(Graph& g, const Node* source, int axis, const Shape& result) {
  const Shape& shape = source->shape;
  const DType wide = source->type == u32 ? u64 : i64;
  const Node* high = g.map(Op::shift_left, {g.cast(order_key(g, source), wide), g.full(shape, 32, wide)});
  const Node* low = g.cast(g.cast(g.map(Op::bit_not, {g.coordinate(shape, axis, i32)}), u32), wide);
  const Node* best = g.reduce(Op::maximum, g.map(Op::bit_or, {high, low}), {axis});
  return g.reshape(g.map(Op::bit_not, {g.cast(best, i32)}), result);
}

}  // namespace

const Node* order_key(Graph& g, const Node* source) {
  if (!is_float(source->type)) return source;
  const Shape& shape = source->shape;
  const DType type = source->type == f32 ? i32 : i64;
  // Adding 0 turns -0 into +0. The bits of a negative number then need all but their sign inverted.
  const Node* bits = g.bitcast(g.map(Op::add, {source, g.full(shape, Expr::real(0), source->type)}), type);
  const Node* greatest = g.full(shape, integer_max(type), type);
  const Node* sign = g.map(Op::shift_right, {bits, g.full(shape, dtype_bits(type) - 1, type)});
  return g.map(Op::where, {g.map(Op::not_equal, {source, source}), greatest,
                           g.map(Op::bit_xor, {bits, g.map(Op::bit_and, {sign, greatest})})});
}

bool is_argmax_by_reduction(const Node& node, Guards& guards) {
  if (!is_top_k(&node) || node.shape[node.axes[0]] != 1) return false;
  if (dtype_bits(node.operands[0]->type) <= 32) return true;
  const Expr& length = node.operands[0]->shape[node.axes[0]];
  return !guards.prefer(less_equal(length, kMaxRowInRounds)) && guards.prefer(less_equal(length, kMaxSearchedRow));
}

const Node* argmax_by_reduction(Graph& graph, const Node& node) {
  const Node* source = node.operands[0];
  const int axis = node.axes[0];
  const Node* index =
      (dtype_bits(source->type) <= 32 ? top_one_by_key : top_one_by_search)(graph, source, axis, node.shape);
  return node.op == Op::top_k ? index : graph.take_along(source, index, axis);
}

}  // namespace frit
