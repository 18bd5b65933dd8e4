#pragma once

#include <optional>
#include <unordered_map>

#include "compiler/region.h"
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

// Marks, by id, each concatenation that is only a part of another along the same axis. The outermost takes their parts
// over, so that a chain of n of them is flattened once and not n times.
std::vector<bool> find_nested_concatenations(const Graph& graph);

// Lets a view skip the stores that do not touch what it reads, as in a loop that updates one column at a time.
class StoreChains {
 public:
  // The view's source, or an earlier state of it in which the view finds the same elements.
  const Node* last_that_matters(const Node& view);

 private:
  // The stores of a chain lie side by side, the earliest first, so that a long one is quick to search.
  struct Chain {
    std::vector<const Node*> stores;
    std::vector<Region> regions;
  };
  struct Link {
    int chain;
    int position;
  };

  Link link_of(const Node* store);

  std::vector<Chain> chains_;
  std::unordered_map<const Node*, Link> links_;
};

// The bits of every element, if the node is a constant or a broadcast of one.
std::optional<Bits> constant_bits(const Node* node);

// A view with no index tensors.
inline bool is_plain_view(const Node* node) { return node->op == Op::view && node->operands.size() == 1; }

// Whether the node is a view that only adds or drops axes of size 1.
bool only_adds_axes(const Node& view);

// The plain view `view`, taken of another source.
const Node* view_again(Graph& graph, const Node& view, const Node* source);

// Whether the node is a cast that changes no value.
bool is_exact_cast(const Node& node);

// Whether the node is take_along(x, top_k(x)), with the top_k perhaps on the f32 copy of a narrow x.
bool takes_top_values(const Node& node);

// Turns such nodes into top_values where the difference cannot show.
Graph use_top_values(Graph graph);

}  // namespace frit::simplifier
