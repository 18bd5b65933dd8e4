// Iteration spaces, fusion groups and cuts.

#include "compiler/fusion/partition.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "compiler/passes/legalise.h"
#include "support/text.h"
#include "tests/compiler/planned.h"

namespace frit::testing {
namespace {

// Fuses anything that has an outer axis or one collective op, and otherwise cuts after the first.
class SimpleAdvisor : public FusionAdvisor {
  void specialise(const WorkGraph&, const IterationSpace& space, Specialiser& specialiser) override {
    for (const Node* node : space.nodes) specialiser.to_example(product(node->shape));
  }
  std::optional<Cuts> find_cuts(const WorkGraph&, const IterationSpace& space) override {
    if (space.nominal_tiles() > 1 || (space.collectives.size() <= 1 && space.overwriting.empty())) return std::nullopt;
    return space.collectives.empty() ? Cuts{} : Cuts{.materialised = {{space.collectives[0]->id, "a test says so"}}};
  }
  Cuts find_partial_reductions(WorkGraph&, const IterationSpace&) override { return {}; }
};

Partition partitioned(const std::string& text, const std::string& signature) {
  const Planned planned(text, signature);
  Guards guards(planned.elaboration.shape_env);
  SimpleAdvisor advisor;
  const auto copy = [](Graph& graph, Node node) { return graph.add(std::move(node)); };
  Partition result =
      partition(legalise({rewrite(planned.elaboration.graph, copy)}, {}, guards), {}, {}, guards, advisor);
  verify(result);
  return result;
}

// Such as "0: 8 (16)": a group's level, and its axes with the inner ones in brackets.
std::string groups_of(const std::string& text, const std::string& signature) {
  return join(partitioned(text, signature).groups, "; ", [](const FusionGroup& group) {
    return fmt::format("{}: {}", group.level, join(group.space.axes, " ", [](const IterationAxis& axis) {
                         return axis.outer ? to_string(axis.extent) : "(" + to_string(axis.extent) + ")";
                       }));
  });
}

TEST(Partition, AnAxisIsInnerWhereElementsMix) {
  EXPECT_EQ(groups_of("x + y", "x=f32[8,16] y=f32[16]"), "0: 8 16");
  EXPECT_EQ(groups_of("softmax(x)", "x=f32[8,16]"), "0: 8 (16)");
  EXPECT_EQ(groups_of("sum(x, 0)", "x=f32[8,16]"), "0: (8) 16");
  EXPECT_EQ(groups_of("x[...] = x[:, ::-1]", "x=f32[8,16]"), "0: 8 (16)");
  EXPECT_EQ(groups_of("g = x.reshape(2, 4, 5, 8); (g / max(g, (1, 3), keepdims=True)).reshape(8, 40)", "x=f32[8,40]"),
            "0: 2 (4) 5 (8)");
  EXPECT_EQ(groups_of("softmax(a @ b)", "a=f16[32,8] b=f16[8,16]"), "0: 32 (16)");
}

TEST(Partition, ReadersJoinUnlessThatCostsTiles) {
  EXPECT_EQ(groups_of("return x + 1, sum(x, 1), max(x, 1)", "x=f32[8,16]"), "0: 8 (16)");
  EXPECT_EQ(groups_of("return sum(x, 0), sum(x, 1)", "x=f32[8,16]"), "0: (8) 16; 0: 8 (16)");
  EXPECT_EQ(groups_of("return x + 1, sum(x[:, 0])", "x=f32[512,256]"), "0: 512 256; 0: (512)");
  EXPECT_EQ(groups_of("return x + 1, y + 1", "x=f32[8] y=f32[8]"), "0: 8; 0: 8");
}

TEST(Partition, ALossKeepsItsRowsApart) {
  const std::string rows = "x=bf16[4096,32000] t=i64[4096,1]";
  const auto expect_blocks = [&](const std::string& text, const std::vector<std::int64_t>& least) {
    const Planned planned(text, rows);
    ASSERT_EQ(planned.variant.kernels.size(), least.size()) << text;
    for (std::size_t i = 0; i < least.size(); ++i)
      EXPECT_GE(planned.value(planned.variant.kernels[i].blocks), least[i]) << text;
  };
  expect_blocks("y = log_softmax(x); return y, mean(gather(y, 1, t))", {4096, 1});
  expect_blocks("hot = f32(arange(x.shape[1]) == t); return hot - exp(x) * sum(hot, 1, keepdims=True)", {4096});
}

TEST(Partition, SeveralWritesOutweighOneTransposedInput) {
  const Planned planned("y = x.T; return y, y + 1, softmax(y)", "x=bf16[1024,1576]");
  EXPECT_EQ(planned.configs.at(0).kind, ScheduleConfig::Kind::rows);
}

TEST(Partition, WhatFollowsALongAccumulatingStoreWaitsForIt) {
  const Planned planned("w + index_add(zeros(w.shape), 0, i, x)", "x=f32[4096,1024] i=i64[4096] w=f32[32000,1024]");
  const Planned alone("index_add(zeros(w.shape), 0, i, x)", "x=f32[4096,1024] i=i64[4096] w=f32[32000,1024]");
  EXPECT_EQ(planned.variant.kernels.size(), alone.variant.kernels.size() + 1);
}

TEST(Partition, ACutValueIsReadALevelLater) {
  const Partition result = partitioned("sum(x - max(x, 1, keepdims=True), 0)", "x=f32[8,16]");
  ASSERT_EQ(result.work.temporaries.size(), 1U);
  EXPECT_EQ(result.work.temporaries.begin()->second, "a test says so");
  EXPECT_EQ(groups_of("sum(x - max(x, 1, keepdims=True), 0)", "x=f32[8,16]"), "0: 8 (16); 1: (8) 16");
}

TEST(Partition, AnUpdateThatCrossesTilesWaitsInTheWorkspace) {
  EXPECT_EQ(groups_of("x[...] = x[::-1]", "x=f32[16]"), "0: 16; 1: 16");
}

TEST(Partition, TheVerifierFindsAReadThatIsTooEarly) {
  Partition result = partitioned("sum(x - max(x, 1, keepdims=True), 0)", "x=f32[8,16]");
  result.groups[1].level = 0;
  EXPECT_THROW(verify(result), Error);
}

TEST(Partition, TenTimesTheProgramGivesAboutTenTimesTheCode) {
  const std::pair<const char*, const char*> cases[] = {
      {"for i in range({}): x[:, i] = x[:, i] + 1", "x=f32[64,2048]"},
      {"y = x\nfor i in range({}): y = y - max(y, i % 2, keepdims=True)", "x=f32[2048,2048]"},
      {"y = x\nfor i in range({}): y = y + sum(x * i)", "x=f32[2000,300]"},
      {"y = x\nfor i in range({}): y = concatenate([y, x + i], 1)", "x=f32[64,24]"},
  };
  for (const auto& [text, signature] : cases) {
    const std::size_t small = Planned(fmt::format(fmt::runtime(text), 16), signature).variant.source.size();
    EXPECT_LT(Planned(fmt::format(fmt::runtime(text), 160), signature).variant.source.size(), 12 * small) << text;
  }
  EXPECT_LT(Planned("y = x\nfor i in range(30): y = concatenate([y, y])", "x=f32[1]").variant.kernels.size(), 8U);
}

TEST(Partition, TemporariesThatAreNeverAliveTogetherShareTheWorkspace) {
  const auto bytes = [](int layers) {
    const Planned planned(fmt::format("y = x\nfor i in range({}): y = bf16(relu(y @ w))", layers),
                          "x=bf16[256,640] w=bf16[640,640]");
    return planned.value(planned.variant.workspace_bytes);
  };
  EXPECT_EQ(bytes(2), 256 * 640 * 2);
  EXPECT_EQ(bytes(9), 2 * 256 * 640 * 2);
}

}  // namespace
}  // namespace frit::testing
