// Floating-point instructions whose results are exactly specified.
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

float single_operand(In in, uint64_t code) {
  return std::bit_cast<float>(static_cast<uint32_t>(in.ftz ? flush(code, kF32) : code));
}

uint64_t single_result(In in, float value) {
  if (in.saturate) value = static_cast<float>(clamp_result(in, value));
  const uint64_t code = std::isnan(value) ? kF32.nan : std::bit_cast<uint32_t>(value);
  return in.ftz ? flush(code, kF32) : code;
}

// Halves are computed as doubles. With the format a constant, converting takes only a few host instructions.
template <const FloatFormat& kFormat, class Function>
Handler on_halves(Function /*function*/) {
  return lanewise([](In in, Sources x) {
    const auto half = [&](int shift) {
      const auto operand = [&](uint64_t packed) {
        const uint64_t code = packed >> shift & 0xffff;
        return to_double(in.ftz ? flush(code, kFormat) : code, kFormat);
      };
      const uint64_t code =
          from_double(clamp_result(in, Function{}(operand(x.a), operand(x.b), operand(x.c))), kFormat);
      return (in.ftz ? flush(code, kFormat) : code) << shift;
    };
    return in.type.count == 1 ? half(0) : half(0) | half(16);
  });
}

template <class Function>
Handler half_arithmetic(const Type& type, Function function) {
  return type.format == &kF16 ? on_halves<kF16>(function) : on_halves<kBf16>(function);
}

template <class Function>
Handler host_arithmetic(const Type& type, Function /*function*/) {
  using Single = decltype([](In in, Sources x) {
    return single_result(in, Function{}(single_operand(in, x.a), single_operand(in, x.b), single_operand(in, x.c)));
  });
  if (type.format == &kF32) return type.count == 1 ? lanewise(Single{}) : elementwise(Single{});
  return lanewise([](In, Sources x) {
    return from_double(Function{}(to_double(x.a, kF64), to_double(x.b, kF64), to_double(x.c, kF64)), kF64);
  });
}

// A double has so many more bits than a half that rounding a sum or product twice changes nothing.
template <class Function>
Handler arithmetic(const Type& type, Function function) {
  return type.bits == 16 ? half_arithmetic(type, function) : host_arithmetic(type, function);
}

// A fused sum can lie just off a tie. Rounding it to an odd double keeps the side that it lies on.
double sum_rounded_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double lost = (a - (sum - b_part)) + (b - b_part);
  if (!std::isfinite(sum) || lost == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, lost > 0 ? HUGE_VAL : -HUGE_VAL);
}

uint64_t extreme(In in, Sources x) {
  const auto operand = [&](uint64_t code) {
    return in.absolute ? std::abs(float_operand(in, code)) : float_operand(in, code);
  };
  double result = float_extreme(operand(x.a), operand(x.b), in.mode == 1, in.keep_nan);
  if (in.count == 3) result = float_extreme(result, operand(x.c), in.mode == 1, in.keep_nan);
  if (in.xor_sign && ((x.a ^ x.b) & in.type.format->sign_bit()) != 0) result = -result;
  return float_result(in, result);
}

void decode_extreme(Statement& s) {
  Instruction& in = s.out;
  in.mode = s.opcode == "max";
  in.keep_nan = s.take(".NaN");
  in.xor_sign = s.take(".xorsign");
  in.absolute = s.take(".abs");
  in.count = s.operands_left() == 4 ? 3 : 2;
  s.require_capability(in.count == 3 ? 100 : in.xor_sign ? 86 : in.keep_nan || in.type.bits == 16 ? 80 : 0);
  s.simple_operands(in.count);
  in.run = elementwise([](In in, Sources x) { return extreme(in, x); });
}

void decode_rounded(Statement& s) {
  Instruction& in = s.out;
  const std::string_view opcode = s.opcode;
  const bool basic = opcode == "add" || opcode == "sub" || opcode == "mul";
  const bool fused = opcode == "fma" || opcode == "mad";
  const bool half = in.type.bits == 16;
  s.check(s.take_rounding() || basic, "needs a rounding mode");
  in.host_rounding = in.rounding != Rounding::kNearest;
  s.check(!half || (!in.host_rounding && (basic || fused)), "has no such form for halves");
  in.saturate = (basic || fused) && in.type.format != &kF64 && s.take(".sat");
  if (fused && half) in.relu = s.take(".relu");
  if (basic && in.type.format == &kBf16) s.require_capability(90);
  s.simple_operands(fused ? 3 : basic || opcode == "div" ? 2 : 1);
  if (opcode == "add") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a + b; });
  if (opcode == "sub") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a - b; });
  if (opcode == "mul") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a * b; });
  if (opcode == "div") in.run = host_arithmetic(in.type, [](auto a, auto b, auto) { return a / b; });
  if (opcode == "rcp") in.run = host_arithmetic(in.type, [](auto a, auto, auto) { return 1 / a; });
  if (opcode == "sqrt") in.run = host_arithmetic(in.type, [](auto a, auto, auto) { return std::sqrt(a); });
  if (fused && !half) in.run = host_arithmetic(in.type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (fused && half)
    in.run = half_arithmetic(in.type, [](auto a, auto b, auto c) { return sum_rounded_to_odd(a * b, c); });
}

}  // namespace

bool decode_float(Statement& s) {
  static constexpr std::string_view kOpcodes[] = {"add",  "sub", "mul", "fma", "mad", "div",     "rcp",
                                                  "sqrt", "min", "max", "abs", "neg", "copysign"};
  if (std::count(std::begin(kOpcodes), std::end(kOpcodes), s.opcode) == 0) return false;
  if (!s.last_type().value_or(Type{}).is_float()) return false;
  Instruction& in = s.out;
  in.type = s.take_type();
  s.check(in.type.bits >= 16, "does not take this type");
  if (in.type.format == &kBf16) s.require_capability(80);
  if (in.type.bits == 32 && in.type.count == 2) s.require_capability(100);
  in.ftz = (in.type.format == &kF32 || in.type.format == &kF16) && s.take(".ftz");
  if (s.opcode == "min" || s.opcode == "max") {
    decode_extreme(s);
  } else if (s.opcode == "abs") {
    s.simple_operands(1);
    in.run = elementwise([](In in, Sources x) { return float_result(in, std::abs(float_operand(in, x.a))); });
  } else if (s.opcode == "neg") {
    s.simple_operands(1);
    in.run = elementwise([](In in, Sources x) { return float_result(in, -float_operand(in, x.a)); });
  } else if (s.opcode == "copysign") {
    s.simple_operands(2);
    in.run = lanewise([](In in, Sources x) { return x.b ^ ((x.a ^ x.b) & in.type.format->sign_bit()); });
  } else {
    decode_rounded(s);
  }
  return true;
}

}  // namespace frit::sim
