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
  std::vector<int> after;  // earlier writes that it must wait for, since they may touch the same elements
  // If set, the parameter gets this partial reduction, whose terms are `value`: each block stores what it has added up.
  const Node* partial = nullptr;

  // The values that it needs, all of one shape.
  std::vector<const Node*> sources() const;
  bool is_whole(const Graph& graph) const;
};

// What must be stored to produce the graph's results. An update of part of a tensor writes only that part.
std::vector<Write> list_writes(const Graph& graph, const ShapeEnv& shape_env);

// The values that the writes need.
std::vector<const Node*> sources_of(std::span<const Write> writes);

}  // namespace frit
