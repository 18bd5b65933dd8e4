// Kernels divide by a shared divisor through its reciprocal. The quotients must still be those of true division.
#include <gtest/gtest.h>

#include <bit>
#include <cfloat>
#include <cmath>

#include "tests/harness/oracle.h"
#include "tests/harness/random.h"
#include "tests/numerics/compute.h"

namespace frit::testing {
namespace {

constexpr int kRow = 1024;
constexpr DType kTargets[] = {f32, bf16, f16, e4m3, e5m2, i8};
const float kSpecials[] = {
    0,   FLT_TRUE_MIN, 0x1.8p-140F, 0x1.fffffcp-127F, FLT_MIN, 0x1.3p-103F, 0x1.fffffep-1F, 1, 0x1.000002p0F, 3,
    448, 0x1.7p100F,   0x1p126F,    0x1.000002p126F,  FLT_MAX, HUGE_VALF,   std::nanf("")};

float any_float(Random& random) { return std::bit_cast<float>(static_cast<std::uint32_t>(random.bits())); }

std::vector<float> divisors(Random& random, int random_count) {
  std::vector<float> all;
  for (float special : kSpecials) all.insert(all.end(), {special, -special});
  for (int i = 0; i < random_count; ++i) {
    all.insert(all.end(), {any_float(random), static_cast<float>(random.uniform(-8, 8)),
                           std::ldexp(0x1.fffffep0F, random.below(200) - 100)});
  }
  return all;
}

// A guard may cover a whole vector, so each run of 32 is of one kind, and an odd value is alone among plain ones.
void add_numerators(Random& random, DType type, float divisor, std::vector<Bits>& row) {
  for (int run = 0; run < kRow / 32; ++run) {
    const int odd_one = random.below(32);
    const DType target = random.among(kTargets);
    for (int i = 0; i < 32; ++i) {
      long double value = random.uniform(-4, 4);
      if (run % 4 == 0 && i == odd_one) value = random.among(kSpecials) * random.among({1.0F, -1.0F});
      if (run % 4 == 1) value = run % 8 == 1 || i == odd_one ? any_float(random) : value * divisor;
      if (run % 4 >= 2) {
        // The quotient falls on or beside a tie of the target, which is one of its subnormals in every other run.
        const Bits code = random.bits() >> (64 - (run % 4 == 3 && is_float(target) ? float_format(target).mantissa_bits
                                                                                   : dtype_bits(target)));
        const long double low = exact_value(target, code), high = exact_value(target, code ^ 1);
        value = (target == i8 ? low : (low + high) / 2) * divisor;
      }
      row.push_back(expected_cast(type, value, false));
    }
  }
}

std::vector<std::string> quotient_texts(std::span<const DType> targets, const std::string& divisor) {
  std::vector<std::string> texts;
  for (DType target : targets) texts.push_back(fmt::format("{}(x / {})", dtype_name(target), divisor));
  return texts;
}

void check_quotients(DType type, DType target, const std::vector<Bits>& numerators, std::span<const float> by_row,
                     const std::vector<Bits>& got) {
  for (std::size_t i = 0; i < numerators.size(); ++i) {
    const float x = static_cast<float>(exact_value(type, numerators[i])), divisor = by_row[i / kRow];
    const Bits expected = expected_cast(target, x / divisor, false);
    ASSERT_TRUE(same_element(target, got[i], expected)) << fmt::format(
        "{}({:a} / {:a}) is {:#x}, and should be {:#x}", dtype_name(target), x, divisor, got[i], expected);
  }
}

// One target a program, since a kernel may take a shorter way when a quotient is only ever narrowed.
TEST(SharedDivisor, OneForEachRow) {
  for (const auto& [type, arch] : {std::pair{f32, "sm_90"}, {bf16, "sm_90"}, {f32, "sm_75"}}) {
    const Device device = test_device(arch);
    Random random(1);
    const std::vector<float> by_row = divisors(random, 40);
    std::vector<Bits> numerators, divisor_bits;
    for (float divisor : by_row) {
      add_numerators(random, type, divisor, numerators);
      divisor_bits.push_back(std::bit_cast<std::uint32_t>(divisor));
    }
    Tensor x(device, type, {std::ssize(by_row), kRow});
    x.write(numerators);
    const Tensor d = Tensor::of(device, f32, divisor_bits);
    for (const DType& target : kTargets) {
      const auto results =
          compute(device, quotient_texts({&target, 1}, "d[:, None]"), {{"x", x.view()}, {"d", d.view()}});
      check_quotients(type, target, numerators, by_row, results[0]);
    }
  }
}

TEST(SharedDivisor, AScalarArgument) {
  const Device device = test_device();
  Random random(2);
  for (const float divisor : divisors(random, 8)) {
    std::vector<Bits> numerators;
    add_numerators(random, f32, divisor, numerators);
    const Tensor x = Tensor::of(device, f32, numerators);
    for (const DType& target : kTargets) {
      const auto results = compute(device, quotient_texts({&target, 1}, "d"), {{"x", x.view()}, {"d", divisor}});
      check_quotients(f32, target, numerators, {&divisor, 1}, results[0]);
    }
  }
}

TEST(SharedDivisor, AConstant) {
  const Device device = test_device();
  Random random(3);
  for (const float divisor : {448.0F, -3.0F, 0.1F, 0x1.fffffep-1F, 0x1.8p-140F, 0x1p-127F, 0x1.8p127F}) {
    std::vector<Bits> numerators;
    add_numerators(random, f32, divisor, numerators);
    const std::string text = fmt::format("{:.17e}", divisor);
    const auto results =
        compute(device, quotient_texts(kTargets, text), {{"x", Tensor::of(device, f32, numerators).view()}});
    for (std::size_t i = 0; i < results.size(); ++i)
      check_quotients(f32, kTargets[i], numerators, {&divisor, 1}, results[i]);
  }
}

}  // namespace
}  // namespace frit::testing
