#include "compiler/shapes.h"

#include <algorithm>

namespace frit {
namespace {

constexpr int kNominalSize = 8192;

std::vector<int> proper_axes(const Shape& shape) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

// How many axes from the front of each list make the next group.
std::pair<std::size_t, std::size_t> next_group(const Shape& first, std::span<const int> a, const Shape& second,
                                               std::span<const int> b) {
  Expr left = 1;
  for (std::size_t i = 0; i + 1 < a.size(); ++i) {
    left = left * first[a[i]];
    Expr right = 1;
    for (std::size_t j = 0; j + 1 < b.size(); ++j) {
      right = right * second[b[j]];
      if (left == right) return {i + 1, j + 1};
    }
  }
  return {a.size(), b.size()};
}

}  // namespace

double nominal(const Expr& extent) {
  if (const auto fixed = extent.as_int()) return static_cast<double>(*fixed);
  if (extent.fn() == Fn::size) return kNominalSize;
  const Expr value = substitute(extent, [](const Expr&) { return Expr(kNominalSize); });
  return std::max(1.0, value.constant()->as_real());
}

double nominal_count(const Shape& shape) {
  double count = 1;
  for (const Expr& extent : shape) count *= nominal(extent);
  return count;
}

std::vector<AxisGroup> reshape_groups(const Shape& first, const Shape& second) {
  const std::vector<int> first_axes = proper_axes(first);
  const std::vector<int> second_axes = proper_axes(second);
  std::span<const int> a = first_axes;
  std::span<const int> b = second_axes;
  std::vector<AxisGroup> groups;
  while (!a.empty() || !b.empty()) {
    const auto [i, j] = next_group(first, a, second, b);
    groups.push_back({{a.begin(), a.begin() + static_cast<int>(i)}, {b.begin(), b.begin() + static_cast<int>(j)}});
    a = a.subspan(i);
    b = b.subspan(j);
  }
  return groups;
}

Shape extents_on(const Shape& shape, std::span<const int> axes) {
  Shape extents;
  for (int axis : axes) extents.push_back(shape[axis]);
  return extents;
}

Expr balanced(Fn fn, std::span<const Expr> values, const Expr& if_empty) {
  if (values.size() <= 1) return values.empty() ? if_empty : values[0];
  const std::size_t half = values.size() / 2;
  return apply(fn, {balanced(fn, values.first(half), if_empty), balanced(fn, values.subspan(half), if_empty)});
}

bool is_move(const Node* node) { return node->op == Op::reshape || (node->op == Op::view && !is_gather(node)); }

const Node* under_views(const Node* node) {
  while (is_move(node)) node = node->operands[0];
  return node;
}

bool needs_collective(std::span<const Node* const> roots) {
  return std::ranges::any_of(reachable(roots), [](const Node* node) { return is_collective(node); });
}

bool follows_whole(const Subscript& subscript, const Expr& extent, const Shape& walked) {
  return subscript.axis >= 0 && subscript.start == 0 && subscript.step == 1 && walked[subscript.axis] == extent;
}

}  // namespace frit
