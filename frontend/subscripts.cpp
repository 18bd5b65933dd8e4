#include "frontend/subscripts.h"

#include <algorithm>
#include <numeric>

#include "frontend/pointwise.h"
#include "frontend/shapes.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

// The elements that a slice takes along an axis.
struct Run {
  Expr start;
  std::int64_t step;
  Expr length;
};

// Whether a <= b follows from the bounds of quotients, as x // 2 <= x does for a size.
bool is_always_at_most(const Expr& a, const Expr& b) {
  constexpr std::int64_t kSmall = 1 << 16;  // so that nothing below wraps
  const Expr gap = b - a;
  Expr bound = gap.offset();  // at most scale * gap
  std::int64_t scale = 1;
  for (const auto& [weight, atom] : gap.terms()) {
    const bool is_quotient = atom.fn() == Fn::floor_divide;
    const Expr dividend = is_quotient ? atom.operands()[0] : atom;
    const std::int64_t divisor = is_quotient ? atom.operands()[1].as_int().value_or(0) : 1;
    if (!dividend.is_size() || divisor < 1 || divisor > kSmall / scale) return false;
    if (weight < -kSmall || weight > kSmall || gap.offset() < -kSmall || gap.offset() > kSmall) return false;
    bound = bound * divisor + scale * weight * (weight > 0 ? dividend - (divisor - 1) : dividend);
    scale *= divisor;
  }
  return bound.range().low > -scale;
}

// These follow the call at hand where there is one, which keeps sizes simple, and otherwise hold for every call.
Expr at_least(Context& context, const Expr& value, const Expr& low) {
  if (is_always_at_most(low, value)) return value;
  const std::optional<bool> holds = context.outcome(less_equal(low, value));
  return holds ? (*holds ? value : low) : maximum(value, low);
}

Expr at_most(Context& context, const Expr& value, const Expr& high) {
  if (is_always_at_most(value, high)) return value;
  const std::optional<bool> holds = context.outcome(less_equal(value, high));
  return holds ? (*holds ? value : high) : minimum(value, high);
}

Expr slice_bound(Context& context, const Value& bound, const Expr& extent, const Expr& lowest) {
  constexpr std::int64_t kFar = std::int64_t{1} << 60;  // past any axis, yet safe to add to
  Expr value = bound.as_integer("a slice's bound");
  if (const auto number = value.as_int()) value = std::clamp(*number, -kFar, kFar);
  const std::optional<bool> negative = context.outcome(less(value, 0));
  const auto from_end = [&] { return at_least(context, value + extent, lowest); };
  const auto from_start = [&] { return at_most(context, value, extent + lowest); };
  if (negative) return *negative ? from_end() : from_start();
  return apply(Fn::select, {less(value, 0), maximum(value + extent, lowest), minimum(value, extent + lowest)});
}

Run resolve_slice(Context& context, std::span<const Value> slice, const Expr& extent) {
  constexpr std::int64_t kLongestStep = std::int64_t{1} << 57;
  const std::int64_t step =
      slice[2].is<None>() ? 1 : std::clamp(context.constant(slice[2], "a slice's step"), -kLongestStep, kLongestStep);
  if (step == 0) fail("a slice's step cannot be 0");
  if (step == 1 && slice[0].is<None>() && slice[1].is<None>()) return {0, 1, extent};
  // Such as 1::2 needs no clamp, for its length comes to 0 on an axis that is too short.
  const auto phase = slice[0].is<Scalar>() ? slice[0].get<Scalar>()->expr.as_int() : std::nullopt;
  if (phase && *phase > 0 && *phase < step && slice[1].is<None>()) {
    return {*phase, step, floor_div(extent + (step - 1 - *phase), step)};
  }
  const Expr lowest = step > 0 ? 0 : -1;
  const Expr highest = extent + lowest;
  const Expr start =
      slice[0].is<None>() ? (step > 0 ? lowest : highest) : slice_bound(context, slice[0], extent, lowest);
  const Expr stop =
      slice[1].is<None>() ? (step > 0 ? highest : lowest) : slice_bound(context, slice[1], extent, lowest);
  // A slice with an open end cannot run backwards.
  Expr span = step > 0 ? stop - start : start - stop;
  if (!slice[0].is<None>() && !slice[1].is<None>()) span = at_least(context, span, 0);
  const Expr length = context.as_extent(ceil_div(span, std::abs(step)), "a slice's length");
  return {context.shape_env.simplify(start), length == 1 || length == 0 ? 1 : step, length};
}

// An integer subscript, counted from the front. A run-time scalar stays one.
Expr resolve_integer(Context& context, const Scalar& index, const Expr& extent, int axis) {
  const Expr& at = index.as_i64();
  constexpr std::string_view kMessage = "an integer subscript must be within its axis";
  if (at == INT64_MIN || !context.require(less(at, extent), kMessage) ||
      !context.require(less_equal(-extent, at), kMessage)) {
    fail("index {} is out of range for axis {}, of size {}", context.show(at), axis, context.show(extent));
  }
  if (const std::optional<bool> negative = context.shape_env.known(less(at, 0))) return *negative ? at + extent : at;
  return apply(Fn::select, {less(at, 0), at + extent, at});
}

void check_index_type(DType type) {
  if (type == boolean) fail("a bool cannot be a subscript, since no shape may depend on data; use where(mask, a, b)");
  if (is_float(type)) fail("an index must be an integer, not a float");
}

void check_index_list(const Value& list) {
  for (const Value& item : *list.items()) item.items() ? check_index_list(item) : check_index_type(item.element_type());
}

// The part of a tensor that a subscript names, in the terms of Graph::view and Graph::store.
struct Selection {
  Shape shape;
  std::vector<Subscript> subscripts;
  std::vector<const Node*> indices;
};

// One item for each axis of the base and for each new axis. An ellipsis stays as a mark after the slices that it
// stands for, since it parts index tensors even if it stands for none.
std::vector<Value> spell_out(Context& context, const Value& index, int rank) {
  const auto* sequence = index.get<Sequence>();
  const auto given = sequence && sequence->kind() == Sequence::Kind::tuple ? index.one_or_many() : std::span(&index, 1);
  const auto ellipses = std::count_if(given.begin(), given.end(), [](const Value& v) { return v.is<Ellipsis>(); });
  const auto new_axes = std::count_if(given.begin(), given.end(), [](const Value& v) { return v.is<None>(); });
  const auto used = std::ssize(given) - ellipses - new_axes;
  if (ellipses > 1) fail("a subscript can have only one '...'");
  if (used > rank) fail("too many subscripts: {} for a tensor of rank {}", used, rank);

  const Value whole = Sequence({None{}, None{}, None{}}, Sequence::Kind::slice);
  std::vector<Value> items;
  for (const Value& item : given) {
    if (item.is<Ellipsis>()) items.insert(items.end(), rank - used, whole);
    if (item.items()) check_index_list(item);
    items.push_back(item.items() ? Value(cast(context, item, i64)) : item);
  }
  if (ellipses == 0) items.insert(items.end(), rank - used, whole);
  return items;
}

// As in NumPy, the index tensors broadcast together. Their axes replace them if they and the integers are neighbours,
// and otherwise come first.
void place_indices(Context& context, std::span<const Value> items, Selection& selection) {
  const auto is_index = [](const Value& item) { return item.is_numeric(); };
  const auto first = std::find_if(items.begin(), items.end(), is_index);
  const bool are_neighbours = std::none_of(std::find_if_not(first, items.end(), is_index), items.end(), is_index);
  const auto before = std::count_if(items.begin(), first, [](const Value& item) { return !item.is<Ellipsis>(); });
  const int place = are_neighbours ? static_cast<int>(before) : 0;

  broadcast_together(context, selection.indices);
  const Shape common = selection.indices[0]->shape;
  selection.shape.insert(selection.shape.begin() + place, common.begin(), common.end());
  for (Subscript& subscript : selection.subscripts) {
    if (subscript.axis >= place) subscript.axis += static_cast<int>(common.size());
  }
  std::vector<Subscript> spread;
  spread.reserve(common.size());
  for (int axis = 0; axis < std::ssize(common); ++axis) spread.push_back(Subscript::along(place + axis));
  if (selection.shape.size() == common.size()) return;
  for (const Node*& index : selection.indices) index = context.graph.view(index, selection.shape, spread);
}

// `first_operand` is where the index tensors start among the node's operands.
Selection select(Context& context, const Tensor& base, const Value& index, int first_operand) {
  const std::vector<Value> items = spell_out(context, index, base.rank());
  Selection selection;
  for (const Value& item : items) {
    const int axis = static_cast<int>(selection.subscripts.size());
    if (item.is<None>()) {
      selection.shape.emplace_back(1);
    } else if (const auto* slice = item.get<Sequence>()) {
      const Run run = resolve_slice(context, slice->items(), base.shape()[axis]);
      selection.subscripts.push_back({static_cast<int>(selection.shape.size()), run.start, run.step});
      selection.shape.push_back(run.length);
    } else if (const auto* tensor = item.get<Tensor>()) {
      check_index_type(tensor->type);
      selection.subscripts.push_back(Subscript::by_operand(first_operand + static_cast<int>(selection.indices.size())));
      selection.indices.push_back(tensor->node);
    } else if (!item.is<Ellipsis>()) {
      check_index_type(item.element_type());
      selection.subscripts.push_back(
          Subscript::at(resolve_integer(context, *item.get<Scalar>(), base.shape()[axis], axis)));
    }
  }
  if (!selection.indices.empty()) place_indices(context, items, selection);
  context.check_shape(selection.shape);
  return selection;
}

bool is_whole(const Context& context, const Selection& selection, const Shape& shape) {
  if (selection.shape.size() != shape.size()) return false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (selection.subscripts[axis] != Subscript::along(axis) || !context.same(selection.shape[axis], shape[axis])) {
      return false;
    }
  }
  return true;
}

Value subscript_sequence(Context& context, const Sequence& sequence, const Value& index) {
  const std::vector<Value>& items = sequence.items();
  const auto count = std::ssize(items);
  const auto* slice = index.get<Sequence>();
  if (!slice || index.items()) {
    const std::int64_t at = context.constant(index, "a tuple's index");
    if (at < -count || at >= count) fail("index {} is out of range for a tuple of {}", at, count);
    return items[at < 0 ? at + count : at];
  }
  std::vector<Value> bounds = slice->items();
  for (Value& bound : bounds) {
    if (!bound.is<None>()) bound = Scalar{context.constant(bound, "a slice of a tuple")};
  }
  const Run run = resolve_slice(context, bounds, count);
  std::vector<Value> taken(*run.length.as_int());
  context.spend(taken.size());
  for (std::int64_t i = 0; i < std::ssize(taken); ++i) taken[i] = items[*run.start.as_int() + i * run.step];
  return Sequence(std::move(taken), sequence.kind());
}

}  // namespace

Value subscript(Context& context, const Value& base, const Value& index) {
  if (base.items()) return subscript_sequence(context, *base.get<Sequence>(), index);
  const auto* tensor = base.get<Tensor>();
  if (!tensor) fail("{} cannot take a subscript", base.describe());
  Selection part = select(context, *tensor, index, 1);
  if (is_whole(context, part, tensor->shape())) return Tensor{tensor->node, tensor->type};
  return Tensor{context.graph.view(tensor->node, std::move(part.shape), std::move(part.subscripts), part.indices),
                tensor->type};
}

Tensor store(Context& context, const Tensor& base, const Value& index, const Value& value) {
  Selection part = select(context, base, index, 2);
  Tensor rounded = to_stored(context, value, base.type);
  // NumPy lets the value have extra leading axes of size 1.
  while (rounded.rank() > std::ssize(part.shape) && context.looks_like_one(rounded.shape()[0])) {
    rounded = squeeze(context, rounded, {0});
  }
  if (is_whole(context, part, base.shape())) return {broadcast_to(context, rounded.node, part.shape), base.type};
  // The rest of a local value stays unrounded.
  const Node* node = broadcast_to(context, context.graph.cast(rounded.node, base.node->type), part.shape);
  return {context.graph.store(base.node, node, std::move(part.subscripts), part.indices), base.type};
}

Tensor take_along_axis(Context& context, const Tensor& x, const Tensor& indices, int axis) {
  check_index_type(indices.type);
  if (indices.rank() != x.rank()) {
    fail("the indices must have as many axes as the tensor, but their shapes are {} and {}",
         context.show(indices.shape()), context.show(x.shape()));
  }
  Shape source_shape = x.shape();
  source_shape[axis] = indices.shape()[axis];
  const Shape shape = broadcast_shapes(context, source_shape, indices.shape());
  source_shape = shape;
  source_shape[axis] = x.shape()[axis];
  const Node* source = broadcast_to(context, x.node, source_shape);
  return {context.graph.take_along(source, broadcast_to(context, indices.node, shape), axis), x.type};
}

}  // namespace frit::frontend
