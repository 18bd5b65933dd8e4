// Builds expressions in normal form.

#include <algorithm>
#include <numeric>

#include "symbolic/expr_node.h"

namespace frit {
namespace {

using Term = Expr::Term;
__extension__ using Wide = __int128;

// Past these a product is left unexpanded, so that squaring a scalar in a loop stays linear.
constexpr std::size_t kMaxTerms = 256;
constexpr std::size_t kMaxFactors = 24;

std::int64_t wrapping(Fn fn, std::int64_t a, std::int64_t b) {
  return apply(fn, Number::of_integer(a), Number::of_integer(b)).integer;
}

std::int64_t saturated(Wide value) { return static_cast<std::int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX)); }

std::int64_t bound_product(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  const bool unbounded = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
  return unbounded ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : saturated(Wide{a} * b);
}

Range range_product(Range a, Range b) {
  const auto [low, high] = std::minmax({bound_product(a.low, b.low), bound_product(a.low, b.high),
                                        bound_product(a.high, b.low), bound_product(a.high, b.high)});
  return {low, high};
}

Range range_sum(Range a, Range b) {
  return {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturated(Wide{a.low} + b.low),
          a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturated(Wide{a.high} + b.high)};
}

Range range_of(Fn fn, std::span<const Expr> operands) {
  const Range a = operands.front().range();
  const Range b = operands.back().range();
  switch (fn) {
    case Fn::less:
    case Fn::less_equal:
    case Fn::equal: return {0, 1};
    case Fn::bit_width: return {0, 64};
    case Fn::minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Fn::maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Fn::select: return {std::min(operands[1].range().low, b.low), std::max(operands[1].range().high, b.high)};
    case Fn::bit_and:
    case Fn::bit_or: return a.low >= 0 && b.low >= 0 && a.high <= 1 && b.high <= 1 ? Range{0, 1} : Range{};
    case Fn::floor_divide:
      if (b.low > 0 && b.low == b.high) {
        return {a.low == INT64_MIN ? a.low : wrapping(fn, a.low, b.low),
                a.high == INT64_MAX ? a.high : wrapping(fn, a.high, b.low)};
      }
      return a.low >= 0 && b.low >= 0 ? Range{0, a.high} : Range{};
    default: return {};
  }
}

// The function applied, with no rearranging.
Expr opaque(Fn fn, std::vector<Expr> operands) {
  const bool gives_integer = fn >= Fn::less && fn < Fn::to_real;
  const bool any_real = std::any_of(operands.begin(), operands.end(), std::mem_fn(&Expr::is_real));
  const bool is_real = fn == Fn::select ? operands[1].is_real() : !gives_integer && (any_real || fn >= Fn::to_real);
  const Range range = is_real ? Range{} : range_of(fn, operands);
  return ExprBuilder::make({.fn = fn, .operands = std::move(operands), .is_real = is_real, .range = range});
}

Expr monomial(std::vector<Expr> factors) {
  if (factors.size() <= 1) return factors.empty() ? 1 : factors[0];
  std::sort(factors.begin(), factors.end());
  Range range{1, 1};
  for (const Expr& factor : factors) range = range_product(range, factor.range());
  return ExprBuilder::make({.fn = Fn::multiply, .operands = std::move(factors), .range = range});
}

Expr plus_scaled(const Expr& a, std::int64_t weight, const Expr& b) {
  if (b == 0) return a;
  const Term parts[] = {{1, a}, {weight, b}};
  return sum(parts);
}

Expr scaled(std::int64_t weight, const Expr& value) { return weight == 1 ? value : plus_scaled(0, weight, value); }

bool may_wrap(const Expr& expr) {
  constexpr std::int64_t kLarge = std::int64_t{1} << 61;
  const Range range = expr.range();
  if (expr.offset() > kLarge || expr.offset() < -kLarge) return true;
  return ExprBuilder::node(expr).has_scalar && (range.low < -kLarge || range.high > kLarge);
}

// The term's value divided by the product of `factors`, if it holds them all.
std::optional<Expr> without_factors(const Expr& value, std::span<const Expr> factors) {
  if (factors.empty()) return value;
  std::vector<Expr> rest = value.factors();
  for (const Expr& factor : factors) {
    const auto found = std::find(rest.begin(), rest.end(), factor);
    if (found == rest.end()) return std::nullopt;
    rest.erase(found);
  }
  return monomial(std::move(rest));
}

// A divisor of the form weight * factors, with a positive weight.
struct Monomial {
  std::int64_t weight;
  std::vector<Expr> factors;
};

std::optional<Monomial> as_divisor(const Expr& expr) {
  if (may_wrap(expr)) return std::nullopt;
  const std::vector<Term> terms = expr.terms();
  if (terms.empty() && expr.offset() > 0) return Monomial{expr.offset(), {}};
  if (terms.size() != 1 || expr.offset() != 0 || terms[0].weight <= 0 || expr.range().low < 0) return std::nullopt;
  return Monomial{terms[0].weight, terms[0].value.factors()};
}

// `expr` as divisor * first + second, with all in `first` that is plainly a multiple.
std::pair<Expr, Expr> split_multiples(const Expr& expr, const Monomial& divisor) {
  std::vector<Term> multiples;
  std::vector<Term> rest;
  for (Term& term : expr.terms()) {
    std::optional<Expr> quotient;
    if (term.weight % divisor.weight == 0) quotient = without_factors(term.value, divisor.factors);
    quotient ? multiples.push_back({term.weight / divisor.weight, *quotient}) : rest.push_back(std::move(term));
  }
  const std::int64_t whole = divisor.factors.empty() ? wrapping(Fn::floor_divide, expr.offset(), divisor.weight) : 0;
  return {sum(multiples, whole), sum(rest, expr.offset() - whole * divisor.weight)};
}

// a // b, where no term of a is a multiple of b.
Expr divide_remainder(const Expr& a, const Expr& b, const Monomial& divisor) {
  if (a.range().low >= 0 && (a == 0 || a.range().high < b.range().low)) return 0;
  // (g * x + y) // (g * n) is x // n when 0 <= y < g.
  std::vector<Term> terms = a.terms();
  std::sort(terms.begin(), terms.end(),
            [](const Term& x, const Term& y) { return std::abs(x.weight) > std::abs(y.weight); });
  std::int64_t common = divisor.weight;
  for (const Term& term : terms) {
    common = std::gcd(common, term.weight);
    if (common == 1) break;
    const auto [large, small] = split_multiples(a, {common, {}});
    if (small.range().low >= 0 && small.range().high < common) {
      return floor_div(large, divisor.weight / common * monomial(divisor.factors));
    }
  }
  if (a.fn() == Fn::floor_divide && as_divisor(a.operands()[1])) return floor_div(a.operands()[0], a.operands()[1] * b);
  return opaque(Fn::floor_divide, {a, b});
}

Expr integer_floor_div(const Expr& a, const Expr& b) {
  if (b == 1) return a;
  const std::optional<Monomial> divisor = as_divisor(b);
  if (!divisor || may_wrap(a)) return opaque(Fn::floor_divide, {a, b});
  const auto [multiples, rest] = split_multiples(a, *divisor);
  return multiples + divide_remainder(rest, b, *divisor);
}

Expr integer_product(const Expr& a, const Expr& b) {
  if (const auto weight = a.as_int()) return scaled(*weight, b);
  if (const auto weight = b.as_int()) return scaled(*weight, a);
  const std::vector<Term> left = a.terms();
  const std::vector<Term> right = b.terms();
  if (left.size() * right.size() > kMaxTerms) return monomial({a, b});
  std::vector<Term> terms = {{a.offset(), b}, {b.offset(), a - a.offset()}};
  for (const Term& x : left) {
    for (const Term& y : right) {
      std::vector<Expr> factors = x.value.factors();
      for (Expr& factor : y.value.factors()) factors.push_back(std::move(factor));
      if (factors.size() > kMaxFactors) return monomial({a, b});
      terms.push_back({wrapping(Fn::multiply, x.weight, y.weight), monomial(std::move(factors))});
    }
  }
  return sum(terms);
}

// Fn::less or Fn::equal, with each term on the side where it is positive and common factors taken out. That makes
// 8 * i + 3 < 8 * n the same condition as i < n.
Expr integer_comparison(Fn fn, const Expr& a, const Expr& b) {
  if (a.range().high < b.range().low) return fn == Fn::less;
  if (a.range().low > b.range().high || (fn == Fn::less && a.range().low == b.range().high)) return 0;
  if (a == b) return fn == Fn::equal;
  if (may_wrap(a) || may_wrap(b)) return opaque(fn, {a, b});
  Expr gap = b - a;
  if (gap.range().low > 0) return fn == Fn::less;
  if (gap.range().high < (fn == Fn::less ? 1 : 0)) return 0;
  if (fn == Fn::equal && gap.terms()[0].weight > 0) gap = -gap;
  std::int64_t common = 0;
  for (const Term& term : gap.terms()) common = std::gcd(common, term.weight);
  if (fn == Fn::equal && gap.offset() % common != 0) return 0;
  std::vector<Term> sides[2];
  for (const Term& term : gap.terms()) sides[term.weight > 0].push_back({std::abs(term.weight) / common, term.value});
  return opaque(fn, {sum(sides[0]), sum(sides[1], -wrapping(Fn::floor_divide, -gap.offset(), common))});
}

bool is_condition(const Expr& expr) { return !expr.is_real() && expr.range().low >= 0 && expr.range().high <= 1; }

Expr apply_to_integers(Fn fn, const Expr& a, const Expr& b) {
  switch (fn) {
    case Fn::add: return plus_scaled(a, 1, b);
    case Fn::multiply: return integer_product(a, b);
    case Fn::floor_divide: return integer_floor_div(a, b);
    case Fn::modulo:
      if (b.range().low > 0) return a - b * floor_div(a, b);
      break;
    case Fn::less:
    case Fn::equal: return integer_comparison(fn, a, b);
    case Fn::less_equal:
      if (a.range().high <= b.range().low) return 1;
      if (!may_wrap(a) && !may_wrap(b)) return less(a, b + 1);
      break;
    case Fn::minimum:
    case Fn::maximum:
      if (less_equal(a, b) == 1) return fn == Fn::minimum ? a : b;
      if (less_equal(b, a) == 1) return fn == Fn::minimum ? b : a;
      if (b < a) return opaque(fn, {b, a});
      break;
    case Fn::bit_and:
    case Fn::bit_or:
      if (a == b) return a;
      if (is_condition(a) && is_condition(b) && (a.as_int() || b.as_int())) {
        const Expr neutral = fn == Fn::bit_and;
        return a == neutral ? b : b == neutral ? a : 1 - neutral;
      }
      break;
    default: break;
  }
  return opaque(fn, {a, b});
}

}  // namespace

Expr sum(std::span<const Term> parts, std::int64_t offset) {
  std::vector<Term> terms;
  for (const auto& [weight, value] : parts) {
    offset = wrapping(Fn::add, offset, wrapping(Fn::multiply, weight, value.offset()));
    for (Term& term : value.terms())
      terms.push_back({wrapping(Fn::multiply, weight, term.weight), std::move(term.value)});
  }
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.value < b.value; });
  Expr::Node node{.fn = Fn::add, .value = Number::of_integer(offset), .range = {offset, offset}};
  for (std::size_t next = 0; next < terms.size();) {
    const Expr& value = terms[next].value;
    std::int64_t weight = 0;
    while (next < terms.size() && terms[next].value == value) weight = wrapping(Fn::add, weight, terms[next++].weight);
    if (weight == 0) continue;
    node.operands.push_back(value);
    node.weights.push_back(weight);
    node.range = range_sum(node.range, range_product({weight, weight}, value.range()));
  }
  if (node.operands.empty()) return offset;
  if (node.operands.size() == 1 && node.weights[0] == 1 && offset == 0) return node.operands[0];
  return ExprBuilder::make(std::move(node));
}

Expr apply(Fn fn, std::vector<Expr> operands) {
  if (fn == Fn::multiply && operands.size() > 2) return product(operands);
  if (fn == Fn::select && operands[0].constant()) return operands[operands[0].constant()->is_true() ? 1 : 2];
  if (std::all_of(operands.begin(), operands.end(), [](const Expr& operand) { return operand.constant(); })) {
    operands.resize(3);
    return Expr(apply(fn, *operands[0].constant(), *operands[1].constant(), *operands[2].constant()));
  }
  const Expr& first = operands[0];
  if (fn == (first.is_real() ? Fn::to_real : Fn::to_integer)) return first;
  if (fn == Fn::negate && !first.is_real()) return scaled(-1, first);
  if (fn == Fn::abs && !first.is_real() && first.range().low >= 0) return first;
  if (operands.size() == 2 && !first.is_real() && !operands[1].is_real())
    return apply_to_integers(fn, first, operands[1]);
  return opaque(fn, std::move(operands));
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Fn::add, {a, b}); }
Expr operator-(const Expr& a) { return apply(Fn::negate, std::vector<Expr>{a}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Fn::multiply, {a, b}); }

Expr operator-(const Expr& a, const Expr& b) {
  // An integer 0 has no sign to flip, so it becomes real first.
  return a.is_real() || b.is_real() ? a + -apply(Fn::to_real, std::vector<Expr>{b}) : plus_scaled(a, -1, b);
}

Expr floor_div(const Expr& a, const Expr& b) { return apply(Fn::floor_divide, {a, b}); }
Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
Expr mod(const Expr& a, const Expr& b) { return apply(Fn::modulo, {a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return apply(Fn::minimum, {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return apply(Fn::maximum, {a, b}); }
Expr less(const Expr& a, const Expr& b) { return apply(Fn::less, {a, b}); }
Expr less_equal(const Expr& a, const Expr& b) { return apply(Fn::less_equal, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return apply(Fn::equal, {a, b}); }
Expr both(const Expr& a, const Expr& b) { return apply(Fn::bit_and, {a, b}); }
Expr either(const Expr& a, const Expr& b) { return apply(Fn::bit_or, {a, b}); }

Expr product(std::span<const Expr> values) {
  return std::accumulate(values.begin(), values.end(), Expr(1), std::multiplies<>());
}

Expr negation(const Expr& condition) {
  const std::span<const Expr> sides = condition.operands();
  if (condition.fn() == Fn::less && !sides[0].is_real() && !sides[1].is_real()) return less_equal(sides[1], sides[0]);
  if (condition.fn() == Fn::equal && sides[1] == 0 && is_condition(sides[0])) return sides[0];
  return equal(condition, 0);
}

std::optional<Expr> exact_div(const Expr& a, const Expr& b) {
  if (a == b) return 1;
  if (const std::optional<Monomial> divisor = as_divisor(b); divisor && !may_wrap(a)) {
    const auto [multiples, rest] = split_multiples(a, *divisor);
    if (rest == 0) return multiples;
  }
  return std::nullopt;
}

}  // namespace frit
