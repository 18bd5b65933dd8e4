#include "compiler/chains/nodes.h"

#include <algorithm>
#include <cfloat>
#include <numeric>

#include "compiler/passes/rewriter.h"
#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"

namespace frit::chains {
namespace {

// The reshape of a plain view as a view of a reshape. Null if it mixes axes that the view repeats or reorders.
const Node* reshaped_beneath(Graph& graph, const Node* view, const Shape& shape) {
  const Node* source = view->operands[0];
  std::vector<std::vector<std::pair<Expr, Subscript>>> axes;  // that each of the source's becomes
  axes.reserve(source->rank());
  for (int axis = 0; axis < source->rank(); ++axis)
    axes.push_back({{source->shape[axis], Subscript::at(view->subscripts[axis].start)}});
  for (const auto& [from, to] : reshape_groups(view->shape, shape)) {
    std::vector<int> followers;
    for (int axis : from) {
      const auto follower = std::ranges::find(view->subscripts, axis, &Subscript::axis);
      if (follower != view->subscripts.end())
        followers.push_back(static_cast<int>(follower - view->subscripts.begin()));
    }
    if (followers.empty()) continue;
    if (followers.size() != from.size() || to.empty()) return nullptr;
    if (from.size() == 1 && to.size() == 1) {
      (axes[followers[0]][0].second = view->subscripts[followers[0]]).axis = to[0];
      continue;
    }
    for (int i = 0; i < std::ssize(followers); ++i) {
      if (followers[i] != followers[0] + i ||
          !follows_whole(view->subscripts[followers[i]], source->shape[followers[i]], view->shape))
        return nullptr;
      axes[followers[i]].clear();
    }
    for (int axis : to) axes[followers[0]].emplace_back(shape[axis], Subscript::along(axis));
  }
  Node reshape{.op = Op::reshape}, outer{.op = Op::view, .shape = shape};
  for (const auto& parts : axes) {
    for (const auto& [extent, subscript] : parts) {
      reshape.shape.push_back(extent);
      outer.subscripts.push_back(subscript);
    }
  }
  return moved_like(graph, std::move(outer),
                    reshape.shape == source->shape ? source : moved_like(graph, reshape, source));
}

}  // namespace

const Node* moved_like(Graph& graph, Node move, const Node* source) {
  move.type = source->type;
  move.operands = {source};
  if (move.op == Op::reshape) {
    const Node* view = simplifier::is_plain_view(source) ? reshaped_beneath(graph, source, move.shape) : nullptr;
    return view != nullptr ? view : simplifier::add_reshape(graph, std::move(move));
  }
  for (Subscript& subscript : move.subscripts) {
    if (subscript.axis >= 0 && move.shape[subscript.axis] == 1) subscript = Subscript::at(subscript.start);
  }
  return simplifier::add_view(graph, std::move(move));
}

const Node* rebased(Graph& graph, const Node* value, const Node* source) {
  if (!is_move(value)) return source;
  return moved_like(graph, *value, rebased(graph, value->operands[0], source));
}

std::optional<int> source_axis(const Node* move, int axis) {
  const Shape& from = move->operands[0]->shape;
  if (move->op == Op::reshape) {
    for (const auto& [own, other] : reshape_groups(move->shape, from)) {
      if (own == std::vector{axis} && other.size() == 1) return other[0];
    }
  }
  for (int other = 0; other < std::ssize(move->subscripts); ++other) {
    if (move->subscripts[other].axis == axis && follows_whole(move->subscripts[other], from[other], move->shape))
      return other;
  }
  return std::nullopt;
}

const Node* undone(Graph& graph, const Node* move, const Node* value) {
  const Shape& from = move->operands[0]->shape;
  if (move->op == Op::reshape) return graph.reshape(value, from);
  if (product(from) != product(move->shape)) return nullptr;
  std::vector<Subscript> subscripts(move->rank());
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) continue;
    if (!follows_whole(move->subscripts[axis], from[axis], move->shape)) return nullptr;
    subscripts[move->subscripts[axis].axis].axis = axis;
  }
  return graph.view(value, from, std::move(subscripts));
}

const Node* with_axis_last(Graph& graph, const Node* value, int axis) {
  std::vector<int> order(value->rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return graph.transpose(value, order);
}

const Node* transposed(Graph& graph, const Node* matrices) {
  return moved_like(graph, *with_axis_last(graph, matrices, matrices->rank() - 2), matrices);
}

const Node* spread(Graph& graph, const Node* rows, const Expr& length) {
  Node view{.op = Op::view, .shape = rows->shape, .subscripts = whole_axes(rows->rank())};
  view.shape.push_back(length);
  return moved_like(graph, std::move(view), rows);
}

const Node* first_column(Graph& graph, const Node* value) {
  Node view{.op = Op::view, .shape = value->shape, .subscripts = whole_axes(value->rank())};
  view.shape.pop_back();
  view.subscripts.back() = Subscript::at(0);
  return moved_like(graph, std::move(view), value);
}

const Node* add_map(Graph& graph, Op op, std::vector<const Node*> operands) {
  return simplifier::add_map(graph, *graph.map(op, std::move(operands)), false);
}

const Node* add_map_like(Graph& graph, const Node* map, std::vector<const Node*> operands) {
  Node node = *map;
  node.shape = operands[0]->shape;
  node.operands = std::move(operands);
  const Node* added = simplifier::add_map(graph, std::move(node), false);
  graph.set_name(added, graph.name(map));
  return added;
}

const Node* finite(Graph& graph, const Node* value) {
  const auto number = [&](double each) { return graph.full(value->shape, Expr::real(each), f32); };
  return add_map(graph, Op::fmin, {add_map(graph, Op::fmax, {value, number(-FLT_MAX)}), number(FLT_MAX)});
}

bool is_finite(const Node* value) {
  const auto is_limit = [](const Node* node, Op op, double limit) {
    return under_views(node)->op == op && is_number(under_views(node)->operands[1], limit);
  };
  return is_limit(value, Op::fmin, FLT_MAX) && is_limit(under_views(value)->operands[0], Op::fmax, -FLT_MAX);
}

bool is_number(const Node* value, double number) {
  return simplifier::constant_bits(value) == to_bits(Number::of_real(number), value->type);
}

std::vector<const Node*> maps_under(std::span<const Node* const> roots) {
  return reachable(roots, [](const Node* node) { return !is_map(node->op); });
}

void replace_in(std::span<const Node* const> nodes, Replacements& replaced,
                const std::function<const Node*(Node node)>& rule) {
  for (const Node* node : nodes) {
    const auto is_replaced = [&](const Node* each) { return replaced.contains(each); };
    if (is_replaced(node) || std::ranges::none_of(node->operands, is_replaced)) continue;
    Node changed = *node;
    for (const Node*& operand : changed.operands) operand = is_replaced(operand) ? replaced.at(operand) : operand;
    replaced[node] = rule(std::move(changed));
  }
}

}  // namespace frit::chains
