#include "codegen/lower/masked_tiles.h"

#include <algorithm>

#include "compiler/fusion/masks.h"

namespace frit {
namespace {

using namespace kir;

// A mask has at most one element for this many of the work's.
constexpr double kElementsPerMask = 8;

bool is_worth_testing(const Node* mask, const Stage& stage, double elements) {
  const auto is_followed = [&](const LayoutAxis::Part& part) {
    return mask->op != Op::view || is_gather(mask) ||
           std::ranges::count(mask->subscripts, part.place.axis, &Subscript::axis) > 0;
  };
  for (const LayoutAxis& axis : stage.layout) {
    if (axis.peel != 0 || (axis.is_loop() && std::ranges::any_of(axis.parts, is_followed))) return false;
  }
  return nominal_count(under_views(mask)->shape) * kElementsPerMask <= elements;
}

}  // namespace

void leave_if_masked_off(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter,
                         const std::function<std::vector<Point>(const Stage&)>& points_of_stage) {
  double elements = 0;
  for (const Stage& stage : schedule.stages) elements = std::max(elements, nominal_count(stage.domain()->shape));
  std::vector<std::pair<const Stage*, Mask>> found;
  for (const Stage& stage : schedule.stages) {
    for (const Write& write : stage.writes) {
      const std::vector<Mask> masks = counted_masks(write, context.graph);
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
