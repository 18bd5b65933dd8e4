// Each function's documented error bound, against long double libm.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/harness/oracle.h"
#include "tests/harness/random.h"
#include "tests/numerics/compute.h"

namespace frit::testing {
namespace {

using Real = long double;

enum class Bound : std::uint8_t {
  rounded,  // correctly rounded
  four_ulp,
  exponential,  // on f32, (8 + 2|x|) * 2^-23 relative plus 2^-119; on f64, 4 ulp
};

struct Function {
  const char* text;
  Bound bound;
  Real (*exact)(Real x, Real y);
};

constexpr Function kFunctions[] = {
    {"exp(x)", Bound::exponential, [](Real x, Real) { return std::exp(x); }},
    {"sigmoid(x)", Bound::exponential, [](Real x, Real) { return 1 / (1 + std::exp(-x)); }},
    {"silu(x)", Bound::exponential, [](Real x, Real) { return x / (1 + std::exp(-x)); }},
    {"softplus(x)", Bound::exponential, [](Real x, Real) { return x > 100 ? x : std::log1p(std::exp(x)); }},
    {"rsqrt(x)", Bound::four_ulp, [](Real x, Real) { return 1 / std::sqrt(x); }},
    {"exp2(x)", Bound::four_ulp, [](Real x, Real) { return std::exp2(x); }},
    {"expm1(x)", Bound::four_ulp, [](Real x, Real) { return std::expm1(x); }},
    {"log(x)", Bound::four_ulp, [](Real x, Real) { return std::log(x); }},
    {"log2(x)", Bound::four_ulp, [](Real x, Real) { return std::log2(x); }},
    {"log1p(x)", Bound::four_ulp, [](Real x, Real) { return std::log1p(x); }},
    {"sin(x)", Bound::four_ulp, [](Real x, Real) { return std::sin(x); }},
    {"cos(x)", Bound::four_ulp, [](Real x, Real) { return std::cos(x); }},
    {"tanh(x)", Bound::four_ulp, [](Real x, Real) { return std::tanh(x); }},
    {"erf(x)", Bound::four_ulp, [](Real x, Real) { return std::erf(x); }},
    {"pow(x, y)", Bound::four_ulp, [](Real x, Real y) { return std::pow(x, y); }},
    {"floor(x)", Bound::rounded, [](Real x, Real) { return std::floor(x); }},
    {"ceil(x)", Bound::rounded, [](Real x, Real) { return std::ceil(x); }},
    {"trunc(x)", Bound::rounded, [](Real x, Real) { return std::trunc(x); }},
    {"rint(x)", Bound::rounded, [](Real x, Real) { return std::nearbyint(x); }},
};

struct Points {
  std::vector<Bits> x, y;
};

Points sample_points(DType type) {
  Random random(1);
  Points points;
  const auto add = [&](Real x, Real y) {
    points.x.push_back(expected_cast(type, x, false));
    points.y.push_back(expected_cast(type, y, false));
  };
  const FloatFormat& format = float_format(type);
  const double overflow = std::log(format.max), underflow = std::log(format.min_subnormal());
  const double specials[] = {0,          0.5,      1,           2, 3, format.min_subnormal(), format.min_normal(),
                             format.max, HUGE_VAL, std::nan("")};
  for (double x : specials) {
    for (double y : specials) {
      for (int signs = 0; signs < 4; ++signs) add(signs % 2 == 0 ? x : -x, signs / 2 == 0 ? y : -y);
    }
  }
  for (int i = 0; i < 4096; ++i) {
    const double near_zero = std::ldexp(random.uniform(-1, 1), -random.below(40));
    add(exact_value(type, random.bits() >> (64 - dtype_bits(type))), random.uniform(-2, 2));
    add(random.uniform(-10, 10), std::round(random.uniform(-20, 20)));
    add(random.uniform(underflow - 10, overflow + 2), random.uniform(-8, 8));
    add(random.among({0.0, 1.0, -1.0, overflow, -overflow, underflow}) + near_zero, random.uniform(-1000, 1000));
    // Beside a zero of the sine or cosine.
    add(static_cast<Real>(random.bits() >> (30 + random.below(33))) * std::acos(0.0L), near_zero);
  }
  return points;
}

Real tolerance(DType type, Bound bound, Real x, Real exact) {
  if (bound == Bound::exponential && type == f32)
    return (8 + 2 * std::fabs(x)) * 0x1p-23L * std::fabs(exact) + 0x1p-119L;
  const FloatFormat& format = float_format(type);
  return std::ldexp(4.0L, std::ilogb(std::max<Real>(std::fabs(exact), format.min_normal())) - format.mantissa_bits);
}

bool is_acceptable(DType type, Bound bound, Real x, Real exact, Bits got) {
  if (same_element(type, got, expected_cast(type, exact, false))) return true;
  if (bound == Bound::rounded || !std::isfinite(exact)) return false;
  const Real error = tolerance(type, bound, x, exact), value = exact_value(type, got);
  // A result that is within its bound of overflowing may do so.
  if (std::isinf(value)) return got == expected_cast(type, exact + std::copysign(error, exact), false);
  return std::fabs(value - exact) <= error;
}

void check_functions(DType type, const char* arch) {
  const Device device = test_device(arch);
  const Points points = sample_points(type);
  std::vector<std::string> texts;
  for (const Function& function : kFunctions) texts.emplace_back(function.text);
  const auto results =
      compute(device, texts,
              {{"x", Tensor::of(device, type, points.x).view()}, {"y", Tensor::of(device, type, points.y).view()}});
  for (std::size_t f = 0; f < texts.size(); ++f) {
    for (std::size_t i = 0; i < points.x.size(); ++i) {
      const Real x = exact_value(type, points.x[i]), y = exact_value(type, points.y[i]),
                 exact = kFunctions[f].exact(x, y);
      if (is_acceptable(type, kFunctions[f].bound, x, exact, results[f][i])) continue;
      ADD_FAILURE() << fmt::format("{} at x = {:.17g}, y = {:.17g} is {:.17g}, and should be {:.17g}", texts[f], x, y,
                                   exact_value(type, results[f][i]), exact);
      break;
    }
  }
}

TEST(Functions, HoldTheirBoundsOnF32) { check_functions(f32, "sm_90"); }
TEST(Functions, HoldTheirBoundsOnF32OnTheOldestGpu) { check_functions(f32, "sm_75"); }
TEST(Functions, HoldTheirBoundsOnF64) { check_functions(f64, "sm_90"); }

// The host's own arithmetic in T is the reference. Contraction would show in the last expression.
template <class T>
void check_arithmetic(DType type) {
  const Device device = test_device();
  const Points points = sample_points(type);
  const auto results =
      compute(device, {"sqrt(x)", "x / y", "1 / x", "fma(x, y, -(x * y))", "x * y + x"},
              {{"x", Tensor::of(device, type, points.x).view()}, {"y", Tensor::of(device, type, points.y).view()}});
  for (std::size_t i = 0; i < points.x.size(); ++i) {
    const auto x = static_cast<T>(exact_value(type, points.x[i])), y = static_cast<T>(exact_value(type, points.y[i]));
    const T expected[] = {std::sqrt(x), x / y, 1 / x, std::fma(x, y, -(x * y)), x * y + x};
    for (std::size_t f = 0; f < results.size(); ++f) {
      ASSERT_TRUE(same_element(type, results[f][i], expected_cast(type, expected[f], false)))
          << fmt::format("expression {} at x = {}, y = {}", f, x, y);
    }
  }
}

TEST(Arithmetic, IsCorrectlyRoundedOnF32) { check_arithmetic<float>(f32); }
TEST(Arithmetic, IsCorrectlyRoundedOnF64) { check_arithmetic<double>(f64); }

}  // namespace
}  // namespace frit::testing
