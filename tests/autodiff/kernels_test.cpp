#include <gtest/gtest.h>

#include "tests/codegen/trial.h"

namespace frit::testing {
namespace {

TEST(BackwardKernels, RowsAndGatesAreOneKernel) {
  const std::pair<std::string, std::string> programs[] = {
      {"vjp(softmax(x), x, dy)", "x=bf16[5,1024] dy=bf16[5,1024]"},
      {"vjp(layer_norm(x, w, None, 1e-5), x, dy)", "x=f16[5,768] w=f16[768] dy=f16[5,768]"},
      {"loss = -log_softmax(x)[arange(len(x)), t]; loss, grad(mean(where(t < 0, 0, loss)), x)",
       "x=f32[4,1000] t=i64[4]"},
      {"vjp(fused_add_topk_div(x, bias, 8, 4, 2, 8)[0], x, dy)", "x=f32[5,256] bias=f32[256] dy=f32[5,8]"},
      {"a, b = x[:, 0::2], x[:, 1::2]; vjp(stack([a * c - b, a + b * c], -1), x, dy)",
       "x=f32[3,128] c=f32[64] dy=f32[3,64,2]"},
      {"grad(sum(where(x > 0, sqrt(x), log(-x))[:, 3:40]), x)", "x=f32[3,64]"},
      {"vjp(table[ids % 7], table, dy)", "table=f32[9,32] ids=i32[50] dy=f32[50,32]"},
  };
  for (const auto& [text, signature] : programs) EXPECT_EQ(expect_as_reference(text, signature).kernels, 1) << text;
}

TEST(BackwardKernels, ANormWithItsWeightIsAtMostTwo) {
  const std::string text = "vjp(rms_norm(x, w, 1e-6), (x, w), dy)";
  EXPECT_LE(expect_as_reference(text, "x=bf16[6,1024] w=bf16[1024] dy=bf16[6,1024]").kernels, 2);
}

}  // namespace
}  // namespace frit::testing
