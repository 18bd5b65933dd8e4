#pragma once

#include <memory>

#include "ir/graph.h"

namespace frit {

// A *combiner* is the function by which a scan combines two neighbouring stretches. An element of the scan is a tuple
// of m *components*. The combiner is a graph of its own, of maps and scalars with no axes: its inputs 0 to m - 1 are
// the earlier stretch's components, the next m are the later one's, and it has m results.

using Nodes = std::vector<const Node*>;
using CombinerBody = std::function<Nodes(Graph& graph, const Nodes& earlier, const Nodes& later)>;

std::shared_ptr<const Graph> make_combiner(std::span<const DType> types, const CombinerBody& body);
// Of one component and one op, as in a running sum.
std::shared_ptr<const Graph> plain_combiner(Op op, DType type);
// Whether the combiner only adds its one component.
bool is_plain_sum(const Graph& combiner);

// The results of a function such as a combiner, applied element by element to arguments of one shape.
Nodes inline_function(Graph& graph, const Graph& function, std::span<const Node* const> arguments);

// One node for each component. The scan that is asked for ignores `component`.
Nodes scan_components(Graph& graph, const Node& scan);
Nodes add_scan(Graph& graph, std::shared_ptr<const Graph> combiner, Nodes operands, int axis, bool reverse = false);
// Whether the two are components of one scan.
bool are_one_scan(const Node& a, const Node& b);

}  // namespace frit
