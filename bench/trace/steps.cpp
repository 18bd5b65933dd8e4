#include "bench/trace/steps.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::trace {
namespace {

using Word = std::uint32_t;
using Wide = std::uint64_t;

// A table, because a loop that shifts by the lane is not vectorised.
constexpr std::array<Mask, kLanes> kBit = [] {
  std::array<Mask, kLanes> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

Wide join(Word low, Word high) { return Wide{high} << 32 | low; }

Word look_up(std::int64_t table, Word a, Word b, Word c) {
  const auto row = [&](int i) { return Word{0} - static_cast<Word>(table >> i & 1); };
  const auto pick = [](Word by, Word one, Word zero) { return zero ^ (by & (one ^ zero)); };
  return pick(a, pick(b, pick(c, row(7), row(6)), pick(c, row(5), row(4))),
              pick(b, pick(c, row(3), row(2)), pick(c, row(1), row(0))));
}

// A lane is known if every value of its unknown predicates gives one result: false and anything is false.
void logic(std::int64_t table, const Value& a, const Value& b, const Value& c, Value& result) {
  const Mask x = a.truth(), y = b.truth(), z = c.truth(), truth = look_up(table, x, y, z);
  result.unknown = 0;
  for (int flip = 1; flip < 8; ++flip) {
    result.unknown |= truth ^ look_up(table, flip & 4 ? x ^ a.unknown : x, flip & 2 ? y ^ b.unknown : y,
                                      flip & 1 ? z ^ c.unknown : z);
  }
  for (int lane = 0; lane < kLanes; ++lane) result.lanes[lane] = (truth & kBit[lane]) != 0;
}

Word permute(Wide bytes, Word selectors) {
  Word result = 0;
  for (int i = 0; i < 4; ++i) {
    const Word selector = selectors >> 4 * i, byte = bytes >> 8 * (selector & 7) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

Word fold(Fold kind, Word a, Word b) {
  const auto x = static_cast<std::int32_t>(a), y = static_cast<std::int32_t>(b);
  switch (kind) {
    case Fold::bit_and: return a & b;
    case Fold::bit_or: return a | b;
    case Fold::bit_xor: return a ^ b;
    case Fold::sum: return a + b;
    case Fold::least: return std::min(a, b);
    case Fold::greatest: return std::max(a, b);
    case Fold::least_signed: return std::min(x, y);
    default: return std::max(x, y);
  }
}

void across_lanes(Fold kind, const Value& a, Mask lanes, Value& result) {
  Word total = a.lanes[std::countr_zero(lanes)];
  for (Mask rest = lanes & (lanes - 1); rest != 0; rest &= rest - 1) {
    total = fold(kind, total, a.lanes[std::countr_zero(rest)]);
  }
  result.lanes.fill(total);
  result.unknown = (a.unknown & lanes) != 0 ? ~Mask{0} : 0;
}

void shuffle(std::int64_t mode, const Value& a, const Value& by, const Value& clamp, std::array<Value, 4>& results) {
  results[0].unknown = results[1].unknown = by.unknown | clamp.unknown;
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto b = static_cast<int>(by.lanes[lane] & 31), segment = static_cast<int>(clamp.lanes[lane] >> 8 & 31);
    const int first = lane & segment, last = first | (static_cast<int>(clamp.lanes[lane] & 31) & ~segment);
    const int wanted = std::array{first | (b & ~segment), lane - b, lane + b, lane ^ b}.at(mode);
    const bool exists = mode == 1 ? wanted >= last : wanted <= last;
    const int from = exists ? wanted : lane;
    results[0].lanes[lane] = a.lanes[from];
    results[0].unknown |= (a.unknown >> from & 1) << lane;
    results[1].lanes[lane] = exists;
  }
}

}  // namespace

Mask Value::truth() const {
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) mask |= kBit[lane] & (Mask{0} - (lanes[lane] != 0));
  return mask;
}

void calculate(const Step& step, const std::vector<Value>& slots, Mask lanes, std::array<Value, 4>& results) {
  const auto source = [&](std::size_t i) -> const Value& {
    return slots[step.sources[std::min(i, step.sources.size() - 1)]];
  };
  const auto &a = source(0).lanes, &b = source(1).lanes, &c = source(2).lanes;
  const auto words = [&](auto function) {
    for (int i = 0; i < kLanes; ++i) results[0].lanes[i] = function(i);
  };
  const auto pairs = [&](auto function) {
    for (int i = 0; i < kLanes; ++i) {
      const Wide both = function(i);
      results[0].lanes[i] = static_cast<Word>(both);
      results[1].lanes[i] = static_cast<Word>(both >> 32);
    }
  };
  Mask unknown = 0;
  for (const int slot : step.sources) unknown |= slots[slot].unknown;
  for (Value& result : results) result.unknown = unknown;
  const auto detail = static_cast<Word>(step.detail);

  switch (step.op) {
    case Op::move: return words([&](int i) { return a[i]; });
    case Op::add:
      results[0].lanes = a;
      results[1].lanes.fill(0);
      for (std::size_t term = 1; term < step.sources.size(); ++term) {
        const auto addend = source(term).lanes;
        for (int i = 0; i < kLanes; ++i) {
          results[0].lanes[i] += addend[i];
          results[1].lanes[i] += results[0].lanes[i] < addend[i];
        }
      }
      return;
    case Op::multiply: {
      const auto &high = source(3).lanes, &carry = source(4).lanes;
      if (step.results.size() == 1) return words([&](int i) { return a[i] * b[i] + c[i] + carry[i]; });
      const Word sign = Word{0} - detail;
      pairs([&](int i) {
        const Word excess = ((Word{0} - (a[i] >> 31)) & b[i]) + ((Word{0} - (b[i] >> 31)) & a[i]);
        return Wide{a[i]} * b[i] + join(c[i], high[i] - (excess & sign)) + carry[i];
      });
      for (int i = 0; i < kLanes && step.results.size() > 2; ++i) {
        results[2].lanes[i] = join(results[0].lanes[i], results[1].lanes[i]) < join(c[i], high[i]);
      }
      return;
    }
    case Op::shift_left:
      return pairs([&](int i) { return std::min(b[i], detail) < 64 ? join(a[i], c[i]) << std::min(b[i], detail) : 0; });
    case Op::shift_right:
      return pairs([&](int i) { return std::min(b[i], detail) < 64 ? join(a[i], c[i]) >> std::min(b[i], detail) : 0; });
    case Op::shift_right_signed:
      return pairs([&](int i) { return static_cast<std::int64_t>(join(a[i], c[i])) >> std::min({b[i], detail, 63U}); });
    case Op::bitwise: return words([&](int i) { return look_up(detail, a[i], b[i], c[i]); });
    case Op::logic: return logic(detail, source(0), source(1), source(2), results[0]);
    case Op::compare: {
      const Word flip = detail >> 3 << 31, less = detail & 1, equal = detail >> 1 & 1, greater = detail >> 2 & 1;
      return words([&](int i) { return a[i] == b[i] ? equal : (a[i] ^ flip) < (b[i] ^ flip) ? less : greater; });
    }
    case Op::select: {
      const Mask truth = source(2).truth();
      results[0].unknown = source(2).unknown | (truth & source(0).unknown) | (~truth & source(1).unknown);
      return words([&](int i) { return b[i] ^ ((a[i] ^ b[i]) & (Word{0} - (c[i] != 0))); });
    }
    case Op::permute: return words([&](int i) { return permute(join(a[i], c[i]), b[i]); });
    case Op::leading_bit: return words([&](int i) { return 31 - std::countl_zero(a[i]); });
    case Op::count_bits: return words([&](int i) { return std::popcount(a[i]); });
    case Op::reverse_bits: return words([&](int i) { return llvm::reverseBits(a[i]); });
    case Op::to_float:
      return words([&](int i) {
        const auto nearest = static_cast<float>(join(a[i], b[i]));
        return std::bit_cast<Word>(nearest) + (nearest < static_cast<long double>(join(a[i], b[i])));
      });
    case Op::reciprocal: return words([&](int i) { return std::bit_cast<Word>(1 / std::bit_cast<float>(a[i])); });
    case Op::to_integer:
      return pairs([&](int i) {
        const auto real = std::bit_cast<float>(a[i]);
        return real >= 0x1p64F ? ~Wide{0} : real > 0 ? static_cast<Wide>(real) : 0;
      });
    case Op::across_lanes: return across_lanes(static_cast<Fold>(detail), source(0), lanes, results[0]);
    case Op::shuffle: return shuffle(step.detail, source(0), source(1), source(2), results);
    default: return;
  }
}

}  // namespace frit::trace
