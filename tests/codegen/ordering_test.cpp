// What scans, sorts and masked stores promise of their traffic and their variants. tests/python checks their values.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <sstream>

#include "api/signature.h"
#include "compiler/pipeline.h"
#include "tests/codegen/trial.h"

namespace frit::testing {
namespace {

TEST(MaskedTiles, LoadNothing) {
  // `live` holds for the first 3 of each expert's 64 rows.
  const std::string masks =
      "first = x; t = arange(64); live = t < minimum(i32(n[:, None]) + 3, 3)\n"
      "rows = where(live, t, 64); experts = arange(len(x))[:, None]\n";
  for (const std::string store : {"y[...] = where(live[..., None], x * 2, y)", "y[experts, rows] = softmax(x)",
                                  "y[experts, rows] = cumsum(x > 0, -1)"}) {
    for (const int width : {256, 4096}) {
      const std::string signature = fmt::format("x=bf16[2,64,{0}] y=bf16[2,64,{0}] n=u8[2]", width);
      expect_as_reference(masks + store, signature);
      // Tiles that share a warp leave together.
      EXPECT_LE(Trial(masks + store, signature, {.device = "sim"}).run().traffic.at(0).loaded, 2 * 4 * width * 2)
          << store;
    }
  }
}

TEST(LongRows, AreReadOnceByAScanOrATopK) {
  for (const std::string text : {"cumsum(x, 1)", "topk(x, 100)[1]"}) {
    const LaunchReport report = Trial(text, "x=f32[2,20000]", {.device = "sim"}).run();
    EXPECT_EQ(report.kernels, 1) << text;
    EXPECT_EQ(report.traffic.at(0).loaded, 2 * 20000 * 4) << text;
  }
}

TEST(LongRows, AreSharedByAClusterIfTheyAreFew) {
  for (const std::string text :
       {"cumsum(x < max(x, 1, True), 1)", "associative_scan(minimum, x - max(x, 1, True), 1, True)", "topk(x, 300)",
        "top_mask(x, 9000)"}) {
    const std::string signature = "x=bf16[2,70008]";
    EXPECT_EQ(expect_as_reference(text, signature).kernels, 1) << text;
    EXPECT_EQ(Trial(text, signature).plan("sm_90").variants.at(0).kernels.at(0).cluster_blocks, 8) << text;
  }
}

TEST(Cutoffs, StopReadingOnceFewElementsAreInQuestion) {
  // A read for each of the key's first two digits, one for the mask, and the sector of the last element that is kept.
  const LaunchReport report = Trial("top_mask(x, 9000)", "x=f32[1,20000]", {.device = "sim:sm_80"}).run();
  EXPECT_LT(report.traffic.at(0).loaded, 3.5 * 20000 * 4);
}

TEST(Cutoffs, KeepASamplerOfAnyVocabularyInOneKernel) {
  const Plan plan = Trial("sample(x, 0.5, 0.8, k, 0.9)", "x=bf16[1,262208] k=50").plan("sm_90");
  EXPECT_EQ(plan.variants.at(0).kernels.size(), 1);
}

TEST(Sorts, TakeEmptyRows) { expect_as_reference("sort(x)", "x=f32[3,0]"); }

TEST(Ordering, HasFewVariantsAheadOfTime) {
  const std::pair<std::string, std::string> programs[] = {
      {"cumsum(x, 0)", "x=f32[?]"},
      {"cumsum(x, 1)", "x=f32[?,?,64]"},
      {"sort(x)", "x=bf16[?,?]"},
      {"topk(x, 50)", "x=f32[?,?]"},
      {"bincount(i, length=256)", "i=i32[?]"},
      {"vjp(t[i], t, d)", "t=bf16[50000,512] i=i64[?] d=bf16[?,512]"},
      {"sample(x, u, 0.8, 50, 0.9)", "x=f32[?,151936] u=f32[?]"},
  };
  for (const auto& [text, signature] : programs) {
    std::vector<ArgumentSpec> specs;
    std::istringstream words(signature);
    for (std::string word; words >> word;) {
      const NamedType entry = split_named_type(word);
      specs.push_back(parse_spec(entry.name, entry.type));
    }
    const Elaboration program = elaborate(*parse_program(text), specs);
    const Plan plan = build_plan(program.graph, program.shape_env, parse_target("sm_90"), {}, Variants::dense);
    EXPECT_LE(plan.variants.size(), 50) << text;
  }
}

TEST(Sorts, FuseWithTheirNeighbours) {
  EXPECT_EQ(expect_as_reference("cumsum(sort(i32(x * 9), descending=True), -1) % 7", "x=f32[3,600]").kernels, 1);
}

}  // namespace
}  // namespace frit::testing
