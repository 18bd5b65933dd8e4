#pragma once

#include <set>

#include "compiler/tiling.h"

// A sum over the rows of something that row reductions make, such as the gradient of a norm's weight, would read its
// inputs a second time. Instead each block of the row kernel goes through many rows and keeps a running subtotal, and a
// small kernel adds those up.
namespace frit {

// The ids of the graph's reductions to do so, for a tiling that found no schedule. Empty if that would not help it.
std::set<int> choose_subtotalled(const Graph& graph, const Tiling& tiling);

// The subtotals of `reduce`, one for each block. There is a block for each multiprocessor of the GPU at hand.
const Node* add_subtotals(Graph& graph, const Node& reduce);

}  // namespace frit
