#include "compiler/places.h"

#include <algorithm>

#include "compiler/shapes.h"

namespace frit {
namespace {

PlaceStep across_reshape(const Shape& from, const Shape& to, const Place& place, const Expr& extent) {
  for (const AxisGroup& group : reshape_groups(from, to)) {
    const auto own = std::find(group.first.begin(), group.first.end(), place.axis);
    if (own == group.first.end()) continue;
    const Expr stride = place.stride * product(extents_on(from, {own + 1, group.first.end()}));
    for (auto axis = group.second.begin(); axis != group.second.end(); ++axis) {
      const std::optional<Expr> within = exact_div(stride, product(extents_on(to, {axis + 1, group.second.end()})));
      const std::optional<Expr> room = within ? exact_div(to[*axis], *within) : std::nullopt;
      if (!room || *room == 1) continue;
      if (exact_div(*room, extent)) return {Place{*axis, *within}};
      if (exact_div(extent, *room)) return {.split = room};
    }
  }
  return {};
}

// From the shape that subscripts walk to the one that they index, or back.
PlaceStep across_subscripts(const Node* node, const Shape& walked, const Place& place, const Expr& extent,
                            bool to_indexed) {
  const Shape& indexed = node->operands[0]->shape;
  for (int axis = 0; axis < std::ssize(indexed); ++axis) {
    const Subscript& subscript = node->subscripts[axis];
    if ((to_indexed ? subscript.axis : axis) != place.axis || subscript.axis < 0) continue;
    // A slice that starts and ends on whole periods of the iteration axis leaves it alone.
    const auto is_whole = [&](const Expr& length) { return exact_div(length, place.stride * extent).has_value(); };
    if (follows_whole(subscript, indexed[axis], walked) ||
        (subscript.step == 1 && is_whole(subscript.start) && is_whole(walked[subscript.axis]) &&
         is_whole(indexed[axis]))) {
      return {Place{to_indexed ? axis : subscript.axis, place.stride}};
    }
  }
  return {};
}

// A few equal parts, such as the halves of a rotary embedding, divide an axis as a reshape does.
PlaceStep across_concatenation(const Node* node, const Place& place, const Expr& extent) {
  if (place.axis != node->axes[0]) return {place};
  const Expr& length = node->operands[0]->shape[place.axis];
  const auto is_alike = [&](const Node* part) { return part->shape[place.axis] == length; };
  if (std::ssize(node->operands) > kMaxEqualParts || !exact_div(length, kEqualPartQuantum) ||
      !std::all_of(node->operands.begin(), node->operands.end(), is_alike)) {
    return {};
  }
  const std::optional<Expr> room = exact_div(length, place.stride);
  if (!room) return {};
  if (exact_div(*room, extent)) return {place};
  if (*room == 1) return {.picks_part = true};
  return exact_div(extent, *room) ? PlaceStep{.split = room, .picks_part = true} : PlaceStep{};
}

PlaceStep across_reduce(const Node* node, Place place, bool down) {
  for (int reduced : node->axes) {
    if (down && reduced <= place.axis) ++place.axis;
  }
  if (down) return {place};
  if (std::binary_search(node->axes.begin(), node->axes.end(), place.axis)) return {};
  place.axis -=
      static_cast<int>(std::lower_bound(node->axes.begin(), node->axes.end(), place.axis) - node->axes.begin());
  return {place};
}

}  // namespace

PlaceStep across(const Node* node, int operand, bool down, const Place& place, const Expr& extent) {
  const Shape& source = node->operands[operand]->shape;
  switch (node->op) {
    case Op::view: return operand > 0 ? PlaceStep{place} : across_subscripts(node, node->shape, place, extent, down);
    case Op::store: return operand == 0 ? PlaceStep{place} : across_subscripts(node, source, place, extent, !down);
    case Op::reshape: return across_reshape(down ? node->shape : source, down ? source : node->shape, place, extent);
    case Op::reduce: return across_reduce(node, place, down);
    case Op::concatenate: return across_concatenation(node, place, extent);
    case Op::search: return operand == 0 && place.axis == node->axes[0] ? PlaceStep{} : PlaceStep{place};
    case Op::histogram:
    case Op::cutoff:
    case Op::top_k:
    case Op::top_values: return place.axis == node->axes[0] ? PlaceStep{} : PlaceStep{place};
    case Op::share:
    case Op::matmul: return {};
    default: return {place};
  }
}

std::optional<Place> place_in_source(const Node* node, const Place& place, const Expr& extent) {
  return across(node, 0, true, place, extent).place;
}

}  // namespace frit
