#include "compiler/passes/long_top_k.h"

namespace frit {
namespace {

// A pass over chunks must drop at least half of the candidates.
constexpr int kMaxChunkedK = kMaxTopKLength / 2;
// Up to here one block finds a row's greatest element sooner than two kernels do.
constexpr int kMaxSearchedRow = 65536;

// Each chunk gives its own top k, and a second top-k chooses among those. Equal candidates stay in the order of their
// indices, and padding comes last, so ties come out right.
const Node* top_k_by_chunks(Rewriter& rewriter, const Node* source, int axis, std::int64_t k, Guards& guards) {
  Graph& g = rewriter.graph();
  const int length = k <= kMaxTopKLength / 8 ? kMaxTopKLength / 2 : kMaxTopKLength;
  const Node* chunks = in_chunks(g, source, axis, length, identity_of(Op::maximum, source->type));
  const Node* local = g.top_k(chunks, axis + 1, k);
  const Node* first = g.map(Op::multiply, {g.coordinate(local->shape, axis, i32), g.full(local->shape, length, i32)});
  Shape flat = source->shape;
  flat[axis] = local->shape[axis] * k;
  // ShapeEnv cannot work this out from the row's length, and would list a variant for a row with no chunks.
  guards.expect(less(1, local->shape[axis]));
  const std::string reason = "a row is too long for one block, so each chunk first gives its own top k";
  const Node* values = g.reshape(rewriter.materialise(g.take_along(chunks, local, axis + 1), reason), flat);
  const Node* indices = g.reshape(rewriter.materialise(g.map(Op::add, {first, local}), reason), flat);
  return g.take_along(indices, g.top_k(values, axis, k), axis);
}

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
  const Node* order = source;
  if (source->type == f32) {
    // Adding 0 turns -0 into +0. The bits of a negative number then need all but their sign inverted.
    const Node* bits = g.bitcast(g.map(Op::add, {source, g.full(shape, Expr::real(0), f32)}), i32);
    const Node* greatest = g.full(shape, INT32_MAX, i32);
    const Node* flip = g.map(Op::bit_and, {g.map(Op::shift_right, {bits, g.full(shape, 31, i32)}), greatest});
    order = g.map(Op::where, {g.map(Op::not_equal, {source, source}), greatest, g.map(Op::bit_xor, {bits, flip})});
  }
  const DType wide = source->type == u32 ? u64 : i64;
  const Node* high = g.map(Op::shift_left, {g.cast(order, wide), g.full(shape, 32, wide)});
  const Node* low = g.cast(g.cast(g.map(Op::bit_not, {g.coordinate(shape, axis, i32)}), u32), wide);
  const Node* best = g.reduce(Op::maximum, g.map(Op::bit_or, {high, low}), {axis});
  return g.reshape(g.map(Op::bit_not, {g.cast(best, i32)}), result);
}

// Counts the elements that come before each one, and stores its index there. Quadratic, but it has no size limit.
const Node* top_k_by_rank(Graph& g, const Node* source, int axis, const Shape& result) {
  Shape pairs = source->shape;
  pairs.push_back(pairs[axis]);
  const int other_axis = source->rank();
  std::vector<Subscript> subscripts(source->rank());
  for (int i = 0; i < source->rank(); ++i) subscripts[i].axis = i;
  const Node* self = g.view(source, pairs, subscripts);
  subscripts[axis].axis = other_axis;
  const Node* other = g.view(source, pairs, subscripts);
  const auto at_least = [&](const Node* a, const Node* b) {
    return g.map(Op::bit_or, {g.map(Op::less_equal, {b, a}), g.map(Op::not_equal, {a, a})});
  };
  const Node* earlier = g.map(Op::less, {g.coordinate(pairs, other_axis, i32), g.coordinate(pairs, axis, i32)});
  const Node* before = g.map(Op::where, {earlier, at_least(other, self), g.map(Op::bit_not, {at_least(self, other)})});
  const Node* rank = g.reduce(Op::add, g.cast(before, i32), {other_axis});
  subscripts[axis] = Subscript::by_operand(2);
  return g.store(g.full(result, 0, i32), g.coordinate(source->shape, axis, i32), subscripts, {&rank, 1});
}

}  // namespace

bool is_long_top_k(const Node& node, Guards& guards) {
  if (node.op != Op::top_k && node.op != Op::top_values) return false;
  const Expr length = node.operands[0]->shape[node.axes[0]];
  const Expr fits = less_equal(length, kMaxTopKLength);
  // Indices are i32, so after a few passes over chunks there is no longer case left to list.
  const Expr at_most = substitute(length, [](const Expr&) { return Expr(INT32_MAX); });
  const bool always = length.fn() != Fn::constant && less_equal(at_most, kMaxTopKLength) == 1 && at_most.offset() > 0;
  return !(always ? guards.expect(fits) : guards.choose(fits));
}

bool is_argmax_by_key(const Node& node, Guards& guards) {
  if ((node.op != Op::top_k && node.op != Op::top_values) || node.shape[node.axes[0]] != 1 ||
      dtype_bits(node.operands[0]->type) > 32)
    return false;
  return product(std::span(node.shape).subspan(node.axes[0] + 1)) != 1 || is_long_top_k(node, guards);
}

const Node* shorten_top_k(Rewriter& rewriter, const Node& node, Guards& guards) {
  Graph& graph = rewriter.graph();
  const Node* source = node.operands[0];
  const int axis = node.axes[0];
  const std::int64_t k = node.shape[axis].offset();
  const bool by_key = is_argmax_by_key(node, guards);
  const bool searches = !by_key && k == 1 && guards.prefer(less_equal(source->shape[axis], kMaxSearchedRow));
  const Node* indices = by_key              ? top_one_by_key(graph, source, axis, node.shape)
                        : searches          ? top_one_by_search(graph, source, axis, node.shape)
                        : k <= kMaxChunkedK ? top_k_by_chunks(rewriter, source, axis, k, guards)
                                            : top_k_by_rank(graph, source, axis, node.shape);
  return node.op == Op::top_k ? indices : graph.take_along(source, indices, axis);
}

}  // namespace frit
