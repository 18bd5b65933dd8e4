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
