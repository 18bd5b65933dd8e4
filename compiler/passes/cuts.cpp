#include "compiler/passes/cuts.h"

#include <numeric>

#include "compiler/passes/chunks.h"
#include "compiler/passes/split_reductions.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

// The chunks of K become a batch.
const Node* split_matmul(Rewriter& rewriter, const Node& matmul, const Expr& length) {
  Graph& graph = rewriter.graph();
  const int axis = matmul.rank() - 2;
  std::vector<int> order(matmul.rank() + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order[axis + 1]);
  Node chunks = matmul;
  for (int i = 0; i < std::ssize(matmul.operands); ++i) {
    const Expr own = i < 2 ? length : floor_div(length, stretch_of(&matmul));
    const Node* operand = in_chunks(graph, matmul.operands[i], k_axis(&matmul, i % 2), own, 0);
    chunks.operands[i] = i % 2 == 0 ? graph.transpose(operand, order) : operand;
  }
  chunks.shape.insert(chunks.shape.begin() + axis, chunks.operands[0]->shape[axis]);
  const Node* partial = rewriter.materialise(
      graph.add(std::move(chunks)), "a deep product with few results is shared among blocks, and finished later");
  return graph.reduce(Op::add, partial, {axis});
}

const Node* partial_by_chunks(Graph& graph, const Node& partial) {
  const Node* terms = with_one_axis(graph, partial).operands[0];
  const Expr& count = partial.shape[0];
  const Expr length = ceil_div(terms->shape[0], maximum(count, 1));
  const Node* chunks = in_chunks(graph, terms, 0, length, identity_of(partial.combine, partial.type), count);
  return graph.reduce(partial.combine, chunks, {1});
}

}  // namespace

void Cuts::merge(Cuts other) {
  materialised.merge(other.materialised);
  read_from_output.merge(other.read_from_output);
  together.merge(other.together);
  split.merge(other.split);
  partial.merge(other.partial);
  chunked.merge(other.chunked);
}

const Node* add_partial_reduce(Graph& graph, const Node& reduce, const Expr& blocks) {
  Node partial = reduce;
  partial.op = Op::partial_reduce;
  partial.shape.insert(partial.shape.begin(), blocks);
  return graph.add(std::move(partial));
}

WorkGraph apply_cuts(const WorkGraph& source, const Cuts& cuts) {
  if (!cuts.chunked.empty()) return share_in_chunks(source, cuts.chunked);
  std::vector<const Node*> original(source.graph.size());
  for (const Node* node : source.graph.live_nodes()) original[node->id] = node;
  // Each node has two forms here: the one that is returned loads materialised row reductions, and `fused` computes
  // them. A materialised row reduction is built from the second, so that one kernel can make a row's maximum and its
  // sum. If that kernel does not fit, the next cut names the same nodes again, and their users then load them.
  std::vector<const Node*> fused(source.graph.size());
  std::vector<const Node*> rewritten(source.graph.size());
  ReductionSplitter splitter(rewritten);
  const auto cut = [&](Rewriter& rewriter, const Node& node) {
    Graph& graph = rewriter.graph();
    const Node*& own = fused[node.id];
    if (const auto blocks = cuts.partial.find(node.id); blocks != cuts.partial.end()) {
      const Node* partial = rewriter.materialise(add_partial_reduce(graph, node, blocks->second),
                                                 "each block has added up only its own rows");
      return own = graph.reduce(node.combine, partial, {0});
    }
    if (const auto split = cuts.split.find(node.id); split != cuts.split.end()) {
      if (node.op == Op::partial_reduce) return own = partial_by_chunks(graph, node);
      if (is_matmul(&node)) return own = split_matmul(rewriter, node, split->second.length);
      return own = splitter.split(rewriter, original[node.id], split->second);
    }
    const auto reason = cuts.materialised.find(node.id);
    const bool is_materialised = reason != cuts.materialised.end();
    if (is_materialised && rewriter.has_temporary()) return own = rewriter.materialise_again(graph.add(node));
    if (cuts.read_from_output.contains(node.id))
      return own = rewriter.read_from_output(graph.add(node), reason->second);
    const bool is_of_row =
        (is_collective(&node) && !is_matmul(&node) && nominal_count(node.shape) > 1) || cuts.together.contains(node.id);
    if (is_materialised && !is_of_row) return own = rewriter.materialise(graph.add(node), reason->second);
    Node local = node;
    for (std::size_t i = 0; i < local.operands.size(); ++i)
      local.operands[i] = fused[original[node.id]->operands[i]->id];
    own = graph.add(std::move(local));
    return is_materialised ? rewriter.materialise(own, reason->second) : graph.add(node);
  };
  return Rewriter::run(source,
                       [&](Rewriter& rewriter, const Node& node) { return rewritten[node.id] = cut(rewriter, node); });
}

}  // namespace frit
