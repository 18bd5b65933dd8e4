#include "ir/shape_env.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "tests/harness/random.h"

namespace frit::testing {
namespace {

using Sizes = std::array<int, 3>;

Expr size(int axis) { return Expr::size(0, axis); }

std::int64_t value_at(const Expr& expr, const Sizes& sizes) {
  return substitute(expr, [&](const Expr& leaf) { return sizes[leaf.axis()]; }).as_int().value_or(INT64_MIN);
}

bool all_hold(const std::vector<Expr>& conditions, const Sizes& sizes) {
  return std::all_of(conditions.begin(), conditions.end(), [&](const Expr& c) { return value_at(c, sizes) == 1; });
}

std::vector<Sizes> all_sizes() {
  std::vector<Sizes> all;
  all.reserve(7 * 7 * 7);
  for (int n = 0; n < 7 * 7 * 7; ++n) all.push_back({n % 7, n / 7 % 7, n / 49});
  return all;
}

Expr random_condition(Random& random) {
  const auto term = [&] {
    const Expr x = size(random.below(3)), y = size(random.below(3));
    return random.among<Expr>(
        {x, x, x, x + 1, 2 * x, x + y, x * y, floor_div(x, 2), random.below(5), x - minimum(2, x), maximum(x - 1, 0)});
  };
  const Expr a = term(), b = term();
  const Expr one = random.among({equal(a, b), equal(a, b), less(a, b), equal(mod(a, 2), 0), equal(mod(a, 3), 0)});
  return random.below(5) == 0 ? both(one, random_condition(random)) : one;
}

TEST(ShapeEnv, RequirementsAdmitExactlyWhatWasAskedAndAllThatIsLearntFollows) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    ShapeEnv shape_env;
    shape_env.set_rank(0, 3);
    std::vector<Expr> asked, recorded;
    for (int i = 0; i < 3; ++i) {
      const Expr condition = random_condition(random);
      if (shape_env.require(condition, "")) asked.push_back(condition);
    }
    for (const Requirement& requirement : shape_env.requirements()) recorded.push_back(requirement.condition);
    const Expr question = random_condition(random), extent = size(0) * size(1) + size(2);
    const std::optional<bool> answer = shape_env.known(question);
    const Expr simple = shape_env.simplify(extent);
    for (const Sizes& sizes : all_sizes()) {
      const bool admitted = all_hold(asked, sizes);
      ASSERT_EQ(all_hold(recorded, sizes), admitted) << seed;
      if (!admitted) continue;
      ASSERT_EQ(value_at(simple, sizes), value_at(extent, sizes)) << seed;
      ASSERT_NE(answer, value_at(question, sizes) == 0) << seed;
    }
  }
}

TEST(ShapeEnv, EachPartOfAConjunctionIsSolved) {
  ShapeEnv shape_env;
  ASSERT_TRUE(shape_env.require(both(both(equal(size(0), 4), equal(size(1), 2 * size(0))), less(0, size(2))), ""));
  EXPECT_EQ(shape_env.simplify(size(1)), 8);
  EXPECT_EQ(shape_env.known(less(0, size(2))), true);
}

TEST(ShapeEnv, ATighterBoundReplacesTheOneBefore) {
  ShapeEnv shape_env;
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(shape_env.require(less(i, size(0)), ""));
  ASSERT_EQ(shape_env.requirements().size(), 1U);
  EXPECT_EQ(value_at(shape_env.requirements()[0].condition, {4}), 0);
  EXPECT_EQ(value_at(shape_env.requirements()[0].condition, {5}), 1);
  EXPECT_EQ(shape_env.known(less(1, size(0))), true);
}

TEST(ShapeEnv, AnExampleIsUsedOnlyInReturnForACondition) {
  ShapeEnv shape_env;
  shape_env.set_example(size(0), Number::of_integer(6));
  EXPECT_EQ(shape_env.known(less(size(0), 8)), std::nullopt);
  EXPECT_FALSE(shape_env.require(less(size(0), 3), ""));
  EXPECT_FALSE(shape_env.require_constant(size(1), ""));
  EXPECT_TRUE(shape_env.requirements().empty());

  EXPECT_EQ(shape_env.require_constant(size(0) + 1, "k").value_or(Number{}).integer, 7);
  EXPECT_EQ(shape_env.simplify(2 * size(0)), 12);
  ASSERT_EQ(shape_env.requirements().size(), 1U);
  EXPECT_EQ(value_at(shape_env.requirements()[0].condition, {5}), 0);
}

}  // namespace
}  // namespace frit::testing
