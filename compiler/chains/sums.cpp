#include "compiler/chains/sums.h"

#include <algorithm>
#include <cmath>

#include "compiler/passes/constancy.h"
#include "compiler/passes/simplify_parts.h"

namespace frit::chains {
namespace {

class Factoriser {
 public:
  Factoriser(Graph& graph, const Node* terms, bool relaxed)
      : graph_(graph), last_(terms->rank() - 1), length_(terms->shape.back()), relaxed_(relaxed) {}

  Factored run(const Node* terms) {
    Factored result{without_factors(terms), pivot_};
    if (result.terms == nullptr || pivot_ == nullptr) return {terms};
    if (factor_ == nullptr) return result;
    result.factor = first_column(graph_, factor_);
    result.is_empty = mask_ != nullptr ? add_map(graph_, Op::bit_not, {graph_.reduce(Op::bit_or, mask_, {last_})})
                                       : graph_.full(result.factor->shape, equal(length_, 0), boolean);
    return result;
  }

 private:
  static bool is_late(const Node* value) { return !reductions_under(value).empty(); }
  bool is_of_row(const Node* value) const { return is_constant_over(value, last_, length_); }

  void multiply(Op op, const Node* factor) {
    const Node* so_far = factor_ != nullptr ? factor_ : graph_.full(factor->shape, Expr::real(1), f32);
    factor_ = add_map(graph_, op, {so_far, factor});
  }

  // Null if a reduction is in the way.
  const Node* without_factors(const Node* terms) {
    std::vector<const Node*> operands = terms->operands;
    if (terms->op == Op::exp && terms->type == f32) return relative_to_pivot(operands[0]);
    const bool is_selection = terms->op == Op::where && is_number(operands[2], 0) && !is_late(operands[0]);
    const bool is_rounding = terms->op == Op::cast && is_float(terms->type) && is_float(operands[0]->type) &&
                             (relaxed_ || simplifier::is_exact_cast(*terms));
    int inner = is_selection ? 1 : 0;
    if (terms->op == Op::multiply || terms->op == Op::divide) {
      if (terms->op == Op::multiply && (!is_late(operands[0]) || is_of_row(operands[0]))) inner = 1;
      const Node* other = operands[1 - inner];
      if (is_late(other)) {
        if (!relaxed_ || !is_of_row(other) || other->type != f32) return nullptr;
        multiply(terms->op, other);
        return without_factors(operands[inner]);
      }
    } else if (!is_selection && !is_rounding && terms->op != Op::negate) {
      return nullptr;
    }
    if (is_selection) mask_ = mask_ != nullptr ? graph_.map(Op::bit_and, {mask_, operands[0]}) : operands[0];
    operands[inner] = without_factors(operands[inner]);
    // The exponential is 0 already where a mask above it fails.
    if (is_selection && operands[inner] != nullptr && operands[inner]->op == Op::exp) return operands[inner];
    return operands[inner] == nullptr ? nullptr : add_map_like(graph_, terms, std::move(operands));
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
    const Node* shift = pivots;
    for (const Node* centre : centres) shift = add_map(graph_, Op::subtract, {shift, centre});
    if (centres != std::vector{pivots}) multiply(Op::multiply, add_map(graph_, Op::exp, {shift}));
    return relative_exponential(graph_, x, pivot_);
  }

  Graph& graph_;
  int last_;
  Expr length_;
  bool relaxed_;
  const Node* pivot_ = nullptr;
  const Node* factor_ = nullptr;
  const Node* mask_ = nullptr;
};

}  // namespace

std::vector<const Node*> reductions_under(const Node* value) {
  std::vector<const Node*> found = reachable({&value, 1}, [](const Node* node) { return is_collective(node); });
  std::erase_if(found, [](const Node* node) { return node->op != Op::reduce; });
  return found;
}

Factored factor_terms(Graph& graph, const Node* terms, bool relaxed) {
  return reductions_under(terms).empty() ? Factored{terms} : Factoriser(graph, terms, relaxed).run(terms);
}

const Node* relative_exponential(Graph& graph, const Node* x, const Node* pivot) {
  return graph.map(Op::exp, {graph.map(Op::subtract, {x, finite(graph, spread(graph, pivot, x->shape.back()))})});
}

const Node* with_factor(Graph& graph, const Node* sum, const Factored& factored) {
  if (factored.factor == nullptr) return sum;
  const auto like_sum = [&](const Node* rows) {
    return is_matmul(sum) ? spread(graph, rows, sum->shape.back()) : rows;
  };
  const Node* zeros = graph.full(factored.factor->shape, Expr::real(0), f32);
  const Node* factor = add_map(graph, Op::where, {factored.is_empty, zeros, factored.factor});
  return add_map(graph, Op::multiply, {sum, like_sum(graph.cast(factor, sum->type))});
}

}  // namespace frit::chains
