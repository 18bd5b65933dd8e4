// Integer and floating-point expressions, against the same expressions on the host.
#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cmath>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

#define SAME FRIT_SIM_SAME
#define CASE FRIT_SIM_CASE

constexpr char kPrelude[] = R"(
  float f(uint64_t bits) { return as<float>(bits); }
  double d(uint64_t bits) { return as<double>(bits); }
  template <class T> uint64_t canon(T value) { return value != value ? 1234 : bits(value); }
)";
float f(uint64_t bits) { return as<float>(bits); }
double d(uint64_t bits) { return as<double>(bits); }
// All NaNs count as one.
template <class T>
uint64_t canon(T value) {
  return std::isnan(value) ? 1234 : bits(value);
}

// The host's own result in a directed rounding mode. Volatile keeps the arithmetic between the two changes of mode.
template <class Function>
uint64_t rounded(int mode, uint64_t a, uint64_t b, uint64_t c, Function function) {
  const volatile uint64_t arguments[] = {a, b, c};
  std::fesetround(mode);
  const volatile auto result = function(arguments[0], arguments[1], arguments[2]);
  std::fesetround(FE_TONEAREST);
  return canon(result);
}
#define DIRECTED(device, mode, host)                                                       \
  CASE(canon(device), rounded(mode, a, b, c,                                               \
                              []([[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b, \
                                 [[maybe_unused]] uint64_t c) { return host; }))

std::vector<Inputs> integer_inputs() {
  return mixed_inputs({0, 1, 7, 31, 32, 0x80, 0xffff, 0x7fffffff, 0x80000000, 0xffffffff, 1ULL << 63, (1ULL << 53) + 1,
                       (1ULL << 60) + (1ULL << 36) + 1, ~0ULL},
                      4000);
}

TEST(SimArithmetic, TheComparisonReportsADifference) {
  EXPECT_EQ(differences("", {CASE(a + b, a - b)}, {{5, 0}, {5, 2}}), "bits(a + b) of 5, 2, 0 is 7, not 3\n");
}

TEST(SimArithmetic, Integers) {
  const std::vector<Case> cases{
      SAME(a * b + c),
      SAME(uint32_t(a) * uint32_t(b) - uint32_t(c)),
      SAME(int64_t(int32_t(a)) * int32_t(b)),
      SAME(uint16_t(uint32_t(a) * uint16_t(b))),
      SAME(a / (b | 1)),
      SAME(a % (b | 1)),
      SAME(a / 7),
      SAME(int64_t(a) / 10),
      SAME(int32_t(a) / (int32_t(b & ~1U) | 2)),
      SAME(int64_t(a) % (int64_t(b & ~1ULL) | 2)),
      SAME(int16_t(a) % 7),
      SAME(int32_t(a) >> (b & 31)),
      SAME(uint32_t(a) >> (b & 31)),
      SAME(int64_t(a) >> (b & 63)),
      SAME(a << (b & 63)),
      SAME((a & b) ^ (~c | a)),
      SAME(int64_t(int8_t(a))),
      SAME(uint32_t(a) >> 5 & 0x3ff),
      SAME(a < b ? a : c),
      SAME(int16_t(a) <= int16_t(b)),
      SAME(int32_t(a) > int32_t(b) && uint32_t(b) >= uint32_t(c)),
      CASE(min(int32_t(a), int32_t(b)), std::min(int32_t(a), int32_t(b))),
      CASE(max(a, b), std::max(a, b)),
      CASE(abs(int32_t(a) | 1), std::abs(int32_t(a) | 1)),
      CASE(__umul64hi(a, b), uint64_t(__uint128_t(a) * b >> 64)),
      CASE(__mul64hi(a, b), uint64_t(__int128_t(int64_t(a)) * int64_t(b) >> 64)),
      CASE(__mulhi(a, b), int32_t(int64_t(int32_t(a)) * int32_t(b) >> 32)),
      CASE(__popcll(a), std::popcount(a)),
      CASE(__clz(a), std::countl_zero(uint32_t(a))),
      CASE(__clzll(a), std::countl_zero(a)),
      CASE(__ffs(a), __builtin_ffs(int(a))),
      CASE(__funnelshift_l(a, a, b), std::rotl(uint32_t(a), int(b & 31))),
      CASE(__funnelshift_rc(a, b, c), uint32_t((b << 32 | uint32_t(a)) >> std::min(uint32_t(c), 32U))),
      CASE(__byte_perm(a, b, 0x0123), __builtin_bswap32(a)),
      CASE(__usad(a, b, c), uint32_t(c + std::abs(int64_t(uint32_t(a)) - uint32_t(b)))),
  };
  EXPECT_EQ(differences("", cases, integer_inputs()), "");
}

TEST(SimArithmetic, IntegersToFloats) {
  const std::vector<Case> cases{
      SAME(float(a)),
      SAME(float(int64_t(a))),
      SAME(double(a)),
      SAME(double(int64_t(a))),
      SAME(float(int32_t(a))),
      SAME(float(uint8_t(a))),
      SAME(double(uint32_t(a))),
      DIRECTED(__ll2float_rz(a), FE_TOWARDZERO, float(int64_t(a))),
      DIRECTED(__ll2double_rd(a), FE_DOWNWARD, double(int64_t(a))),
      DIRECTED(__int2float_ru(a), FE_UPWARD, float(int32_t(a))),
  };
  EXPECT_EQ(differences(kPrelude, cases, integer_inputs()), "");
}

TEST(SimArithmetic, Singles) {
  const std::vector<Case> cases{
      SAME(canon(f(a) + f(b))),
      SAME(canon(f(a) * f(b) - f(c))),
      SAME(canon(f(a) / f(b))),
      SAME(canon(1 / f(a))),
      SAME(canon(sqrtf(f(a)))),
      SAME(canon(fmaf(f(a), f(b), f(c)))),
      SAME(canon(-fabsf(f(a)))),
      SAME(canon(copysignf(f(a), f(b)))),
      SAME(canon(rintf(f(a)))),
      SAME(canon(floorf(f(a)))),
      SAME(canon(ceilf(f(a)))),
      SAME(canon(truncf(f(a)))),
      SAME(canon(roundf(f(a)))),
      SAME(canon(fmodf(f(a), f(b)))),
      SAME(canon(remainderf(f(a), f(b)))),
      SAME(canon(ldexpf(f(a), int8_t(b)))),
      SAME(canon(double(f(a)))),
      SAME(f(a) < f(b)),
      SAME(!(f(a) >= f(b))),
      SAME(f(a) != f(b)),
      SAME(f(a) == f(b)),
      CASE(bool(isfinite(f(a))), std::isfinite(f(a))),
      SAME(fabsf(f(a)) < 2e9F ? int32_t(f(a)) : 0),
      DIRECTED(__fadd_rd(f(a), f(b)), FE_DOWNWARD, f(a) + f(b)),
      DIRECTED(__fmul_ru(f(a), f(b)), FE_UPWARD, f(a) * f(b)),
      DIRECTED(__fdiv_rz(f(a), f(b)), FE_TOWARDZERO, f(a) / f(b)),
      DIRECTED(__fmaf_rd(f(a), f(b), f(c)), FE_DOWNWARD, fmaf(f(a), f(b), f(c))),
  };
  const auto inputs = mixed_inputs({0, 0x80000000, 1, 0x007fffff, 0x00800000, 0x3f000000, 0x3f800001, 0xc0200000,
                                    0x4b000001, 0x7f7fffff, 0x7f800000, 0xff800000, 0x7fc00000},
                                   8000);
  EXPECT_EQ(differences(kPrelude, cases, inputs), "");
}

TEST(SimArithmetic, Doubles) {
  const std::vector<Case> cases{
      SAME(canon(d(a) * d(b) + d(c))),
      SAME(canon(d(a) / d(b))),
      SAME(canon(sqrt(d(a)))),
      SAME(canon(fma(d(a), d(b), d(c)))),
      SAME(canon(float(d(a)))),
      SAME(canon(rint(d(a)))),
      SAME(d(a) <= d(b)),
      SAME(canon(fmod(d(a), d(b)))),
      SAME(d(a) > 0 && d(a) < 1.8e19 ? uint64_t(d(a)) : 0),
      DIRECTED(__dadd_ru(d(a), d(b)), FE_UPWARD, d(a) + d(b)),
      DIRECTED(__double2float_rz(d(a)), FE_TOWARDZERO, float(d(a))),
      DIRECTED(__double2float_rd(d(a)), FE_DOWNWARD, float(d(a))),
  };
  const auto inputs =
      mixed_inputs({0, bits(-0.0), 1, bits(1.0), bits(-2.5), bits(0x1.000001p0), bits(0x1p-150), bits(-0x1.8p-149),
                    bits(0x1.ffffffp127), bits(1.7e19), bits(HUGE_VAL), bits(double(NAN))},
                   3000);
  EXPECT_EQ(differences(kPrelude, cases, inputs), "");
}

struct Accuracy {
  const char* device;
  long double (*exact)(long double);
  double low, high;
  double ulps;
};

// The worst error of each function over its range, in units in the last place of T.
template <class T>
std::vector<double> worst_errors(const std::string& prelude, const std::vector<Accuracy>& functions) {
  constexpr int kSteps = 2000;
  std::vector<std::string> expressions;
  std::vector<Inputs> inputs;
  for (const Accuracy& function : functions) {
    for (int i = 0; i < kSteps; ++i) {
      inputs.push_back(
          {bits(T(function.low + (function.high - function.low) * (i + 0.37) / kSteps)), expressions.size()});
    }
    expressions.push_back("b == " + std::to_string(expressions.size()) + " ? bits(" + function.device + ") : 0");
  }
  const auto results = evaluate(kPrelude + prelude, expressions, inputs);
  std::vector<double> worst(functions.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t row = inputs[i].b;
    const long double exact = functions[row].exact(as<T>(inputs[i].a));
    const long double ulp = std::ldexp(static_cast<long double>(std::numeric_limits<T>::epsilon()), std::ilogb(exact));
    const double error = std::abs(as<T>(results[row][i]) - exact) / ulp;
    worst[row] = std::isnan(error) ? HUGE_VAL : std::max(worst[row], error);
  }
  return worst;
}

// These take NVIDIA's library through its tables, local arrays, calls and carry chains. The bounds are loose: a wrongly
// simulated instruction is off by far more.
TEST(SimArithmetic, MathsLibrary) {
  const std::vector<Accuracy> singles{
      {"sinf(f(a))", sinl, -10, 10, 4},
      {"cosf(f(a))", cosl, 1e6, 1e30, 4},
      {"tanf(f(a))", tanl, -1e7, 1e7, 6},
      {"expf(f(a))", expl, -80, 80, 4},
      {"expm1f(f(a))", expm1l, -3, 3, 4},
      {"logf(f(a))", logl, 0.01, 100, 4},
      {"erff(f(a))", erfl, -4, 4, 4},
      {"tanhf(f(a))", tanhl, -5, 5, 4},
      {"atanf(f(a))", atanl, -9, 9, 4},
      {"powf(f(a), 2.5f)", [](long double x) { return powl(x, 2.5); }, 0.1, 1000, 6},
  };
  const std::vector<Accuracy> doubles{
      {"sin(d(a))", sinl, 1e10, 1e300, 4}, {"cos(d(a))", cosl, -10, 10, 4},
      {"log(d(a))", logl, 0.01, 100, 4},   {"rsqrt(d(a))", [](long double x) { return 1 / sqrtl(x); }, 0.01, 100, 4},
      {"cbrt(d(a))", cbrtl, -100, 100, 4}, {"pow(d(a), 2.5)", [](long double x) { return powl(x, 2.5); }, 0.1, 1000, 4},
  };
  const auto single_errors = worst_errors<float>("", singles);
  for (size_t i = 0; i < singles.size(); ++i) EXPECT_LE(single_errors[i], singles[i].ulps) << singles[i].device;
  const auto double_errors = worst_errors<double>("", doubles);
  for (size_t i = 0; i < doubles.size(); ++i) EXPECT_LE(double_errors[i], doubles[i].ulps) << doubles[i].device;
}

TEST(SimArithmetic, ApproximateInstructionsUseTheirBoundAndKeepToIt) {
  const std::string prelude = R"(
    #define APPROX(op) float op##_(float x) { asm(#op ".approx.f32 %0, %0;" : "+f"(x)); return x; }
    APPROX(ex2) APPROX(lg2) APPROX(rcp) APPROX(sqrt) APPROX(rsqrt) APPROX(tanh) APPROX(sin)
  )";
  // A relative bound of 2^-23 is up to two units in the last place.
  const std::vector<Accuracy> functions{
      {"ex2_(f(a))", exp2l, -100, 100, 2},
      {"lg2_(f(a))", log2l, 2, 1000, 4},
      {"rcp_(f(a))", [](long double x) { return 1 / x; }, -50, 50, 1},
      {"sqrt_(f(a))", sqrtl, 0, 100, 2},
      {"rsqrt_(f(a))", [](long double x) { return 1 / sqrtl(x); }, 0, 100, std::exp2(1.1)},
      {"tanh_(f(a))", tanhl, -4, 4, 8192},
      {"sin_(f(a))", sinl, 0.6, 1.5, std::exp2(3.5)},
      {"__fdividef(3, f(a))", [](long double x) { return 3 / x; }, 1, 50, 2},
  };
  const auto errors = worst_errors<float>(prelude, functions);
  for (size_t i = 0; i < functions.size(); ++i) {
    EXPECT_LE(errors[i], functions[i].ulps) << functions[i].device;
    EXPECT_GT(errors[i], 0.7 * functions[i].ulps) << functions[i].device;
  }
  EXPECT_EQ(errors, worst_errors<float>(prelude, functions));
}

}  // namespace
}  // namespace frit::sim::testing
