#include "ir/shape_env.h"

#include <algorithm>
#include <numeric>

namespace frit {
namespace {

// An atom of the form leaf // divisor, or a bare leaf with a divisor of 1.
struct Quotient {
  Expr leaf;
  std::int64_t divisor;
};

std::optional<Quotient> as_quotient(const Expr& atom) {
  if (atom.is_size()) return Quotient{atom, 1};
  if (atom.fn() != Fn::floor_divide || !atom.operands()[0].is_size()) return std::nullopt;
  const std::int64_t divisor = atom.operands()[1].as_int().value_or(0);
  return divisor > 0 ? std::optional(Quotient{atom.operands()[0], divisor}) : std::nullopt;
}

// Whether this is an integer comparison of sizes, which cannot wrap when it is rearranged.
bool compares_sizes(const Expr& condition, Fn fn) {
  if (condition.fn() != fn || condition.operands()[0].is_real() || condition.operands()[1].is_real()) return false;
  const std::vector<Expr> found = leaves(condition);
  return std::all_of(found.begin(), found.end(), [](const Expr& leaf) { return leaf.is_size(); });
}

Expr gap(const Expr& comparison) { return comparison.operands()[1] - comparison.operands()[0]; }

// Whether the two bound the same sizes from the same side, and the first does so more tightly.
bool is_tighter(const Expr& a, const Expr& b) {
  return compares_sizes(a, Fn::less) && compares_sizes(b, Fn::less) && (gap(b) - gap(a)).as_int().value_or(0) > 0;
}

}  // namespace

Expr ShapeEnv::simplify(const Expr& expr) const {
  if (definitions_.empty() && divisors_.empty()) return expr;
  return substitute(expr, [&](const Expr& leaf) {
    if (const auto found = definitions_.find(leaf); found != definitions_.end()) return simplify(found->second);
    const std::int64_t n = divisor(leaf);
    return n == 1 ? leaf : n * floor_div(leaf, n);
  });
}

std::optional<bool> ShapeEnv::known(const Expr& condition) const {
  const Expr simple = simplify(condition);
  if (simple.constant()) return simple.constant()->is_true();
  if (truths_.contains(simple)) return true;
  if (truths_.contains(negation(simple))) return false;
  if (!compares_sizes(simple, Fn::less)) return std::nullopt;
  for (const Expr& truth : truths_) {
    if (!compares_sizes(truth, Fn::less)) continue;
    if ((gap(simple) - gap(truth)).range().low >= 0) return true;
    if ((gap(simple) + gap(truth)).range().high <= 1) return false;
  }
  return std::nullopt;
}

std::optional<Number> ShapeEnv::example(const Expr& expr) const {
  return substitute(expr,
                    [&](const Expr& leaf) {
                      if (const auto found = examples_.find(leaf); found != examples_.end()) return Expr(found->second);
                      const auto defined = definitions_.find(leaf);
                      const std::optional<Number> value =
                          defined == definitions_.end() ? std::nullopt : example(defined->second);
                      return value ? Expr(*value) : leaf;
                    })
      .constant();
}

bool ShapeEnv::require(const Expr& condition, std::string message) {
  if (const std::optional<bool> outcome = known(condition)) return *outcome;
  const Expr simple = simplify(condition);
  if (const std::optional<Number> value = example(simple); value && !value->is_true()) return false;
  // A loop over x[:, i] asks for a larger size at each turn, and only the last need stays.
  if (!requirements_.empty() && is_tighter(simple, requirements_.back().condition)) {
    truths_.erase(requirements_.back().condition);
    requirements_.pop_back();
  }
  requirements_.push_back({simple, std::move(message)});
  assume_and_solve(simple);
  return true;
}

std::optional<Number> ShapeEnv::require_constant(const Expr& expr, const std::string& message) {
  const Expr simple = simplify(expr);
  const std::optional<Number> value = example(simple);
  if (!value) return std::nullopt;
  // Fixing the leaves, and not just the result, makes all else that is computed from them constant too.
  for (const Expr& leaf : leaves(simple)) {
    const Expr fixed(*example(leaf));
    Expr same = equal(leaf, fixed);
    if (leaf.is_real()) {
      const auto sign = [](const Expr& x) { return apply(Fn::copysign, {Expr::real(1), x}); };
      same = equal(fixed, fixed) == 1 ? both(same, equal(sign(leaf), sign(fixed))) : negation(equal(leaf, leaf));
    }
    requirements_.push_back({same, message});
    define(leaf, fixed);
  }
  return value;
}

std::optional<bool> ShapeEnv::require_outcome(const Expr& condition, const std::string& message) {
  if (const std::optional<bool> outcome = known(condition)) return outcome;
  const std::optional<Number> value = example(condition);
  if (!value || !require(value->is_true() ? condition : negation(condition), message)) return std::nullopt;
  return value->is_true();
}

bool ShapeEnv::require_size(const Expr& scalar, const std::string& message) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 56;
  const Expr size = Expr::scalar_size(scalar.parameter());
  if (const std::optional<Number> value = example(scalar)) {
    if (value->integer < 0 || value->integer > kLargest) return false;
    set_example(size, *value);
  }
  requirements_.push_back({both(less_equal(0, scalar), less_equal(size, kLargest)), message});
  define(scalar, size);
  return true;
}

void ShapeEnv::assume_multiple(const Expr& leaf, std::int64_t n) {
  divisors_[leaf] = std::lcm(divisor(leaf), n);
  refresh_truths();
}

bool ShapeEnv::has_leading_size(const Expr& extent) const {
  const std::vector<Expr> sizes = leaves(simplify(extent));
  return std::any_of(sizes.begin(), sizes.end(),
                     [&](const Expr& leaf) { return leaf.fn() == Fn::scalar || is_leading(leaf); });
}

bool ShapeEnv::has_token_count(const Expr& extent) const {
  const std::vector<Expr> sizes = leaves(simplify(extent));
  return std::any_of(sizes.begin(), sizes.end(), [&](const Expr& leaf) {
    return leaf.fn() == Fn::scalar || (is_leading(leaf) && leaf.axis() == 0);
  });
}

ShapeEnv ShapeEnv::forms_only() const {
  ShapeEnv copy;
  copy.definitions_ = definitions_;
  copy.divisors_ = divisors_;
  return copy;
}

int ShapeEnv::depth_from_row(const Expr& leaf) const {
  const auto rank = ranks_.find(leaf.parameter());
  return leaf.fn() != Fn::size || rank == ranks_.end() ? 0 : rank->second - 1 - leaf.axis();
}

std::int64_t ShapeEnv::divisor(const Expr& leaf) const {
  const auto found = divisors_.find(leaf);
  return found == divisors_.end() ? 1 : found->second;
}

void ShapeEnv::assume_and_solve(const Expr& condition) {
  truths_.insert(condition);
  if (compares_sizes(condition, Fn::equal)) solve_zero(gap(condition));
  if (condition.fn() != Fn::bit_and) return;
  // Two shapes are equal by such a condition.
  for (const Expr& part : condition.operands()) {
    if (const Expr simple = simplify(part); !simple.constant()) assume_and_solve(simple);
  }
}

void ShapeEnv::solve_zero(const Expr& difference) {
  const std::vector<Expr::Term> terms = difference.terms();
  std::optional<Quotient> solved;
  Expr solution;
  for (const auto& [weight, atom] : terms) {
    const std::optional<Quotient> whole = as_quotient(atom);
    if (!whole || whole->divisor != divisor(whole->leaf) || std::abs(weight) != 1) continue;
    const Expr rest = atom - weight * difference;  // what the atom equals
    const std::vector<Expr> others = leaves(rest);
    if (std::find(others.begin(), others.end(), whole->leaf) == others.end()) {
      // Of two equal sizes the more leading stays, so that a token count is never taken for a row length.
      const bool keeps_solved = solved && (solution.range().low >= 0) >= (rest.range().low >= 0) &&
                                (rest.range().low < 0 || depth_from_row(solved->leaf) < depth_from_row(whole->leaf));
      if (keeps_solved) continue;
      solved = whole;
      solution = whole->divisor * rest;
    } else if (rest.terms().size() == 1 && rest.offset() == 0) {
      // x == n * (x // n)
      const Expr::Term multiple = rest.terms()[0];
      const std::optional<Quotient> part = as_quotient(multiple.value);
      if (part && part->divisor == multiple.weight * whole->divisor) return assume_multiple(part->leaf, part->divisor);
    }
  }
  if (solved) return define(solved->leaf, solution);
  // A slice's length has a minimum or a maximum. If one side of that could never give 0, the other one holds.
  for (const auto& [weight, atom] : terms) {
    if (atom.fn() != Fn::minimum && atom.fn() != Fn::maximum) continue;
    for (int side = 0; side < 2; ++side) {
      if ((difference + weight * (atom.operands()[side] - atom)).as_int().value_or(0) != 0)
        return solve_zero(difference + weight * (atom.operands()[1 - side] - atom));
    }
  }
}

void ShapeEnv::define(const Expr& leaf, const Expr& value) {
  definitions_[leaf] = value;
  refresh_truths();
}

void ShapeEnv::refresh_truths() {
  std::set<Expr> truths;
  for (const Expr& truth : truths_) {
    if (Expr simple = simplify(truth); !simple.constant()) truths.insert(std::move(simple));
  }
  truths_ = std::move(truths);
}

}  // namespace frit
