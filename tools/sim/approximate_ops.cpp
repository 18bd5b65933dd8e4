// The .approx and .full instructions. Each result is off by a fixed, pseudo-random share of the error that the PTX
// manual allows, so that code which needs more than the manual promises fails here.
#include <numbers>

#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;
enum Function { kEx2, kLg2, kRcp, kSqrt, kRsqrt, kTanh, kSin, kCos, kDiv, kDivFull };

struct Estimate {
  double exact;
  double allowed_error;
};

double f32_ulp(double value) {
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
  return power_of_two(std::max(exponent, -126) - 23);
}

Estimate within_ulps(double exact, double ulps) { return {exact, ulps * f32_ulp(exact)}; }
Estimate within_relative(double exact, double share) { return {exact, std::abs(exact) * share}; }

// The manual gives no bound beyond 100 pi; there the error grows with the argument.
double trigonometric_error(double angle) {
  const double turns = std::abs(angle) / (2 * std::numbers::pi);
  return turns <= 1 ? std::exp2(-20.5) : std::min(1.0, std::exp2(-14.7) * std::max(1.0, turns / 50));
}

Estimate estimate(In in, double a, double b) {
  const FloatFormat* format = in.type.format;
  switch (in.mode) {
    case kEx2:
      if (format == &kF32) return within_ulps(std::exp2(a), 2);
      return within_relative(std::exp2(a), format == &kF16 ? std::exp2(-9.9) : 0x1p-7);
    case kLg2: return a > 0.5 && a < 2 ? Estimate{std::log2(a), 0x1p-22} : within_relative(std::log2(a), 0x1p-22);
    case kRcp: return within_ulps(1 / a, 1);
    case kSqrt: return within_relative(std::sqrt(a), 0x1p-23);
    case kRsqrt: return within_relative(1 / std::sqrt(a), std::exp2(-22.9));
    case kTanh:
      if (format == &kF32) return within_relative(std::tanh(a), std::abs(a) < 0x1p-126 ? 0 : 0x1p-11);
      return {std::tanh(a), format == &kF16 ? std::exp2(-10.987) : 0x1p-8};
    case kSin: return {std::sin(a), trigonometric_error(a)};
    case kCos: return {std::cos(a), trigonometric_error(a)};
    default: return within_ulps(in.mode == kDiv && std::abs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b, 2);
  }
}

// In [-1, 1).
double scatter(uint64_t bits) {
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 29) * 0x9e3779b97f4a7c15;
  return static_cast<double>(static_cast<int32_t>(bits >> 32)) * 0x1p-31;
}

uint64_t approximate(In in, Sources x) {
  const FloatFormat& format = *in.type.format;
  const bool binary = in.mode >= kDiv;
  const auto [exact, allowed] = estimate(in, float_operand(in, x.a), float_operand(in, x.b));
  const uint64_t nearest = float_result(in, exact);
  // Zeros, infinities and powers of two stay exact. That covers the manual's special cases, and NVIDIA's maths library
  // relies on it when it builds a scale factor with ex2.
  const double rounded = to_double(nearest, format);
  if (rounded == 0 || !std::isfinite(rounded) || (std::bit_cast<uint64_t>(exact) & low_bits(52)) == 0) return nearest;
  const uint64_t seed = (x.a & (format.sign_bit() - 1)) | (binary ? x.b << 33 : 0);
  double wrong = exact + std::copysign(allowed, exact) * scatter(seed);
  if (in.mode >= kTanh && !binary) wrong = std::clamp(wrong, -1.0, 1.0);
  const uint64_t code = float_result(in, wrong);
  const double result = to_double(code, format);
  return std::abs(result - exact) <= allowed && result * exact > 0 ? code : nearest;
}

// With .ftz these are seeds for Newton's method: they read and write only the upper 32 bits.
uint64_t approximate_double(In in, Sources x) {
  const uint64_t kept = in.ftz ? ~low_bits(32) : ~uint64_t{0};
  if (std::isnan(float_operand(in, x.a))) return kF64.nan & kept;
  const double a = float_operand(in, x.a & kept);
  const double result = 1 / (in.mode == kRcp ? a : std::sqrt(a));
  return (std::isnan(result) ? kF64.nan : float_result(in, result)) & kept;
}

}  // namespace

bool decode_approximate(Statement& s) {
  static constexpr std::string_view kOpcodes[] = {"ex2", "lg2", "rcp", "sqrt", "rsqrt", "tanh", "sin", "cos", "div"};
  const auto function = static_cast<int>(std::find(std::begin(kOpcodes), std::end(kOpcodes), s.opcode) - kOpcodes);
  if (function > kDiv) return false;
  const bool full = function == kDiv && s.take(".full");
  if (!full && !s.take(".approx")) return false;
  Instruction& in = s.out;
  in.mode = full ? kDivFull : function;
  in.type = s.take_type();
  const bool half = in.type.is_float() && in.type.bits == 16 && (function == kEx2 || function == kTanh);
  const bool wide = in.type.format == &kF64 && (function == kRcp || function == kRsqrt);
  s.check(half || wide || (in.type.format == &kF32 && in.type.count == 1), "does not take this type");
  if (in.type.format == &kBf16) s.require_capability(90);
  in.ftz = function != kTanh && in.type.format != &kF16 && s.take(".ftz");
  s.simple_operands(function == kDiv ? 2 : 1);
  in.run = wide ? lanewise([](In in, Sources x) { return approximate_double(in, x); })
                : elementwise([](In in, Sources x) { return approximate(in, x); });
  return true;
}

}  // namespace frit::sim
