#include <gtest/gtest.h>

#include <random>

#include "frontend/builtins.h"
#include "support/text.h"
#include "tests/frontend/harness.h"

namespace frit::test {
namespace {

constexpr std::string_view kX = "x=f32[2,3]";

std::string repeat(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

Error error_of(std::string_view program) {
  try {
    elaborate_for(program, parse_arrays(kX));
  } catch (const Error& error) {
    return error;
  }
  return {Error::Kind::internal, "it was accepted"};
}

TEST(Errors, ShowThePlace) {
  const Error syntax = error_of("y = x\r\nz = (y +\t* 2)");
  EXPECT_STREQ(syntax.what(), "2:10: expected a value, but found '*'\n  z = (y + * 2)\n           ^");
  EXPECT_EQ(syntax.line(), 2);
  EXPECT_EQ(syntax.column(), 10);
  EXPECT_STREQ(error_of("def f(v):\n  return 1 + softmax(v, 7)\nf(x)").what(),
               "2:14: axis 7 is out of range for a tensor of rank 2\n    return 1 + softmax(v, 7)\n               ^");
  EXPECT_EQ(error_of("'\xc3\xa9'; $").column(), 6);
  EXPECT_LT(std::string_view(error_of(repeat("x + ", 5000) + "$" + repeat(" + x", 5000)).what()).size(), 400);
}

TEST(Errors, InSyntax) {
  expect_errors({
      {" # nothing", "", "empty"},
      {"y = (x + 1", kX, "1:5: '(' is never closed"},
      {"x[1)", kX, "')' does not match '['"},
      {"x)", kX, "closes nothing"},
      {"y = x\n  z = y", kX, "2:3: expected a value, but found an indented line"},
      {"if 1:\n    y = x\n  z = y", kX, "indent"},
      {"if 1:\ny = x", kX, "an indented block"},
      {"2x", kX, "'2x' is not a number"},
      {"0x", kX, "is not a number"},
      {"012", kX, "cannot start with 0"},
      {"9223372036854775808", kX, "does not fit in i64"},
      {"18446744073709551616", kX, "does not fit in 64 bits"},
      {"x \xe2\x88\x92 1", kX, "unexpected minus sign (U+2212); write -"},
      {"x\xc2\xa0+ 1", kX, "1:2: unexpected no-break space (U+00A0); write a plain space"},
      {"x\xe2\x80\x8b + 1", kX, "zero-width character (U+200B); delete it"},
      {"gelu(x, \xe2\x80\x9ctanh\xe2\x80\x9d)", kX, "curly quote"},
      {"\xce\xb1 * x", kX, "unexpected character '\xce\xb1' (U+03B1)"},
      {"x \xa0", kX, "byte 0xa0, which is not UTF-8"},
      {"x \x1b", kX, "control character (U+001B)"},
      // Python raises TabError for these three.
      {"if 1:\n        y = x\n\tz = y", kX, "3:2: the indents mix tabs and spaces"},
      {"if 1:\n    if 1:\n\ty = x", kX, "mix tabs and spaces"},
      {"if 1:\n\tif 1:\n\t\ty = x\n        z = y", kX, "mix tabs and spaces"},
      {"if 1:\n\ty = x\n    z = y", kX, "check for tabs"},
      {"gelu(x, 'tanh)", kX, "never closed"},
      {"x + 1 = x", kX, "can be assigned to"},
      {"x[0][1] = 2", kX, "one subscript"},
      {"sum(axis=0, x)", kX, "cannot follow a keyword"},
      {"def f(a, a): pass", kX, "already a parameter"},
      {"import numpy as np", kX, "no imports"},
      {"while True: pass", kX, "'while' is not part of the language"},
      {"[v for v in x]", kX, "comprehensions"},
  });
}

TEST(Errors, InNames) {
  expect_errors({
      {"sigmod(x)", kX, "unknown function 'sigmod'; did you mean 'sigmoid'?"},
      {"x.sqtr()", kX, "did you mean 'sqrt'?"},
      {"torch.sofmax(x)", kX, "did you mean 'softmax'?"},
      {"svd(x)", kX, "unknown function 'svd'; NumPy or PyTorch has it, but frit does not"},
      {"x.svd()", kX, "unknown method 'svd'; NumPy or PyTorch has it"},
      {"torch.clamp_(x, 0, 1)", kX, "no function works in place"},
      {"x.shpe", kX, "did you mean 'shape'?"},
      {"x.sum", kX, "sum is a method"},
      {"sum(x, keepdms=True)", kX, "1:8: sum has no parameter 'keepdms'; did you mean 'keepdims'?"},
      {"x + offset", kX, "1:5: missing input 'offset'"},
      {"x + offset", "x=f32[1] ofset=1", "did you mean 'ofset'?"},
      {"x + max", kX, "its argument is missing"},
      {"max(x)", "x=f32[1] max=1", "hides the function"},
      {"_widen(x)", kX, "unknown function"},
      {"total = x", "x=f32[1] totl=f32[1]", "no input or output 'totl'; did you mean 'total'?"},
      {"y = x", "x=f32[1] y=1", "must be a tensor"},
      {"x += 1", "x=f32[1] x=f32[1]", "too many arguments 'x'"},
      {"return x, x", kX, "two outputs named 'x'"},
      {"x += 1; x = x * 2", kX, "updated in place is an output too"},
      {"r = topk(x, 1)", kX, "'r' must be a tensor or a number, not a tuple of 2"},
      {"def f(): pass", "", "no output"},
      {"a, b, c = x.shape", kX, "cannot unpack a tuple of 2 into 3 names"},
      {"exp(x, x)", kX, "exp takes 1 argument, but got 2"},
      {"topk(x)", kX, "topk needs the argument 'k'"},
      {"sum(x, 0, axis=0)", kX, "got 'axis' twice"},
      {"def f(v): return g(v)\ndef g(v): return f(v)\nf(x)", kX, "no recursion"},
      {"def f(): x += 1\nf()", kX, "belongs to the code around"},
  });
}

TEST(Errors, InTypesAndValues) {
  expect_errors({
      {"a + b", "a=u64[1] b=i8[1]", "both u64 and i8"},
      {"a + 300", "a=u8[1]", "300 does not fit in u8"},
      {"a[0] = n", "a=u32[1] n=-1", "-1 does not fit in u32"},
      {"a ** -1", "a=i32[1]", "no negative power"},
      {"a += 0.5", "a=i32[1]", "cannot update i32 in place"},
      {"x > 0 & x < 1", kX, "bitwise operators take integers"},
      {"0 < x < 1", kX, "do not chain"},
      {"x if x > 0 else -x", kX, "use where"},
      {"x * (1 / 0)", kX, "division by zero"},
      {"i64(x) * 2**63", kX, "9223372036854775808 does not fit in i64"},
      {"u64(x) * (1 << 64)", kX, "18446744073709551616 does not fit in u64"},
      {"x[2**64]", kX, "does not fit in i64"},
      {"n + 2**63", "n=1", "does not fit in i64"},
      {"x * 2**200", kX, "too large"},
      {"x * (1 << 2**40)", kX, "too large"},
      {"clip(a, 200, 300)", "a=i8[1]", "200 does not fit in i8"},
      {"x * (1 << -1)", kX, "must not be negative"},
      {"f16(x, underflow='zero')", kX, "'gradual', 'flush', 'clamp'"},
      {"f16(x, round='down')", kX, "only a cast to e8m0"},
      {"i8(x, saturate=False)", kX, "only a cast to a float"},
      {"gelu(x, 'fast')", kX, "'none' or 'tanh'"},
      {"bitcast(x, f64)", kX, "whole number"},
      {"x @ x[:1]", kX, "inner sizes"},
      {"x @ 2", kX, "use * to scale"},
      {"assert n > 2, 'too few'", "n=2", "too few (n is 2)"},
  });
}

TEST(Errors, InShapes) {
  expect_errors({
      {"x + y", "x=f32[2,3] y=f32[47]", "1:3: cannot broadcast shapes [2, 3] and [47]"},
      {"x[0] = x", kX, "cannot broadcast shape [2, 3] to [3]"},
      {"y = x[0]; y += x", kX, "cannot broadcast"},
      {"x.reshape(4, 2)", kX, "cannot reshape [2, 3] to [4, 2]"},
      {"x.reshape(4, -1)", kX, "cannot reshape [2, 3] to [4, -1]"},
      {"x.reshape(-1, -1)", kX, "only one size"},
      {"x.reshape(2, 3 / 1)", kX, "a size must be an integer, not a float"},
      {"full(-2, 0)", "", "must not be negative"},
      {"x[2]", kX, "index 2 is out of range for axis 0, of size 2"},
      {"x[0, 0, 0]", kX, "too many subscripts"},
      {"x[..., ...]", kX, "only one '...'"},
      {"x[::0]", kX, "step cannot be 0"},
      {"x[x > 0]", kX, "use where"},
      {"x[x]", kX, "must be an integer"},
      {"sum(x, (0, -2))", kX, "axis 0 is given twice"},
      {"max(x[:0], 0)", kX, "is empty"},
      {"topk(x, 99)", kX, "top 99 of an axis of size 3"},
      {"argmax(broadcast_to(x[0, 0], 2**31))", kX, "too long for i32"},
      {"arange(2**31 + 1)", "", "does not fit in i32"},
      {"squeeze(x, 0)", kX, "its size is not 1"},
      {"concatenate([x, x.T])", kX, "cannot join shapes [2, 3] and [3, 2]"},
      {"split(x, 2, 1)", kX, "equal parts"},
      {"take_along_axis(x, arange(2), 1)", kX, "as many axes"},
  });
}

TEST(Errors, NameTheSpellingToUse) {
  expect_errors({
      {"x.max(dim=1)", kX, "amax"},
      {"return torch.min(x, 1)", kX, "amin"},
      {"max(x, 0.5)", kX, "maximum"},
      {"max(x, x)", kX, "maximum"},
      {"v, i = x.max(1)", kX, "give the axis as dim="},
      {"F.layer_norm(x, x[0], None, 1)", kX, "the shape of the last axes"},
      {"torch.nn.functional.rms_norm(x, (2,))", kX, "normalized_shape must be"},
      {"x.split([1, 1], 1)", kX, "must add up"},
      {"x.transpose(-2, -1)", kX, "swapaxes"},
  });
}

TEST(Errors, OfTheRouterAreInItsOwnTerms) {
  constexpr std::string_view kInputs = "x=f32[2,8] b=f32[8]";
  expect_errors({
      {"fused_add_topk_div(x[0], b, 2, 1, 1, 1)", kInputs, "x must have two axes"},
      {"fused_add_topk_div(x, b[1:], 2, 1, 1, 1)", kInputs, "add_num must"},
      {"fused_add_topk_div(x, b, 3, 1, 1, 1)", kInputs, "divide the number of experts (experts is 8, group_num is 3)"},
      {"fused_add_topk_div(x, b, 0, 1, 1, 1)", kInputs, "group_num must be positive"},
      {"fused_add_topk_div(x, b, 2, 3, 1, 1)", kInputs, "group_topk must be from 1 to group_num"},
      {"fused_add_topk_div(x, b, 2, 1, 5, 1)", kInputs, "(n is 5, group_size is 4)"},
      {"fused_add_topk_div(x, b, 2, 1, 1, 9)", kInputs, "(k is 9, experts is 8)"},
      {"fused_add_topk_div(x, b, 2, 1, 1, 1.5)", kInputs, "k must be an integer"},
      {"fused_add_topk_div(x, b, 2, 1, 1, 1, mapping_num=i32(b))", kInputs, "given together"},
      {"fused_add_topk_div(x, b, 2, 1, 1, 1, True, 1, i32(b), i32(x))", kInputs, "a row for each expert"},
  });
}

TEST(Errors, InARecipesScale) {
  expect_errors({
      {"dequantize(q, s, -1)", "q=f32[2,8] s=f32[2]", "the scale must have q's shape, in blocks"},
      {"dequantize(q, s, 2)", "q=f32[5] s=f32[2]", "the scale must have q's shape, in blocks"},
      {"swizzle_scales(s)", "s=f32[4]", "two axes or more"},
      {"dequantize(q, s)", "q=f32[2] s=f32[1,1]", "more axes than q"},
  });
}

TEST(Limits, RefuseWhatWouldExhaustTheStackOrTheClock) {
  std::string calls = "def f0(v): return v\n";
  std::string doubling = calls;
  std::string deep = calls;
  for (int i = 1; i <= 70; ++i) {
    calls += fmt::format("def f{}(v): return f{}(v)\n", i, i - 1);
    doubling += fmt::format("def f{0}(v): return f{1}(f{1}(v))\n", i, i - 1);
    deep += fmt::format("def f{}(v): return {}f{}(v)\n", i, repeat("-", 150), i - 1);
  }
  std::string blocks;
  for (int i = 0; i < 300; ++i) blocks += repeat(" ", i) + "if 1:\n";
  expect_errors({
      {repeat("(", 100000) + "x" + repeat(")", 100000), kX, "nested too deeply"},
      {repeat("[", 100000) + repeat("]", 100000), kX, "nested too deeply"},
      {repeat("-", 100000) + "x", kX, "nested too deeply"},
      {repeat("not ", 100000) + "x", kX, "nested too deeply"},
      {"x" + repeat("**x", 100000), kX, "nested too deeply"},
      {"x" + repeat(".T", 100000), kX, "nested too deeply"},
      {repeat("x if 1 else ", 50000) + "x", kX, "nested too deeply"},
      {blocks + repeat(" ", 300) + "x", kX, "nested too deeply"},
      {repeat("y = x\n", 200000), kX, "the program is too large"},
      {calls + "f70(x)", kX, "calls are nested too deeply"},
      {deep + "f60(x)", kX, "nested too deeply"},
      {doubling + "f60(x)", kX, "unrolled program is too large"},
      {"for i in range(2**62): pass", kX, "unrolled program is too large"},
      {"for i in range(2**62): x = x * x", kX, "unrolled program is too large"},
      {"for i in range(2**62): y = x[:len(x) + i]; assert len(x) != i + 3", kX, "limit"},
      {"t = (1,)\nfor i in range(99): t = (t, t)", kX, "limited to 4096 items"},
      {"t = ()\nfor i in range(999): t = (t,)", kX, "nested too deeply"},
      {"(1,) * 2**60", kX, "limited to 4096 items"},
      {"for i in range(99): n = n * n + len(x)", "x=f32[1] n=1", "too complex"},
      {"for i in range(9999): s = s * s + 1", "s=1.0", "nested"},
      {"for i in range(99): x = x[None]", kX, "limited to 16 axes"},
      {"for i in range(99): x = concatenate([x, x])", kX, "too large"},
      {"full((2**40, 2**40), 0)", kX, "too large"},
  });
}

TEST(Limits, AllowLongFlatPrograms) {
  expect_results({
      {"x" + repeat(" + x", 9999), "x=f32[1]{1}", "out=f32[1]{10000}"},
      {"if n == 1: y = 1\n" + repeat("elif n == 1: y = 1\n", 2000) + "else: y = 2", "n=0", "y=i64[]{2}"},
      {repeat("(", 150) + "x" + repeat(")", 150), "x=f32[1]{1}", "out=f32[1]{1}"},
      {"for i in range(60): s = s * s\nx * s", "x=f32[1]{3} s=-1.0", "out=f32[1]{3}"},
  });
}

// Calls every built-in with arguments of every kind. Each must give a valid graph or an input error.
TEST(Robustness, AnyCallGivesAGraphOrAnInputError) {
  constexpr std::string_view kValues[] = {
      "x",      "x",   "x",  "i",    "m",   "h",   "x[0]",  "x[0, 0]", "x[:0]",   "i[0]",     "0",       "1",
      "-1",     "2",   "n",  "s",    "0.5", "nan", "True",  "None",    "()",      "(0, 1)",   "[x, h]",  "[1, 0]",
      "'tanh'", "f16", "u8", "e2m1", "...", "exp", "2**62", "-2**63",  "x.shape", "slice(1)", "e8m0(x)", "u64(i)"};
  const std::vector<Array> arguments = parse_arrays("x=f32[2,4] i=i32[2,4] m=bool[4] h=bf16[2,1] n=2 s=0.5");
  std::vector<std::string> forms = {"x[{}]", "y = x + 0; y[{}] = 1; y", "y = h + 0; y[0] = {}; y"};
  for (std::string_view name : frontend::public_builtin_names()) forms.push_back(fmt::format("{}({{}})", name));
  std::mt19937 random(1);
  int accepted = 0;
  for (const std::string& form : forms) {
    for (int round = 0; round < 40; ++round) {
      std::vector<std::string_view> values(1 + random() % 3);
      for (std::string_view& value : values) value = kValues[random() % std::size(kValues)];
      const std::string program = "x, i, m, h, n, s\n" + std::string(form).replace(form.find("{}"), 2, join(values));
      try {
        elaborate_for(program, arguments, static_cast<Sizes>(round % 3));
        ++accepted;
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), Error::Kind::input) << program << "\n" << error.what();
      }
    }
  }
  EXPECT_GT(accepted, 300);
}

TEST(Robustness, DamagedTextGivesAGraphOrAnInputError) {
  const std::string original =
      "def f(v, *r, k=2):\n  return v[..., ::k] ** 2 if k else 'a'\nT, H = x.shape\nfor i in range(2):\n"
      "  x[:, i] += 1e-3\nassert T > 0, \"t\"\ny = f(x).reshape(-1, 1) << 0x1 if not H else [x][0]\nreturn y, T\n";
  const std::vector<Array> arguments = parse_arrays(kX);
  EXPECT_NO_THROW(elaborate_for(original, arguments));
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    std::string text = original;
    for (int edit = 0; edit <= round % 3; ++edit) {
      const std::size_t at = random() % text.size();
      const std::size_t removed = random() % 4;
      const std::size_t from = random() % original.size();
      text.replace(at, removed, original.substr(from, random() % 4));
    }
    try {
      elaborate_for(text, arguments);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::input) << text << "\n" << error.what();
    }
  }
}

}  // namespace
}  // namespace frit::test
