#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/shape_env.h"

namespace frit {

// A store of a value to all or part of a parameter.
struct Write {
  int parameter;
  const Node* value;
  std::vector<Subscript> subscripts;  // as in a store node, but `index` counts in `indices`
  std::vector<const Node*> indices;
  std::vector<int> after;  // earlier writes that may touch the same elements
  // If set, the parameter gets this node, whose terms are `value`: each block stores one subtotal of them.
  const Node* subtotals = nullptr;

  // The values that it needs, all of one shape.
  std::vector<const Node*> sources() const;
  bool is_whole(const Graph& graph) const;
};

// What must be stored to produce the graph's results. An update of part of a tensor writes only that part.
std::vector<Write> list_writes(const Graph& graph, const ShapeEnv& shape_env);

inline bool is_scatter(const Node* node) { return node->op == Op::store && node->operands.size() > 2; }
inline bool is_gather(const Node* node) { return node->op == Op::view && node->operands.size() > 1; }

}  // namespace frit
