#include "ir/graph.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace frit {
namespace {

Fingerprint content(const Node& node) {
  Fingerprint print;
  print.add(static_cast<int>(node.op)).add(static_cast<int>(node.type)).add(static_cast<int>(node.combine));
  print.add(node.parameter).add(node.value.fingerprint()).add(node.rounding.down ? 1 : 0);
  print.add(static_cast<int>(node.rounding.overflow)).add(static_cast<int>(node.rounding.underflow));
  if (node.relaxed) print.add(1);
  print.add(node.shape.size()).add(node.operands.size()).add(node.axes.size());
  for (const Expr& extent : node.shape) print.add(extent.fingerprint());
  for (const Node* operand : node.operands) print.add(operand->id);
  for (int axis : node.axes) print.add(axis);
  for (const Subscript& s : node.subscripts) print.add(s.axis).add(s.start.fingerprint()).add(s.step).add(s.index);
  for (Bits element : node.elements) print.add(element);
  if (node.combiner) print.add(node.combiner->fingerprint()).add(node.component).add(node.reverse ? 1 : 0);
  return print;
}

std::vector<Subscript> identity(int rank) {
  std::vector<Subscript> subscripts(rank);
  for (int axis = 0; axis < rank; ++axis) subscripts[axis].axis = axis;
  return subscripts;
}

}  // namespace

Expr identity_of(Op combine, DType type) {
  if (combine == Op::maximum) return is_float(type) ? Expr::real(-HUGE_VAL) : Expr(integer_min(type));
  if (combine == Op::minimum) return is_float(type) ? Expr::real(HUGE_VAL) : Expr(integer_max(type));
  return combine == Op::multiply || combine == Op::bit_and ? 1 : 0;
}

const Node* Graph::add(Node node) {
  auto [entry, is_new] = by_content_.try_emplace(content(node));
  if (is_new) {
    node.id = size();
    if (node.position.line == 0) node.position = position;
    entry->second = &nodes_.emplace_back(std::move(node));
    names_.emplace_back();
  }
  return entry->second;
}

const Node* Graph::input(int parameter) {
  const PlanParameter& source = parameters[parameter];
  const Node* node = add({.op = Op::input, .type = source.type, .shape = source.shape, .parameter = parameter});
  set_name(node, source.name);
  return node;
}

const Node* Graph::scalar(Expr value, DType type) {
  return add({.op = Op::scalar, .type = type, .value = std::move(value)});
}

const Node* Graph::iota(Expr extent, DType type) { return add({Op::iota, type, {std::move(extent)}}); }

const Node* Graph::map(Op op, std::vector<const Node*> operands) {
  const Node* last = operands.back();
  return add({op, op_info(op).gives_bool ? boolean : last->type, last->shape, std::move(operands)});
}

const Node* Graph::cast(const Node* value, DType type, Rounding rounding) {
  if (value->type == type && rounding == Rounding{}) return value;
  return add({.op = Op::cast, .type = type, .shape = value->shape, .operands = {value}, .rounding = rounding});
}

const Node* Graph::bitcast(const Node* value, DType type) {
  return value->type == type ? value : add({Op::bitcast, type, value->shape, {value}});
}

const Node* Graph::view(const Node* source, Shape shape, std::vector<Subscript> subscripts,
                        std::span<const Node* const> indices) {
  if (shape == source->shape && subscripts == identity(source->rank())) return source;
  Node node{Op::view, source->type, std::move(shape), {source}};
  node.operands.insert(node.operands.end(), indices.begin(), indices.end());
  node.subscripts = std::move(subscripts);
  return add(std::move(node));
}

const Node* Graph::reshape(const Node* source, Shape shape) {
  return shape == source->shape ? source : add({Op::reshape, source->type, std::move(shape), {source}});
}

const Node* Graph::concatenate(std::vector<const Node*> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Node node{.op = Op::concatenate, .type = parts[0]->type, .shape = parts[0]->shape, .axes = {axis}};
  node.shape[axis] = 0;
  for (const Node* part : parts) node.shape[axis] = node.shape[axis] + part->shape[axis];
  node.operands = std::move(parts);
  return add(std::move(node));
}

const Node* Graph::store(const Node* base, const Node* value, std::vector<Subscript> subscripts,
                         std::span<const Node* const> indices) {
  if (value->shape == base->shape && subscripts == identity(base->rank())) return value;
  Node node{Op::store, base->type, base->shape, {base, value}};
  node.operands.insert(node.operands.end(), indices.begin(), indices.end());
  node.subscripts = std::move(subscripts);
  return add(std::move(node));
}

const Node* Graph::accumulate(Op combine, const Node* base, const Node* value, std::vector<Subscript> subscripts,
                              std::span<const Node* const> indices) {
  Node node{Op::accumulate, base->type, base->shape, {base, value}};
  node.operands.insert(node.operands.end(), indices.begin(), indices.end());
  node.subscripts = std::move(subscripts);
  node.combine = combine;
  return add(std::move(node));
}

const Node* Graph::search(const Node* sorted, const Node* values, const Node* right, int axis) {
  return add(
      {.op = Op::search, .type = i32, .shape = values->shape, .operands = {sorted, values, right}, .axes = {axis}});
}

const Node* Graph::reduce(Op combine, const Node* source, std::vector<int> axes) {
  if (axes.empty()) return source;
  std::sort(axes.begin(), axes.end());
  Node node{.op = Op::reduce, .type = source->type, .operands = {source}, .axes = axes, .combine = combine};
  for (int axis = 0; axis < source->rank(); ++axis) {
    if (!std::binary_search(axes.begin(), axes.end(), axis)) node.shape.push_back(source->shape[axis]);
  }
  return add(std::move(node));
}

const Node* Graph::top_k(const Node* source, int axis, Expr k) {
  Node node{.op = Op::top_k, .type = i32, .shape = source->shape, .operands = {source}, .axes = {axis}};
  node.shape[axis] = std::move(k);
  return add(std::move(node));
}

const Node* Graph::matmul(const Node* a, const Node* b, DType type, bool relaxed) {
  Node node{.op = Op::matmul, .type = type, .shape = a->shape, .operands = {a, b}, .relaxed = relaxed};
  node.shape.back() = b->shape.back();
  return add(std::move(node));
}

const Node* Graph::full(Shape shape, Expr value, DType type) {
  return view(scalar(std::move(value), type), std::move(shape), {});
}

const Node* Graph::coordinate(Shape shape, int axis, DType type) {
  const Node* line = iota(shape[axis], type);
  return view(line, std::move(shape), {Subscript::along(axis)});
}

const Node* Graph::transpose(const Node* source, std::span<const int> order) {
  Shape shape;
  std::vector<Subscript> subscripts(order.size());
  for (int from : order) {
    subscripts[from].axis = static_cast<int>(shape.size());
    shape.push_back(source->shape[from]);
  }
  return view(source, std::move(shape), std::move(subscripts));
}

const Node* Graph::take_along(const Node* source, const Node* indices, int axis) {
  std::vector<Subscript> subscripts = identity(source->rank());
  subscripts[axis] = Subscript::by_operand(1);
  return view(source, indices->shape, std::move(subscripts), {&indices, 1});
}

void Graph::set_name(const Node* node, std::string_view name) {
  if (names_[node->id].empty()) names_[node->id] = name;
}

std::vector<std::string> Graph::parameter_names() const {
  std::vector<std::string> names;
  names.reserve(parameters.size());
  for (const PlanParameter& parameter : parameters) names.push_back(parameter.name);
  return names;
}

std::vector<const Node*> Graph::live_nodes() const {
  std::vector<const Node*> roots;
  roots.reserve(results.size());
  for (const Result& result : results) roots.push_back(result.value);
  return reachable(roots);
}

Fingerprint Graph::fingerprint() const {
  Fingerprint print;
  for (const Node& node : nodes_) print.add(content(node));
  for (const Result& result : results) print.add(result.value->id);
  return print;
}

std::vector<const Node*> reachable(std::span<const Node* const> roots, const std::function<bool(const Node*)>& stop) {
  std::vector<const Node*> found;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Node* node) {
    if (seen.insert(node).second) found.push_back(node);
  };
  for (const Node* root : roots) visit(root);
  for (std::size_t next = 0; next < found.size(); ++next) {
    if (stop && stop(found[next])) continue;
    for (const Node* operand : found[next]->operands) visit(operand);
  }
  std::sort(found.begin(), found.end(), [](const Node* a, const Node* b) { return a->id < b->id; });
  return found;
}

Graph rewrite(const Graph& source, const std::function<const Node*(Graph&, Node)>& rule) {
  Graph graph;
  graph.parameters = source.parameters;
  std::vector<const Node*> image(source.size());
  for (const Node* old : source.live_nodes()) {
    Node node = *old;
    for (const Node*& operand : node.operands) operand = image[operand->id];
    graph.position = old->position;
    image[old->id] = rule(graph, std::move(node));
    graph.set_name(image[old->id], source.name(old));
  }
  for (const Result& result : source.results) graph.results.push_back({result.parameter, image[result.value->id]});
  return graph;
}

}  // namespace frit
