// Optional and compile-time arguments, scalars as sizes, and warnings.

#include <numeric>

#include "api/inspect.h"
#include "tests/api/floats.h"

namespace frit::testing {
namespace {

constexpr char kAffine[] = "y = x * 2 if b is None else x * 2 + b";

TEST(Arguments, MayBeNone) {
  const Program affine(kAffine, {.device = "ref"});
  const Floats x = {1, 2}, b = {10, 20};
  Floats y(2);
  for (const bool has_bias : {false, true, false}) {
    const std::optional<TensorView> bias = has_bias ? std::optional(TensorView(b.data(), f32, {2})) : std::nullopt;
    affine({{"b", bias}, {"x", TensorView(x.data(), f32, {2})}, {"y", TensorView(y.data(), f32, {2})}});
    EXPECT_EQ(y, has_bias ? (Floats{12, 24}) : (Floats{2, 4}));
  }
  const Kernel kernel = affine.compile({{"x", "f32[?]"}, {"b", "None"}});
  ASSERT_EQ(kernel.parameters().size(), 2);
  kernel.launch({TensorView(b.data(), f32, {2}), TensorView(y.data(), f32, {2})});
  EXPECT_EQ(y, (Floats{20, 40}));
}

TEST(Arguments, MayBeTypesStringsAndTuples) {
  const Program program("t(sum(x, axes) if how == 'sum' else x)", {.device = "ref"});
  const auto output = [&](DType type, const std::string& how, const Argument& axes) {
    const TensorView x(nullptr, f32, {2, 3, 4});
    const Output made = program.outputs({{"x", x}, {"t", type}, {"how", how}, {"axes", axes}}).at(0);
    return std::pair(made.type, made.shape);
  };
  EXPECT_EQ(output(f16, "sum", Argument::tuple({0, -1})), std::pair(f16, Sizes{3}));
  EXPECT_EQ(output(f16, "sum", Argument::tuple({1})), std::pair(f16, Sizes{2, 4}));
  EXPECT_EQ(output(e4m3, "keep", Argument::tuple({1})), std::pair(e4m3, Sizes{2, 3, 4}));
  EXPECT_THROW(Argument("it's"), Error);
  EXPECT_THROW(Argument::tuple({TensorView(nullptr, f32, {0})}), Error);
  for (const char* text : {"(1, x)", "(1", "(1)", "dtype(f17)", "'a'; 'b'", "(sum,)"}) {
    EXPECT_THROW(program.compile({{"x", "f32[2]"}, {"t", "dtype(f16)"}, {"how", "''"}, {"axes", text}}), Error) << text;
  }
}

TEST(Arguments, AScalarThatSetsALengthCausesFewCompiles) {
  const Program prefix("y = x[:, :n].sum(-1)", {.device = test_device()});
  Floats values(2 * 300);
  std::iota(values.begin(), values.end(), 0.0F);
  const Tensor x = floats({2, 300}, values);
  Tensor y = floats({2}, {});
  const std::uint64_t before = new_kernels();
  for (int n = 0; n <= 300; ++n) {
    prefix({{"x", x.view()}, {"n", n}, {"y", y.view()}});
    const int first = n * (n - 1) / 2;
    ASSERT_EQ(read(y), (Floats{static_cast<float>(first), static_cast<float>(first + 300 * n)})) << n;
  }
  EXPECT_LE(new_kernels() - before, 3);
  EXPECT_TRUE(prefix.warnings().empty());
}

TEST(Warnings, NameAScalarThatIsCompiledInSixteenTimes) {
  const Program repeat("y = x * s\nfor i in range(count): y = y + 1", {.device = "ref"});
  float x = 0, y = 0;
  for (int count = 1; count <= 40; ++count) {
    repeat({{"x", TensorView(&x, f32, {1})}, {"s", count}, {"count", count}, {"y", TensorView(&y, f32, {1})}});
    ASSERT_EQ(repeat.warnings().size(), count < 16 ? 0 : 1) << count;
  }
  EXPECT_NE(repeat.warnings()[0].find("16 values of 'count'"), std::string::npos);
}

TEST(Warnings, OfTheFrontEndAreListedOnce) {
  const Program lost("q = x[:1]; q *= 2; y = x + 0", {.device = "ref"});
  EXPECT_TRUE(lost.warnings().empty());
  lost.compile({{"x", "f32[?]"}});
  lost.compile({{"x", "f16[?]"}});
  ASSERT_EQ(lost.warnings().size(), 1);
  EXPECT_TRUE(lost.warnings()[0].starts_with("1:12: this update of 'q' is lost"));
}

}  // namespace
}  // namespace frit::testing
