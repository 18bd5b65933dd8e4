#include <gtest/gtest.h>

#include "tests/frontend/harness.h"

// In the tables over kSpecial, kSmooth, kIntegers and kRows, the results are NumPy's, in f64 where they are inexact.
namespace frit::test {
namespace {

constexpr std::string_view kSpecial = "x=f32[7]{-inf,-2.5,-0,0.5,3,inf,nan}";
constexpr std::string_view kSmooth = "x=f32[3]{0.25,1.5,30}";
constexpr std::string_view kIntegers = "x=i8[4]{-128,-7,0,25}";
constexpr std::string_view kRows = "x=f32[2,3]{1,-2,4,10000,10001,10005}";

TEST(Recipes, TakeRaggedBlocks) {
  expect_results({
      {"quantize(x, e2m1, 2)", "x=f32[3]{1,-12,3}", "out0=e2m1[3]{0.5,-6,6} out1=f32[2]{2,0.5}", true},
      {"quantize(x, e2m1, (2, 2))", "x=f32[3,3]{6,1,3,2,4,12,-3,1.5,24}",
       "out0=e2m1[3,3]{6,1,1.5,2,4,6,-6,3,6} out1=f32[2,2]{1,2,0.5,4}", true},
      {"dequantize(q, s, (2, 2))", "q=e4m3[3,3] s=f32[2,2]{1,2,3,4}", "out=f32[3,3]{0,1,4,3,4,10,18,21,32}", true},
      {"dequantize_mx(*quantize_mx(x))", "x=f32[1,3]{1,-448,0.5}", "out=f32[1,3]{1,-448,0.5}", true},
  });
}

TEST(Recipes, SwizzleScalesAndReadThemBack) {
  expect_results({
      // Row 128 + 32 * 2 + 5, column 4 + 1; and then a padded row and a padded column.
      {"t = swizzle_scales(s); t[1, 1, 5, 2, 1], t[1, 0, 8, 2, 0], t[0, 1, 0, 0, 2]", "s=f32[200,6]",
       "out0=f32[]{1187} out1=f32[]{0} out2=f32[]{0}", true},
      {"q, s = quantize_mx(x, swizzled=True)\n"
       "all(dequantize_mx(q, s.reshape(-1), swizzled=True) == dequantize_mx(*quantize_mx(x)))",
       "x=f32[2,130,40]", "out=bool[]{1}", true},
      {"all(dequantize_nvfp4(*quantize_nvfp4(x, swizzled=True), swizzled=True) == "
       "dequantize_nvfp4(*quantize_nvfp4(x)))",
       "x=f32[35,80]", "out=bool[]{1}", true},
  });
}

TEST(Pointwise, IsExactOnSpecialValues) {
  expect_results({
      {"abs(x)", kSpecial, "out=f32[7]{inf,2.5,0,0.5,3,inf,nan}"},
      {"-x", kSpecial, "out=f32[7]{inf,2.5,0,-0.5,-3,-inf,nan}"},
      {"sign(x)", kSpecial, "out=f32[7]{-1,-1,0,1,1,1,nan}"},
      {"square(x)", kSpecial, "out=f32[7]{inf,6.25,0,0.25,9,inf,nan}"},
      {"floor(x)", kSpecial, "out=f32[7]{-inf,-3,-0,0,3,inf,nan}"},
      {"ceil(x)", kSpecial, "out=f32[7]{-inf,-2,-0,1,3,inf,nan}"},
      {"trunc(x)", kSpecial, "out=f32[7]{-inf,-2,-0,0,3,inf,nan}"},
      {"rint(x)", kSpecial, "out=f32[7]{-inf,-2,-0,0,3,inf,nan}"},
      {"round(x)", kSpecial, "out=f32[7]{-inf,-2,-0,0,3,inf,nan}"},
      {"round(x * 10, -1)", kSpecial, "out=f32[7]{-inf,-20,-0,0,30,inf,nan}"},
      {"x // 2", kSpecial, "out=f32[7]{nan,-2,-0,0,1,nan,nan}"},
      {"x % 2", kSpecial, "out=f32[7]{nan,1.5,0,0.5,1,nan,nan}"},
      {"maximum(x, 1)", kSpecial, "out=f32[7]{1,1,1,1,3,inf,nan}"},
      {"minimum(-1, x)", kSpecial, "out=f32[7]{-inf,-2.5,-1,-1,-1,-1,nan}"},
      {"fmax(x, 1)", kSpecial, "out=f32[7]{1,1,1,1,3,inf,1}"},
      {"fmin(x, -1)", kSpecial, "out=f32[7]{-inf,-2.5,-1,-1,-1,-1,-1}"},
      {"clip(x, -1, 2)", kSpecial, "out=f32[7]{-1,-1,-0,0.5,2,2,nan}"},
      {"x.clamp(min=1)", kSpecial, "out=f32[7]{1,1,1,1,3,inf,nan}"},
      {"torch.clamp(x, max=-1)", kSpecial, "out=f32[7]{-inf,-2.5,-1,-1,-1,-1,nan}"},
      {"copysign(2, x[:6])", kSpecial, "out=f32[6]{-2,-2,-2,2,2,2}"},
      {"isnan(x)", kSpecial, "out=bool[7]{0,0,0,0,0,0,1}"},
      {"isinf(x)", kSpecial, "out=bool[7]{1,0,0,0,0,1,0}"},
      {"isfinite(x)", kSpecial, "out=bool[7]{0,1,1,1,1,0,0}"},
      {"x >= 0.5", kSpecial, "out=bool[7]{0,0,0,1,1,1,0}"},
      {"x != x[::-1]", kSpecial, "out=bool[7]{1,1,1,0,1,1,1}"},
      {"where(x, 1, 2)", kSpecial, "out=i32[7]{1,1,2,1,1,1,1}"},
      {"x.masked_fill(x > 0, float('-inf'))", kSpecial, "out=f32[7]{-inf,-2.5,-0,-inf,-inf,-inf,nan}"},
      {"relu(x + 1)", kSpecial, "out=f32[7]{0,0,1,1.5,4,inf,nan}"},
      {"fma(x, 2, 1)", kSpecial, "out=f32[7]{-inf,-4,1,2,7,inf,nan}"},
      {"x ** 2", kSpecial, "out=f32[7]{inf,6.25,0,0.25,9,inf,nan}"},
      {"x ** 3", kSpecial, "out=f32[7]{-inf,-15.625,-0,0.125,27,inf,nan}"},
      {"x ** 4", kSpecial, "out=f32[7]{inf,39.0625,0,0.0625,81,inf,nan}"},
      {"x ** 0", kSpecial, "out=f32[7]{1,1,1,1,1,1,1}"},
      {"reciprocal(x[[0, 2, 3]])", kSpecial, "out=f32[3]{-0,-inf,2}"},
      {"x[[0, 2, 3]] ** -1", kSpecial, "out=f32[3]{-0,-inf,2}"},
      {"x[[0, 1, 2, 5]] ** -0.5", kSpecial, "out=f32[4]{0,nan,inf,0}"},
  });
}

TEST(Pointwise, IsCloseElsewhere) {
  expect_results({
      {"sqrt(x)", kSmooth, "out~f32[3]{0.5,1.2247449,5.4772256}"},
      {"exp(x)", kSmooth, "out~f32[3]{1.2840254,4.4816891,1.0686475e+13}"},
      {"exp2(x)", kSmooth, "out~f32[3]{1.1892071,2.8284271,1.0737418e+09}"},
      {"expm1(x)", kSmooth, "out~f32[3]{0.28402542,3.4816891,1.0686475e+13}"},
      {"log(x)", kSmooth, "out~f32[3]{-1.3862944,0.40546511,3.4011974}"},
      {"log2(x)", kSmooth, "out~f32[3]{-2,0.5849625,4.9068906}"},
      {"log1p(x)", kSmooth, "out~f32[3]{0.22314355,0.91629073,3.4339872}"},
      {"sin(x)", kSmooth, "out~f32[3]{0.24740396,0.99749499,-0.98803162}"},
      {"cos(x)", kSmooth, "out~f32[3]{0.96891242,0.070737202,0.15425145}"},
      {"tanh(x)", kSmooth, "out~f32[3]{0.24491866,0.90514825,1}"},
      {"rsqrt(x)", kSmooth, "out~f32[3]{2,0.81649658,0.18257419}"},
      {"erf(x)", kSmooth, "out~f32[3]{0.27632639,0.96610515,1}"},
      {"x ** 0.5", kSmooth, "out~f32[3]{0.5,1.2247449,5.4772256}"},
      {"x ** -0.5", kSmooth, "out~f32[3]{2,0.81649658,0.18257419}"},
      {"pow(x, 1.75)", kSmooth, "out~f32[3]{0.088388348,2.0331045,384.55831}"},
      {"2 ** x", kSmooth, "out~f32[3]{1.1892071,2.8284271,1.0737418e+09}"},
      {"sigmoid(-x)", kSmooth, "out~f32[3]{0.4378235,0.18242552,9.357623e-14}"},
      {"F.silu(x)", kSmooth, "out~f32[3]{0.14054413,1.2263617,30}"},
      {"gelu(x)", kSmooth, "out~f32[3]{0.14967658,1.3997892,30}"},
      {"gelu(x, approximate='tanh')", kSmooth, "out~f32[3]{0.14967535,1.3995716,30}"},
      {"softplus(-x)", kSmooth, "out~f32[3]{0.57593942,0.20141328,9.357623e-14}"},
      {"softplus(x * 100)", kSmooth, "out~f32[3]{25,150,3000}"},
      {"lerp(x, 10, 0.25)", kSmooth, "out~f32[3]{2.6875,3.625,25}"},
      {"round(x + 0.01, 1)", kSmooth, "out~f32[3]{0.3,1.5,30}"},
  });
}

TEST(Pointwise, WrapsOnIntegers) {
  expect_results({
      {"x + 127", kIntegers, "out=i8[4]{-1,120,127,-104}"},
      {"x * x", kIntegers, "out=i8[4]{0,49,0,113}"},
      {"-x", kIntegers, "out=i8[4]{-128,7,0,-25}"},
      {"abs(x)", kIntegers, "out=i8[4]{-128,7,0,25}"},
      {"x // -2", kIntegers, "out=i8[4]{64,3,0,-13}"},
      {"x % -2", kIntegers, "out=i8[4]{0,-1,0,-1}"},
      {"x // 0", kIntegers, "out=i8[4]{0,0,0,0}"},
      {"x ** 3", kIntegers, "out=i8[4]{0,-87,0,9}"},
      {"x ** 5", kIntegers, "out=i8[4]{0,89,0,-7}"},
      {"~x", kIntegers, "out=i8[4]{127,6,-1,-26}"},
      {"x & 6 | 1 ^ x", kIntegers, "out=i8[4]{-127,-8,1,24}"},
      {"x << 2", kIntegers, "out=i8[4]{0,-28,0,100}"},
      {"x >> 1", kIntegers, "out=i8[4]{-64,-4,0,12}"},
      {"sign(x)", kIntegers, "out=i8[4]{-1,-1,0,1}"},
      {"fmax(x, 1)", kIntegers, "out=i8[4]{1,1,1,25}"},
      {"round(x[1:], -1)", kIntegers, "out=i8[3]{-10,0,20}"},
      {"u8(x)", kIntegers, "out=u8[4]{128,249,0,25}"},
      {"isfinite(x)", kIntegers, "out=bool[4]{1,1,1,1}"},
  });
}

TEST(Reductions, CombineAnyAxes) {
  expect_results({
      {"sum(x)", kRows, "out~f32[]{30009}"},
      {"x.sum(0)", kRows, "out~f32[3]{10001,9999,10009}"},
      {"x.sum(dim=-1, keepdim=True)", kRows, "out~f32[2,1]{3,30006}"},
      {"sum(x, (1, 0), keepdims=True)", kRows, "out~f32[1,1]{30009}"},
      {"sum(x, ())", kRows, "out~f32[2,3]{1,-2,4,10000,10001,10005}"},
      {"sum(x[:0], 0)", kRows, "out~f32[3]{0,0,0}"},
      {"prod(x, 0)", kRows, "out~f32[3]{10000,-20002,40020}"},
      {"mean(x, -1)", kRows, "out~f32[2]{1,10002}"},
      {"var(x, -1)", kRows, "out~f32[2]{6,4.6666667}"},
      {"std(x, 1, ddof=1)", kRows, "out~f32[2]{3,2.6457513}"},
      {"max(x, 1)", kRows, "out~f32[2]{4,10005}"},
      {"torch.amin(x, dim=0)", kRows, "out~f32[3]{1,-2,4}"},
      {"torch.max(x)", kRows, "out~f32[]{10005}"},
      {"logsumexp(x, -1)", kRows, "out~f32[2]{4.0509458,10005.025}"},
      {"logsumexp(x)", kRows, "out~f32[]{10005.025}"},
      {"softmax(x)", kRows, "out~f32[2,3]{0.047314155,0.0023556331,0.95033021,0.0065732632,0.017867982,0.97555875}"},
      {"F.softmax(x, dim=0)", kRows, "out~f32[2,3]{0,0,0,1,1,1}"},
      {"log_softmax(x[:, :2])", kRows, "out~f32[2,2]{-0.048587352,-3.0485874,-1.3132617,-0.31326169}"},
      {"rms_norm(x, x[0], 1)", kRows, "out~f32[2,3]{0.35355339,1.4142136,5.6568542,0.99980001,-1.9998,4.0011996}"},
      {"layer_norm(x, x[0], 9, 1)", kRows, "out~f32[2,3]{9,11.267787,13.535574,8.1598319,9.8401681,14.041008}"},
  });
}

TEST(Reductions, HandleEveryType) {
  expect_results({
      {"sum(x), prod(x), mean(x)", "x=u8[2]{200,100}", "out0=i64[]{300} out1=i64[]{20000} out2=f32[]{150}"},
      {"sum(x), max(x), min(x), argmin(x)", "x=bool[3]{1,0,1}",
       "out0=i64[]{2} out1=bool[]{1} out2=bool[]{0} out3=i32[]{1}"},
      {"any(x, 1), all(x, 1), all(x[:0])", "x=f16[2,2]{0,nan,-0,0}",
       "out0=bool[2]{1,0} out1=bool[2]{0,0} out2=bool[]{1}"},
      {"sum(x)", "x=e4m3[3]{448,448,1}", "out=f32[]{897}"},
      {"max(x), mean(x[:0])", "x=f32[2]{nan,1}", "out0=f32[]{nan} out1=f32[]{nan}"},
      {"logsumexp(x, 1)", "x=f32[2,2]{-inf,-inf,inf,0}", "out=f32[2]{-inf,inf}"},
  });
}

TEST(Rounding, HappensOnlyWhereItIsWritten) {
  expect_results({
      {"(x + 1) - x", "x=bf16[1]{256}", "out=bf16[1]{1}"},
      {"bf16(x + 1) - x", "x=bf16[1]{256}", "out=bf16[1]{0}"},
      {"f32(concatenate([x, x + 1])), f32(where(x > 0, 257, x))", "x=bf16[1]{256}",
       "out0=f32[2]{256,257} out1=f32[1]{257}"},
      {"bf16(x), bf16(s)", "x=f64[1]{0x1.0100000001p0} s=0x1.0100000001p0",
       "out0=bf16[1]{0x1.02p0} out1=bf16[]{0x1.02p0}"},
      {"e4m3(x), e4m3(x, saturate=False), e5m2(x), x.to(f16).astype(e5m2, saturate=True)", "x=f32[1]{1e6}",
       "out0=e4m3[1]{448} out1=e4m3[1]{nan} out2=e5m2[1]{inf} out3=e5m2[1]{57344}"},
      {"f16(x, underflow='flush'), f16(x, underflow='clamp')", "x=f32[2]{-1e-10,0x1p-20}",
       "out0=f16[2]{-0,0} out1=f16[2]{-0x1p-24,0x1p-20}"},
      {"e8m0(x), e8m0(x, round='down')", "x=f32[1]{-5}", "out0=e8m0[1]{8} out1=e8m0[1]{4}"},
      {"i8(x), i8(300.5), u8(300)", "x=f32[3]{-2.7,300,nan}", "out0=i8[3]{-2,127,0} out1=i8[]{127} out2=u8[]{44}"},
      {"lerp(-x, x, 0.5), lerp(x, 1, 1)", "x=f32[1]{0x1p127}", "out0=f32[1]{0} out1=f32[1]{1}"},
      {"x < n", "x=i8[1]{100} n=i64[]{256}", "out=bool[1]{1}"},
  });
}

TEST(Bitcast, KeepsTheBitsLowOnesFirst) {
  expect_results({
      {"bitcast(x + 0.001, u16)", "x=bf16[2]{1,-2}", "out=u16[2]{0x3f80,0xc000}"},
      {"x.view(torch.uint8)", "x=f32[1,1]{-1.5}", "out=u8[1,4]{0,0,0xc0,0xbf}"},
      {"bitcast(x, bf16)", "x=i8[4]{-128,0x3f,0,-64}", "out=bf16[2]{1,-2}"},
      {"bitcast(x, u16)", "x=bool[2]{1,1}", "out=u16[1]{257}"},
      {"bitcast(x, u8)", "x=e2m1[4]{0.5,-6,-0,1.5}", "out=u8[2]{0xf1,0x38}"},
      {"bitcast(x, e2m1)", "x=u16[2]{0x3210,0xfa94}", "out=e2m1[8]{0,0.5,1,1.5,2,-0.5,-1,-6}"},
  });
}

TEST(Selection, OrdersNanFirstAndTiesByIndex) {
  constexpr std::string_view kOdd = "x=f16[2,4]{1,nan,3,3,-0,0,-1,-1}";
  expect_results({
      {"topk(x, 3)", kOdd, "out0=f16[2,3]{nan,3,3,-0,0,-1} out1=i32[2,3]{1,2,3,0,1,2}"},
      {"x.topk(1, dim=0)[1]", kOdd, "out=i32[1,4]{0,0,0,0}"},
      {"topk(x, 0)", kOdd, "out0=f16[2,0]{} out1=i32[2,0]{}"},
      {"argmax(x, -1), argmin(x, 1, True)", kOdd, "out0=i32[2]{1,0} out1=i32[2,1]{1,2}"},
      {"argmax(x), argmin(x, keepdims=True)", "x=i8[2,2]{0,-128,127,-128}", "out0=i32[]{2} out1=i32[1,1]{1}"},
      {"argmin(x)", "x=u8[3]{1,0,255}", "out=i32[]{1}"},
  });
}

// The sigmoids are 1, 0.5 and 0. With the bias, the first token scores 1 0.5 | 0.5 2.5 | 0 1.25, and the second
// 1 1 | 0 2 | 1 1.25.
TEST(Router, SelectsByBiasedScoresAndWeighsByPlainOnes) {
  constexpr std::string_view kScores =
      "x=bf16[2,6]{inf,0,0,0,-inf,inf,inf,inf,-inf,-inf,inf,inf} b=f32[6]{0,0,0,2,0,0.25}";
  const std::string mapped = std::string(kScores) + " count=i32[6]{2,0,2,2,1,1} table=i32[6,2]";
  expect_results({
      {"fused_add_topk_div(x, b, 3, 2, 2, 2, scale=3)", kScores, "out0=f32[2,2]{1,2,1.5,1.5} out1=i32[2,2]{3,0,5,0}"},
      {"fused_add_topk_div(x, b, 3, 2, 1, 2, False, 3)", kScores, "out0=f32[2,2]{0.5,1,0,1} out1=i32[2,2]{3,5,3,5}"},
      // The dropped groups count as 0, and so beat negative scores.
      {"fused_add_topk_div(x, b - 9, 3, 1, 1, 1, False)", kScores, "out0=f32[2,1]{1,1} out1=i32[2,1]{0,0}"},
      {"fused_add_topk_div(x, b, 3, 2, 2, 3, mapping_num=count, mapping_table=table)[1]", mapped,
       "out=i32[2,3]{6,0,2,10,1,2}"},
  });
}

}  // namespace
}  // namespace frit::test
