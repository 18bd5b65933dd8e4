// Rows too long for registers: statistics found in one pass, and vectors between a row's odd ends.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/codegen/trial.h"

namespace frit::testing {
namespace {

constexpr int kLength = 40001;

// The program's one result for the row that `element` makes from each position.
double result_for(const std::string& program, const std::string& element, const std::string& arch) {
  Trial trial(fmt::format("n = arange(len(like)); x = f32({}) + 0 * like; {}", element, program),
              fmt::format("like=f32[{}]", kLength), {.device = test_device(arch)});
  trial.run();
  return trial.values("out").at(0);
}

TEST(RunningSums, KeepTheResultsForInfinitiesAndNaN) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    const auto logsumexp = [&](const std::string& element) { return result_for("logsumexp(x)", element, arch); };
    EXPECT_NEAR(logsumexp("where(n > 39990, 3, -inf)"), 3 + std::log(10.0), 1e-5);
    EXPECT_EQ(logsumexp("where(n < 0, 3, -inf)"), -HUGE_VAL);
    EXPECT_EQ(logsumexp("where(n == 20000, inf, 1)"), HUGE_VAL);
    EXPECT_TRUE(std::isnan(logsumexp("where(n == 7, nan, -inf)")));
    // Each element is a new maximum, so the sum is rescaled at every turn.
    EXPECT_NEAR(logsumexp("n - 40000"), -std::log1p(-std::exp(-1.0)), 1e-5);
  }
}

TEST(RunningSums, FindAVarianceWithoutCancelling) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    const double share = 20000.0 / kLength;
    EXPECT_NEAR(result_for("var(x)", "100000 + n % 2", arch), share * (1 - share), 1e-3);
    EXPECT_EQ(result_for("var(x)", "4096 + 0 * n", arch), 0);
    EXPECT_TRUE(std::isnan(result_for("var(x)", "where(n == 30000, inf, 1)", arch)));
  }
}

TEST(LongRows, AreReadOnceForTheirStatistics) {
  for (const char* text : {"logsumexp(x, -1)", "return mean(x, -1), var(x, -1)"}) {
    const LaunchReport report = Trial(text, "x=f32[1,300000]", {.device = "sim:sm_80"}).run();
    EXPECT_EQ(report.traffic.at(0).loaded, 4 * 300000) << text;
  }
}

TEST(LongRows, AreReadOnceByACluster) {
  expect_as_reference("softmax(x)", "x=bf16[2,151936]");
  EXPECT_EQ(Trial("softmax(x)", "x=bf16[2,151936]", {.device = "sim"}).run().traffic.at(0).loaded, 2 * 2 * 151936);
}

}  // namespace
}  // namespace frit::testing
