// Floating-point instructions whose results are exactly specified.
#include "sim/machine.h"
#include "sim/statement.h"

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

// f32 and f64 use the host's arithmetic. Sums and products of halves are computed as doubles, which have so many more
// bits that rounding twice changes nothing.
template <class Function>
Handler arithmetic(const Type& type, Function /*function*/) {
  using Single = decltype([](In in, Sources x) {
    return single_result(in, Function{}(single_operand(in, x.a), single_operand(in, x.b), single_operand(in, x.c)));
  });
  if (type.format == &kF32) return type.count == 1 ? lanewise(Single{}) : elementwise(Single{});
  return elementwise([](In in, Sources x) {
    return float_result(in, Function{}(float_operand(in, x.a), float_operand(in, x.b), float_operand(in, x.c)));
  });
}

// A fused sum can lie just off a tie. Rounding it to an odd double keeps the side that it lies on.
uint64_t half_fma(In in, Sources x) {
  const double product = float_operand(in, x.a) * float_operand(in, x.b);
  const double addend = float_operand(in, x.c);
  double sum = product + addend;
  const double addend_part = sum - product;
  const double lost = (product - (sum - addend_part)) + (addend - addend_part);
  if (std::isfinite(sum) && lost != 0 && (std::bit_cast<uint64_t>(sum) & 1) == 0) {
    sum = std::nextafter(sum, lost > 0 ? HUGE_VAL : -HUGE_VAL);
  }
  return float_result(in, sum);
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
  if (basic || fused) in.saturate = s.take(".sat");
  if (fused && half) in.relu = s.take(".relu");
  if (basic && in.type.format == &kBf16) s.require_capability(90);
  s.simple_operands(fused ? 3 : basic || opcode == "div" ? 2 : 1);
  if (opcode == "add") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a + b; });
  if (opcode == "sub") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a - b; });
  if (opcode == "mul") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a * b; });
  if (opcode == "div") in.run = arithmetic(in.type, [](auto a, auto b, auto) { return a / b; });
  if (opcode == "rcp") in.run = arithmetic(in.type, [](auto a, auto, auto) { return 1 / a; });
  if (opcode == "sqrt") in.run = arithmetic(in.type, [](auto a, auto, auto) { return std::sqrt(a); });
  if (fused && !half) in.run = arithmetic(in.type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (fused && half) in.run = elementwise([](In in, Sources x) { return half_fma(in, x); });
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
