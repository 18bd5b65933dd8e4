#include <gtest/gtest.h>

#include <sstream>

#include "api/signature.h"
#include "support/text.h"

namespace frit {
namespace {

std::string advice_on(std::string_view program, const std::string& signature) {
  std::vector<ArgumentSpec> specs;
  std::istringstream words(signature);
  for (std::string word; words >> word;) {
    const NamedType entry = split_named_type(word);
    specs.push_back(parse_spec(entry.name, entry.type));
  }
  return join(advise(*parse_program(program), specs), "\n");
}

void expect_advice(std::string_view program, const std::string& signature, std::string_view start,
                   std::string_view part) {
  const std::string advice = advice_on(program, signature);
  EXPECT_TRUE(advice.starts_with(start) && advice.find(part) != std::string::npos) << program << "\n" << advice;
  EXPECT_EQ(std::count(advice.begin(), advice.end(), '^'), 1) << advice;
}

TEST(Advice, ABlendThatCanBeNaNSuggestsWhere) {
  expect_advice("A*m + B*(1-m)", "A=f32[4] B=bf16[4] m=bool[4]", "1:5: ", "NaN; use where");
  expect_advice("(1-m)*B + m*A", "A=f32[4] B=f32[4] m=f16[1]", "1:9: ", "if the weight is a mask, use where");
  expect_advice("grad(sum((x > 0)*sqrt(x) + (x <= 0)*sqrt(-x)), x)", "x=f32[4]", "1:26: ", "use where");
  expect_advice("for i in range(3): x = x*m + -inf*~m", "x=f32[4] m=bool[4]", "1:28: ", "use where");
}

TEST(Advice, OtherSumsOfProductsGetNone) {
  EXPECT_EQ(advice_on("A*m + B*(1-m)", "A=i32[4] B=i8[4] m=bool[4]"), "");
  EXPECT_EQ(advice_on("sigmoid(A)*m + 2.5*(1-m)", "A=i32[4] m=bool[4]"), "");
  EXPECT_EQ(advice_on("g = sigmoid(m); A*g + B*(1-g)", "A=f32[4] B=f32[4] m=f32[4]"), "");
  EXPECT_EQ(advice_on("A*s + B*(1-s)", "A=f32[4] B=f32[4] s=0.9"), "");
  EXPECT_EQ(advice_on("where(m, A, B) + A*B", "A=f32[4] B=f32[4] m=bool[4]"), "");
}

TEST(Advice, NoGatherHasACostlyGradient) {
  EXPECT_EQ(advice_on("y = table[ids]\ngrad(sum(y), table)", "table=f32[5000,8] ids=i64[2,64]"), "");
  EXPECT_EQ(advice_on("grad(sum(table[ids]), table)", "table=f32[5000,8] ids=i64[?]"), "");
  EXPECT_EQ(advice_on("table[ids]", "table=f32[5000,8] ids=i64[128]"), "");
  EXPECT_EQ(advice_on("grad(sum(x[arange(len(x)), t]), x)", "x=f32[?,5000] t=i64[?]"), "");
  EXPECT_EQ(advice_on("grad(sum(topk(x, 8)[0]), x)", "x=f32[512,256]"), "");
}

}  // namespace
}  // namespace frit
