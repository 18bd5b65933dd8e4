#pragma once

#include <unordered_map>

#include "ir/graph.h"

// What the files of this folder build a chain's nodes with. Each result is simplified, so that two ways to one value
// give one node.
namespace frit::chains {

// The view or reshape `move`, of another source.
const Node* moved_like(Graph& graph, Node move, const Node* source);
// The views and reshapes at the top of `value`, of another source.
const Node* rebased(Graph& graph, const Node* value, const Node* source);
// The axis of a move's source that comes through whole as this one.
std::optional<int> source_axis(const Node* move, int axis);
// The move that undoes `move`, of `value`, as it is. Null if it drops or repeats elements.
const Node* undone(Graph& graph, const Node* move, const Node* value);

// With this axis moved to the end, as it is.
const Node* with_axis_last(Graph& graph, const Node* value, int axis);
const Node* transposed(Graph& graph, const Node* matrices);
// Repeats each element along one more axis, at the end.
const Node* spread(Graph& graph, const Node* rows, const Expr& length);
// The reverse, for a value that is the same all along its last axis.
const Node* first_column(Graph& graph, const Node* value);

const Node* add_map(Graph& graph, Op op, std::vector<const Node*> operands);
const Node* add_map_like(Graph& graph, const Node* map, std::vector<const Node*> operands);
// The nearest finite value, and the least one for NaN.
const Node* finite(Graph& graph, const Node* value);
bool is_finite(const Node* value);  // it comes from that
bool is_number(const Node* value, double number);

// The maps that `roots` need up to the nearest other nodes, and those nodes.
std::vector<const Node*> maps_under(std::span<const Node* const> roots);

using Replacements = std::unordered_map<const Node*, const Node*>;

// Adds to `replaced` what becomes of each of `nodes`, which are in order, if it needs one that is there. `rule` gets
// such a node with its new operands.
void replace_in(std::span<const Node* const> nodes, Replacements& replaced,
                const std::function<const Node*(Node node)>& rule);

}  // namespace frit::chains
