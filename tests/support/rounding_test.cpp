#include "support/rounding.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "tests/harness/oracle.h"

namespace frit::testing {
namespace {

bool same(DType type, Bits a, Bits b) {
  return a == b || (std::isnan(exact_value(type, a)) && std::isnan(exact_value(type, b)));
}

TEST(Rounding, EveryCastGivesTheNearestValue) {
  const Rounding options[] = {{}, {Overflow::saturate, Underflow::flush}, {Overflow::non_finite, Underflow::clamp}};
  for (DType from : kAllTypes) {
    for (Bits bits : telling_elements(from)) {
      const long double value = exact_value(from, bits);
      for (DType to : kAllTypes) {
        if (to == e8m0) continue;
        for (int i = 0; i < (is_float(to) ? 3 : 1); ++i) {
          const Bits got = convert(from, to, bits, options[i]);
          if (same(to, got, expected_cast(to, value, !is_float(from), options[i]))) continue;
          FAIL() << dtype_name(from) << " " << value << " to " << dtype_name(to) << " with options " << i << " gave "
                 << got;
        }
      }
    }
  }
}

TEST(Rounding, AgreesWithNvidiasHostCode) {
  for (Bits bits : telling_elements(f64)) {
    const auto x = std::bit_cast<double>(bits);
    const auto agrees = [&](DType to, Overflow overflow, Bits theirs) {
      return same(to, encode_float(to, x, {overflow}), theirs);
    };
    ASSERT_TRUE(agrees(f16, Overflow::by_type, __half_raw(__double2half(x)).x)) << x;
    ASSERT_TRUE(agrees(bf16, Overflow::by_type, __nv_bfloat16_raw(__double2bfloat16(x)).x)) << x;
    ASSERT_TRUE(agrees(e4m3, Overflow::by_type, __nv_cvt_double_to_fp8(x, __NV_SATFINITE, __NV_E4M3))) << x;
    ASSERT_TRUE(agrees(e4m3, Overflow::non_finite, __nv_cvt_double_to_fp8(x, __NV_NOSAT, __NV_E4M3))) << x;
    ASSERT_TRUE(agrees(e5m2, Overflow::by_type, __nv_cvt_double_to_fp8(x, __NV_NOSAT, __NV_E5M2))) << x;
    ASSERT_TRUE(agrees(e5m2, Overflow::saturate, __nv_cvt_double_to_fp8(x, __NV_SATFINITE, __NV_E5M2))) << x;
    ASSERT_TRUE(agrees(e2m1, Overflow::by_type, __nv_cvt_double_to_fp4(x, __NV_E2M1, cudaRoundNearest))) << x;
  }
}

TEST(Rounding, E8m0TakesThePowerOfTwoAboveOrBelow) {
  for (Bits bits : telling_elements(f64)) {
    const auto x = std::bit_cast<double>(bits);
    Bits up = 0, down = 0;
    while (up < 254 && exact_value(e8m0, up) < std::fabs(x)) ++up;
    while (down < 254 && exact_value(e8m0, down + 1) <= std::fabs(x)) ++down;
    ASSERT_EQ(encode_float(e8m0, x), std::isnan(x) ? 255 : up) << x;
    ASSERT_EQ(encode_float(e8m0, x, {.down = true}), std::isnan(x) ? 255 : down) << x;
  }
}

TEST(Rounding, ElementsAreReachedAtAnyAlignmentAndLowNibbleFirst) {
  unsigned char bytes[6] = {};
  write_element(bytes + 3, f16, -1, 0x1234);
  write_element(bytes + 4, e2m1, 1, 0xa);
  write_element(bytes + 4, e2m1, 0, 0x5);
  write_element(bytes + 4, e2m1, -1, 0x7);
  EXPECT_EQ(std::vector(bytes, bytes + 6), (std::vector<unsigned char>{0, 0x34, 0x12, 0x70, 0xa5, 0}));
  EXPECT_EQ(read_element(bytes + 1, u32, 0), 0xa5701234U);
  EXPECT_EQ(read_element(bytes + 4, e2m1, -1), 0x7U);
}

}  // namespace
}  // namespace frit::testing
