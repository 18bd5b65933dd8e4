#pragma once

#include <string>

#include "ir/graph.h"

namespace frit {

// The live nodes, a line each. The text is for people, and is not stable.
std::string to_string(const Graph& graph);

// What that text calls each live node, such as "%3".
class NodeLabels {
 public:
  explicit NodeLabels(const Graph& graph);
  std::string operator()(const Node* node) const;

 private:
  std::vector<int> numbers_;  // by id
};

}  // namespace frit
