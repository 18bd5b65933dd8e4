#include <algorithm>

#include "compiler/passes/simplify_parts.h"

namespace frit::simplifier {
namespace {

// Up to this many parts, a concatenation keeps its nesting, in which fusion may find equal halves.
constexpr std::size_t kMaxNestedParts = 8;
// Up to this many constants, choosing among them is cheaper than a load.
constexpr std::int64_t kMaxSelectedConstants = 8;
// A broadcast constant is not spelt out past this many elements.
constexpr std::int64_t kMaxRepeats = 64;

bool joins_along(const Node* node, int axis) { return node->op == Op::concatenate && node->axes[0] == axis; }

// The parts, with each concatenation along the same axis replaced by its own. One that occurs twice is left whole, or
// repeated doubling would give exponentially many.
std::vector<const Node*> flattened(const Node& node) {
  std::unordered_map<const Node*, int> uses;
  for (const Node* part : node.operands) ++uses[part];
  const auto is_leaf = [&](const Node* part) { return !joins_along(part, node.axes[0]); };
  for (const Node* inner : reachable(node.operands, is_leaf)) {
    for (const Node* part : is_leaf(inner) ? std::span<const Node* const>() : inner->operands) ++uses[part];
  }
  std::vector<const Node*> parts;
  std::vector<const Node*> pending(node.operands.rbegin(), node.operands.rend());
  while (!pending.empty()) {
    const Node* part = pending.back();
    pending.pop_back();
    if (is_leaf(part) || uses[part] > 1) {
      parts.push_back(part);
    } else {
      pending.insert(pending.end(), part->operands.rbegin(), part->operands.rend());
    }
  }
  return parts;
}

// The node's elements in row-major order, if they are all constants.
std::optional<std::vector<Bits>> constant_elements(const Node* node);

std::optional<std::vector<Bits>> constant_concatenation(const Node& node) {
  std::vector<std::vector<Bits>> parts;
  for (const Node* part : node.operands) {
    std::optional<std::vector<Bits>> elements = constant_elements(part);
    if (!elements) return std::nullopt;
    parts.push_back(std::move(*elements));
  }
  const std::int64_t rows = product(std::span(node.shape).first(node.axes[0])).offset();
  std::vector<Bits> elements;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (const std::vector<Bits>& part : parts) {
      const std::int64_t length = std::ssize(part) / rows;
      elements.insert(elements.end(), part.begin() + row * length, part.begin() + (row + 1) * length);
    }
  }
  return elements;
}

std::optional<std::vector<Bits>> constant_elements(const Node* node) {
  const std::optional<std::int64_t> count = product(node->shape).as_int();
  if (!count) return std::nullopt;
  if (const std::optional<Bits> bits = constant_bits(node))
    return *count <= kMaxRepeats ? std::optional(std::vector(*count, *bits)) : std::nullopt;
  if (only_adds_axes(*node)) node = node->operands[0];
  if (node->op == Op::table) return *count <= kMaxRepeats * kMaxRepeats ? std::optional(node->elements) : std::nullopt;
  if (node->op == Op::concatenate && *count <= kMaxSelectedConstants) return constant_concatenation(*node);
  return std::nullopt;
}

}  // namespace

std::vector<bool> find_nested_concatenations(const Graph& graph) {
  std::vector<int> uses(graph.size());
  std::vector<bool> is_part(graph.size());
  for (const Result& result : graph.results) ++uses[result.value->id];
  for (const Node* node : graph.live_nodes()) {
    for (const Node* operand : node->operands) {
      const bool is_only_use = ++uses[operand->id] == 1;
      is_part[operand->id] = is_only_use && node->op == Op::concatenate && joins_along(operand, node->axes[0]);
    }
  }
  return is_part;
}

const Node* add_concatenate(Graph& graph, Node node) {
  if (std::vector<const Node*> parts = flattened(node); parts.size() > kMaxNestedParts) node.operands = parts;
  const Node* first = node.operands[0];
  std::erase_if(node.operands, [&](const Node* part) { return part->shape[node.axes[0]].as_int() == 0; });
  if (node.operands.size() <= 1) return node.operands.empty() ? first : node.operands[0];
  if (product(node.shape).as_int().value_or(0) > kMaxSelectedConstants) {
    if (std::optional<std::vector<Bits>> elements = constant_concatenation(node))
      return graph.add({.op = Op::table, .type = node.type, .shape = node.shape, .elements = std::move(*elements)});
  }
  return graph.add(std::move(node));
}

}  // namespace frit::simplifier
