// How many kernels a stream of calls needs, and how large they are.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/codegen/trial.h"
#include "tests/harness/random.h"

namespace frit::testing {
namespace {

// Kernels that this process had to get, whether NVRTC or an earlier run's cache gave them.
std::uint64_t kernels_obtained() { return counters().compiles + counters().disk_hits; }

// Calls the program with x and y of each shape, and returns the kernels that it took.
std::uint64_t kernels_for(const std::string& text, const std::vector<std::vector<std::int64_t>>& shapes) {
  constexpr std::int64_t kMostElements = 1 << 18;
  const Program program(text, {.device = test_device()});
  Tensor x(test_device(), bf16, {kMostElements});
  Tensor y(test_device(), bf16, {kMostElements});
  const std::uint64_t before = kernels_obtained();
  for (const std::vector<std::int64_t>& shape : shapes) {
    program({{"x", TensorView(x.view().data(), bf16, shape)},
             {"y", TensorView(const_cast<void*>(y.view().data()), bf16, shape)}});
  }
  return kernels_obtained() - before;
}

TEST(Variants, LengthsOfAPointwiseProgram) {
  std::vector<std::vector<std::int64_t>> shapes;
  for (std::int64_t length = 0; length < 2000; ++length) shapes.push_back({length});
  const std::uint64_t kernels = kernels_for("y = x*3 + 17", shapes);
  EXPECT_GE(kernels, 1);
  EXPECT_LE(kernels, 3);
}

TEST(Variants, TokenCounts) {
  std::vector<std::vector<std::int64_t>> shapes;
  for (std::int64_t tokens = 0; tokens < 2000; ++tokens) shapes.push_back({tokens, 8});
  const std::uint64_t kernels = kernels_for("y = x - 19 * max(x, -1, keepdims=True)", shapes);
  EXPECT_GE(kernels, 1);
  EXPECT_LE(kernels, 3);
}

TEST(Variants, RowLengths) {
  std::set<std::int64_t> lengths;
  for (std::int64_t length = 1; length <= 1200; ++length) lengths.insert(length);
  for (std::int64_t length = 1024; length <= 16384; length += 1024) lengths.insert({length, length + 1});
  lengths.insert({32000, 50257, 131072, 151936, 200001});
  for (Random random(7); lengths.size() < 2000;) lengths.insert(random.between(1200, 5000));
  std::vector<std::vector<std::int64_t>> shapes;
  shapes.reserve(lengths.size());
  for (std::int64_t length : lengths) shapes.push_back({1, length});
  const std::uint64_t kernels = kernels_for("y = x - 23 * max(x, -1, keepdims=True)", shapes);
  EXPECT_GE(kernels, 10);
  EXPECT_LE(kernels, 40);
  RecordProperty("kernels", static_cast<int>(kernels));
}

TEST(Variants, SourceStopsGrowingWithTheRow) {
  const auto source_size = [](int length, const std::string& arch) {
    return Trial("softmax(x)", fmt::format("x=bf16[1,{}]", length), {.device = "ref"})
        .plan(arch)
        .variants.at(0)
        .source.size();
  };
  EXPECT_EQ(source_size(20000, "sm_80"), source_size(48000, "sm_80"));
  EXPECT_EQ(source_size(120000, "sm_80"), source_size(260000, "sm_80"));
  for (const char* arch : {"sm_80", "sm_90"}) EXPECT_LT(source_size(260000, arch), 2 * source_size(4096, arch));
}

TEST(Variants, SeveralUnknownRowLengthsStayFew) {
  const std::vector<ArgumentSpec> signature = {{"a", true, bf16, {{}, {}}}, {"b", true, bf16, {{}, {}}}};
  const Elaboration program = elaborate(*parse_program("return softmax(a), sum(b, -1)"), signature);
  EXPECT_LE(build_plan(program.graph, program.shape_env, parse_target("sm_90"), {}, Variants::all).variants.size(), 20);
}

TEST(Variants, AProductGivesUpWgmmaBeforeItGivesUpItsTiles) {
  const std::vector<ArgumentSpec> signature = {{"a", true, bf16, {{}, {}}}, {"b", true, bf16, {{}, {4096}}}};
  const Elaboration program = elaborate(*parse_program("a @ b"), signature);
  const Plan plan = build_plan(program.graph, program.shape_env, parse_target("sm_90"), {}, Variants::dense);
  EXPECT_TRUE(std::ranges::any_of(plan.variants, [](const Variant& variant) {
    return variant.kernels[0].description.find("128 x 128 tiles") != std::string::npos;
  }));
}

TEST(Variants, ASliceOfKnownLengthFixesItsAxis) {
  const std::vector<ArgumentSpec> signature = {{"a", true, f32, {SizeSpec{64}, SizeSpec{3}}},
                                               {"b", true, f32, {SizeSpec{}, SizeSpec{3}}},
                                               {"i", true, i32, {}},
                                               {"v", true, f32, {SizeSpec{63}}}};
  const Elaboration program = elaborate(*parse_program("y = a @ b.T; y[i, 1:] = v; return y"), signature);
  EXPECT_EQ(program.shape_env.simplify(Expr::size(1, 0)).as_int(), 64);
  EXPECT_NO_THROW(build_plan(program.graph, program.shape_env, parse_target("sm_75"), {}, Variants::all));
}

TEST(Variants, ATopKOverGroupsOfAnyLength) {
  const std::vector<ArgumentSpec> signature = {{"x", true, f64, {SizeSpec{1}, SizeSpec{}}}};
  const Elaboration program = elaborate(*parse_program(R"(
g = x.reshape(len(x), 16, x.shape[1] // 16)
keep = any(topk(max(g, -1), 10)[1][:, None, :] == arange(16)[:, None], -1)
topk(where(keep[:, :, None], g, -inf).reshape(x.shape), 16)[1])"),
                                        signature);
  EXPECT_NO_THROW(build_plan(program.graph, program.shape_env, parse_target("sm_90"), {}, Variants::all));
}

}  // namespace
}  // namespace frit::testing
