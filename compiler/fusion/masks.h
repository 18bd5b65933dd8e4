#pragma once

#include "compiler/fusion/writes.h"

namespace frit {

// What decides whether a write changes an element: a condition, or an index that may be out of range.
struct Mask {
  const Node* node;
  bool stores_where = true;    // of a condition
  std::optional<Expr> extent;  // of an index: the store happens where it is in range
};

// The write's masks that compare positions with data, as with a count on the device, and need no collective op.
std::vector<Mask> counted_masks(const Write& write, const Graph& graph);

}  // namespace frit
