#include <algorithm>

#include "compiler/passes/simplify_parts.h"

namespace frit::simplifier {
namespace {

// Whether the node gives the same bits for either zero, and for any NaN.
bool ignores_zero_sign(const Node& node) { return node.op == Op::top_k || op_info(node.op).gives_bool; }

// Whether the sign of a zero operand can change no more than the sign of a zero result.
bool confines_zero_sign(const Node& node) {
  switch (node.op) {
    case Op::cast: return is_float(node.type) && is_exact_cast(node);
    case Op::view:
    case Op::reshape:
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::maximum:
    case Op::minimum:
    case Op::reduce: return true;
    default: return false;
  }
}

}  // namespace

bool takes_top_values(const Node& node) {
  if (node.op != Op::view || node.operands.size() != 2 || node.operands[1]->op != Op::top_k) return false;
  const Node *source = node.operands[0], *indices = node.operands[1], *ranked = indices->operands[0];
  const bool is_widened = is_narrow_float(source->type) && ranked->type == f32 && is_exact_cast(*ranked);
  if (source != (is_widened ? ranked->operands[0] : ranked)) return false;
  for (int axis = 0; axis < source->rank(); ++axis) {
    const Subscript expected = axis == indices->axes[0] ? Subscript::by_operand(1) : Subscript::along(axis);
    if (node.subscripts[axis] != expected) return false;
  }
  return true;
}

Graph use_top_values(Graph graph) {
  const std::vector<const Node*> nodes = graph.live_nodes();
  std::vector<int> uses(graph.size());
  std::vector<bool> sign_shows(graph.size());
  for (const Result& result : graph.results) {
    ++uses[result.value->id];
    sign_shows[result.value->id] = true;
  }
  for (auto user = nodes.rbegin(); user != nodes.rend(); ++user) {
    const Node& node = **user;
    const bool shows = !ignores_zero_sign(node) && (sign_shows[node.id] || !confines_zero_sign(node));
    for (const Node* operand : node.operands) {
      ++uses[operand->id];
      if (shows) sign_shows[operand->id] = true;
    }
  }
  std::vector<bool> replace(graph.size());
  for (const Node* node : nodes) {
    replace[node->id] =
        takes_top_values(*node) && uses[node->operands[1]->id] == 1 && (!is_float(node->type) || !sign_shows[node->id]);
  }
  if (std::find(replace.begin(), replace.end(), true) == replace.end()) return graph;

  // Narrow values come out as f32. They can reach only views, reshapes and exact casts, which follow suit.
  return rewrite(graph, [&](Graph& into, Node node) {
    if (replace[node.id]) {
      Node values = *node.operands[1];
      values.op = Op::top_values;
      values.type = values.operands[0]->type;
      return into.add(std::move(values));
    }
    if (node.op == Op::cast) return into.cast(node.operands[0], node.type, node.rounding);
    if (node.op == Op::view || node.op == Op::reshape) node.type = node.operands[0]->type;
    return into.add(std::move(node));
  });
}

}  // namespace frit::simplifier
