#include "ir/autodiff/cotangent.h"

#include <algorithm>
#include <unordered_map>

namespace frit::autodiff {
namespace {

bool is_negation(Formula mask, Formula other) {
  return mask && mask->op == Op::bit_not && mask->operands[0] == other.node();
}

Cotangent add(const Cotangent& a, const Cotangent& b) {
  if (a.mask.node() == b.mask.node()) return {a.value + b.value, a.mask, a.is_zeroed && b.is_zeroed};
  if (is_negation(a.mask, b.mask)) return {where(b.mask, b.value, a.value)};
  if (is_negation(b.mask, a.mask)) return {where(a.mask, a.value, b.value)};
  // One predicated addition, in place of a select and an addition.
  if (!a.mask && !b.is_zeroed) return {where(b.mask, a.value + b.value, a.value)};
  if (!b.mask && !a.is_zeroed) return add(b, a);
  const Formula first = a.settled();
  return {first + b.settled(), a.mask && b.mask ? a.mask | b.mask : Formula(), true};
}

}  // namespace

Cotangent Cotangent::only(Formula selected) const {
  const bool covers = !mask || mask.node() == selected.node() ||
                      (mask->op == Op::bit_or && std::ranges::count(mask->operands, selected.node()) > 0);
  return {value, covers ? selected : mask & selected};
}

Cotangent Cotangent::moved(const std::function<Formula(Formula)>& move) const {
  return {move(value), mask ? move(mask) : mask, is_zeroed};
}

Cotangent Cotangent::view(const Shape& shape, const std::vector<Subscript>& subscripts) const {
  return moved([&](Formula part) { return part.view(shape, subscripts); });
}

DType widest_type(std::span<const Cotangent> terms) {
  const auto is_double = [](const Cotangent& term) { return term.value->type == f64; };
  return std::any_of(terms.begin(), terms.end(), is_double) ? f64 : f32;
}

Cotangent sum(std::span<const Cotangent> terms) {
  const DType type = widest_type(terms);
  // Terms under one mask are added first, and so share one select.
  std::vector<Cotangent> groups;
  std::unordered_map<const Node*, std::size_t> by_mask;
  for (const Cotangent& term : terms) {
    const auto [group, is_new] = by_mask.try_emplace(term.mask.node(), groups.size());
    if (is_new) {
      groups.push_back(term.to(type));
    } else {
      groups[group->second] = add(groups[group->second], term.to(type));
    }
  }
  Cotangent total = groups[0];
  for (const Cotangent& group : std::span(groups).subspan(1)) total = add(total, group);
  return total;
}

Cotangent sum_over(const Cotangent& cotangent, const std::vector<int>& axes, const ShapeEnv& shape_env) {
  // An axis of size 1 is only dropped.
  Shape shape;
  std::vector<Subscript> subscripts;
  std::vector<int> summed;
  for (int axis = 0; axis < cotangent.value->rank(); ++axis) {
    const Expr& extent = cotangent.value->shape[axis];
    const bool is_listed = std::binary_search(axes.begin(), axes.end(), axis);
    if (is_listed && shape_env.simplify(extent) == 1) {
      subscripts.push_back(Subscript::at(0));
      continue;
    }
    if (is_listed) summed.push_back(static_cast<int>(shape.size()));
    subscripts.push_back(Subscript::along(static_cast<int>(shape.size())));
    shape.push_back(extent);
  }
  const Cotangent rest = cotangent.view(shape, subscripts);
  if (summed.empty()) return rest;
  return {rest.settled().reduce(Op::add, summed), rest.mask ? rest.mask.reduce(Op::bit_or, summed) : Formula(), true};
}

}  // namespace frit::autodiff
