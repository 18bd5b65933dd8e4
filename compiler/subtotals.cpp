#include "compiler/subtotals.h"

#include <algorithm>

#include "compiler/product.h"
#include "compiler/rules.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

bool reduces_leading_axes(const Node* node) {
  return node->op == Op::reduce && node->axes.back() + 1 == std::ssize(node->axes);
}

bool needs(const Node* node, bool (*kind)(const Node*)) {
  const std::vector<const Node*> sources = reachable(node->operands);
  return std::any_of(sources.begin(), sources.end(), kind);
}

bool is_candidate(const Node* node) {
  return reduces_leading_axes(node) && nominal_count(node->shape) >= rules::kMinSubtotalledRow &&
         !needs(node, reduces_leading_axes) && !needs(node, is_product);
}

}  // namespace

std::set<int> choose_subtotalled(const Graph& graph, const Tiling& tiling) {
  const auto first = std::find_if(tiling.anchors.begin(), tiling.anchors.end(),
                                  [](const Node* node) { return is_candidate(node) && needs(node, is_anchor); });
  std::set<int> chosen;
  if (first == tiling.anchors.end()) return chosen;
  // Others of its shape, such as the gradient of a bias, can share the pass.
  for (const Node* node : graph.live_nodes()) {
    const bool is_alike = node->op == Op::reduce && node->axes == (*first)->axes &&
                          node->operands[0]->shape == (*first)->operands[0]->shape;
    if (is_alike && is_candidate(node)) chosen.insert(node->id);
  }
  return chosen;
}

const Node* add_subtotals(Graph& graph, const Node& reduce) {
  const Expr rows = product(extents_on(reduce.operands[0]->shape, reduce.axes));
  Node subtotals = reduce;
  subtotals.op = Op::subtotals;
  subtotals.shape.insert(subtotals.shape.begin(),
                         minimum(ceil_div(rows, rules::kMinSubtotalledRows), Expr::multiprocessors()));
  return graph.add(std::move(subtotals));
}

}  // namespace frit
