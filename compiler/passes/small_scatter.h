#pragma once

#include "compiler/guards.h"
#include "ir/graph.h"

// An indexed store of a few elements to each row, such as a mask of the chosen experts, is a few selections. Those fuse
// with what comes before and after, where a store would take the value through memory.
namespace frit {

// Whether the node is such a store, to a value that is not the caller's own memory.
bool is_small_scatter(const Graph& graph, const Node& node, Specialiser& specialiser);

const Node* scatter_by_selection(Graph& graph, const Node& store, const ShapeEnv& shape_env);

}  // namespace frit
