#include "compiler/passes/split_reductions.h"

#include <algorithm>
#include <limits>

#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

// Builds nodes in two shapes: that of the chunks' terms, [..., chunks, length, ...], and that of their results.
class Chunks {
 public:
  Chunks(Graph& graph, const Node* reduce, const Split& how)
      : graph_(graph),
        reduce_(reduce),
        how_(how),
        axis_(reduce->axes.back() + 1 - static_cast<int>(reduce->axes.size())) {}

  const Node* terms(const Node* value, const Expr& fill) const {
    // A cast to f64 is put off, so that the chunks of its operand can serve other reductions too.
    if (value->type == f64 && simplifier::is_exact_cast(*value) && value->operands[0]->type == f32)
      return graph_.cast(terms(value->operands[0], fill), f64);
    Node whole = *reduce_;
    whole.operands = {value};
    return in_chunks(graph_, with_one_axis(graph_, whole, how_.dense_axis).operands[0], axis_, how_.length, fill,
                     how_.count == 0 ? std::nullopt : std::optional<Expr>(how_.count));
  }
  const Node* first_step(Op combine, const Node* terms) const { return graph_.reduce(combine, terms, {axis_ + 1}); }
  const Node* second_step(Op combine, const Node* results) const {
    return how_.count == 0 ? graph_.reduce(combine, results, {axis_})
                           : combined_by_maps(combine, results, 0, how_.count);
  }

  const Node* for_each_term(const Node* results, const Node* terms) const {
    std::vector<Subscript> subscripts(results->rank());
    for (int axis = 0; axis < results->rank(); ++axis) subscripts[axis].axis = axis + (axis > axis_ ? 1 : 0);
    return graph_.view(results, terms->shape, subscripts);
  }

  // Of a value that is the same for all terms of the whole reduction.
  const Node* for_each_chunk(const Node* value, const Node* results) const {
    std::vector<Subscript> subscripts(value->rank());
    for (int axis = 0, kept = 0; axis < value->rank(); ++axis) {
      if (std::ranges::binary_search(reduce_->axes, axis)) continue;
      subscripts[axis].axis = kept + (kept >= axis_ ? 1 : 0);
      ++kept;
    }
    return graph_.view(value, results->shape, subscripts);
  }

  // The last chunk has fewer than the others.
  const Node* count_terms(const Node* results) const {
    const auto full = [&](const Expr& value) { return graph_.full(results->shape, value, i64); };
    const Node* before = graph_.map(Op::multiply, {graph_.coordinate(results->shape, axis_, i64), full(how_.length)});
    const Expr all = product(extents_on(reduce_->operands[0]->shape, reduce_->axes));
    return graph_.cast(graph_.map(Op::minimum, {graph_.map(Op::subtract, {full(all), before}), full(how_.length)}),
                       results->type);
  }

 private:
  const Node* combined_by_maps(Op combine, const Node* results, int first, int count) const {
    if (count > 1)
      return graph_.map(combine, {combined_by_maps(combine, results, first, count / 2),
                                  combined_by_maps(combine, results, first + count / 2, count - count / 2)});
    std::vector<Subscript> subscripts(results->rank());
    for (int axis = 0; axis < results->rank(); ++axis)
      subscripts[axis] = axis == axis_ ? Subscript::at(first) : Subscript::along(axis - (axis > axis_ ? 1 : 0));
    return graph_.view(results, reduce_->shape, subscripts);
  }

  Graph& graph_;
  const Node* reduce_;
  const Split& how_;
  int axis_;
};

using Materialise = std::function<const Node*(const Node*)>;

const Node* less_centres(Graph& g, const Chunks& chunks, const RunningSum& sum, const Node* pivots) {
  for (const Node* centre : sum.centres) pivots = g.map(Op::subtract, {pivots, chunks.for_each_chunk(centre, pivots)});
  return pivots;
}

// Each of these two gives what each chunk adds to the sum.
const Node* exponentials(Graph& g, const Chunks& chunks, const RunningSum& sum, const Materialise& materialise) {
  const auto finite = [&](const Node* value) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    const Node* raised = g.map(Op::maximum, {value, g.full(value->shape, Expr::real(-kLargest), f32)});
    return g.map(Op::minimum, {raised, g.full(value->shape, Expr::real(kLargest), f32)});
  };
  const Node* x = chunks.terms(sum.x, identity_of(Op::maximum, f32));
  const Node* greatest = chunks.first_step(Op::maximum, x);
  const Node* terms = g.map(Op::exp, {g.map(Op::subtract, {x, chunks.for_each_term(finite(greatest), x)})});
  const Node* scale = g.map(Op::exp, {less_centres(g, chunks, sum, finite(materialise(greatest)))});
  return g.map(Op::multiply, {materialise(chunks.first_step(Op::add, terms)), scale});
}

const Node* squares(Graph& g, const Chunks& chunks, const RunningSum& sum, const Materialise& materialise) {
  const Node* x = chunks.terms(sum.x, identity_of(Op::add, f32));
  // The total must have bits to spare, since it is all that tells how far the pivot is from the chunk's true mean.
  const bool is_narrow = simplifier::is_exact_cast(*sum.x) && dtype_bits(sum.x->operands[0]->type) <= 16;
  const Node* totals = chunks.first_step(Op::add, g.cast(x, is_narrow ? f32 : f64));
  const Node* counts = chunks.count_terms(totals);
  const auto mean = [&](const Node* total) { return g.cast(g.map(Op::divide, {total, counts}), f32); };
  const Node* deviations = g.map(Op::subtract, {x, chunks.for_each_term(mean(totals), x)});
  const Node* counted = chunks.terms(g.full(sum.x->shape, 1, boolean), 0);
  const Node* terms =
      g.map(Op::where, {counted, g.map(Op::multiply, {deviations, deviations}), g.full(x->shape, Expr::real(0), f32)});

  totals = materialise(totals);
  const Node* pivots = mean(totals);
  const Node* offsets =
      g.cast(g.map(Op::fma, {g.map(Op::negate, {counts}), g.cast(pivots, totals->type), totals}), f32);
  const Node* shift = less_centres(g, chunks, sum, pivots);
  const Node* change = g.map(Op::fma, {g.cast(counts, f32), shift, g.map(Op::add, {offsets, offsets})});
  const Node* repaired = g.map(Op::fma, {shift, change, materialise(chunks.first_step(Op::add, terms))});
  return g.map(Op::maximum, {repaired, g.full(repaired->shape, Expr::real(0), f32)});
}

}  // namespace

const Node* ReductionSplitter::materialise_once(Rewriter& rewriter, const Node* partial) {
  const Node*& load = loads_[partial];
  return load = load != nullptr ? load : rewriter.materialise(partial, kSplitReduction);
}

const Node* ReductionSplitter::split(Rewriter& rewriter, const Node* reduce, const Split& how) {
  Graph& graph = rewriter.graph();
  const Chunks chunks(graph, reduce, how);
  const Materialise materialise = [&](const Node* partial) { return materialise_once(rewriter, partial); };
  std::optional<RunningSum> sum = find_running_sum(reduce);
  if (!sum || sum->mask != nullptr) {
    const Node* terms = chunks.terms(rewritten_[reduce->operands[0]->id], identity_of(reduce->combine, reduce->type));
    return chunks.second_step(reduce->combine, materialise(chunks.first_step(reduce->combine, terms)));
  }
  sum->x = rewritten_[sum->x->id];
  for (const Node*& centre : sum->centres) centre = rewritten_[centre->id];
  const auto part_of_each_chunk = sum->kind == RunningSum::Kind::exponentials ? exponentials : squares;
  return chunks.second_step(Op::add, part_of_each_chunk(graph, chunks, *sum, materialise));
}

}  // namespace frit
