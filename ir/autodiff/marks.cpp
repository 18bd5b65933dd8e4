#include "ir/autodiff/marks.h"

namespace frit::autodiff {

const Node* Marks::add(Graph& graph, const Node* value, Route route) {
  // A reshape that changes nothing, with a number of its own in a field that a reshape does not read.
  const Node* mark = graph.add({Op::reshape, value->type, value->shape, {value}, static_cast<int>(routes_.size())});
  routes_[mark->id] = route;
  return mark;
}

const Marks::Route* Marks::route(const Node* node) const {
  const auto found = routes_.find(node->id);
  return found == routes_.end() ? nullptr : &found->second;
}

Graph Marks::erased_from(Graph graph) const {
  if (routes_.empty()) return graph;
  return rewrite(graph, [&](Graph& into, Node node) {
    return routes_.contains(node.id) ? node.operands[0] : into.add(std::move(node));
  });
}

}  // namespace frit::autodiff
