// Comparison and selection.
#include "tools/sim/machine.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

// A comparison is the set of orderings for which it holds.
enum Ordering { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

int take_comparison(Statement& s) {
  // Each name is at the index of its set, less one.
  const int index = s.take_any(
      {".lt", ".eq", ".le", ".gt", ".ne", ".ge", ".num", ".nan", ".ltu", ".equ", ".leu", ".gtu", ".neu", ".geu"});
  if (index >= 0) return index + 1;
  static constexpr int kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[s.take_one({".lo", ".ls", ".hi", ".hs"})];
}

template <class T>
int order(T a, T b) {
  const int known = kLess * (a < b) + kEqual * (a == b) + kGreater * (a > b);
  return known == 0 ? kUnordered : known;
}

inline bool holds(In in, uint64_t a, uint64_t b, int element) {
  const Type& type = in.source_type;
  if (!type.is_float()) {
    const uint64_t bias = uint64_t{type.is_signed()} << 63;
    return (in.mode & order(type.extend(a) ^ bias, type.extend(b) ^ bias)) != 0;
  }
  const auto operand = [&](uint64_t packed) {
    const uint64_t code = type.element(packed, element);
    return to_double(in.ftz ? flush(code, *type.format) : code, *type.format);
  };
  return (in.mode & order(operand(a), operand(b))) != 0;
}

bool combined(In in, bool outcome, uint64_t predicate) {
  enum { kAnd, kOr, kXor };
  if (in.combine < 0) return outcome;
  const bool other = ((predicate & 1) != 0) != in.predicate_negated;
  return in.combine == kAnd ? outcome && other : in.combine == kOr ? outcome || other : outcome != other;
}

void set_two_predicates(Warp& warp, In in, LaneMask lanes) {
  for (const int lane : Lanes{lanes}) {
    const Sources x{warp.read(in.operands[1])[lane], warp.read(in.operands[2])[lane], warp.read(in.operands[3])[lane]};
    const bool first = holds(in, x.a, x.b, 0);
    const bool second = in.source_type.count == 2 ? holds(in, x.a, x.b, 1) : !first;
    warp.write(in.operands[0])[lane] = combined(in, first, x.c);
    warp.write(in.second_result)[lane] = combined(in, second, x.c);
  }
}

uint64_t set_value(In in, Sources x) {
  const int bits = in.type.bits * in.type.count / in.source_type.count;
  const uint64_t truth = in.type.is_float() ? from_double(1, *in.type.format) : low_bits(bits);
  uint64_t packed = 0;
  for (int i = 0; i < in.source_type.count; ++i)
    packed |= truth * combined(in, holds(in, x.a, x.b, i), x.c) << (i * bits);
  return packed;
}

void decode_set(Statement& s) {
  Instruction& in = s.out;
  const bool to_value = s.opcode == "set";
  in.type = s.take_type();
  in.source_type = to_value ? s.take_type() : in.type;
  if (in.source_type.format == &kBf16) s.require_capability(90);
  in.mode = take_comparison(s);
  in.combine = s.take_any({".and", ".or", ".xor"});
  in.ftz = s.take(".ftz");
  in.operands = {to_value ? s.result() : s.result_pair(), s.source(in.source_type), s.source(in.source_type)};
  if (in.combine >= 0) in.operands[3] = s.predicate();
  if (to_value) {
    in.run = lanewise([](In in, Sources x) { return set_value(in, x); });
  } else if (in.second_result != kSinkRow) {
    in.run = set_two_predicates;
  } else {
    in.run = lanewise([](In in, Sources x) { return combined(in, holds(in, x.a, x.b, 0), x.c); });
  }
}

bool is_of_class(In in, uint64_t bits) {
  const uint64_t code = in.type.element(bits, 0);
  const double value = to_double(code, *in.type.format);
  const bool subnormal = flush(code, *in.type.format) != code;
  // PTX counts the zeros as normal.
  const bool classes[] = {std::isfinite(value),
                          std::isinf(value),
                          !std::isnan(value),
                          std::isnan(value),
                          std::isfinite(value) && !subnormal,
                          subnormal};
  return classes[in.mode];
}

}  // namespace

bool decode_compare(Statement& s) {
  Instruction& in = s.out;
  if (s.opcode == "setp" || s.opcode == "set") {
    decode_set(s);
  } else if (s.opcode == "selp") {
    in.type = s.take_type();
    in.operands = {s.result(), s.source(in.type), s.source(in.type), s.source(kPredicateType)};
    in.run = lanewise([](In, Sources x) { return x.b ^ ((x.a ^ x.b) & -(x.c & 1)); });
  } else if (s.opcode == "slct") {
    in.type = s.take_type();
    in.source_type = s.take_type();
    in.ftz = s.take(".ftz");
    in.mode = kGreater | kEqual;
    in.operands = {s.result(), s.source(in.type), s.source(in.type), s.source(in.source_type)};
    in.run = lanewise([](In in, Sources x) { return holds(in, x.c, 0, 0) ? x.a : x.b; });
  } else if (s.opcode == "testp") {
    in.type = s.take_type();
    s.check(in.type.is_float(), "does not take this type");
    in.mode = s.take_one({".finite", ".infinite", ".number", ".notanumber", ".normal", ".subnormal"});
    s.simple_operands(1);
    in.run = lanewise([](In in, Sources x) { return is_of_class(in, x.a); });
  } else {
    return false;
  }
  return true;
}

}  // namespace frit::sim
