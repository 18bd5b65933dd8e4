// Expected values are worked out by hand.

#include <gtest/gtest.h>

#include "tests/frontend/harness.h"

namespace frit::test {
namespace {

constexpr std::string_view kSigned = "x=f32[3]{-1,0,4}";
constexpr std::string_view kPair = "x=f32[2]{1,3}";

TEST(Gradients, AnUnselectedSideGivesZero) {
  expect_results({
      {"grad(sum(where(x > 0, sqrt(x), sqrt(-x))), x)", "x=f32[2]{-4,16}", "out=f32[2]{-0.25,0.125}"},
      {"grad(sum(where(x > 0, exp(log(sqrt(x)) * 2), 0)), x)", kSigned, "out~f32[3]{0,0,1}"},
      {"s = sqrt(x); grad(sum(where(x > 0, s, 0) + where(x > 1, s * s, 1)), x)", kSigned, "out=f32[3]{0,0,1.25}"},
      {"s = sqrt(x); grad(sum(where(x >= 0, where(x > 0, s, 0), 0)), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"grad(sum(maximum(log(x), 1)), x)", "x=f32[2]{0,4}", "out=f32[2]{0,0.25}"},
      {"grad(sum(minimum(1 / x, 1)), x)", "x=f32[2]{0,2}", "out=f32[2]{0,-0.25}"},
      {"grad(sum(clip(sqrt(x), 1, 3)), x)", "x=f32[3]{0,4,inf}", "out=f32[3]{0,0.25,0}"},
      {"grad(sum(relu(log(x))), x)", "x=f32[2]{0,4}", "out=f32[2]{0,0.25}"},
      {"grad(sum(fmax(sqrt(x), 1)), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"grad(sum(sqrt(x).masked_fill(x <= 0, 0)), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"vjp(where(x > 0, x, 0), x, dy)", "x=f32[2]{-1,1} dy=f32[2]{nan,2}", "out=f32[2]{0,2}"},
  });
}

TEST(Gradients, ASelectedNaNStays) {
  expect_results({
      {"grad(sum(where(x < 1, sqrt(x), x)), x)", kSigned, "out=f32[3]{nan,inf,1}"},
      {"grad(sum(maximum(sqrt(x), 1)), x)", kSigned, "out=f32[3]{nan,0,0.25}"},
      {"grad(max(sqrt(x)), x)", kSigned, "out=f32[3]{nan,0,0}"},
      {"s = sqrt(x); grad(sum(where(x > 0, s, 0) + 0 * s), x)", kSigned, "out=f32[3]{nan,nan,0.25}"},
      {"grad(sum(sqrt(x) * (x > 0)), x)", kSigned, "out=f32[3]{nan,nan,0.25}"},
  });
}

TEST(Gradients, MasksComeBeforeSums) {
  expect_results({
      {"grad(sum(where(x > 0, w * sqrt(x), 0)), w)", "x=f32[3]{-1,0,4} w=f32[]{5}", "out=f32[]{2}"},
      {"grad(sum(where(m, sqrt(w), 0)), w)", "m=bool[2,2]{0,1,0,1} w=f32[2]{-1,4}", "out=f32[2]{0,0.5}"},
      {"grad(sum(where(m, sum(x * x, -1), 0)), x)", "m=bool[2]{0,1} x=f32[2,2]{nan,inf,1,2}", "out=f32[2,2]{0,0,2,4}"},
      {"grad(sum(where(m[:, None], rms_norm(x, w, 0), 0)), (x, w))", "m=bool[2]{0,1} x=f32[2,2]{0,0,1,1} w=f32[2]{1,3}",
       "out0=f32[2,2]{0,0,-1,1} out1=f32[2]{1,1}"},
      {"grad(sum(where(m[:, None], x @ w, 0)), (x, w))", "m=bool[2]{0,1} x=f32[2,2]{nan,inf,1,2} w=f32[2,2]{1,2,3,4}",
       "out0=f32[2,2]{0,0,3,7} out1=f32[2,2]{1,1,2,2}"},
      {"grad(sum((x @ sqrt(w))[:, 1]), (x, w))", "x=f32[2,2]{1,2,3,4} w=f32[2,2]{-1,1,0,4}",
       "out0=f32[2,2]{1,2,1,2} out1=f32[2,2]{0,2,0,1.5}"},
  });
}

TEST(Gradients, EverySelectionMasks) {
  expect_results({
      {"grad(sqrt(x)[2], x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"grad(sum(sqrt(x)[:1:-1]), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"grad(sum(sqrt(x)[i]), x)", "x=f32[3]{-1,0,4} i=i64[4]{2,-1,3,-4}", "out=f32[3]{0,0,0.5}"},
      {"grad(sum(sqrt(x)[i]), x)", "x=f32[3]{-1,0,4} i=u64[2]{2,1e19}", "out=f32[3]{0,0,0.25}"},
      {"grad(max(sqrt(x)), x)", "x=f32[2]{0,4}", "out=f32[2]{0,0.25}"},
      {"grad(sum(topk(sqrt(x), 2)[0]), x)", "x=f32[4]{4,0,4,4}", "out=f32[4]{0.25,0,0.25,0}"},
      {"grad(concatenate([sqrt(x), x])[-1], x)", kSigned, "out=f32[3]{0,0,1}"},
      {"y = sqrt(x); y[:2] = 0; grad(sum(y), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"y = sqrt(x); y[[0, -2]] = 0; grad(sum(y), x)", kSigned, "out=f32[3]{0,0,0.25}"},
      {"y = zeros_like(x); y[i] = sqrt(x); grad(sum(y), x)", "x=f32[3]{-1,0,4} i=i32[3]{3,-4,0}",
       "out=f32[3]{0,0,0.25}"},
  });
}

TEST(Gradients, KinksAndTies) {
  expect_results({
      {"grad(sum(abs(x)), x)", kSigned, "out=f32[3]{-1,0,1}"},
      {"grad(sum(relu(x)), x)", kSigned, "out=f32[3]{0,0,1}"},
      {"grad(sum(maximum(x, 0)), x)", kSigned, "out=f32[3]{0,0.5,1}"},
      {"grad(sum(minimum(x, x)), x)", kSigned, "out=f32[3]{1,1,1}"},
      {"grad(sum(clip(x, 0, 4)), x)", kSigned, "out=f32[3]{0,1,1}"},
      {"grad(sum(clip(x, a, b)), (a, b))", "x=f32[4]{-1,0,4,5} a=f32[]{0} b=f32[]{1}", "out0=f32[]{1} out1=f32[]{2}"},
      {"grad(sum(fmin(x, 0)), x)", kSigned, "out=f32[3]{1,1,0}"},
      {"grad(sum(sign(x) + floor(x) + round(x) + x // 2 + (x > 0)), x)", kSigned, "out=f32[3]{0,0,0}"},
      {"grad(max(x) - min(x), x)", "x=f32[6]{2,1,2,2,2,1}", "out=f32[6]{0.25,-0.5,0.25,0.25,0.25,-0.5}"},
      {"grad(std(x), x)", "x=f32[2]{3,3}", "out=f32[2]{0,0}"},
      {"grad(sum(prod(x, -1)), x)", "x=f32[3,3]{2,3,4,2,0,4,0,3,0}", "out=f32[3,3]{12,8,6,0,8,0,0,0,0}"},
      {"grad(sum(x ** p), (x, p))", "x=f32[3]{0,0,1} p=f32[3]{0,2,3}", "out0=f32[3]{0,0,3} out1=f32[3]{0,0,0}"},
      {"grad(sum(x ** 5 + x ** 0), x)", kSigned, "out=f32[3]{5,0,1280}"},
  });
}

TEST(Gradients, AreFiniteFarOut) {
  constexpr std::string_view kFar = "x=f32[4]{-3e38,-200,200,3e38}";
  expect_results({
      {"grad(sum(sigmoid(x)) + sum(tanh(x)) + sum(erf(x)), x)", kFar, "out=f32[4]{0,0,0,0}"},
      {"grad(sum(softplus(x)), x)", "x=f32[5]{-inf,-200,0,200,inf}", "out=f32[5]{0,0,0.5,1,1}"},
      {"abs(grad(sum(silu(x)), x))", kFar, "out=f32[4]{0,0,1,1}"},
      {"grad(sum(gelu(x)), x)", kFar, "out=f32[4]{0,0,1,1}"},
      {"grad(sum(gelu(x, 'tanh')), x)", kFar, "out=f32[4]{0,0,1,1}"},
      {"grad(logsumexp(x), x)", "x=f32[4]{-inf,-3e38,3e38,3e38}", "out=f32[4]{0,0,0.5,0.5}"},
      {"abs(grad(softmax(x)[2], x))", "x=f32[4]{-inf,-3e38,3e38,3e38}", "out=f32[4]{0,0,0.25,0.25}"},
      {"grad(log_softmax(x)[0], x)", "x=f32[3]{-1000,1000,-inf}", "out=f32[3]{1,-1,0}"},
  });
}

TEST(Gradients, TellEqualValuesApart) {
  expect_results({
      {"a = 2 * x; b = 2 * x; grad(sum(a * b + b), (a, b))", kPair, "out0=f32[2]{2,6} out1=f32[2]{3,7}"},
      {"a = 2 * x; grad(sum(a + 2 * x), (a, x, a))", kPair, "out0=f32[2]{1,1} out1=f32[2]{4,4} out2=f32[2]{1,1}"},
      {"v = f32(x); grad(sum(v + 2 * x), v)", "x=bf16[2]", "out=f32[2]{1,1}"},
      {"v = f32(x); grad(sum(v + 2 * x), v)", kPair, "out=f32[2]{1,1}"},
      {"v = x[:]; u = v.contiguous(); grad(sum(u + 2 * v + 4 * x), (u, v))", kPair,
       "out0=f32[2]{1,1} out1=f32[2]{3,3}"},
      {"a = x; grad(sum(a + 2 * x), a)", kPair, "out=f32[2]{3,3}"},
      {"a = b = -x; grad(sum(a + b), a)", kPair, "out=f32[2]{2,2}"},
      {"t = [-x, -x]; grad(sum(t[0] + 2 * t[1]), t)", kPair, "out0=f32[2]{1,1} out1=f32[2]{2,2}"},
      {"def f(v): return grad(sum(v * -x), v)\nf(-x)", kPair, "out=f32[2]{-1,-3}"},
      {"a = zeros_like(x); b = zeros_like(x); grad(sum(a * x + b), a)", kPair, "out=f32[2]{1,3}"},
      {"grad(sum(x[1:] ** 2), x[1:])", kPair, "out=f32[1]{6}"},
      {"y = sum(x); a = -x; grad(y, a)", kPair, "out=f32[2]{0,0}"},
      {"grad(2.5, x), grad(x[0], x[0]), x[:1].grad(x)", "x=f32[1]{1}", "out0=f32[1]{0} out1=f32[]{1} out2=f32[1]{1}"},
  });
}

TEST(Gradients, HaveTheTypeOfXAndAreNotRoundedOnTheWay) {
  expect_results({
      {"grad(sum(x * 3), x)", "x=e4m3[2]", "out=e4m3[2]{3,3}"},
      {"f32(vjp(e4m3(x), x, dy))", "x=bf16[1] dy=f32[1]{1025}", "out=f32[1]{1025}"},
      {"grad(sum(f64(f32(x)) * 0.1), x)", "x=f64[1]", "out=f64[1]{0.1}"},
      {"grad(sum(f64(x) * 2 + x), x)", "x=f16[1]", "out=f16[1]{3}"},
      {"grad(sum(f32(clip(i8(x), 0, 2)) * 3), x)", kSigned, "out=f32[3]{0,3,0}"},
      {"grad(sum(x[i32(x)]), x)", "x=f32[2]{1,1}", "out=f32[2]{0,2}"},
      {"grad(sum(x * stop_gradient(x) + x.detach()), x)", kPair, "out=f32[2]{1,3}"},
      {"grad(sum(x * stop_gradient(bitcast(bitcast(x, u32), f32))), x)", kPair, "out=f32[2]{1,3}"},
      {"s = f32(s); grad(sum(x * s), s)", "x=f32[2]{1,3} s=0.5", "out=f32[]{4}"},
      {"vjp((x * x, sum(x)), x, (2, 1))", kPair, "out=f32[2]{5,13}"},
      {"grad(sum(w * x), (x, w))", "x=f32[0,2] w=f32[2]", "out0=f32[0,2] out1=f32[2]{0,0}"},
  });
}

TEST(Gradients, FollowUpdates) {
  expect_results({
      {"old = x; x *= x; grad(sum(x * x), (x, old))", kPair, "x=f32[2]{1,9} out0=f32[2]{2,18} out1=f32[2]{4,108}"},
      {"old = x; x[0] = 5 * x[1]; grad(sum(x), old)", kPair, "x=f32[2]{15,3} out=f32[2]{0,6}"},
      {"x -= 0.25 * grad(sum(x * x), x); x -= 0.25 * grad(sum(x * x), x)", kPair, "x=f32[2]{0.25,0.75}"},
  });
}

TEST(Gradients, CanBeDifferentiatedAgain) {
  expect_results({
      {"grad(sum(grad(sum(grad(sum(x ** 4), x)), x)), x)", kPair, "out=f32[2]{24,72}"},
      {"grad(sum(grad(sum(where(x > 0, sqrt(x), x * x)), x)), x)", kSigned, "out=f32[3]{2,2,-0.03125}"},
      {"grad(sum(grad(sum(softplus(x)), x)), x)", "x=f32[3]{-200,0,200}", "out=f32[3]{0,0.25,0}"},
      {"grad(grad(var(x), x)[0], x)", kPair, "out=f32[2]{0.5,-0.5}"},
      {"grad(grad(prod(x), x)[0], x)", "x=f32[3]{0,0,4}", "out=f32[3]{0,4,0}"},
      {"grad(sum(vjp(x * x, x, dy)), dy)", "x=f32[2]{1,3} dy=f32[2]", "out=f32[2]{2,6}"},
  });
}

TEST(Gradients, OfAWholeProgram) {
  expect_results({
      {"x += w; return x * w, argmax(x)\n$vjp 0:dy 2:dnew > x:dx w:dw",
       "x=f32[1]{2} w=f32[1]{3} dy=f32[1]{1} dnew=f32[1]{10}", "dx=f32[1]{13} dw=f32[1]{18}"},
      {"  x ** 3 # a cube\n$vjp 0:a > x:dx\n$vjp 0:b > x:ddx", "x=f32[1]{2} a=f32[1]{1} b=f32[1]{5}", "ddx=f32[1]{60}"},
  });
  expect_errors({
      {"x\n$vjp 1:dy > x:dx", "x=f32[1] dy=f32[1]", "no output at position 1"},
      {"x\n$vjp 0:dy > x:dx", "x=f32[1]", "needs a tensor 'dy'"},
      {"x\n$vjp 0:dy > x:d*x", "x=f32[1] dy=f32[1]", "2:1: "},
  });
}

TEST(Gradients, OfAWholeProgramAreStoredAsLinesThatAreNoPartOfTheLanguage) {
  const auto backward = parse_program("x * w", {{{{0, "dy"}}, {{"x", "dx"}, {"w", "dw"}}}});
  EXPECT_EQ(stored_text(*backward), "x * w\n$vjp 0:dy > x:dx w:dw");
  EXPECT_EQ(normalised_text(*parse_stored_program(stored_text(*backward))), normalised_text(*backward));
  EXPECT_THROW(parse_program(stored_text(*backward)), Error);
}

TEST(Gradients, ErrorsPointAtTheCause) {
  expect_errors({
      {"b = bitcast(x, u32)\ngrad(sum(x), b)", kPair, "only floats have a gradient, and x is a tensor of u32"},
      {"y = 2 * bitcast(x, f16)\ngrad(sum(y), x)", kPair, "1:9: an operation on bits has no derivative"},
      {"y = f32(i32(x) >> 1)\ngrad(sum(y), x)", kPair, "1:16: an operation on bits has no derivative"},
      {"grad(x, x)", kPair, "the shape [2]; use grad(sum(y), x), or vjp"},
      {"grad(argmax(x), x)", kPair, "y is a tensor of i32"},
      {"grad(sum(x * s), s)", "x=f32[2] s=0.5", "a scalar has no gradient"},
      {"grad(sum(x), None)", kPair, "expected a tensor"},
      {"vjp(x, x, dy)", "x=f32[2] dy=f32[3]", "cannot broadcast shape [3] to [2]"},
      {"vjp((x, x), x, x)", kPair, "dy must have as many items"},
      {"y = x\nfor i in range(40): y = grad(sum(sin(y) * y), x)", kPair, "too large"},
  });
}

}  // namespace
}  // namespace frit::test
