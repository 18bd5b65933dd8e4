#include <gtest/gtest.h>

#include <cmath>

#include "tests/harness/oracle.h"
#include "tests/numerics/compute.h"

namespace frit::testing {
namespace {

struct Cast {
  DType to;
  Rounding rounding;
  const char* options = "";
};

std::vector<Cast> casts_from(DType from) {
  std::vector<Cast> casts;
  for (DType to : kAllTypes) {
    casts.push_back({to});
    if (to == e8m0) {
      casts.push_back({to, {.down = true}, ", round='down'"});
      casts.push_back({to, {Overflow::non_finite}, ", saturate=False"});
      continue;
    }
    if (!is_narrow_float(to) && !(to == f32 && is_float(from))) continue;
    if (float_format(to).has_infinity) {
      casts.push_back({to, {Overflow::saturate}, ", saturate=True"});
    } else {
      casts.push_back({to, {Overflow::non_finite}, ", saturate=False"});
    }
    if (!is_float(from)) continue;
    casts.push_back({to, {.underflow = Underflow::flush}, ", underflow='flush'"});
    casts.push_back({to, {.underflow = Underflow::clamp}, ", underflow='clamp'"});
  }
  return casts;
}

Bits expected_e8m0(long double value, Rounding rounding) {
  if (std::isnan(value)) return 255;
  int exponent = 129;
  const long double fraction = std::isinf(value) ? 0.5L : std::frexp(std::max(std::fabs(value), 0x1p-127L), &exponent);
  const int code = exponent + 127 - (rounding.down || fraction == 0.5L ? 1 : 0);
  return std::min(code, rounding.overflow == Overflow::non_finite ? 255 : 254);
}

void check_casts(const char* arch, DType from, const std::vector<Cast>& casts) {
  const Device device = test_device(arch);
  std::vector<Bits> elements = telling_elements(from);
  elements.resize((elements.size() + 15) / 16 * 16);  // whole vectors, which take the packed conversions
  std::vector<std::string> texts;
  texts.reserve(casts.size());
  for (const Cast& cast : casts) texts.push_back(fmt::format("{}(x{})", dtype_name(cast.to), cast.options));
  const auto results = compute(device, texts, {{"x", Tensor::of(device, from, elements).view()}});
  for (std::size_t c = 0; c < casts.size(); ++c) {
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const long double value = exact_value(from, elements[i]);
      const Bits expected = casts[c].to == e8m0 ? expected_e8m0(value, casts[c].rounding)
                                                : expected_cast(casts[c].to, value, !is_float(from), casts[c].rounding);
      if (same_element(casts[c].to, results[c][i], expected)) continue;
      ADD_FAILURE() << fmt::format("{} of the {} {:#x} ({}) is {:#x}, and should be {:#x}", texts[c], dtype_name(from),
                                   elements[i], value, results[c][i], expected);
      break;
    }
  }
}

// sm_75 converts bf16 and 8-bit floats in software, and sm_80 only the latter.
TEST(Casts, BetweenF32AndEachTypeGiveTheNearestValue) {
  for (const char* arch : {"sm_75", "sm_90"}) {
    std::vector<Cast> plain;
    for (DType type : kAllTypes) {
      plain.push_back({type});
      check_casts(arch, type, {{f32}});
    }
    check_casts(arch, f32, plain);
  }
}

class ExhaustiveCasts : public ::testing::TestWithParam<const char*> {};

TEST_P(ExhaustiveCasts, GiveTheNearestValue) {
  for (DType from : kAllTypes) check_casts(GetParam(), from, casts_from(from));
}

INSTANTIATE_TEST_SUITE_P(On, ExhaustiveCasts, ::testing::Values("sm_75", "sm_80", "sm_90"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace frit::testing
