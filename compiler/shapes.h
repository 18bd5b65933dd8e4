#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace frit {

// An extent's value with every unknown size taken to be large. Heuristics compare these, and never the sizes of the
// call at hand, so that they need no guard.
double nominal(const Expr& extent);
double nominal_count(const Shape& shape);

// Axes of two shapes that hold the same elements. A reshape mixes axes only within a group.
struct AxisGroup {
  std::vector<int> first;
  std::vector<int> second;
};

// The smallest groups that the extents' forms show. Axes of extent 1 are in none.
std::vector<AxisGroup> reshape_groups(const Shape& first, const Shape& second);

// The extents on `axes`.
Shape extents_on(const Shape& shape, std::span<const int> axes);

// `fn` of all the values, as a tree: a chain of hundreds would be too deep.
Expr balanced(Fn fn, std::span<const Expr> values, const Expr& if_empty);

// The value beneath any reshapes, and any views that have no index tensors.
const Node* under_views(const Node* node);
// Whether it is one of those that under_views() passes.
bool is_move(const Node* node);

// Whether a collective op is among the roots, or anywhere beneath them.
bool needs_collective(std::span<const Node* const> roots);

// Whether the subscript takes the whole of an axis, in order.
bool follows_whole(const Subscript& subscript, const Expr& extent, const Shape& walked);

}  // namespace frit
