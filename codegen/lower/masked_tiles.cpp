#include "codegen/lower/masked_tiles.h"

#include <algorithm>

namespace frit {
namespace {

using namespace kir;

// A mask has at most one element for this many of the work's.
constexpr double kElementsPerMask = 8;

struct Mask {
  const Node* node;
  bool stores_where = true;    // of a condition
  std::optional<Expr> extent;  // of an index: the store happens where it is in range
};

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

bool is_worth_testing(const Node* mask, const Stage& stage, double elements) {
  const auto is_followed = [&](const LayoutAxis::Part& part) {
    return mask->op != Op::view || is_gather(mask) ||
           std::ranges::count(mask->subscripts, part.place.axis, &Subscript::axis) > 0;
  };
  for (const LayoutAxis& axis : stage.layout) {
    if (axis.peel != 0 || (axis.is_loop() && std::ranges::any_of(axis.parts, is_followed))) return false;
  }
  if (nominal_count(under_views(mask)->shape) * kElementsPerMask > elements) return false;
  const std::vector<const Node*> needed = reachable({&mask, 1});
  const auto has = [&](Op op) { return std::ranges::count(needed, op, &Node::op) > 0; };
  return has(Op::iota) && has(Op::input) && (has(Op::less) || has(Op::less_equal)) &&
         std::ranges::none_of(needed, [](const Node* node) { return is_collective(node); });
}

}  // namespace

void leave_if_masked_off(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter,
                         const std::function<std::vector<Point>(const Stage&)>& points_of_stage) {
  double elements = 0;
  for (const Stage& stage : schedule.stages) elements = std::max(elements, nominal_count(stage.domain()->shape));
  std::vector<std::pair<const Stage*, Mask>> found;
  for (const Stage& stage : schedule.stages) {
    for (const Write& write : stage.writes) {
      const std::vector<Mask> masks = masks_of(write, context.graph);
      const auto mask =
          std::ranges::find_if(masks, [&](const Mask& each) { return is_worth_testing(each.node, stage, elements); });
      if (mask == masks.end()) return;
      found.emplace_back(&stage, *mask);
    }
  }

  Term stores;
  std::set<std::tuple<Element, bool, std::optional<Expr>>> tested;
  for (const auto& [stage, mask] : found) {
    for (const Element& element : emitter.emit(mask.node, points_of_stage(*stage))) {
      if (!tested.emplace(element, mask.stores_where, mask.extent).second) continue;
      const Term test = mask.extent
                            ? infix(call("checked_index<i64>", {element.term(), index(*mask.extent)}), ">=", number(0))
                        : mask.stores_where ? element.term()
                                            : prefix("!", element.term());
      stores = stores ? infix(stores, "|", test) : test;
    }
  }
  if (!stores) return;
  // Threads that exchange values must leave together.
  if (schedule.tile_bits > kLaneBits) {
    stores = call("__syncthreads_or", {stores});
  } else if (schedule.tile_bits != 0) {
    stores = call("__any_sync", {symbol("~0u"), stores});
  }
  context.nest(If{prefix("!", stores)}, [&] { context.add(Return{}); });
  context.add(Fence{});
}

}  // namespace frit
