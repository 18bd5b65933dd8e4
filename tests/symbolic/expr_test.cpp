#include "symbolic/expr.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/harness/random.h"

namespace frit::testing {
namespace {

__extension__ using Wide = __int128;

// An expression beside its value, worked out in plain arithmetic at one setting of the leaves.
struct Sample {
  Expr expr;
  std::int64_t value;
};

Wide python_quotient(Wide a, Wide b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

Sample combine(Random& random, const Sample& a, const Sample& b) {
  const Wide x = a.value, y = b.value;
  const auto sample = [](const Expr& expr, Wide value) { return Sample{expr, static_cast<std::int64_t>(value)}; };
  switch (random.below(14)) {
    case 0:
    case 1: return sample(a.expr + b.expr, x + y);
    case 2: return sample(a.expr - b.expr, x - y);
    case 3:
    case 4: return sample(a.expr * b.expr, x * y);
    case 5:
    case 6: return y == 0 ? a : sample(floor_div(a.expr, b.expr), python_quotient(x, y));
    case 7:
    case 8: return y == 0 ? a : sample(mod(a.expr, b.expr), x - y * python_quotient(x, y));
    case 9: return sample(minimum(a.expr, b.expr), std::min(x, y));
    case 10: return sample(maximum(a.expr, b.expr), std::max(x, y));
    case 11: return sample(less(a.expr, b.expr), x < y ? 1 : 0);
    case 12: return sample(less_equal(a.expr, b.expr), x <= y ? 1 : 0);
    default: return sample(equal(a.expr, b.expr), x == y ? 1 : 0);
  }
}

// The normal form takes it that sizes do not overflow, and that a size which divides is not 0. Scalars may wrap.
void check_random_expressions(std::uint64_t seed, bool huge_scalar) {
  Random random(seed);
  const std::array<Sample, 5> unknowns = {{
      {Expr::size(0, 0), random.between(0, 40)},
      {Expr::size(0, 1), random.between(0, 3)},
      {Expr::scalar(1, false), huge_scalar ? static_cast<std::int64_t>(random.bits()) : random.between(-20, 20)},
      {Expr::variable(0, {0, 31}, 0), random.between(0, 31)},
      {Expr::variable(1, {-3, 4}, 0), random.between(-3, 4)},
  }};
  const auto leaf_value = [&](const Expr& leaf) {
    return std::find_if(unknowns.begin(), unknowns.end(), [&](const Sample& s) { return s.expr == leaf; })->value;
  };
  std::vector<Sample> pool(unknowns.begin(), unknowns.end());
  for (int step = 0; step < 14; ++step) {
    const int constant = random.among({-3, -1, 0, 1, 2, 3, 4, 6, 8, 32});
    const Sample a = random.percent(50) ? pool.back() : random.among(pool);
    const Sample next = combine(random, a, random.percent(50) ? Sample{constant, constant} : random.among(pool));
    if (!huge_scalar && std::abs(next.value) > 1 << 24) continue;
    ASSERT_EQ(substitute(next.expr, leaf_value).as_int(), next.value) << seed << ": " << to_string(next.expr);
    pool.push_back(next);
    if (huge_scalar) continue;
    ASSERT_GE(next.value, next.expr.range().low) << seed << ": " << to_string(next.expr);
    ASSERT_LE(next.value, next.expr.range().high) << seed << ": " << to_string(next.expr);
    if (const std::optional<Expr> quotient = exact_div(next.expr, 4)) {
      ASSERT_EQ(substitute(*quotient * 4, leaf_value).as_int(), next.value) << seed << ": " << to_string(next.expr);
    }
  }
}

TEST(Expr, NormalFormKeepsTheValueAndItsRangeHoldsIt) {
  for (int seed = 0; seed < 6000 && !HasFailure(); ++seed) check_random_expressions(seed, false);
}

TEST(Expr, ScalarsWrap) {
  for (int seed = 0; seed < 3000 && !HasFailure(); ++seed) check_random_expressions(seed, true);
}

TEST(Expr, EqualPolynomialsHaveOneForm) {
  const Expr m = Expr::size(0, 0), n = Expr::size(0, 1), lane = Expr::variable(0, {0, 31}, 0);
  EXPECT_EQ((m + n) * (m - n), m * m - n * n);
  EXPECT_EQ(floor_div(n, 8) * 8 + mod(n, 8), n);
  EXPECT_EQ(floor_div(32 * m + lane, 32), m);
  EXPECT_EQ(mod(32 * m + lane, 32), lane);
  EXPECT_EQ(exact_div(6 * m * n, 2 * n), 3 * m);
  EXPECT_EQ(exact_div(6 * m + 1, 2), std::nullopt);
  EXPECT_NE(floor_div(n, 8) * 8, n);
}

TEST(Expr, RealsAreNotRearranged) {
  const Expr x = Expr::scalar(0, true);
  const auto at = [](const Expr& expr, double value) {
    return substitute(expr, [&](const Expr&) { return Expr::real(value); }).constant().value_or(Number{}).real;
  };
  EXPECT_EQ(at(x + Expr::real(1e16) - Expr::real(1e16) + Expr::real(2), 1), 2);
  EXPECT_TRUE(std::isnan(at(x * Expr::real(0), HUGE_VAL)));
  EXPECT_NE(Expr::real(0.0), Expr::real(-0.0));
}

}  // namespace
}  // namespace frit::testing
