// Stores that go forwards through views, or through atomics, and so need no later kernel.

#include <gtest/gtest.h>

#include "tests/codegen/trial.h"

namespace frit::testing {
namespace {

void expect_one_kernel(const std::string& text, const std::string& signature) {
  EXPECT_EQ(expect_as_reference(text, signature).kernels, 1) << text;
}

TEST(MovedWrites, PadCropAndPermuteASmallResult) {
  const std::string groups = "g = x.reshape(len(x), -1, 32); m = max(g, -1); y = g - m[..., None]\nreturn y, ";
  for (const std::string moved :
       {"concatenate((full((3, 10), 7, m.dtype), m, -m[:2])).reshape(-1, 6, 5).transpose(2, 0, 1)",
        "e4m3(m[2:-1, 3:].T)", "swizzle_scales(m)"})
    expect_one_kernel(groups + moved, "x=bf16[37,320]");
}

TEST(MovedWrites, DropThePaddingOfRaggedTiles) {
  expect_one_kernel("quantize(x, e4m3, (128, 128))", "x=bf16[130,200]");
  // Two elements share a byte.
  expect_one_kernel("quantize(x, e2m1, 32)", "x=bf16[5,70]");
}

TEST(AtomicWrites, FoldExactReductionsIntoAnInput) {
  expect_one_kernel("a[...] = maximum(a, max(abs(x))); q = e4m3(x)", "x=f32[301,1000] a=f32[1]");
  expect_one_kernel("a[...] = minimum(min(x), a); q = e4m3(x)", "x=f32[301,1000] a=f32[]");
  expect_one_kernel("n += sum(x > 1); q = e4m3(x)", "x=bf16[301,1000] n=i64[1]");
}

TEST(AtomicWrites, AreNotUsedWhereTheOrderOrTheOldValueMatters) {
  for (const std::string text : {"a += sum(abs(x))", "q = x / a; a[...] = maximum(a, max(x)); return q"}) {
    const std::string signature = "x=f32[301,1000] a=f32[1]";
    expect_as_reference(text, signature);
    EXPECT_EQ(Trial(text, signature).plan("sm_90").variants.at(0).source.find("atomic"), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace frit::testing
