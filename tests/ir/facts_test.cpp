#include "ir/facts.h"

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
    return random.among<Expr>({x, x, x, x + 1, 2 * x, x + y, x * y, floor_div(x, 2), random.below(5)});
  };
  const Expr a = term(), b = term();
  return random.among({equal(a, b), equal(a, b), less(a, b), equal(mod(a, 2), 0), equal(mod(a, 3), 0)});
}

TEST(Facts, RequirementsAdmitExactlyWhatWasAskedAndAllThatIsLearntFollows) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    Facts facts;
    facts.set_rank(0, 3);
    std::vector<Expr> asked, recorded;
    for (int i = 0; i < 3; ++i) {
      const Expr condition = random_condition(random);
      if (facts.require(condition, "")) asked.push_back(condition);
    }
    for (const Requirement& requirement : facts.requirements()) recorded.push_back(requirement.condition);
    const Expr question = random_condition(random), extent = size(0) * size(1) + size(2);
    const std::optional<bool> answer = facts.known(question);
    const Expr simple = facts.simplify(extent);
    for (const Sizes& sizes : all_sizes()) {
      const bool admitted = all_hold(asked, sizes);
      ASSERT_EQ(all_hold(recorded, sizes), admitted) << seed;
      if (!admitted) continue;
      ASSERT_EQ(value_at(simple, sizes), value_at(extent, sizes)) << seed;
      ASSERT_NE(answer, value_at(question, sizes) == 0) << seed;
    }
  }
}

TEST(Facts, ThePathsOfForksShareOutAllSizes) {
  std::vector<std::vector<Expr>> variants;
  for (std::optional path = std::vector<bool>{}; path;) {
    Facts facts;
    facts.set_path(*path);
    if (facts.choose_multiple(size(2), 4)) {
      EXPECT_TRUE(exact_div(facts.simplify(size(2)), 4));
      facts.choose(less(size(0), size(1)));
    }
    variants.push_back(facts.guards());
    path = facts.next_path();
  }
  EXPECT_EQ(variants.size(), 3U);
  for (const Sizes& sizes : all_sizes()) {
    ASSERT_EQ(
        std::count_if(variants.begin(), variants.end(), [&](const auto& guards) { return all_hold(guards, sizes); }),
        1);
  }
}

TEST(Facts, AnExampleIsUsedOnlyInReturnForACondition) {
  Facts facts;
  facts.set_example(size(0), Number::of_integer(6));
  EXPECT_EQ(facts.known(less(size(0), 8)), std::nullopt);
  EXPECT_FALSE(facts.require(less(size(0), 3), ""));
  facts.stop_preferring();
  EXPECT_FALSE(facts.prefer(less(size(1), 3)));
  EXPECT_FALSE(facts.require_constant(size(1), ""));
  EXPECT_TRUE(facts.guards().empty() && facts.requirements().empty());

  EXPECT_TRUE(facts.choose(less(size(0), 8)));
  EXPECT_TRUE(all_hold(facts.guards(), {7}));
  EXPECT_FALSE(all_hold(facts.guards(), {8}));
  EXPECT_EQ(facts.require_constant(size(0) + 1, "k").value_or(Number{}).integer, 7);
  EXPECT_EQ(facts.simplify(2 * size(0)), 12);
  ASSERT_EQ(facts.requirements().size(), 1U);
  EXPECT_EQ(value_at(facts.requirements()[0].condition, {5}), 0);
}

}  // namespace
}  // namespace frit::testing
