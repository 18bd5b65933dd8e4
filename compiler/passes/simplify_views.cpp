#include <algorithm>

#include "compiler/passes/simplify_parts.h"

namespace frit::simplifier {
namespace {

bool is_one(const Expr& extent) { return extent.as_int() == 1; }

// The subscripts that take the shape `from` to `to`, if the two differ only in axes of size 1.
std::optional<std::vector<Subscript>> match_axes(const Shape& from, const Shape& to) {
  std::vector<Subscript> subscripts(from.size());
  std::size_t next = 0;
  const auto skip_ones = [&] {
    while (next < to.size() && is_one(to[next])) ++next;
  };
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (is_one(from[axis])) continue;
    skip_ones();
    if (next == to.size() || to[next] != from[axis]) return std::nullopt;
    subscripts[axis].axis = static_cast<int>(next++);
  }
  skip_ones();
  return next == to.size() ? std::optional(subscripts) : std::nullopt;
}

// The subscripts of one view that does the work of `outer` and of the plain view that is its source.
std::optional<std::vector<Subscript>> compose(const Node& outer) {
  const Node& inner = *outer.operands[0];
  const auto is_indexed = [](const Subscript& subscript) { return subscript.index >= 0; };
  auto indexed_axes = std::count_if(outer.subscripts.begin(), outer.subscripts.end(), is_indexed);
  std::vector<Subscript> subscripts = inner.subscripts;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    Subscript& subscript = subscripts[axis];
    if (subscript.axis < 0) continue;
    const Subscript& then = outer.subscripts[subscript.axis];
    if (is_indexed(then)) {
      // An index wraps and is checked by the length of its axis, so that axis must come through whole.
      const bool is_whole = subscript == Subscript::along(subscript.axis) &&
                            inner.shape[subscript.axis] == inner.operands[0]->shape[axis];
      if (!is_whole) return std::nullopt;
      subscript = then;
      --indexed_axes;
      continue;
    }
    std::int64_t step = 1;
    if (then.axis >= 0 && __builtin_mul_overflow(subscript.step, then.step, &step)) return std::nullopt;
    subscript = {then.axis, subscript.start + then.start * subscript.step, step};
  }
  return indexed_axes == 0 ? std::optional(subscripts) : std::nullopt;
}

// Whether the view reads back exactly what the store that is its source put in.
bool reads_back(const Node& view) {
  const Node& store = *view.operands[0];
  if (store.op != Op::store || store.operands.size() != 2 || view.operands.size() != 1) return false;
  if (view.subscripts != store.subscripts || view.shape != store.operands[1]->shape) return false;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto follows = [&](const Subscript& subscript) { return subscript.axis == axis && subscript.step != 0; };
    if (!is_one(view.shape[axis]) && std::none_of(view.subscripts.begin(), view.subscripts.end(), follows))
      return false;
  }
  return true;
}

}  // namespace

bool only_adds_axes(const Node& view) {
  if (!is_plain_view(&view)) return false;
  const Shape& from = view.operands[0]->shape;
  const std::optional<std::vector<Subscript>> expected = match_axes(from, view.shape);
  if (!expected) return false;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (!is_one(from[axis]) && view.subscripts[axis] != (*expected)[axis]) return false;
  }
  return true;
}

const Node* view_again(Graph& graph, const Node& view, const Node* source) {
  return add_view(
      graph,
      {.op = Op::view, .type = source->type, .shape = view.shape, .operands = {source}, .subscripts = view.subscripts});
}

const Node* add_view(Graph& graph, Node node) {
  if (is_plain_view(node.operands[0]) && !takes_top_values(node)) {
    if (std::optional<std::vector<Subscript>> subscripts = compose(node)) {
      node.subscripts = std::move(*subscripts);
      node.operands[0] = node.operands[0]->operands[0];
    }
  }
  const Node* source = node.operands[0];
  if (node.shape == source->shape && only_adds_axes(node)) return source;
  if (reads_back(node)) return source->operands[1];
  return graph.add(std::move(node));
}

StoreChains::Link StoreChains::link_of(const Node* store) {
  std::vector<const Node*> missing;
  for (const Node* node = store; node->op == Op::store && !links_.contains(node); node = node->operands[0])
    missing.push_back(node);
  for (auto node = missing.rbegin(); node != missing.rend(); ++node) {
    const auto base = links_.find((*node)->operands[0]);
    const bool extends = base != links_.end() && chains_[base->second.chain].stores.back() == base->first;
    const int number = extends ? base->second.chain : static_cast<int>(chains_.size());
    Chain& chain = extends ? chains_[number] : chains_.emplace_back();
    links_[*node] = {number, static_cast<int>(chain.stores.size())};
    chain.stores.push_back(*node);
    chain.regions.emplace_back((*node)->subscripts, (*node)->operands[1]->shape);
  }
  return links_.at(store);
}

const Node* StoreChains::last_that_matters(const Node& view) {
  const Node* source = view.operands[0];
  if (source->op != Op::store) return source;
  const Region read(view.subscripts, view.shape);
  while (source->op == Op::store) {
    const Link link = link_of(source);
    const Chain& chain = chains_[link.chain];
    for (int position = link.position; position >= 0; --position) {
      if (!read.is_apart_from(chain.regions[position])) return chain.stores[position];
    }
    source = chain.stores[0]->operands[0];
  }
  return source;
}

const Node* add_reshape(Graph& graph, Node node) {
  const Node* source = node.operands[0];
  if (is_plain_view(source) && source->operands[0]->rank() == 0) return graph.view(source->operands[0], node.shape, {});
  while (!match_axes(source->shape, node.shape) && (source->op == Op::reshape || only_adds_axes(*source))) {
    source = source->operands[0];
  }
  std::optional<std::vector<Subscript>> subscripts = match_axes(source->shape, node.shape);
  if (!subscripts) return graph.reshape(source, std::move(node.shape));
  node.op = Op::view;
  node.operands = {source};
  node.subscripts = std::move(*subscripts);
  return add_view(graph, std::move(node));
}

const Node* add_reduce(Graph& graph, Node node) {
  const Shape& from = node.operands[0]->shape;
  const bool is_trivial = std::all_of(node.axes.begin(), node.axes.end(), [&](int axis) { return is_one(from[axis]); });
  // A float sum starts from +0, so even that of one element changes -0.
  if (!is_trivial || (node.combine == Op::add && is_float(node.type))) return graph.add(std::move(node));
  return add_reshape(graph, {Op::reshape, node.type, std::move(node.shape), std::move(node.operands)});
}

// A matmul widens its operands itself, and is faster the narrower they come.
const Node* add_matmul(Graph& graph, Node node) {
  for (const Node*& operand : std::span(node.operands).first(2)) {
    std::vector<const Node*> views;
    const Node* source = operand;
    for (; is_plain_view(source) || source->op == Op::reshape; source = source->operands[0]) views.push_back(source);
    if (!is_exact_cast(*source)) continue;
    operand = source->operands[0];
    for (auto view = views.rbegin(); view != views.rend(); ++view)
      operand = (*view)->op == Op::view ? view_again(graph, **view, operand) : graph.reshape(operand, (*view)->shape);
  }
  // A constant, such as the gradient of a sum, may as well have the other operand's type.
  for (int side = 0; side < 2 && node.type == f32; ++side) {
    const Node*& operand = node.operands[side];
    const DType other = node.operands[1 - side]->type;
    const std::optional<Bits> bits =
        operand->type == f32 && (other == f16 || other == bf16) ? constant_bits(operand) : std::nullopt;
    if (bits && convert(other, f32, convert(f32, other, *bits)) == *bits)
      operand = graph.full(operand->shape, Expr::real(decode_float(f32, *bits)), other);
  }
  return graph.add(std::move(node));
}

}  // namespace frit::simplifier
