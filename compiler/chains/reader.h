#pragma once

#include "compiler/chains/chain.h"
#include "compiler/chains/nodes.h"

namespace frit::chains {

// The pivot of each running sum.
using Pivots = std::unordered_map<const Node*, const Node*>;

// Writes the values again in the chain's own domain, however they were transposed and reshaped on their way. The result
// has the domain, the outputs and the scores' nodes. A `domain` that is not empty is a reshape of the one that it would
// have.
FoundChain read_chain(Graph& graph, std::span<const Write> writes, const ChainOptions& options, Pivots& pivots,
                      const Shape& domain);

// A value of the domain's shape that needs no collective op, with its views moved beneath the conditions that it is
// made of. Each of those is then a node of that shape, which may be taken to hold or to fail.
const Node* with_open_conditions(Graph& graph, const Node* value);

}  // namespace frit::chains
