#include <gtest/gtest.h>

#include "tests/frontend/harness.h"

// Huge, tiny, equal, infinite and empty inputs. The results are the exact ones, or their limits.
namespace frit::test {
namespace {

TEST(Extremes, OfLerp) {
  expect_results({
      {"lerp(x, x, 1e5) == x", "x=f32[4]{3.3,1e8,3e38,1e-44}", "out=bool[4]{1,1,1,1}"},
      {"lerp(a, b, 1024)", "a=f32[1]{0x1p24} b=f32[1]{0x1.000002p24}", "out=f32[1]{16779264}"},
      {"lerp(a, b, 0), lerp(a, b, 1)", "a=f32[1]{0x1p100} b=f32[1]{3}", "out0=f32[1]{0x1p100} out1=f32[1]{3}"},
      {"lerp(a, b, 0.25)", "a=f32[4]{-0x1p127,inf,-inf,1} b=f32[4]{0x1p127,inf,0,inf}",
       "out=f32[4]{-0x1p126,inf,-inf,inf}"},
      {"grad(sum(lerp(a, b, w)), (a, b, w))", "a=f32[1]{2} b=f32[1]{10} w=f32[1]{0.75}",
       "out0=f32[1]{0.25} out1=f32[1]{0.75} out2=f32[1]{8}"},
  });
}

TEST(Extremes, AConstantRowHasNoSpread) {
  expect_results({
      {"r = broadcast_to(x, (4, 768)); max(abs(layer_norm(r, None, None, 1e-5))), max(var(r[:3], -1)), std(r[0])",
       "x=f32[4,1]{123456.7,0.1,-7.7e12,3.3e38}", "out0=f32[]{0} out1=f32[]{0} out2=f32[]{0}"},
      {"var(broadcast_to(x, (1000, 3)), 0), var(broadcast_to(x * 0.1, (77, 3)), (0,))", "x=bf16[3]{1,123392,3e30}",
       "out0=bf16[3]{0,0,0} out1=bf16[3]{0,0,0}"},
      // The mean, 2**24 + 1, is no f32.
      {"var(x), layer_norm(x, None, None, 0)", "x=f32[2]{0x1p24,0x1.000002p24}", "out0=f32[]{1} out1=f32[2]{-1,1}"},
      {"grad(var(x), x), grad(std(x[[0, 0]]), x)", "x=f32[2]{0x1p24,0x1.000002p24}",
       "out0=f32[2]{-1,1} out1=f32[2]{0,0}"},
      {"var(x, 1)", "x=f32[2,2]{nan,1,inf,1}", "out=f32[2]{nan,nan}"},
  });
}

TEST(Extremes, OfEmptyAxes) {
  constexpr std::string_view kEmpty = "x=f32[2,0]";
  expect_results({
      {"logsumexp(x, -1), logsumexp(x)", kEmpty, "out0=f32[2]{-inf,-inf} out1=f32[]{-inf}"},
      {"softmax(x), log_softmax(x), softmax(x, 0)", kEmpty, "out0=f32[2,0]{} out1=f32[2,0]{} out2=f32[2,0]{}"},
      {"rms_norm(x, None, 1), layer_norm(x, None, None, 1)", kEmpty, "out0=f32[2,0]{} out1=f32[2,0]{}"},
      {"var(x, 1), prod(x, 1)", kEmpty, "out0=f32[2]{nan,nan} out1=f32[2]{1,1}"},
      {"grad(sum(logsumexp(x, 1) + std(x, 1) + prod(x, 1)), x)", kEmpty, "out=f32[2,0]{}"},
      {"quantize(x)[1], quantize(x, block=-1)[1], quantize_nvfp4(x)[2]", kEmpty,
       "out0=f32[]{0x1p-126} out1=f32[2,1]{0x1p-126,0x1p-126} out2=f32[]{0x1p-126}"},
      {"quantize_delayed(x, 896)[1:]", kEmpty, "out0=f32[]{2} out1=f32[]{896}"},
  });
}

TEST(Extremes, ARowOfMinusInfinityHasNoGradient) {
  constexpr std::string_view kRows = "x=f32[2,2]{-inf,-inf,0,0}";
  expect_results({
      {"grad(logsumexp(logsumexp(x, -1)), x)", kRows, "out=f32[2,2]{0,0,0.5,0.5}"},
      {"vjp(logsumexp(x, -1), x, 1)", kRows, "out=f32[2,2]{0,0,0.5,0.5}"},
  });
}

// The finite results are from Python's math.erfc, math.exp and math.cosh.
TEST(Extremes, OfActivations) {
  constexpr std::string_view kFar = "x=f32[5]{-inf,-0x1p127,0x1p127,inf,nan}";
  expect_results({
      {"gelu(x) + 0", kFar, "out=f32[5]{0,0,0x1p127,inf,nan}"},
      {"gelu(x, 'tanh') + 0", kFar, "out=f32[5]{0,0,0x1p127,inf,nan}"},
      {"softplus(x)", kFar, "out=f32[5]{0,0,0x1p127,inf,nan}"},
      {"abs(vjp(gelu(x), x, 1))", kFar, "out=f32[5]{0,0,1,1,nan}"},
      {"abs(vjp(gelu(x, 'tanh'), x, 1))", kFar, "out=f32[5]{0,0,1,1,nan}"},
      {"vjp(softplus(x), x, 1), vjp(tanh(x) + sigmoid(x), x, 1)", kFar,
       "out0=f32[5]{0,0,1,1,nan} out1=f32[5]{0,0,0,0,nan}"},
      {"gelu(x)", "x=f32[3]{-3,-6,-12}", "out~f32[3]{-0.0040496941,-5.9195259e-09,-2.1317785e-32}"},
      {"gelu(x)", "x=f64[3]{-3,-6,-12}", "out~f64[3]{-0.0040496941,-5.9195259e-09,-2.1317785e-32}"},
      {"vjp(gelu(x), x, 1)", "x=f32[3]{-3,-6,-12}", "out~f32[3]{-0.011945647,-3.5468709e-08,-2.5578957e-31}"},
      {"grad(grad(gelu(x), x), x)", "x=f32[]{0}", "out~f32[]{0.79788456}"},
      {"vjp(sigmoid(x), x, 1), vjp(tanh(x), x, 1)", "x=f32[2]{-20,20}",
       "out0~f32[2]{2.0611536e-09,2.0611536e-09} out1~f32[2]{1.6993417e-17,1.6993417e-17}"},
      {"round(x, 50), round(x, -50)", "x=f32[3]{0,1.5,inf}", "out0=f32[3]{0,1.5,inf} out1=f32[3]{0,0,inf}"},
  });
}

TEST(Extremes, OfIntegers) {
  expect_results({
      {"clip(x, -1000, 1000), clip(x, 0, n), clip(u8(x), -1, 200)", "x=i8[3]{-128,5,127} n=300",
       "out0=i8[3]{-128,5,127} out1=i8[3]{0,5,127} out2=u8[3]{128,5,127}"},
      {"clip(x, n, 2**70), clip(i64(x), -2**70, 2**63), clip(x, 0, -n)", "x=u64[1]{5} n=-3",
       "out0=u64[1]{5} out1=i64[1]{5} out2=u64[1]{3}"},
      {"x * 0x9E3779B97F4A7C15 >> 32, (x | 1 << 63) >> 60, (x ^ 2**64 - 1) & 255", "x=u64[2]{1,2}",
       "out0=u64[2]{0x9E3779B9,0x3C6EF372} out1=u64[2]{8,8} out2=u64[2]{254,253}"},
      {"x * 2**63, f64(0xFFFFFFFFFFFFFFFF), f32(-2**100), 2**64 / 4, u8(2**64 + 3)", "x=f32[1]{1}",
       "out0=f32[1]{0x1p63} out1=f64[]{0x1p64} out2=f32[]{-0x1p100} out3=f64[]{0x1p62} out4=u8[]{3}"},
      {"-9223372036854775808 // 2**62, -2**64 % 7, n < 2**63, (-1) ** (2**62 + 1), bool(2**64)", "n=5",
       "out0=i64[]{-2} out1=i64[]{5} out2=bool[]{1} out3=i64[]{-1} out4=bool[]{1}"},
  });
}

}  // namespace
}  // namespace frit::test
