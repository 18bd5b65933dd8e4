#include "compiler/unique_indices.h"

#include <algorithm>

namespace frit {
namespace {

bool is_unique(const Node* index) {
  while (index->op == Op::reshape) index = index->operands[0];
  return index->op == Op::assume_unique;
}

}  // namespace

bool names_each_place_once(std::span<const Subscript> subscripts, std::span<const Node* const> indices,
                           const Shape& shape) {
  // The axes on which two elements that go to one place must agree.
  std::vector<bool> settled(shape.size());
  const auto settle = [&](const Subscript& subscript) {
    if (subscript.axis >= 0 && subscript.step != 0) settled[subscript.axis] = true;
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) settled[axis] = shape[axis] == 1;
  std::vector<int> ranked;
  for (const Subscript& subscript : subscripts) {
    settle(subscript);
    if (subscript.index < 0) continue;
    const Node* index = indices[subscript.index];
    if (is_unique(index)) return true;
    if (index->op == Op::top_k) ranked.push_back(index->axes[0]);
    if (index->op == Op::view && !is_gather(index) && is_unique(index->operands[0]))
      std::ranges::for_each(index->subscripts, settle);
  }
  // A top-k's indices differ only within a row.
  if (!ranked.empty()) settled[ranked[0]] = true;
  return std::ranges::count(settled, false) == 0;
}

}  // namespace frit
