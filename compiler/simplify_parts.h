#pragma once

#include <optional>

#include "ir/graph.h"

// The parts of simplify(). Each function that takes a node adds it, or something simpler with the same bits, to the
// graph. The node's operands are simple already.
namespace frit::simplifier {

const Node* add_scalar(Graph& graph, Node node);
const Node* add_map(Graph& graph, Node node, bool fast);
const Node* add_view(Graph& graph, Node node);
const Node* add_reshape(Graph& graph, Node node);
const Node* add_reduce(Graph& graph, Node node);
const Node* add_concatenate(Graph& graph, Node node);
const Node* add_matmul(Graph& graph, Node node);

// A view with no index tensors.
inline bool is_plain_view(const Node* node) { return node->op == Op::view && node->operands.size() == 1; }

// The plain view `view`, taken of another source.
const Node* view_again(Graph& graph, const Node& view, const Node* source);

// Whether the node is a cast that changes no value.
bool is_exact_cast(const Node& node);

// Whether the node is take_along(x, top_k(x)), with the top_k perhaps on the f32 copy of a narrow x.
bool takes_top_values(const Node& node);

// Turns such nodes into top_values where the difference cannot show.
Graph use_top_values(Graph graph);

}  // namespace frit::simplifier
