#include "compiler/chains/sums.h"

#include <algorithm>
#include <cmath>

#include "compiler/fusion/iteration_space.h"
#include "compiler/passes/constancy.h"
#include "compiler/passes/simplify_parts.h"

namespace frit::chains {
namespace {

// Whether a value of a chain needs a reduction, other than through another collective op.
bool is_late(const Node* value) {
  return std::ranges::count(reachable_within_stage({&value, 1}), Op::reduce, &Node::op) > 0;
}

class Factoriser {
 public:
  Factoriser(Graph& graph, const Node* terms, bool relaxed, bool is_weighted)
      : graph_(graph),
        last_(terms->rank() - 1),
        length_(terms->shape.back()),
        relaxed_(relaxed),
        is_weighted_(is_weighted) {}

  Factored run(const Node* terms) {
    const Node* rest = without_factors(terms);
    if (rest == nullptr) return {terms};
    if (factor_ == nullptr) return {rest, pivot_};
    zero_factor_where(graph_.full(terms->shape, equal(length_, 0), boolean));
    return {rest, pivot_, first_column(graph_, factor_)};
  }

 private:
  bool is_of_row(const Node* value) const { return is_constant_over(value, last_, length_); }

  void multiply(Op op, const Node* factor) {
    const Node* so_far = factor_ != nullptr ? factor_ : graph_.full(factor->shape, Expr::real(1), f32);
    factor_ = add_map(graph_, op, {so_far, factor});
  }

  // A sum of nothing is 0, though its factor is NaN.
  void zero_factor_where(const Node* is_empty) {
    factor_ = add_map(graph_, Op::where, {is_empty, graph_.full(factor_->shape, Expr::real(0), f32), factor_});
  }

  // Each of these gives null if a reduction is in the way.
  const Node* without_factors(const Node* terms) {
    const Node* first = terms->operands.empty() ? nullptr : terms->operands[0];
    switch (terms->op) {
      case Op::exp: return terms->type == f32 ? relative_to_pivot(first) : nullptr;
      case Op::negate: return with_inner(terms, 0);
      case Op::where: return is_number(terms->operands[2], 0) && !is_late(first) ? through_selection(terms) : nullptr;
      case Op::multiply: return through_factor(terms, !is_late(first) || is_of_row(first) ? 1 : 0);
      case Op::divide: return through_factor(terms, 0);
      case Op::cast: break;
      default: return nullptr;
    }
    if (simplifier::is_exact_cast(*terms)) return with_inner(terms, 0);
    if (!relaxed_ || (terms->type != bf16 && terms->type != f16 && terms->type != e4m3 && terms->type != e5m2))
      return nullptr;
    if (terms->type != bf16) short_range_ = short_range_ == f32 || terms->type != f16 ? terms->type : short_range_;
    return with_inner(terms, 0);
  }

  const Node* with_inner(const Node* map, int inner) {
    std::vector<const Node*> operands = map->operands;
    operands[inner] = without_factors(operands[inner]);
    return operands[inner] == nullptr ? nullptr : add_map_like(graph_, map, std::move(operands));
  }

  const Node* through_factor(const Node* terms, int inner) {
    const Node* other = terms->operands[1 - inner];
    is_weighted_ = true;
    if (!is_late(other) && short_range_ == f32) return with_inner(terms, inner);
    // A factor that stayed beneath a rounding could overflow without the others. Under an 8-bit one, it is there to
    // keep small terms.
    if (!relaxed_ || !is_of_row(other) || other->type != f32 || (!is_late(other) && short_range_ != f16))
      return nullptr;
    const Node* rest = without_factors(terms->operands[inner]);
    if (rest != nullptr) multiply(terms->op, other);
    return rest;
  }

  const Node* through_selection(const Node* terms) {
    const Node* own = terms->operands[0];
    const Node* mask = mask_ = mask_ != nullptr ? graph_.map(Op::bit_and, {mask_, own}) : own;
    const Node* rest = without_factors(terms->operands[1]);
    if (rest == nullptr) return nullptr;
    if (factor_ != nullptr)
      zero_factor_where(
          add_map(graph_, Op::bit_not, {spread(graph_, graph_.reduce(Op::bit_or, mask, {last_}), length_)}));
    // The exponential is 0 already where a mask above it fails.
    return rest->op == Op::exp ? rest : add_map_like(graph_, terms, {own, rest, terms->operands[2]});
  }

  const Node* relative_to_pivot(const Node* x) {
    std::vector<const Node*> centres;
    for (; x->op == Op::subtract && is_late(x) && is_of_row(x->operands[1]); x = x->operands[0])
      centres.insert(centres.begin(), x->operands[1]);
    if (centres.empty() || is_late(x)) return nullptr;
    // A hidden element must not be the pivot, since it may be far greater than all that count.
    if (mask_ != nullptr && (x->op != Op::where || x->operands[0] != mask_ || !is_number(x->operands[2], -HUGE_VAL)))
      x = graph_.map(Op::where, {mask_, x, graph_.full(x->shape, Expr::real(-HUGE_VAL), f32)});
    pivot_ = graph_.reduce(Op::maximum, x, {last_});
    const Node* pivots = finite(graph_, spread(graph_, pivot_, length_));
    // A weight can make a term count that is too small to show beside the pivot, though it showed beside the centre.
    const bool is_own_centre =
        centres.size() == 1 && (centres[0] == pivots || centres[0] == spread(graph_, pivot_, length_));
    if (is_weighted_ && !relaxed_ && !is_own_centre) return nullptr;
    const Node* shift = pivots;
    for (const Node* centre : centres) shift = add_map(graph_, Op::subtract, {shift, centre});
    if (centres != std::vector{pivots}) multiply(Op::multiply, add_map(graph_, Op::exp, {shift}));
    return relative_exponential(graph_, x, pivot_);
  }

  Graph& graph_;
  int last_;
  Expr length_;
  bool relaxed_;
  bool is_weighted_;
  DType short_range_ = f32;  // the type of a rounding above, if that has less range
  const Node* pivot_ = nullptr;
  const Node* factor_ = nullptr;
  const Node* mask_ = nullptr;
};

}  // namespace

Factored factor_terms(Graph& graph, const Node* terms, bool relaxed, bool is_weighted) {
  return is_late(terms) ? Factoriser(graph, terms, relaxed, is_weighted).run(terms) : Factored{terms};
}

const Node* relative_exponential(Graph& graph, const Node* x, const Node* pivot) {
  return graph.map(Op::exp, {graph.map(Op::subtract, {x, finite(graph, spread(graph, pivot, x->shape.back()))})});
}

const Node* with_factor(Graph& graph, const Node* sum, const Factored& factored) {
  if (factored.factor == nullptr) return sum;
  const Node* factor = is_matmul(sum) ? spread(graph, factored.factor, sum->shape.back()) : factored.factor;
  return add_map(graph, Op::multiply, {sum, factor});
}

}  // namespace frit::chains
