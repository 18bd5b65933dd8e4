// Integer arithmetic, logic and bit manipulation.
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;
enum Part { kLow, kHigh, kWide };

int64_t signed_value(In in, uint64_t bits) { return static_cast<int64_t>(in.type.extend(bits)); }
uint64_t saturate_s32(int64_t value) { return std::clamp<int64_t>(value, INT32_MIN, INT32_MAX); }

uint64_t product(In in, uint64_t a, uint64_t b) {
  a = in.type.extend(a);
  b = in.type.extend(b);
  if (in.mode != kHigh) return a * b;
  if (in.type.bits < 64) return a * b >> in.type.bits;
  if (in.type.is_signed()) return __int128_t{static_cast<int64_t>(a)} * static_cast<int64_t>(b) >> 64;
  return __uint128_t{a} * b >> 64;
}

// The result of dividing by zero is unspecified, and a compiler may divide before it tests: so it is not a fault.
uint64_t divide(In in, Sources x, bool remainder) {
  const uint64_t a = in.type.extend(x.a);
  const uint64_t b = in.type.extend(x.b);
  if (b == 0) return ~uint64_t{0};
  if (!in.type.is_signed()) return remainder ? a % b : a / b;
  if (b == ~uint64_t{0}) return remainder ? 0 : -a;
  return remainder ? signed_value(in, a) % signed_value(in, b) : signed_value(in, a) / signed_value(in, b);
}

uint64_t shift_right(In in, Sources x) {
  const auto amount = static_cast<uint32_t>(x.b);
  if (in.type.is_signed()) return signed_value(in, x.a) >> std::min(amount, 63U);
  return amount >= 64 ? 0 : in.type.extend(x.a) >> amount;
}

uint64_t funnel_shift(In in, Sources x) {
  const uint32_t amount = in.saturate ? std::min(static_cast<uint32_t>(x.c), 32U) : x.c & 31;
  const uint64_t joined = x.b << 32 | static_cast<uint32_t>(x.a);
  return in.mode == 0 ? joined << amount >> 32 : joined >> amount;
}

uint64_t reverse_bits(In in, Sources x) {
  uint64_t reversed = 0;
  for (int bit = 0; bit < in.type.bits; ++bit) reversed = reversed << 1 | (x.a >> bit & 1);
  return reversed;
}

uint64_t find_top_bit(In in, Sources x) {
  uint64_t value = in.type.extend(x.a);
  if (in.type.is_signed() && signed_value(in, value) < 0) value = ~value;
  if (value == 0) return ~uint64_t{0};
  const int position = 63 - std::countl_zero(value);
  return in.mode == 1 ? in.type.bits - 1 - position : position;
}

uint64_t find_nth_set_bit(Sources x) {
  const auto offset = static_cast<int32_t>(x.c);
  int64_t wanted = std::max<int64_t>(std::abs(int64_t{offset}), 1);
  for (auto bit = static_cast<uint32_t>(x.b); bit<32; bit += offset> 0 ? 1 : -1) {
    if ((x.a >> bit & 1) != 0 && --wanted == 0) return bit;
    if (offset == 0) break;
  }
  return ~uint64_t{0};
}

uint64_t extract_field(In in, Sources x) {
  const uint64_t length = x.c & 0xff;
  if (length == 0) return 0;
  const uint64_t field = shift_right(in, {x.a, x.b & 0xff});
  return Type{in.type.kind, static_cast<int>(std::min<uint64_t>(length, 64))}.extend(field);
}

uint64_t insert_field(Sources x) {
  const uint64_t position = x.c & 0xff;
  if (position >= 64) return x.b;
  const uint64_t field = low_bits(x.d & 0xff) << position;
  return (x.b & ~field) | (x.a << position & field);
}

uint64_t look_up_logic(Sources x) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    const uint64_t matches =
        ((row & 4) != 0 ? x.a : ~x.a) & ((row & 2) != 0 ? x.b : ~x.b) & ((row & 1) != 0 ? x.c : ~x.c);
    result |= matches & -(x.d >> row & 1);
  }
  return result;
}

uint64_t permute_bytes(In in, Sources x) {
  // Each named mode is four ordinary selectors, picked by the low two bits of c.
  static constexpr uint16_t kSelectors[6][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                                {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                                {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const uint64_t selectors = in.mode < 0 ? x.c : kSelectors[in.mode][x.c & 3];
  const uint64_t bytes = x.b << 32 | static_cast<uint32_t>(x.a);
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint64_t selector = selectors >> (4 * i);
    const uint64_t byte = bytes >> (8 * (selector & 7)) & 0xff;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xff : byte) << (8 * i);
  }
  return result;
}

uint64_t dot_product(In in, Sources x) {
  const Type left{in.type.kind, 32 / in.count};
  const Type right{in.source_type.kind, 8};
  for (int i = 0; i < in.count; ++i)
    x.c += left.extend(x.a >> (i * left.bits)) * right.extend(x.b >> (8 * (i + 2 * in.mode)));
  return x.c;
}

enum Chain { kChainAdd, kChainSubtract, kChainMultiplyAdd };

void carry_chain(Warp& warp, In in, LaneMask lanes) {
  const uint64_t mask = low_bits(in.type.bits);
  Values& carries = warp.write(kCarryRow);
  for (const int lane : Lanes{lanes}) {
    uint64_t a = warp.read(in.operands[1])[lane];
    uint64_t b = warp.read(in.operands[2])[lane];
    if (in.combine == kChainMultiplyAdd) {
      a = product(in, a, b);
      b = warp.read(in.operands[3])[lane];
    }
    const __uint128_t right = __uint128_t{b & mask} + (in.carry_in ? carries[lane] & 1 : 0);
    const __uint128_t total = in.combine == kChainSubtract ? (a & mask) - right : (a & mask) + right;
    warp.write(in.operands[0])[lane] = static_cast<uint64_t>(total);
    if (in.carry_out) carries[lane] = static_cast<uint64_t>(total >> in.type.bits) & 1;
  }
}

struct Operation {
  std::string_view opcode;
  int sources;
  Handler run;
  Handler run_packed = nullptr;
};

constexpr auto kAdd = [](In in, Sources x) {
  return in.saturate ? saturate_s32(signed_value(in, x.a) + signed_value(in, x.b)) : x.a + x.b;
};
constexpr auto kMin = [](In in, Sources x) { return in.type.less(x.a, x.b) ? x.a : x.b; };
constexpr auto kMax = [](In in, Sources x) { return in.type.less(x.a, x.b) ? x.b : x.a; };

const Operation kOperations[] = {
    {"add", 2, lanewise(kAdd), elementwise(kAdd)},
    {"sub", 2, lanewise([](In in, Sources x) {
       return in.saturate ? saturate_s32(signed_value(in, x.a) - signed_value(in, x.b)) : x.a - x.b;
     })},
    {"mul", 2, lanewise([](In in, Sources x) { return product(in, x.a, x.b); })},
    {"mad", 3, lanewise([](In in, Sources x) { return product(in, x.a, x.b) + x.c; })},
    {"and", 2, lanewise([](In, Sources x) { return x.a & x.b; })},
    {"or", 2, lanewise([](In, Sources x) { return x.a | x.b; })},
    {"xor", 2, lanewise([](In, Sources x) { return x.a ^ x.b; })},
    {"not", 1, lanewise([](In, Sources x) { return ~x.a; })},
    {"cnot", 1, lanewise([](In in, Sources x) { return in.type.extend(x.a) == 0; })},
    {"shl", 2, lanewise([](In, Sources x) { return static_cast<uint32_t>(x.b) >= 64 ? 0 : x.a << (x.b & 63); })},
    {"shr", 2, lanewise([](In in, Sources x) { return shift_right(in, x); })},
    {"shf", 3, lanewise([](In in, Sources x) { return funnel_shift(in, x); })},
    {"min", 2, lanewise(kMin), elementwise(kMin)},
    {"max", 2, lanewise(kMax), elementwise(kMax)},
    {"div", 2, lanewise([](In in, Sources x) { return divide(in, x, false); })},
    {"rem", 2, lanewise([](In in, Sources x) { return divide(in, x, true); })},
    {"neg", 1, lanewise([](In, Sources x) { return -x.a; })},
    {"abs", 1, lanewise([](In in, Sources x) { return signed_value(in, x.a) < 0 ? -x.a : x.a; })},
    {"sad", 3, lanewise([](In in, Sources x) { return x.c + (in.type.less(x.a, x.b) ? x.b - x.a : x.a - x.b); })},
    {"popc", 1, lanewise([](In in, Sources x) { return std::popcount(in.type.extend(x.a)); })},
    {"clz", 1, lanewise([](In in, Sources x) { return std::countl_zero(in.type.extend(x.a)) - (64 - in.type.bits); })},
    {"brev", 1, lanewise([](In in, Sources x) { return reverse_bits(in, x); })},
    {"bfind", 1, lanewise([](In in, Sources x) { return find_top_bit(in, x); })},
    {"fns", 3, lanewise([](In, Sources x) { return find_nth_set_bit(x); })},
    {"bfe", 3, lanewise([](In in, Sources x) { return extract_field(in, x); })},
    {"bfi", 4, lanewise([](In, Sources x) { return insert_field(x); })},
    {"lop3", 4, lanewise([](In, Sources x) { return look_up_logic(x); })},
    {"prmt", 3, lanewise([](In in, Sources x) { return permute_bytes(in, x); })},
    {"dp4a", 3, lanewise([](In in, Sources x) { return dot_product(in, x); })},
    {"dp2a", 3, lanewise([](In in, Sources x) { return dot_product(in, x); })},
};

void take_modifiers(Statement& s, std::string_view opcode) {
  Instruction& in = s.out;
  if (opcode == "add" || opcode == "sub") {
    in.saturate = in.type.is_signed() && in.type.bits == 32 && s.take(".sat");
  } else if (opcode == "mul" || opcode == "mad") {
    in.mode = s.take_one({".lo", ".hi", ".wide"});
  } else if (opcode == "shf") {
    in.mode = s.take_one({".l", ".r"});
    in.saturate = s.take_one({".wrap", ".clamp"}) == 1;
  } else if (opcode == "bfind") {
    in.mode = s.take(".shiftamt");
  } else if (opcode == "prmt") {
    in.mode = s.take_any({".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"});
  } else if (opcode == "dp4a" || opcode == "dp2a") {
    in.source_type = s.take_type();
    in.count = opcode == "dp4a" ? 4 : 2;
    if (in.count == 2) in.mode = s.take_one({".lo", ".hi"});
  }
}

}  // namespace

bool decode_integer(Statement& s) {
  Instruction& in = s.out;
  std::string_view opcode = s.opcode;
  in.carry_in = opcode == "addc" || opcode == "subc" || opcode == "madc";
  if (in.carry_in) opcode.remove_suffix(1);
  for (const Operation& operation : kOperations) {
    if (operation.opcode != opcode) continue;
    in.type = s.take_type();
    in.run = in.type.count == 1 ? operation.run : operation.run_packed;
    s.check(!in.type.is_float() && in.run != nullptr, "does not take this type");
    take_modifiers(s, opcode);
    s.simple_operands(operation.sources);
    if (opcode == "add" || opcode == "sub" || opcode == "mad") in.carry_out = s.take(".cc");
    if (in.carry_in || in.carry_out) {
      in.combine = opcode == "add" ? kChainAdd : opcode == "sub" ? kChainSubtract : kChainMultiplyAdd;
      in.run = carry_chain;
    }
    return true;
  }
  return false;
}

}  // namespace frit::sim
