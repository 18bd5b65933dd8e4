// Narrow floats: NVIDIA's headers compiled for the device, against the same headers' host code.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

#define SAME FRIT_SIM_SAME
#define CASE FRIT_SIM_CASE

// The same helpers for both sides. `canon` makes all NaNs one.
#define SHARED(...) \
  __VA_ARGS__       \
  constexpr char kHelpers[] = #__VA_ARGS__;
// clang-format off
SHARED(
  float f(uint64_t x) { return as<float>(x); }
  __half h(uint64_t x) { return as<__half>(x); }
  __half2 h2(uint64_t x) { return as<__half2>(x); }
  __nv_bfloat16 bf(uint64_t x) { return as<__nv_bfloat16>(x); }
  __nv_bfloat162 bf2(uint64_t x) { return as<__nv_bfloat162>(x); }
  uint64_t canon(float x) { return (bits(x) & 0x7fffffff) > 0x7f800000 ? 0x7fff : bits(x); }
  uint64_t canon(__half x) { return (bits(x) & 0x7fff) > 0x7c00 ? 0x7fff : bits(x); }
  uint64_t canon(__nv_bfloat16 x) { return (bits(x) & 0x7fff) > 0x7f80 ? 0x7fff : bits(x); }
  uint64_t canon(const __half2& x) { return canon(h(bits(x))) | canon(h(bits(x) >> 16)) << 16; }
  uint64_t canon(const __nv_bfloat162& x) { return canon(bf(bits(x))) | canon(bf(bits(x) >> 16)) << 16; }
)
// clang-format on

std::string prelude() { return std::string("#include <cuda_fp8.h>\n") + kHelpers; }

// Every 16-bit pattern in the low half of `a`, beside random ones.
std::vector<Inputs> all_halves() {
  std::vector<Inputs> inputs = mixed_inputs({}, 1 << 16);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].a = inputs[i].a << 16 | i;
  return inputs;
}

// Singles at, just below and just above the ties of every narrower format.
std::vector<Inputs> rounding_boundaries() {
  std::vector<Inputs> inputs;
  for (uint32_t sign_and_exponent = 0; sign_and_exponent < 512; ++sign_and_exponent) {
    for (int bit = 12; bit <= 23; ++bit) {
      for (const uint32_t mantissa : {1U << bit, 3U << bit, ~0U << bit, ~2U << bit}) {
        const uint32_t tie = sign_and_exponent << 23 | (mantissa & 0x7fffff);
        for (const uint32_t value : {tie - 1, tie, tie + 1}) inputs.push_back({value, value * 0x9e3779b9U});
      }
    }
  }
  return inputs;
}

// Older targets take the headers' software paths, and newer ones their instructions.
class SimFormats : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, SimFormats, ::testing::Values(75, 80, 90));

TEST_P(SimFormats, NarrowingSingles) {
  const std::vector<Case> cases{
      SAME(canon(__float2half_rn(f(a)))),
      SAME(canon(__float2half_rz(f(a)))),
      SAME(canon(__float2half_rd(f(a)))),
      SAME(canon(__float2half_ru(f(a)))),
      SAME(canon(__floats2half2_rn(f(a), f(b)))),
      SAME(canon(__float2bfloat16_rn(f(a)))),
      SAME(canon(__float2bfloat16_rz(f(a)))),
      SAME(canon(__float2bfloat16_ru(f(a)))),
      SAME(canon(__floats2bfloat162_rn(f(a), f(b)))),
      SAME(canon(__double2half(f(a) * (1 + 0x1p-40)))),
      SAME(canon(__double2bfloat16(f(a) * (1 - 0x1p-40)))),
      SAME(__nv_cvt_float2_to_fp8x2(as<float2>(a | b << 32), __NV_SATFINITE, __NV_E4M3)),
      SAME(__nv_cvt_float2_to_fp8x2(as<float2>(a | b << 32), __NV_SATFINITE, __NV_E5M2)),
  };
  EXPECT_EQ(differences(prelude(), cases, rounding_boundaries(), GetParam()), "");
}

TEST_P(SimFormats, EveryHalf) {
  const std::vector<Case> cases{
      SAME(canon(__half2float(h(a)))),
      SAME(canon(__bfloat162float(bf(a)))),
      SAME(canon(__half2(__nv_cvt_fp8x2_to_halfraw2(a, __NV_E4M3)))),
      SAME(canon(__half2(__nv_cvt_fp8x2_to_halfraw2(a, __NV_E5M2)))),
      SAME(__nv_cvt_halfraw2_to_fp8x2(h2(a), __NV_SATFINITE, __NV_E4M3)),
      SAME(__half2int_rz(h(a))),
      SAME(__half2ushort_rz(h(a))),
      SAME(__bfloat162ll_rz(bf(a))),
      SAME(__short2half_rn(int16_t(a))),
      SAME(__int2bfloat16_rn(int32_t(a))),
      SAME(canon(__hadd2(h2(a), h2(b)))),
      SAME(canon(__hmul2(h2(a), h2(b)))),
      SAME(canon(__hsub(h(a), h(b)))),
      SAME(canon(__hadd2(bf2(a), bf2(b)))),
      SAME(canon(__hmul2(bf2(a), bf2(b)))),
      SAME(canon(__hneg2(h2(a)))),
      SAME(canon(__habs2(bf2(a)))),
      SAME(canon(__hmax2(h2(a), h2(b)))),
      SAME(canon(__hmin2_nan(bf2(a), bf2(b)))),
      SAME(__hlt2(h2(a), h2(b))),
      SAME(__hgeu2_mask(bf2(a), bf2(b))),
      SAME(__hle(h(a), h(b))),
      SAME(__hgt(bf(a), bf(b))),
      SAME(canon(__hadd_sat(h(a), h(b)))),
      CASE(canon(__hfma(h(a), h(b), h(c))), canon(__double2half(double(float(h(a))) * float(h(b)) + float(h(c))))),
  };
  EXPECT_EQ(differences(prelude(), cases, all_halves(), GetParam()), "");
}

TEST(SimBlockFormats, ElementsAndScales) {
  const std::vector<Case> cases{
      SAME(__nv_cvt_float2_to_fp4x2(as<float2>(a | b << 32), __NV_E2M1, cudaRoundNearest)),
      SAME(canon(__half2(__nv_cvt_fp4x2_to_halfraw2(b >> 8, __NV_E2M1)))),
      SAME(__nv_cvt_float2_to_e8m0x2(as<float2>(a | b << 32), __NV_SATFINITE, cudaRoundPosInf)),
      SAME(__nv_cvt_float2_to_e8m0x2(as<float2>(a | b << 32), __NV_NOSAT, cudaRoundZero)),
      SAME(__nv_cvt_bfloat162raw_to_e8m0x2(bf2(b), __NV_NOSAT, cudaRoundPosInf)),
      SAME(canon(__nv_bfloat162(__nv_cvt_e8m0x2_to_bf162raw(b >> 8)))),
  };
  EXPECT_EQ(differences("#include <cuda_fp4.h>\n" + prelude(), cases, rounding_boundaries(), 100), "");
}

}  // namespace
}  // namespace frit::sim::testing
