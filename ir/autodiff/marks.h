#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.h"

namespace frit::autodiff {

// A mark is a node that equals its operand, is never merged with another node, and says where its gradient goes.
//
// Equal nodes are one node, so after `a = 2*x; b = 2*x` only marks can tell a's gradient from b's. They also carry
// stop_gradient, and the library's own derivatives. None outlives the front end.
class Marks {
 public:
  struct Route {
    const Node* source = nullptr;  // has the mark's shape; none takes no gradient
    const Node* slope = nullptr;   // multiplies the gradient, if there is one
    std::optional<DType> rounded_to;
    bool keeps_mask = true;  // if it is rounded
  };

  const Node* add(Graph& graph, const Node* value, Route route);
  // Null for a node that is no mark.
  const Route* route(const Node* node) const;

  // The graph without them, in which equal nodes are one again.
  Graph erased_from(Graph graph) const;

 private:
  std::unordered_map<int, Route> routes_;  // by node id
};

}  // namespace frit::autodiff
