#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "tests/cli/fixture.h"
#include "tools/cli/self_test.h"

namespace frit::cli {
namespace {

HostTensor tensor_of(DType type, const std::vector<double>& values) {
  std::string bytes(byte_count(type, std::ssize(values)), '\0');
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    write_element(bytes.data(), type, i, convert(f64, type, encode_float(f64, values[i])));
  }
  return {type, {std::ssize(values)}, SharedBytes::own(std::move(bytes))};
}

// Of 200 elements that should be 8, the first `count` are `value`.
std::string verdict(DType type, double value, int count) {
  const std::vector<double> expected(200, 8);
  std::vector<double> actual = expected;
  std::fill_n(actual.begin(), count, value);
  return difference(tensor_of(type, actual), tensor_of(type, expected), 1e-5);
}

TEST(SelfTests, AllowRoundingAndNothingMore) {
  EXPECT_EQ(verdict(f32, 8.00001, 200), "");
  EXPECT_EQ(verdict(e4m3, 9, 2), "");
  EXPECT_EQ(verdict(e4m3, 9, 3), "element 2 is 9, and should be 8");
  EXPECT_EQ(verdict(e4m3, 10, 1), "element 0 is 10, and should be 8");
  EXPECT_EQ(verdict(i32, 9, 1), "element 0 is 9, and should be 8");
  for (const double wrong : {8.001, -8.0, HUGE_VAL, std::nan("")}) EXPECT_NE(verdict(f32, wrong, 1), "") << wrong;
}

TEST(SelfTests, EachGetsItsScheduleOnEachArchitecture) {
  for (const SelfTest& test : self_tests()) {
    const Job job(test.job);
    for (const char* arch : {"sm_80", "sm_89", "sm_90", "sm_100", "sm_120"}) {
      const std::string schedules =
          join(job.dense_plan(arch).variants.at(0).kernels, "\n", std::mem_fn(&KernelLaunch::description));
      EXPECT_TRUE(has(schedules, test.schedule)) << test.name << " on " << arch;
    }
  }
}

TEST_F(CommandLine, AFullDoctorRunsEverySchedule) {
  const Outcome outcome = frit({"doctor", "--full", "--device", device()});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  for (const SelfTest& test : self_tests()) EXPECT_TRUE(has(outcome.out, "ok  schedule   " + test.name + "\n"));
  if (device() != "sim") return;
  for (const std::string feature : {"pdl", "clusters", "wgmma"})
    EXPECT_TRUE(has(outcome.out, "ok  feature    " + feature + ": the schedules pass with it on and off\n"));

  // With no compiler, and only the code without dependent launch in the cache, that feature is what fails.
  ASSERT_EQ(frit({"cache", "clear"}).status, 0);
  ASSERT_EQ(frit({"doctor", "--schedules", "--device", "sim"}, {"FRIT_DISABLE=pdl"}).status, 0);
  const Outcome broken = frit({"doctor", "--full", "--device", "sim"}, {"FRIT_NO_JIT=1"});
  EXPECT_EQ(broken.status, 1);
  EXPECT_TRUE(has(broken.out, "no  feature    pdl fails: the schedules pass only with it off; set FRIT_DISABLE=pdl\n"));
  EXPECT_TRUE(has(broken.out, "no  feature    clusters: the schedules fail with it on and off\n"));
}

TEST_F(CommandLine, AnUnknownFeatureIsAnError) {
  const Outcome outcome = frit({"run", "x + 1", "--in", "x=f32[4]", "--device", "sim"}, {"FRIT_DISABLE=tma, pld"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_TRUE(has(outcome.err, "FRIT_DISABLE has 'pld'"));
}

TEST_F(CommandLine, AFullDoctorGoesOnPastAFailureAndSaysHowToRepeatIt) {
  // The first run leaves only the small kernel in the cache, and the second may compile nothing more.
  ASSERT_EQ(frit({"doctor", "--device", "sim"}).status, 0);
  const Outcome outcome = frit({"doctor", "--full", "--device", "sim"}, {"FRIT_NO_JIT=1"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.out, "frit run 'y = bf16(x.T)' --in 'x=f32[200,328]' --device sim"));
  EXPECT_TRUE(has(outcome.err, fmt::format("{0} of {0} programs failed", self_tests().size())));
  EXPECT_EQ(frit({"doctor", "--full", "--device", "ref"}).status, 2);
}

}  // namespace
}  // namespace frit::cli
