#pragma once

#include <set>
#include <vector>

#include "ir/graph.h"
#include "ir/shape_env.h"

namespace frit {

// A store of a value to all or part of a parameter.
struct Write {
  // A view, a reshape or a concatenation, taken forwards.
  struct Move {
    Shape from;
    Shape to;
    std::vector<Subscript> subscripts;  // for each axis of `to`; none for a reshape
    std::vector<int> cropped;           // axes of `to` beyond which elements are dropped
  };

  int parameter;
  const Node* value;
  std::vector<Subscript> subscripts;  // as in a store node, but `index` counts in `indices`
  std::vector<const Node*> indices;
  std::vector<int> after;  // earlier writes that it must wait for, since they may touch the same elements
  // If set, the parameter gets this partial reduction, whose terms are `value`: each block stores what it has added up.
  const Node* partial = nullptr;
  bool is_atomic = false;  // of a partial one: the blocks all fold theirs into the parameter's one element
  // If there are any, these take each element to its place, and there are no subscripts: see moved_writes.h.
  std::vector<Move> moves;

  // The values that it needs, all of one shape.
  std::vector<const Node*> sources() const;
  bool is_whole(const Graph& graph) const;
};

// What must be stored to produce the graph's results. An update of part of a tensor writes only that part. The
// parameters in `direct` get direct_writes().
std::vector<Write> list_writes(Graph& graph, const ShapeEnv& shape_env, const std::set<int>& direct = {});

// Moved or atomic writes that do the same as a write of a whole tensor, with no need of a later kernel; or none.
// `graph` may gain nodes for them.
std::vector<Write> direct_writes(Graph& graph, const Write& whole);

// The values that the writes need.
std::vector<const Node*> sources_of(std::span<const Write> writes);

}  // namespace frit
