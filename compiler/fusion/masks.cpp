#include "compiler/fusion/masks.h"

#include <algorithm>

namespace frit {
namespace {

// Whether the node is what the write's target holds already.
bool is_old(const Node* node, const Write& write, const Graph& graph) {
  if (node->op == Op::cast && node->type == f32 && is_narrow_float(node->operands[0]->type)) node = node->operands[0];
  const bool is_same_part = node->op == Op::view && !is_gather(node) && node->subscripts == write.subscripts;
  if (is_same_part) node = node->operands[0];
  return node->op == Op::input && node->parameter == write.parameter && (is_same_part || write.is_whole(graph));
}

std::vector<Mask> masks_of(const Write& write, const Graph& graph) {
  std::vector<Mask> masks;
  for (std::size_t axis = 0; axis < write.subscripts.size(); ++axis) {
    const int index = write.subscripts[axis].index;
    if (index >= 0) masks.push_back({write.indices[index], true, graph.parameters[write.parameter].shape[axis]});
  }
  const Node* value = write.value;
  if (value->op == Op::cast && value->rounding == Rounding{}) value = value->operands[0];
  if (value->op != Op::where) return masks;
  for (int side : {1, 2}) {
    if (is_old(value->operands[side], write, graph)) masks.push_back({value->operands[0], side == 2});
  }
  return masks;
}

bool is_counted(const Node* mask) {
  const std::vector<const Node*> needed = reachable({&mask, 1});
  const auto has = [&](Op op) { return std::ranges::count(needed, op, &Node::op) > 0; };
  return has(Op::iota) && has(Op::input) && (has(Op::less) || has(Op::less_equal)) &&
         std::ranges::none_of(needed, [](const Node* node) { return is_collective(node); });
}

}  // namespace

std::vector<Mask> counted_masks(const Write& write, const Graph& graph) {
  std::vector<Mask> masks = masks_of(write, graph);
  std::erase_if(masks, [](const Mask& mask) { return !is_counted(mask.node); });
  return masks;
}

}  // namespace frit
