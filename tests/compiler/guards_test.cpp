#include "compiler/guards.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace frit::testing {
namespace {

Expr size(int axis) { return Expr::size(0, axis); }

bool all_hold(const std::vector<Expr>& conditions, const std::array<int, 3>& sizes) {
  return std::ranges::all_of(conditions, [&](const Expr& condition) {
    return substitute(condition, [&](const Expr& leaf) { return sizes[leaf.axis()]; }) == 1;
  });
}

TEST(Guards, ThePathsOfForksShareOutAllSizes) {
  std::vector<std::vector<Expr>> variants;
  for (std::optional path = ForkPath{}; path;) {
    Guards guards({}, *path);
    if (Specialiser(guards).to_multiple(size(2), 4)) {
      EXPECT_TRUE(exact_div(guards.shape_env().simplify(size(2)), 4));
      guards.choose(less(size(0), size(1)));
    }
    variants.push_back(guards.conditions());
    path = guards.next_path();
  }
  EXPECT_EQ(variants.size(), 3U);
  for (int n = 0; n < 7 * 7 * 7; ++n) {
    const auto admits = [&](const std::vector<Expr>& conditions) {
      return all_hold(conditions, {n % 7, n / 7 % 7, n / 49});
    };
    ASSERT_EQ(std::ranges::count_if(variants, admits), 1);
  }
}

TEST(Guards, AnExampleIsUsedOnlyInReturnForAGuard) {
  ShapeEnv shape_env;
  shape_env.set_example(size(0), Number::of_integer(6));
  Guards guards(shape_env, {}, false);
  EXPECT_FALSE(guards.prefer(less(size(1), 3)));
  EXPECT_TRUE(guards.conditions().empty());
  EXPECT_TRUE(guards.choose(less(size(0), 8)));
  EXPECT_TRUE(all_hold(guards.conditions(), {7}));
  EXPECT_FALSE(all_hold(guards.conditions(), {8}));
}

TEST(Guards, OnlyASpecialiserChangesTheFormOfASize) {
  ShapeEnv shape_env;
  shape_env.set_example(size(0), Number::of_integer(6));
  Guards guards(shape_env);
  EXPECT_TRUE(guards.choose(equal(size(0), 6)));
  EXPECT_EQ(guards.shape_env().simplify(size(0)), size(0));
  Specialiser specialiser(guards);
  EXPECT_FALSE(specialiser.to_multiple(size(0), 4) || specialiser.changed());
  EXPECT_TRUE(specialiser.to_example(size(0)) && specialiser.changed());
  EXPECT_EQ(guards.shape_env().simplify(size(0)), 6);
}

}  // namespace
}  // namespace frit::testing
