#pragma once

#include "compiler/guards.h"
#include "ir/graph.h"

namespace frit {

// Integers in the order that a top-k gives to the values.
const Node* order_key(Graph& graph, const Node* source);

// Whether the node is a top-k of one element that is better as a reduction, which any schedule can do.
bool is_argmax_by_reduction(const Node& node, Guards& guards);
const Node* argmax_by_reduction(Graph& graph, const Node& node);

}  // namespace frit
