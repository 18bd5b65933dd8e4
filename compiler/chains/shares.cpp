// A chain with too few rows to fill the chip: blocks share each row's steps, and a later kernel merges their sums.

#include <algorithm>

#include "compiler/chains/chain.h"
#include "compiler/chains/nodes.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

using namespace chains;

// That a part has at least, so that a short loop has few.
constexpr int kLeastPositions = 64;

// Returns the node that loads `most` parts. Those that are not needed are the sum of nothing.
const Node* materialise_parts(WorkGraph& work, const Chain& chain, const Node* sum, int most) {
  Graph& graph = work.graph;
  Node share{Op::share, sum->type, sum->shape, {sum}};
  share.shape.insert(share.shape.begin(), minimum(most, floor_div(chain.length(), kLeastPositions) + 1));
  for (const Chain::Sum& other : chain.passes[0].sums) share.operands.push_back(other.node);
  const int parameter = static_cast<int>(graph.parameters.size());
  graph.parameters.push_back({"parts", PlanParameter::Role::updated, share.type, share.shape});
  Shape padding = share.shape;
  padding[0] = most - padding[0];
  graph.results.push_back({parameter, graph.add(std::move(share))});
  work.temporaries[parameter] = "a long loop with few rows is shared among blocks, and finished later";
  return graph.concatenate(
      {graph.input(parameter), graph.full(padding, identity_of(sum->combine, sum->type), sum->type)}, 0);
}

const Node* for_each_part(Graph& graph, const Node* merged, const Node* parts) {
  std::vector<Subscript> subscripts = whole_axes(merged->rank());
  for (Subscript& subscript : subscripts) ++subscript.axis;
  return graph.view(merged, parts->shape, std::move(subscripts));
}

// The maps that make an output, of the merged sums. Each element merges its row's reductions for itself, so that all of
// them have one shape and fit one kernel.
class Merger {
 public:
  Merger(Graph& graph, const Chain::Pass& pass, const Replacements& parts)
      : graph_(graph), pass_(pass), parts_(parts) {}

  const Node* merged(const Node* value) {
    const Node* source = under_views(value);
    const auto is_sum = [&](const Node* node) { return parts_.contains(node); };
    if (known_.contains(value)) return known_.at(value);
    if (is_sum(source)) return total(*std::ranges::find(pass_.sums, source, &Chain::Sum::node), value->shape);
    if (std::ranges::none_of(reachable({&source, 1}), is_sum)) return value;
    Node map = *source;
    map.shape = value->shape;
    for (const Node*& operand : map.operands) operand = merged(rebased(graph_, value, operand));
    return known_[value] = graph_.add(std::move(map));
  }

 private:
  const Node* parts_of(const Node* sum, const Shape& shape) {
    return sum->rank() == std::ssize(shape) ? parts_.at(sum) : spread(graph_, parts_.at(sum), shape.back());
  }

  const Node* total(const Chain::Sum& sum, const Shape& shape) {
    const Node* terms = parts_of(sum.node, shape);
    if (sum.pivot != nullptr) {
      const Node* own = parts_of(sum.pivot, shape);
      const Node* greatest = for_each_part(graph_, finite(graph_, graph_.reduce(Op::maximum, own, {0})), own);
      const Node* shift = graph_.map(Op::subtract, {finite(graph_, own), greatest});
      terms = graph_.map(Op::multiply, {terms, graph_.map(Op::exp, {shift})});
    }
    return graph_.reduce(sum.node->combine, terms, {0});
  }

  Graph& graph_;
  const Chain::Pass& pass_;
  const Replacements& parts_;
  Replacements known_;
};

}  // namespace

void share_steps(WorkGraph& work, const Chain& chain, int parts) {
  Graph& graph = work.graph;
  const Chain::Pass& pass = chain.passes[0];
  const std::size_t first_share = graph.results.size();
  Replacements loaded;
  for (const Chain::Sum& sum : pass.sums) loaded[sum.node] = materialise_parts(work, chain, sum.node, parts);
  Merger merger(graph, pass, loaded);
  for (const Chain::Output& output : chain.outputs) {
    const Node* value = merger.merged(output.value);
    for (const Node* move = output.placed; move != output.write.value; move = move->operands[0])
      value = undone(graph, move, value);
    Replacements written = {{output.write.value, value}};
    for (Result& result : std::span(graph.results).first(first_share)) {
      if (result.parameter != output.write.parameter) continue;
      replace_in(reachable({&result.value, 1}), written, [&](Node node) { return graph.add(std::move(node)); });
      result.value = written.at(result.value);
    }
  }
}

}  // namespace frit
