// Which configs the heuristics choose, and which are legal.

#include <gtest/gtest.h>

#include "tests/compiler/planned.h"

namespace frit::testing {
namespace {

using Kind = ScheduleConfig::Kind;

ScheduleConfig chosen(const std::string& text, const std::string& signature, const std::string& arch = "sm_90") {
  return Planned(text, signature, arch).configs.at(0);
}

bool is_legal(const std::string& text, const std::string& signature, const std::string& changes,
              const std::string& arch = "sm_90") {
  bool legal = false;
  const Planned planned(text, signature, arch, [&](const ScheduleConfig& config, const auto& accepts) {
    legal = accepts(with_changes(config, parse_json(changes, "changes")));
    return config;
  });
  return legal;
}

TEST(Configs, VectorsRunAlongTheDenseAxis) {
  EXPECT_EQ(chosen("x + 1", "x=bf16[4096,4096]").kind, Kind::pointwise);
  EXPECT_EQ(chosen("x.T + 1", "x=bf16[4096,4096]").kind, Kind::transpose);
  EXPECT_EQ(chosen("sum(x, 1)", "x=bf16[4096,4096]").kind, Kind::rows);
  EXPECT_EQ(chosen("sum(x, 0)", "x=bf16[512,65536]").kind, Kind::columns);
  EXPECT_EQ(chosen("sum(x.T, 0)", "x=bf16[4096,4096]").kind, Kind::rows);
  EXPECT_EQ(chosen("x + 1", "x=bf16[4096,4096]").vector, 8);
  EXPECT_EQ(chosen("softmax(x)", "x=f32[4096,4096]").vector, 4);
}

TEST(Configs, ARowIsCachedWhereItFitsTheChip) {
  EXPECT_TRUE(chosen("softmax(x)", "x=bf16[512,65536]").cache_row);
  EXPECT_FALSE(chosen("softmax(x)", "x=bf16[512,65536]", "sm_86").cache_row);
  EXPECT_FALSE(chosen("sum(x, -1)", "x=bf16[512,65536]").cache_row);
}

TEST(Configs, AMatmulUsesWhatTheTargetHas) {
  const auto left = [](const std::string& type, const std::string& arch) {
    return chosen("a @ b.T", "a=" + type + "[512,512] b=" + type + "[512,512]", arch).matmul.operands[0];
  };
  EXPECT_EQ(left("bf16", "sm_75").type, f32);
  EXPECT_TRUE(left("bf16", "sm_80").type == bf16 && left("bf16", "sm_80").async);
  EXPECT_FALSE(left("f16", "sm_75").async);
  EXPECT_EQ(left("e4m3", "sm_89").type, e4m3);
  EXPECT_EQ(left("e4m3", "sm_90").type, f16);
  EXPECT_EQ(chosen("a @ b.T", "a=bf16[8,512] b=bf16[512,512]").matmul.stages, 0);
}

TEST(Configs, OneThatWouldGoWrongIsRefused) {
  EXPECT_TRUE(
      is_legal("softmax(x)", "x=f32[64,256]", R"({"kind": "columns", "threads": 64, "tile_threads": 8, "unroll": 3})"));
  EXPECT_FALSE(is_legal("softmax(x)", "x=f32[64,256]", R"({"kind": "pointwise"})"));
  EXPECT_FALSE(is_legal("softmax(x)", "x=f32[64,256]", R"({"threads": 96})"));
  EXPECT_FALSE(is_legal("softmax(x)", "x=f32[64,256]", R"({"threads": 32, "tile_threads": 64})"));
  EXPECT_FALSE(is_legal("topk(x, 30)", "x=f32[64,256]", R"({"tile_threads": 1})"));
  EXPECT_FALSE(is_legal("softmax(x)", "x=f32[512,131072]", R"({"cache_row": true, "cluster": 1})"));
  const std::string matrices = "a=bf16[64,64] b=bf16[64,64]";
  EXPECT_TRUE(is_legal("a @ b", matrices, R"({"result_in_registers": true, "stages": 2})"));
  EXPECT_FALSE(is_legal("a @ b", matrices,
                        R"({"left_type": "f16", "right_type": "f16", "left_async": false, "right_async": false})"));
  EXPECT_FALSE(is_legal("a @ b", matrices, R"({"stages": 40})"));
  EXPECT_FALSE(is_legal("a @ b", matrices, R"({"left_multicast": true, "right_multicast": true})"));
  EXPECT_FALSE(is_legal("a @ b", matrices, R"({"right_lines": 32})"));  // half a panel
  EXPECT_FALSE(is_legal("a @ b", matrices, R"({"left_along_k": false})"));
  EXPECT_FALSE(is_legal("a @ b", matrices, R"({"warpgroups": true})", "sm_89"));
  EXPECT_FALSE(is_legal("a @ b", "a=f16[64,64] b=f16[64,64]", R"({"left_async": true})", "sm_75"));
}

TEST(Configs, SurviveBeingWrittenOut) {
  for (const char* text : {"softmax(x)", "x.T + 1", "x @ x", "sum(x, 0)"}) {
    const ScheduleConfig config = chosen(text, "x=f16[512,512]");
    EXPECT_EQ(with_changes({}, parse_json(to_string(to_json(config)), "a config")), config) << text;
  }
  EXPECT_THROW(with_changes({}, Json::Object{{"thread", 1}}), Error);
  EXPECT_THROW(with_changes({}, Json::Object{{"kind", "diagonal"}}), Error);
}

TEST(Configs, TheDepthOfANarrowProductIsARowLength) {
  EXPECT_EQ(Planned("x @ w", "x=f32[100000,3] w=f32[3,3]").configs.at(0).tile_threads, 1);
  EXPECT_LE(Planned("x @ w", "x=f32[100000,64] w=f32[64,2]").configs.at(0).tile_threads, 32);
}

}  // namespace
}  // namespace frit::testing
