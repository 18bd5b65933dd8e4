#pragma once

#include <functional>
#include <map>
#include <string>

#include "ir/graph.h"

// To materialise a value is to store it in the workspace, for a later kernel to load. In the graph, such a *temporary*
// is one more parameter, with a result that writes it and an input node that reads it.
namespace frit {

struct WorkGraph {
  Graph graph;
  std::map<int, std::string> temporaries;  // why each exists, by parameter

  // Temporaries that take no workspace, because an output holds their value anyway: that output, by parameter.
  std::map<int, int> homes;

  bool is_temporary(int parameter) const { return temporaries.contains(parameter); }
};

// Builds a new graph from an old one, node by node, with a rule that may materialise values.
class Rewriter {
 public:
  // The rule gets each live node with its operands already rewritten, and its old id.
  using Rule = std::function<const Node*(Rewriter& rewriter, Node node)>;
  static WorkGraph run(const WorkGraph& source, const Rule& rule);

  Graph& graph() { return *graph_; }
  // Returns the node that loads the value again.
  const Node* materialise(const Node* value, const std::string& reason);
  // Likewise, for a temporary of this shape that an indexed store of `value` fills.
  const Node* scatter(Shape shape, const Node* value, std::vector<Subscript> subscripts, const Node* index,
                      const std::string& reason);
  // Whether the node at hand is written to a temporary already. If so, its users can be made to load that one.
  bool has_temporary() const { return temporary_ >= 0; }
  const Node* materialise_again(const Node* value);
  // For a node that an output ends as: makes its users load that output.
  const Node* read_from_output(const Node* value, const std::string& reason);

 private:
  Graph* graph_ = nullptr;
  std::string name_;  // the user's, for the node at hand
  int temporary_ = -1;
  int output_ = -1;
  std::map<int, int> homes_;
  std::vector<Result> results_;
  std::map<int, std::string> temporaries_;
};

// Subscripts that follow each axis from its start.
std::vector<Subscript> whole_axes(int rank);

// The same reduction, over one axis into which its axes are merged: in their order, but with `fastest` last.
Node with_one_axis(Graph& graph, Node reduce, int fastest = -1);

// `axis` padded with `fill` and cut in two: `count` chunks, and the `length` elements of each. By default there are as
// few chunks as will do.
const Node* in_chunks(Graph& graph, const Node* source, int axis, const Expr& length, const Expr& fill,
                      std::optional<Expr> count = {});

}  // namespace frit
