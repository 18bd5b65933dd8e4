#include <gtest/gtest.h>

#include "frontend/primitives.h"
#include "support/text.h"
#include "tests/frontend/harness.h"

namespace frit::test {
namespace {

constexpr std::string_view kX = "x=f32[2]{1,2}";

TEST(Text, MayBeLaidOutFreely) {
  expect_results({
      {"\xef\xbb\xbf  # twice\r\n  y = (x +\r\n\tx)\r\n\r\n  y\r\n", kX, "out=f32[2]{2,4}"},
      {"\n    a = x; b = a + \\\n 1;\n    if True:\n    \tb = b * 2 # \xc3\xa9\n  ", kX, "b=f32[2]{4,6}"},
      {"def f(v: torch.Tensor, by: int = 3) -> torch.Tensor:\n  '''Say\n  \"it\".'''\n  return v * by\nf(x,)", kX,
       "out=f32[2]{3,6}"},
  });
}

TEST(Text, IsNormalised) {
  const auto normal = [](std::string_view text) { return normalised_text(*parse_program(text)); };
  const std::string plain = normal("if a:\n y=x+1\nz=y");
  EXPECT_EQ(normal("  if a :  # note\r\n\r\n      y = x + 1\r\n  z = y\r\n"), plain);
  EXPECT_EQ(normal(plain), plain);
  EXPECT_NE(normal("if a:\n y=x+1\n z=y"), plain);
  EXPECT_NE(normal("f(x, 'a b')"), normal("f(x, 'a  b')"));
}

TEST(Scalars, FollowPython) {
  expect_results({
      {"0x1F + 0o17 + 0b11 + 1_000", "", "out=i64[]{1049}"},
      {".5 + 2. + 1e2 + 25E-2 + 1_0.0", "", "out=f64[]{112.75}"},
      {"1e999, 5e-324, 1e-999", "", "out0=f64[]{inf} out1=f64[]{5e-324} out2=f64[]{0}"},
      {"-2**2, 2**3**2, 2**-2", "", "out0=i64[]{-4} out1=i64[]{512} out2=f64[]{0.25}"},
      {"1 + 2*3 - 8 // 3 % 5 << 1 | 1 ^ 6 & 3", "", "out=i64[]{11}"},
      {"a // b, a % b, a / b, ~a", "a=-7 b=2", "out0=i64[]{-4} out1=i64[]{1} out2=f64[]{-3.5} out3=i64[]{6}"},
      {"1 < a <= 3, 1 < a < 3, not a == 3", "a=3", "out0=bool[]{1} out1=bool[]{0} out2=bool[]{0}"},
      {"0 or a, a and 5, True + True, 0 is False", "a=3", "out0=i64[]{3} out1=i64[]{5} out2=i64[]{2} out3=bool[]{0}"},
      {"max(a, 5), min(a, 2.5), int(-s), float(a)", "a=3 s=1.5",
       "out0=i64[]{5} out1=f64[]{2.5} out2=i64[]{-1} out3=f64[]{3}"},
      {"rsqrt(s), fmax(nan, s), where(s > 1, 2, 0.5), sigmoid(s - 4)", "s=4.0",
       "out0=f64[]{0.5} out1=f64[]{4} out2=f64[]{2} out3=f64[]{0.5}"},
      {"2**k", "k=-1", "out=f64[]{0.5}"},
      // In f32, 1 - s would be 0.
      {"x * (1 - s)", "x=f32[1]{1} s=0.999999999068677425384521484375", "out=f32[1]{0x1p-30}"},
  });
}

TEST(Scalars, EveryMapGivesANumberWhatItGivesATensor) {
  for (const frontend::Primitive& primitive : frontend::primitives()) {
    if (primitive.body != nullptr) continue;
    const auto call = [&](const std::string& argument) {
      std::vector<std::string> arguments(primitive.fewest_arguments, argument);
      if (primitive.op == Op::where) arguments[0] += " > 1";
      return std::string(primitive.name) + "(" + join(arguments, ", ", std::identity()) + ")";
    };
    expect_results({{"abs(" + call("s") + " - " + call("x") + ") < 1e-12", "s=1.25 x=f64[1]{1.25}", "out=bool[1]{1}"}});
  }
}

TEST(Statements, RunAtCompileTime) {
  expect_results({
      {"for i in range(n):\n x = x * 2 if i < 2 else x + i\nreturn x", "x=f32[2]{1,2} n=3", "x=f32[2]{6,10}"},
      {"s = 0\nfor i in range(9, 2, -3): s = s * 10 + i", "", "s=i64[]{963}"},
      {"for a, b in ((1, 2), [3, 4]): x = x * a + b", kX, "x=f32[2]{13,16}"},
      {"if n == 0: y = a\nelif n == 1: y = x + 1\nelse: y = b", "x=f32[2]{1,2} n=1", "y=f32[2]{2,3}"},
      {"if x.dtype in (f16, f32) and x.shape != ():\n return -x\nreturn x", kX, "out=f32[2]{-1,-2}"},
      {"a, *b, (c, d) = 1, 2, 3, (4, 5)\ne = f = (*b, 7)[::-1]\nreturn a, e[0], f[-1], d, len([0] * 3 + b)", "",
       "a=i64[]{1} out1=i64[]{7} out2=i64[]{2} d=i64[]{5} out4=i64[]{5}"},
      {"max * 2 + len", "max=f32[1]{3} len=1", "out=f32[1]{7}"},
      {"max.max()", "max=f32[2]{3,4}", "out=f32[]{4}"},
  });
}

TEST(Functions, BindArgumentsAsInPython) {
  expect_results({
      {"def f(a, b=2, *rest, c=3): return a + 10*b + 100*c + 1000*len(rest)\nf(1), f(b=1, a=2), f(1, 1, 0, 0, c=0)", "",
       "out0=i64[]{321} out1=i64[]{312} out2=i64[]{2011}"},
      {"n = 1\ndef f(a=n): return a + n\nn = 10\nf()", "", "out=i64[]{11}"},
      {"def scaler(by):\n def f(v): return v * by\n return f\ng = scaler(2); h = scaler(5)\ng(x) + h(x)", kX,
       "out=f32[2]{7,14}"},
      {"def exp(v): return v\nexp(x), softmax(x * 0)", kX, "out0=f32[2]{1,2} out1=f32[2]{0.5,0.5}"},
      {"def twice(f, v): return f(f(v))\ntwice(square, x)", kX, "out=f32[2]{1,16}"},
  });
}

TEST(Outputs, AreNamedByTheEnding) {
  expect_results({
      {"y = x + 1; return y, x * 2", kX, "y=f32[2]{2,3} out1=f32[2]{2,4}"},
      {"y = x + 1; y", kX, "out=f32[2]{2,3}"},
      {"a, _ = topk(x, 1)", kX, "a=f32[1]{2}"},
      {"r = topk(x, 1); return r", kX, "out0=f32[1]{2} out1=i32[1]{1}"},
      {"y = x + 0; y[0] = 7", kX, "y=f32[2]{7,2}"},
      {"y = x + 256", "x=bf16[1]{1} y=f32[1]", "y=f32[1]{257}"},
      {"x = x + 256", "x=bf16[1]{1} x=f16[1]", "x=f16[1]{257}"},
      {"for i in range(2): y = x + i\nreturn y", "x=f32[1]{1} y=i8[1]", "y=i8[1]{2}"},
  });
}

TEST(Updates, ChangeTheCallersTensorAndNotEarlierValues) {
  expect_results({
      {"old = x; x += 1; y = f32(x) - old; return y", "x=bf16[2]{1,256}", "x=bf16[2]{2,256} y=f32[2]{1,0}"},
      {"x[...] = 5; return x", kX, "x=f32[2]{5,5}"},
      {"a = x[:1]; x[:1] = x[1:2]; x[1] = -a[0]", kX, "x=f32[2]{2,-1}"},
      {"x[0], x[1] = x[1], x[0]", kX, "x=f32[2]{2,1}"},
      {"x[1:] *= 3", kX, "x=f32[2]{1,6}"},
      {"def clear(): x[0] = 0\nclear()", kX, "x=f32[2]{0,2}"},
      {"def f(v):\n v[0] = 0\n return v\ny = f(x)", kX, "y=f32[2]{0,2}"},
      {"y = x; y += 1; z = x", kX, "z=f32[2]{1,2}"},
      {"x = x + 1; x[0] = 0; y = x", kX, "y=f32[2]{0,3}"},
      // A local is rounded only where it is stored to.
      {"y = x + 1; y[0] = y[0]; y += 2; f32(y)", "x=bf16[2]{256,256}", "out=f32[2]{258,259}"},
      {"n += 1; x * n", "x=f32[1]{2} n=2", "out=f32[1]{6}"},
  });
}

TEST(FreeNames, AreThoseReadBeforeTheyAreAssigned) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"C = A*m + B*(1-m)", "A m B"},        {"x[i] = exp(v) if c else w.abs()", "x i exp v c w"},
      {"t = a; a = t + b; a += c", "a b c"}, {"def f(v, k=d): return v * w * late\nlate = 2\nf(x, k=1)", "d w x"},
      {"def unused(): return w\nx", "x"},    {"if c: t = a\nelse: t = b\nt * 2", "c a b"},
      {"if c: t = a\nt * 2", "c a t"},       {"for i in range(n): y = x * i\nreturn y", "range n x"},
  };
  for (const auto& [program, names] : cases)
    EXPECT_EQ(join(free_names(*parse_program(program)), " "), names) << program;
}

}  // namespace
}  // namespace frit::test
