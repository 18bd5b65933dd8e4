#include <gtest/gtest.h>

#include "support/text.h"
#include "tests/frontend/harness.h"

// The results are PyTorch's, or NumPy's for a call in its spelling. tests/python/test_torch_opinfo.py has many more.
namespace frit::test {
namespace {

constexpr std::string_view kRows = "x=f32[2,3]{3,1,2,0,5,4}";

std::string warnings_of(std::string_view program) {
  return join(elaborate_for(program, parse_arrays(kRows)).warnings, "\n");
}

TEST(Spellings, AMaximumOverAnAxisIsAPairInPyTorch) {
  expect_results({
      {"v, i = x.max(dim=1)", kRows, "v=f32[2]{3,5} i=i32[2]{0,1}"},
      {"torch.min(x, 0).indices, x.min(1).values", kRows, "out0=i32[3]{1,0,0} out1=f32[2]{1,0}"},
      {"x - x.max(-1, keepdim=True)[0]", kRows, "out=f32[2,3]{0,-2,-1,-5,0,-1}"},
      {"m = x.max(-1, keepdim=True); m[1], m + 1, (m + 1)[0]", kRows,
       "out0=i32[2,1]{0,1} out1=f32[2,1]{4,6} out2=f32[1]{4}"},
      {"v, i = x.min(1, keepdim=True)", kRows, "v=f32[2,1]{1,0} i=i32[2,1]{1,0}"},
      {"x.max(-1, keepdims=True)[1], max(x, 1)[1], x.max(1)[0]", kRows, "out0=f32[1]{5} out1=f32[]{5} out2=f32[]{3}"},
      {"torch.max(x, x[::-1])", kRows, "out=f32[2,3]{3,5,4,3,5,4}"},
      {"top = x.topk(1); grad(sum(top.values), x), top.indices", kRows,
       "out0=f32[2,3]{1,0,0,0,1,0} out1=i32[2,1]{0,1}"},
      {"grad(x.max(dim=0).values, x), grad(x.amax(0), x)", "x=f32[2]{1,1}", "out0=f32[2]{1,0} out1=f32[2]{0.5,0.5}"},
  });
}

TEST(Spellings, OfPyTorchHaveItsMeaning) {
  expect_results({
      {"torch.sum(x, dim=()), x.amax(()), torch.mean(x, [])", kRows, "out0=f32[]{15} out1=f32[]{5} out2=f32[]{2.5}"},
      {"x.var(dim=1), x.var(1, keepdim=True), torch.var(x[:, :2], 1, False)", kRows,
       "out0=f32[2]{1,7} out1=f32[2,1]{1,7} out2=f32[2]{1,6.25}"},
      {"F.softmax(x)[0], torch.softmax(x)[0]", "x=f32[2,1,1]{1,1}", "out0=f32[1,1]{0.5} out1=f32[1,1]{1}"},
      {"F.softmax(x)", "x=f32[1,2,1,1]{1,1}", "out=f32[1,2,1,1]{0.5,0.5}"},
      {"x.split(2, dim=1)[1]", kRows, "out=f32[2,1]{2,4}", true},
      {"x[0].where(x[0] > 1, 9), torch.transpose(x, 0, 1)[1]", kRows, "out0=f32[3]{3,9,2} out1=f32[2]{1,5}"},
      {"torch.sign(x), np.sign(x)", "x=f32[1]{nan}", "out0=f32[1]{0} out1=f32[1]{nan}"},
      {"F.layer_norm(x, (2, 2), eps=0)", "x=f32[2,2]{1,1,3,3}", "out=f32[2,2]{-1,-1,1,1}"},
      {"~m.masked_fill(m, 0), i.masked_fill(m, 2.7), i.masked_fill(m, -inf)", "m=bool[2]{1,0} i=i8[2]{5,6}",
       "out0=bool[2]{1,1} out1=i8[2]{2,6} out2=f32[2]{-inf,6}"},
  });
}

TEST(Spellings, OfNumPyHaveItsMeaning) {
  constexpr std::string_view kRow = "x=f32[3]{1,2,3}";
  expect_results({
      {"np.pad(x, 2, 'reflect'), np.pad(x, (2, 0), 'symmetric'), np.pad(x, (0, 2), 'wrap'), np.pad(x, 1, 'edge')", kRow,
       "out0=f32[7]{3,2,1,2,3,2,1} out1=f32[5]{2,1,1,2,3} out2=f32[5]{1,2,3,1,2} out3=f32[5]{1,1,2,3,3}"},
      {"np.pad(x[None], ((1, 0), (0, 1)), constant_values=(7, 8))", kRow, "out=f32[2,4]{7,7,7,8,1,2,3,8}"},
      {"np.repeat(x, 2), np.tile(x, (2, 1)), x.repeat(2, axis=0), x.repeat(2, 1)", kRow,
       "out0=f32[6]{1,1,2,2,3,3} out1=f32[2,3]{1,2,3,1,2,3} out2=f32[6]{1,1,2,2,3,3} out3=f32[2,3]{1,2,3,1,2,3}"},
      {"np.flip(x), np.roll(x, 1), np.triu(x, k=1)", kRows,
       "out0=f32[2,3]{4,5,0,2,1,3} out1=f32[2,3]{4,3,1,2,0,5} out2=f32[2,3]{0,1,2,0,0,4}"},
      {"np.linalg.norm(x, 1, 0), np.take(x, [4]), np.zeros((1, 2), np.int8)", kRows,
       "out0=f32[3]{3,6,6} out1=f32[1]{5} out2=i8[1,2]{0,0}"},
      {"np.array([[1, 2.5]]), torch.tensor([1, True]), torch.tensor(True)", "",
       "out0=f32[1,2]{1,2.5} out1=i64[2]{1,1} out2=bool[]{1}"},
      {"finfo(f16).min, finfo(e4m3).eps, finfo(bf16).tiny, np.iinfo(i8).min, finfo(e5m2).bits", "",
       "out0=f64[]{-65504} out1=f64[]{0.125} out2=f64[]{0x1p-126} out3=i64[]{-128} out4=i64[]{8}"},
  });
  expect_errors({
      {"x.repeat(2)", kRow, "tiles in PyTorch, and repeats each element in NumPy"},
      {"x.repeat(2, 1)", kRows, "tiles in PyTorch"},
      {"np.linalg.norm(x, 2)", kRows, "only Frobenius's"},
      {"np.pad(x, 3, 'reflect')", kRow, "cannot pad by more than the axis holds"},
      {"einsum('ij,j->k', x, x[0])", kRows, "must come once, and be in a term"},
      {"einsum('i', x)", kRows, "a letter for each axis"},
  });
}

TEST(Spellings, AMethodThatEndsInAnUnderscoreUpdates) {
  expect_results({
      {"x.clamp_(1, 3).square_()", kRows, "x=f32[2,3]{9,1,4,1,9,9}"},
      {"m = zeros_like(x); m.scatter_(1, x.topk(2)[1], 1); m", kRows, "out=f32[2,3]{1,0,1,0,1,1}"},
      {"x.clone().masked_fill_(x > 2, 0)[0]", kRows, "out=f32[3]{0,1,2}"},
  });
  expect_errors({
      {"x[0].abs_()", kRows, "a tensor that has a name"},
      {"x.view(-1).abs_()", kRows, "a tensor that has a name"},
      {"x.unsqueeze_(0)", kRows, "can only give new elements"},
      {"i.sqrt_()", "i=i32[2]", "cannot update i32 in place"},
  });
}

TEST(Spellings, RaiseActsOnlyInABranchThatIsTaken) {
  constexpr std::string_view kProgram = "if x.ndim != 1:\n  raise ValueError(f'want a vector' + str(y.z))\n-x";
  expect_results({{kProgram, "x=f32[1]{2}", "out=f32[1]{-2}"}});
  expect_errors({{kProgram, kRows, "2:3: want a vector"}});
}

TEST(Warnings, NameAnUpdateThatNumPyWouldHaveMadeToAnInput) {
  for (const char* program :
       {"q = x[:1]; q *= 2; return x + 0", "q = x; q[0] = 1; q[1] = 2; x + 0", "x += 1; q = x.T; q += 1; x * 2",
        "def f(q): q[0] = 1\nf(x.reshape(-1)); x + 0", "for q in (x[0], x[1]): q += 1\nx + 0",
        "q = x[0]; q += 1; q = x * 2; return q", "q = x[0]; q += 1; grad(sum(x * x), x)"}) {
    const std::string warnings = warnings_of(program);
    EXPECT_NE(warnings.find("update of 'q' is lost"), std::string::npos) << program;
    EXPECT_NE(warnings.find("the input 'x'"), std::string::npos) << program;
    EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '^'), 1) << warnings;
  }
  EXPECT_TRUE(warnings_of("q = x[:1]; q *= 2; return x + 0").starts_with("1:12: "));
}

TEST(Warnings, SpareAnUpdateThatIsReadOrIsOfACopy) {
  for (const char* program :
       {"q = x[0]; q *= 2", "q = x[0]; q *= 2; x[0] = q", "q = x + 0; q *= 2; x + 0", "q = x[[0]]; q *= 2; x + 0",
        "x[0] *= 2", "def f(q):\n  q += 1\n  return q\nf(x)", "q = x[0]; q *= 2; grad(sum(q), x)"}) {
    EXPECT_EQ(warnings_of(program), "") << program;
  }
}

TEST(Warnings, PointAtASubscriptThatPyTorchReadsAnotherWay) {
  EXPECT_NE(warnings_of("x.max(-1)[0]").find("for PyTorch's pair write .values"), std::string::npos);
  EXPECT_EQ(warnings_of("max(x, -1)[0], x.max(-1, keepdims=True)[0], x.max(-1)[:, None], x.max(dim=1)[0]"), "");
}

}  // namespace
}  // namespace frit::test
