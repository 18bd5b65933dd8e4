// Matrix products at sizes that random programs do not reach, against plain loops and the reference evaluator.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/codegen/trial.h"
#include "tests/harness/random.h"

namespace frit::testing {
namespace {

struct Sizes {
  int batch;
  int rows;
  int depth;
  int columns;
};

// Every float type holds these, and f32 holds their sums, so no order of adding can change a result.
std::vector<double> fill_with_small_integers(Tensor& tensor, Random& random) {
  std::vector<Bits> elements = tensor.read();
  std::vector<double> values;
  values.reserve(elements.size());
  for (Bits& element : elements) {
    element = encode_float(tensor.view().type(), values.emplace_back(random.between(-4, 4)));
  }
  tensor.write(elements);
  return values;
}

// Returns the number of kernels. The second operand is stored as weights usually are if `is_transposed`.
int expect_as_plain_loops(DType left, DType right, Sizes sizes, bool is_transposed, const std::string& arch) {
  const auto [batch, rows, depth, columns] = sizes;
  const std::string signature =
      fmt::format("a={}[{},{},{}] b={}[{},{}]", dtype_name(left), batch, rows, depth, dtype_name(right),
                  is_transposed ? columns : depth, is_transposed ? depth : columns);
  Trial trial(is_transposed ? "y = f32(a @ b.T)" : "y = f32(a @ b)", signature, {.device = test_device(arch)});
  Random random(2);
  const std::vector<double> a = fill_with_small_integers(trial.tensor("a"), random);
  const std::vector<double> b = fill_with_small_integers(trial.tensor("b"), random);
  const int kernels = trial.run().kernels;
  std::vector<double> expected(static_cast<std::size_t>(batch) * rows * columns);
  for (int row = 0; row < batch * rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      for (int k = 0; k < depth; ++k)
        expected[row * columns + column] +=
            a[row * depth + k] * b[is_transposed ? column * depth + k : k * columns + column];
    }
  }
  EXPECT_TRUE(trial.values("y") == expected) << signature << " on " << arch;
  EXPECT_TRUE(trial.tensor("y").surroundings_intact()) << signature << " on " << arch;
  return kernels;
}

TEST(Products, EachMixOfTypesIsExactOnEachChip) {
  const std::pair<DType, DType> mixes[] = {{bf16, bf16}, {e4m3, e4m3},    {e5m2, e5m2}, {e4m3, e5m2},
                                           {bf16, e4m3}, {f16, e5m2fnuz}, {f16, bf16}};
  const char* const archs[] = {"sm_75", "sm_80", "sm_89", "sm_90", "sm_120"};
  int turn = 0;
  for (const auto& [left, right] : mixes) {
    for (int rows : {3, 70}) {
      EXPECT_EQ(expect_as_plain_loops(left, right, {1, rows, 144, 72}, turn % 3 != 0, archs[turn % 5]), 1);
      ++turn;
    }
  }
}

TEST(Products, LargeTilesAreExact) {
  EXPECT_EQ(expect_as_plain_loops(bf16, bf16, {132, 65, 72, 72}, false, "sm_90"), 1);
  EXPECT_EQ(expect_as_plain_loops(e4m3, e4m3, {132, 65, 144, 72}, true, "sm_90"), 1);
  EXPECT_EQ(expect_as_plain_loops(e4m3, e5m2, {132, 65, 144, 72}, true, "sm_89"), 1);
}

TEST(Products, OddSizesAreExact) {
  EXPECT_EQ(expect_as_plain_loops(bf16, bf16, {2, 33, 37, 19}, false, "sm_80"), 1);
  EXPECT_EQ(expect_as_plain_loops(e4m3, e4m3, {1, 1, 131, 7}, true, "sm_90"), 1);
  EXPECT_EQ(expect_as_plain_loops(f32, f16, {1, 20, 5, 3}, true, "sm_90"), 1);
}

TEST(Products, SizesFixedBelowATileAreNotOverrun) {
  expect_as_reference("a[:, None] @ b[None]", "a=f64[20] b=f64[20]");
  expect_as_reference("a[:, None] @ b[None]", "a=bf16[24] b=bf16[72]");
  expect_as_reference("a[:, :8] @ b[:8]", "a=f16[24,8] b=f16[8,72]");
  expect_as_reference("a.reshape(3, 16) @ b.reshape(8, 16).T", "a=bf16[48] b=e4m3[128]");
}

TEST(Products, BlocksShareALongDepth) {
  EXPECT_EQ(expect_as_plain_loops(bf16, bf16, {1, 17, 6152, 8}, true, "sm_90"), 2);
}

TEST(Products, F32KeepsEveryBit) {
  Trial trial("y = a @ b", "a=f32[40,24] b=f32[24,24]");
  std::vector<Bits> identity(24 * 24);
  for (std::size_t i = 0; i < identity.size(); i += 25) identity[i] = encode_float(f32, 1);
  trial.tensor("b").write(identity);
  trial.run();
  EXPECT_EQ(trial.tensor("y").read(), trial.tensor("a").read());
}

TEST(Products, ANanSpoilsOnlyItsRow) {
  for (const char* arch : {"sm_80", "sm_89", "sm_90"}) {
    Trial trial("y = a @ b.T", "a=e4m3[20,64] b=e4m3[8,64]", {.device = test_device(arch)});
    std::vector<Bits> a = trial.tensor("a").read();
    a[5 * 64 + 9] = encode_float(e4m3, NAN);
    trial.tensor("a").write(a);
    trial.run();
    const std::vector<double> y = trial.values("y");
    for (std::size_t i = 0; i < y.size(); ++i) ASSERT_EQ(std::isnan(y[i]), i / 8 == 5) << arch << ", element " << i;
  }
}

TEST(Products, WhatCannotFuseIsSplitOff) {
  const std::tuple<const char*, const char*, int> cases[] = {
      {"bf16(gelu(e4m3(x) @ w.T * s + bias))", "x=bf16[40,64] w=e4m3[24,64] s=f32[24] bias=f32[24]", 1},
      {"bf16(silu(x @ g.T) * (x @ u.T))", "x=bf16[40,64] g=bf16[24,64] u=bf16[24,64]", 1},
      {"y += a.T @ b[::2]", "y=f32[40,24] a=f16[32,40] b=f16[64,24]", 1},
      {"softmax(a @ b)", "a=f16[40,32] b=f16[32,300]", 2},
      {"p = a @ b; q = p; q[i, 1:] = 0; return -q, p[i]", "a=f16[20,8] b=f16[8,24] i=i32[20]", 4},
      {"a[...] = a @ b", "a=f32[70,70] b=f32[70,70]", 2},
  };
  for (const auto& [text, signature, kernels] : cases)
    EXPECT_EQ(expect_as_reference(text, signature).kernels, kernels) << text;
}

TEST(Products, AResultFeedsCollectiveOpsInTheSameKernel) {
  const std::pair<const char*, const char*> cases[] = {
      {"rms_norm(x @ w.T, None, 1e-6)", "x=bf16[512,256] w=bf16[64,256]"},
      {"softmax(x @ w * 0.01)", "x=f16[3,70,32] w=f16[32,24]"},
      {"v, i = topk(x @ w.T, 2)", "x=i8[40,64] w=i8[64,64]"},
      {"g = (x @ w).reshape(len(x), -1, 32); g / max(abs(g), -1, keepdims=True)", "x=f16[70,32] w=f16[32,160]"},
      {"y = x @ w; y[:, ::-1] - max(y, -1, keepdims=True)", "x=f32[9,16] w=f32[16,40]"},
  };
  for (const auto& [text, signature] : cases) EXPECT_EQ(expect_as_reference(text, signature).kernels, 1) << text;
}

TEST(Products, AnOutputMayBeAnOperand) {
  Trial in_place("y = a @ b", "a=f32[136,136] b=f32[136,136]");
  Trial apart("y = a @ b", "a=f32[136,136] b=f32[136,136]", {.device = "ref"});
  for (Trial* trial : {&in_place, &apart}) {
    Random random(3);
    fill_with_small_integers(trial->tensor("a"), random);
    fill_with_small_integers(trial->tensor("b"), random);
  }
  in_place.alias("y", "a");
  in_place.run();
  apart.run();
  EXPECT_EQ(in_place.values("a"), apart.values("y"));
}

TEST(Products, FewRowsReadTheWeightsOnce) {
  for (const char* text : {"y = x @ w.T", "y = x @ w"}) {
    Trial trial(text, "x=bf16[16,1024] w=e4m3[1024,1024]", {.device = "sim"});
    EXPECT_EQ(trial.run().traffic.at(1).loaded, 1024 * 1024) << text;
  }
}

TEST(Products, BatchInvariantRowsKeepTheirBits) {
  const auto first_rows = [](int rows) {
    Trial trial("y = f32(x @ w.T)", fmt::format("w=bf16[16,6144] x=bf16[{},6144]", rows),
                {.device = test_device(), .batch_invariant = true});
    trial.run();
    const std::vector<Bits> all = trial.tensor("y").read();
    return std::vector(all.begin(), all.begin() + 2 * 16);
  };
  EXPECT_EQ(first_rows(2), first_rows(70));

  Trial trial("one = x[0] @ w; y = (x @ w)[0]; return one, y", "x=f32[40,200] w=f32[200,24]",
              {.device = test_device(), .batch_invariant = true});
  trial.run();
  EXPECT_EQ(trial.tensor("one").read(), trial.tensor("y").read());
}

}  // namespace
}  // namespace frit::testing
