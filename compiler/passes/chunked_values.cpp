#include "compiler/passes/chunked_values.h"

#include <algorithm>

#include "compiler/passes/rewriter.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

// Further back a value is cut as it is, so that a long program cannot overflow the stack.
constexpr int kMaxDepth = 200;

void make_room_after(int axis, std::span<Subscript> subscripts) {
  for (Subscript& subscript : subscripts) subscript.axis += subscript.axis > axis ? 1 : 0;
}

}  // namespace

Shape ChunkedValues::cut_shape(Shape shape, int axis) const {
  shape[axis] = length_;
  shape.insert(shape.begin() + axis, count_);
  return shape;
}

const Node* ChunkedValues::places(const Shape& shape, int axis) {
  const Node* grid = graph_->reshape(graph_->iota(count_ * length_, i64), {count_, length_});
  return graph_->view(grid, shape, {Subscript::along(axis), Subscript::along(axis + 1)});
}

const Node* ChunkedValues::clipped(const Node* chunks, int axis, const Expr& extent) {
  Graph& g = *graph_;
  const Shape& shape = chunks->shape;
  const DType type = chunks->type == u32 || chunks->type == u64 ? chunks->type : i64;
  const Node* exists = g.map(Op::less, {places(shape, axis), g.full(shape, extent, i64)});
  return g.map(Op::where, {exists, g.cast(chunks, type), g.full(shape, integer_max(type), type)});
}

const Node* ChunkedValues::of(const Node* node, int axis, int depth) {
  const std::pair key(node->id, axis);
  if (!known_.contains(key)) known_[key] = cut(node, axis, depth);
  return known_.at(key);
}

// Padding is added as far back as can be: to a small index tensor, say, and not to the rows that it gathers.
const Node* ChunkedValues::cut(const Node* node, int axis, int depth) {
  if (node->op == Op::view && depth < kMaxDepth) {
    if (const Node* view = of_view(node, axis, depth + 1)) return view;
  }
  if (!is_map(node->op) || depth >= kMaxDepth) return in_chunks(*graph_, node, axis, length_, 0, count_);
  Node map = *node;
  map.shape = cut_shape(node->shape, axis);
  for (const Node*& operand : map.operands) operand = of(operand, axis, depth + 1);
  if (node->op != Op::assume_unique) return graph_->add(std::move(map));
  // The promise must hold for the padding too, and only an unsigned type has a value that is never in range.
  if (node->type != u32 && node->type != u64) return map.operands[0];
  const Node* unique = graph_->map(Op::assume_unique, {clipped(map.operands[0], axis, node->shape[axis])});
  clipped_.insert(unique->id);
  return unique;
}

// Null for a view that slices the axis.
const Node* ChunkedValues::of_view(const Node* view, int axis, int depth) {
  Node node = *view;
  node.shape = cut_shape(view->shape, axis);
  make_room_after(axis, node.subscripts);
  const auto follower = std::ranges::find(node.subscripts, axis, &Subscript::axis);
  if (follower != node.subscripts.end()) {
    const int source_axis = static_cast<int>(follower - node.subscripts.begin());
    if (!follows_whole(*follower, node.operands[0]->shape[source_axis], view->shape)) return nullptr;
    node.operands[0] = of(node.operands[0], source_axis, depth);
    node.subscripts.insert(follower + 1, Subscript::along(axis + 1));
  }
  for (const Node*& index : std::span(node.operands).subspan(1)) index = of(index, axis, depth);
  return graph_->add(std::move(node));
}

const Node* ChunkedValues::joined(const Node* chunks, int axis, const Expr& extent) {
  Shape shape = chunks->shape;
  shape.erase(shape.begin() + axis);
  shape[axis] = count_ * length_;
  const Node* padded = graph_->reshape(chunks, shape);
  shape[axis] = extent;
  const Node* value = graph_->view(padded, shape, whole_axes(padded->rank()));
  known_[{value->id, axis}] = chunks;
  joined_axes_[value->id] = axis;
  return value;
}

// Null if it slices the axis.
const Node* ChunkedValues::stored(const Node* base, const Node* value, std::vector<Subscript> subscripts,
                                  std::span<const Node* const> indices, int axis) {
  const Node* chunks = of(value, axis);
  std::vector<const Node*> own;
  bool drops_padding = false;
  for (const Node* index : indices)
    drops_padding |= clipped_.contains(under_views(own.emplace_back(of(index, axis)))->id);
  make_room_after(axis, subscripts);
  const auto follower = std::ranges::find(subscripts, axis, &Subscript::axis);
  if (follower != subscripts.end()) {
    if (!follows_whole(*follower, base->shape[follower - subscripts.begin()], value->shape)) return nullptr;
    own.push_back(places(chunks->shape, axis));
    *follower = Subscript::by_operand(1 + static_cast<int>(own.size()));
  } else if (!drops_padding) {
    own[0] = clipped(own[0], axis, value->shape[axis]);
  }
  return graph_->store(base, chunks, std::move(subscripts), own);
}

void ChunkedValues::store_results_by_chunks(Graph& graph) {
  graph_ = &graph;
  for (const Node* node : graph.live_nodes()) {
    for (const Node* operand : is_map(node->op) ? node->operands : std::vector<const Node*>()) {
      if (joined_axes_.contains(operand->id)) joined_axes_.emplace(node->id, joined_axes_.at(operand->id));
    }
  }
  for (Result& result : graph.results) {
    const Node* value = result.value;
    const bool scatters = is_scatter(value);
    const auto found = joined_axes_.find((scatters ? value->operands[1] : value)->id);
    if (found == joined_axes_.end()) continue;
    // Every element is stored, so the old contents that serve as the base are never read.
    const Node* store =
        scatters ? stored(value->operands[0], value->operands[1], value->subscripts,
                          std::span(value->operands).subspan(2), found->second)
                 : stored(graph.input(result.parameter), value, whole_axes(value->rank()), {}, found->second);
    if (store != nullptr) result.value = store;
  }
}

}  // namespace frit
