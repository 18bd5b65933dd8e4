#include "compiler/passes/legalise.h"

#include <algorithm>

#include "compiler/passes/accumulate.h"
#include "compiler/passes/argmax.h"
#include "compiler/passes/scaled_products.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/small_scatter.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

// The narrowest tile of a matmul has 8 columns, and more than half of it should do work.
constexpr int kMaxThinColumns = 4;
constexpr int kLeastHeadSize = 16;

bool has_zero(const Shape& shape) { return std::ranges::find(shape, Expr(0)) != shape.end(); }

bool is_full(const Node& node) { return node.op == Op::view && node.operands[0]->op == Op::scalar; }

bool is_thin(const Node& matmul, const CompilerOptions& options, Guards& guards) {
  const auto is_wide = [](const Node* operand) { return dtype_bits(operand->type) > 16; };
  const bool is_one_wide_row =
      !options.batch_invariant && matmul.shape[matmul.rank() - 2] == 1 && std::ranges::any_of(matmul.operands, is_wide);
  // A batch's columns may be keys, and decoding should not take a new variant for each of its first few.
  const Expr& columns = matmul.shape.back();
  const bool counts_tokens = matmul.rank() > 2 && half_type(&matmul, true) &&
                             guards.shape_env().has_leading_size(columns) &&
                             guards.prefer(less_equal(kLeastHeadSize, depth_of(&matmul)));
  return matmul.operands[0]->shape.back() == 0 || is_one_wide_row ||
         (!counts_tokens && guards.prefer(less_equal(columns, kMaxThinColumns)));
}

const Node* as_sum_of_terms(Graph& graph, const Node& matmul) {
  const int k_axis = matmul.rank();
  Shape terms = matmul.shape;
  terms.push_back(matmul.operands[0]->shape.back());
  std::vector<const Node*> factors;
  for (int side = 0; side < 2; ++side) {
    std::vector<Subscript> subscripts(matmul.rank());
    for (int axis = 0; axis < matmul.rank(); ++axis) subscripts[axis].axis = axis;
    subscripts[matmul.rank() - 1 - side].axis = k_axis;
    factors.push_back(graph.view(graph.cast(matmul.operands[side], matmul.type), terms, subscripts));
  }
  return graph.reduce(Op::add, graph.map(Op::multiply, factors), {k_axis});
}

// With a sum for each column, one thread has all of a row's results, and so loads the row once.
const Node* as_sums_of_terms(Graph& graph, const Node& matmul, Specialiser& specialiser) {
  int columns = kMaxThinColumns;
  while (columns > 1 && !specialiser.to_value(matmul.shape.back(), columns)) --columns;
  if (columns == 1) return as_sum_of_terms(graph, matmul);
  const Node* weights = matmul.operands[1];
  std::vector<Subscript> subscripts(weights->rank());
  for (int axis = 0; axis < weights->rank(); ++axis) subscripts[axis].axis = axis;
  Shape shape = weights->shape;
  Node one = matmul;
  one.shape.back() = shape.back() = 1;
  std::vector<const Node*> sums;
  for (int column = 0; column < columns; ++column) {
    subscripts.back() = Subscript::at(column);
    one.operands[1] = graph.view(weights, shape, subscripts);
    sums.push_back(as_sum_of_terms(graph, one));
  }
  return graph.reshape(graph.concatenate(sums, matmul.rank() - 1), matmul.shape);
}

bool is_legal(const Graph& graph, const Node& node, const CompilerOptions& options, Specialiser& specialiser) {
  if (has_zero(node.shape)) return is_full(node) || node.op == Op::input;
  if (node.op == Op::reduce || node.op == Op::cutoff) return !has_zero(node.operands[0]->shape);
  if (node.op == Op::accumulate) return false;
  if (is_matmul(&node)) return node.operands.size() > 2 || !is_thin(node, options, specialiser.guards());
  return !is_argmax_by_reduction(node, specialiser.guards()) && !is_small_scatter(graph, node, specialiser);
}

const Node* made_legal(Rewriter& rewriter, const Node& node, Specialiser& specialiser) {
  Graph& graph = rewriter.graph();
  Guards& guards = specialiser.guards();
  if (has_zero(node.shape)) return graph.full(node.shape, 0, node.type);
  switch (node.op) {
    case Op::store: return scatter_by_selection(graph, node, guards.shape_env());
    case Op::matmul: return as_sums_of_terms(graph, node, specialiser);
    case Op::reduce: return graph.full(node.shape, identity_of(node.combine, node.type), node.type);
    case Op::cutoff: return graph.full(node.shape, -1, node.type);
    case Op::accumulate: return lower_accumulate(rewriter, node, guards);
    default: return argmax_by_reduction(graph, node);
  }
}

}  // namespace

// A rewrite leaves an illegal node only where it has made a sum, a plain store or a sort, so the loop ends.
WorkGraph legalise(WorkGraph source, const CompilerOptions& options, Guards& guards) {
  Specialiser specialiser(guards);
  while (true) {
    source.graph = simplify(source.graph, guards.shape_env(), options);
    const auto is_fine = [&](const Node* node) { return is_legal(source.graph, *node, options, specialiser); };
    if (std::ranges::all_of(source.graph.live_nodes(), is_fine)) {
      std::optional<WorkGraph> scaled = move_scales(source, options);
      if (!scaled) return source;
      source = std::move(*scaled);
      continue;
    }
    source = Rewriter::run(source, [&](Rewriter& rewriter, Node node) {
      Graph& graph = rewriter.graph();
      return is_legal(graph, node, options, specialiser) ? graph.add(std::move(node))
                                                         : made_legal(rewriter, node, specialiser);
    });
  }
}

}  // namespace frit
