#include "compiler/passes/chunks.h"

#include <numeric>

#include "compiler/passes/argmax.h"
#include "compiler/passes/chunked_values.h"
#include "compiler/passes/merges.h"
#include "compiler/shapes.h"
#include "ir/combiner.h"

namespace frit {
namespace {

const Node* like(Graph& g, const Node* other, const Expr& value) { return g.full(other->shape, value, other->type); }

const Node* flipped(Graph& g, const Node* node, int axis) {
  std::vector<Subscript> subscripts = whole_axes(node->rank());
  subscripts[axis] = {axis, node->shape[axis] - 1, -1};
  return g.view(node, node->shape, subscripts);
}

// For each chunk, the scan of the totals before it. The first chunk's means nothing.
Nodes totals_before(Rewriter& rewriter, const Node& scan, Nodes totals, const Chunking& chunks) {
  Graph& g = rewriter.graph();
  const int axis = scan.axes[0];
  const Node* chunk = g.coordinate(totals[0]->shape, axis, i32);
  const Node* previous = g.map(Op::subtract, {chunk, like(g, chunk, 1)});
  if (chunks.each_scans_totals) {
    Shape pairs = totals[0]->shape;
    pairs[axis + 1] = chunks.count;
    std::vector<Subscript> subscripts = whole_axes(totals[0]->rank());
    subscripts[axis].axis = axis + 1;
    subscripts[axis + 1] = Subscript::at(0);
    for (const Node*& total : totals) total = g.view(total, pairs, subscripts);
  }
  const int along = axis + (chunks.each_scans_totals ? 1 : 0);
  Nodes running = add_scan(g, scan.combiner, std::move(totals), along);
  for (const Node*& each : running)
    each = g.take_along(chunks.each_scans_totals ? each : rewriter.materialise(each, kSplitScan), previous, along);
  return running;
}

Nodes scan_in_chunks(Rewriter& rewriter, const Node& scan, const Chunking& chunks, ChunkedValues& chunked) {
  Graph& g = rewriter.graph();
  const int axis = scan.axes[0];
  Nodes operands;
  for (const Node* operand : scan.operands)
    operands.push_back(chunked.of(scan.reverse ? flipped(g, operand, axis) : operand, axis));
  const Nodes within = add_scan(g, scan.combiner, operands, axis + 1);
  const Shape& shape = within[0]->shape;

  // Counted from a chunk's end, only its last element is in range of the totals.
  Shape one_each = shape;
  one_each[axis + 1] = 1;
  std::vector<Subscript> subscripts = whole_axes(within[0]->rank());
  subscripts[axis + 1] = Subscript::by_operand(2);
  const Node* from_end = flipped(g, g.coordinate(shape, axis + 1, i64), axis + 1);
  Nodes totals;
  for (const Node* each : within) totals.push_back(rewriter.scatter(one_each, each, subscripts, from_end, kSplitScan));

  Nodes arguments = totals_before(rewriter, scan, std::move(totals), chunks);
  subscripts[axis + 1] = Subscript::at(0);
  for (const Node*& each : arguments) each = g.view(each, shape, subscripts);
  arguments.insert(arguments.end(), within.begin(), within.end());
  Nodes results = inline_function(g, *scan.combiner, arguments);
  const Node* chunk = g.coordinate(shape, axis, i32);
  const Node* is_first = g.map(Op::equal, {chunk, like(g, chunk, 0)});
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = chunked.joined(g.map(Op::where, {is_first, within[i], results[i]}), axis, scan.shape[axis]);
    if (scan.reverse) results[i] = flipped(g, results[i], axis);
  }
  return results;
}

const Node* histogram_in_chunks(Rewriter& rewriter, Node node, const Chunking& chunks) {
  Graph& g = rewriter.graph();
  const int axis = node.axes[0]++;
  for (const Node*& operand : node.operands) operand = in_chunks(g, operand, axis, chunks.length, 0, chunks.count);
  node.shape.insert(node.shape.begin() + axis, chunks.count);
  return g.reduce(Op::add, rewriter.materialise(g.add(std::move(node)), kSplitHistogram), {axis});
}

// The top k of each chunk as one row of values and one of indices. Equal values stay in the order of their indices, and
// padding comes last, so ties come out right.
std::pair<const Node*, const Node*> top_of_chunks(Rewriter& rewriter, const Node* source, int axis, const Expr& k,
                                                  const Chunking& chunks, const std::string& reason) {
  Graph& g = rewriter.graph();
  const Node* parts = in_chunks(g, source, axis, chunks.length, identity_of(Op::maximum, source->type), chunks.count);
  const Node* local = g.top_k(parts, axis + 1, k);
  const Node* first = g.map(Op::multiply, {g.coordinate(local->shape, axis, i32), like(g, local, chunks.length)});
  Shape flat = source->shape;
  flat[axis] = chunks.count * k;
  const Node* values = g.reshape(rewriter.materialise(g.take_along(parts, local, axis + 1), reason), flat);
  return {values, g.reshape(rewriter.materialise(g.map(Op::add, {first, local}), reason), flat)};
}

const Node* top_k_in_chunks(Rewriter& rewriter, const Node& node, const Chunking& chunks) {
  Graph& g = rewriter.graph();
  const int axis = node.axes[0];
  const auto [values, indices] = top_of_chunks(rewriter, node.operands[0], axis, node.shape[axis], chunks,
                                               "there are few long rows, so each chunk first gives its own top k");
  return g.take_along(indices, g.top_k(values, axis, node.shape[axis]), axis);
}

const Node* sort_in_chunks(Rewriter& rewriter, const Node& node, const Chunking& chunks) {
  Graph& g = rewriter.graph();
  const int last = node.rank() - 1;
  std::vector<int> order(node.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[node.axes[0]], order[last]);
  const Node* source = order_key(g, g.transpose(node.operands[0], order));
  const auto [keys, indices] = top_of_chunks(rewriter, source, last, chunks.length, chunks, kMergedSort);
  const Runs runs{keys, indices, chunks.length.offset()};
  const Expr& k = node.shape[node.axes[0]];
  return g.transpose(chunks.merges_by_search ? merge_by_search(rewriter, runs, k)
                                             : merge_by_sorting(rewriter, runs, source->shape[last], chunks.merges, k),
                     order);
}

}  // namespace

WorkGraph share_in_chunks(const WorkGraph& source, const std::map<int, Chunking>& by_node) {
  // The scans are all cut alike, so that one can follow another chunk by chunk.
  std::optional<ChunkedValues> chunked;
  std::vector<std::pair<Node, Nodes>> scans;
  WorkGraph result = Rewriter::run(source, [&](Rewriter& rewriter, Node node) {
    Graph& g = rewriter.graph();
    const auto found = by_node.find(node.id);
    if (found == by_node.end()) return g.add(std::move(node));
    const Chunking& chunks = found->second;
    if (node.op == Op::histogram) return histogram_in_chunks(rewriter, std::move(node), chunks);
    if (is_top_k(&node)) {
      const Node* indices = (chunks.merges > 0 ? sort_in_chunks : top_k_in_chunks)(rewriter, node, chunks);
      return node.op == Op::top_k ? indices : g.take_along(node.operands[0], indices, node.axes[0]);
    }
    for (const auto& [other, components] : scans) {
      if (are_one_scan(node, other)) return components[node.component];
    }
    if (!chunked || !chunked->is_cut_into(chunks.count, chunks.length)) chunked.emplace(g, chunks.count, chunks.length);
    return scans.emplace_back(node, scan_in_chunks(rewriter, node, chunks, *chunked)).second[node.component];
  });
  if (chunked) chunked->store_results_by_chunks(result.graph);
  return result;
}

}  // namespace frit
