#pragma once

#include <span>

#include "ir/graph.h"
#include "plan/binding.h"

namespace frit {

// Runs the graph on host memory, one binding for each parameter. It defines what the IR means, and shares no code with
// the generator. All inputs are read before any result is written.
void evaluate(const Graph& graph, std::span<const Binding> bindings);

// One element of a map, from its operands' elements.
Bits evaluate_map(const Node& node, std::span<const Bits> operands);

}  // namespace frit
