// A chain with too few rows to fill the chip: blocks share each row's steps, and a later kernel merges their sums.

#include <algorithm>

#include "compiler/chains/chain.h"
#include "compiler/chains/nodes.h"

namespace frit {
namespace {

using namespace chains;

// Returns the node that loads the parts again.
const Node* materialise_parts(WorkGraph& work, const Chain::Pass& pass, const Node* sum, int parts) {
  Graph& graph = work.graph;
  Node share{Op::share, sum->type, sum->shape, {sum}};
  share.shape.insert(share.shape.begin(), parts);
  for (const Chain::Sum& other : pass.sums) share.operands.push_back(other.node);
  const int parameter = static_cast<int>(graph.parameters.size());
  graph.parameters.push_back({"parts", PlanParameter::Role::updated, share.type, share.shape});
  graph.results.push_back({parameter, graph.add(std::move(share))});
  work.temporaries[parameter] = "a long loop with few rows is shared among blocks, and finished later";
  return graph.input(parameter);
}

const Node* for_each_part(Graph& graph, const Node* merged, const Node* parts) {
  std::vector<Subscript> subscripts = whole_axes(merged->rank());
  for (Subscript& subscript : subscripts) ++subscript.axis;
  return graph.view(merged, parts->shape, std::move(subscripts));
}

}  // namespace

void share_steps(WorkGraph& work, const Chain& chain, int parts) {
  Graph& graph = work.graph;
  const std::size_t first_share = graph.results.size();
  const auto add = [&](Node node) { return graph.add(std::move(node)); };
  Replacements loaded, merged;
  for (const Chain::Sum& sum : chain.passes[0].sums) {
    const Node* terms = loaded[sum.node] = materialise_parts(work, chain.passes[0], sum.node, parts);
    if (sum.pivot != nullptr) {
      const Node* own = finite(graph, loaded.at(sum.pivot));
      const Node* greatest = for_each_part(graph, finite(graph, merged.at(sum.pivot)), own);
      const Node* scale = graph.map(Op::exp, {graph.map(Op::subtract, {own, greatest})});
      terms = graph.map(Op::multiply, {terms, is_matmul(sum.node) ? spread(graph, scale, terms->shape.back()) : scale});
    }
    merged[sum.node] = graph.reduce(sum.node->combine, terms, {0});
  }
  for (const Chain::Output& output : chain.outputs) {
    replace_in(reachable({&output.value, 1}, [&](const Node* node) { return merged.contains(node); }), merged, add);
    const Node* value = merged.at(output.value);
    for (const Node* move = output.placed; move != output.write.value; move = move->operands[0])
      value = undone(graph, move, value);
    Replacements written = {{output.write.value, value}};
    for (Result& result : std::span(graph.results).first(first_share)) {
      if (result.parameter != output.write.parameter) continue;
      replace_in(reachable({&result.value, 1}), written, add);
      result.value = written.at(result.value);
    }
  }
}

}  // namespace frit
