#include "compiler/layout.h"

#include <algorithm>

namespace frit {
namespace {

constexpr int kMaxUnrolled = 64;
constexpr int kElementsPerTrip = 32;
constexpr int kRegistersPerTrip = 8;
constexpr std::int64_t kUnbounded = std::int64_t{1} << 40;

std::int64_t registers_needed(const Spread& spread, int bits) {
  const std::int64_t step = std::int64_t{spread.vector} << bits;
  return ((spread.capacity == 0 ? kUnbounded : spread.capacity) + step - 1) / step;
}

std::vector<int> count_bits(std::span<const Spread> spreads, int available) {
  std::vector<int> counts(spreads.size());
  for (; available > 0; --available) {
    int best = -1;
    double least_kept = 1;
    for (int i = static_cast<int>(spreads.size()) - 1; i >= 0; --i) {
      const double kept = static_cast<double>(registers_needed(spreads[i], counts[i] + 1)) /
                          static_cast<double>(registers_needed(spreads[i], counts[i]));
      if (kept < least_kept && spreads[i].takes_threads) std::tie(best, least_kept) = std::pair(i, kept);
    }
    if (best < 0) break;
    ++counts[best];
  }
  return counts;
}

}  // namespace

int elements_per_thread(const Layout& layout) {
  int count = 1;
  for (const Spread& spread : layout) count *= spread.vector * spread.registers;
  return count;
}

bool has_loop(const Layout& layout) { return std::any_of(layout.begin(), layout.end(), std::mem_fn(&Spread::is_loop)); }

std::uint32_t lowest_bits(std::uint32_t bits, int count) {
  std::uint32_t rest = bits;
  for (; count > 0; --count) rest &= rest - 1;
  return bits ^ rest;
}

void deal_out(std::span<Spread> spreads, std::uint32_t bits, int held) {
  const std::vector<int> counts = count_bits(spreads, std::popcount(bits));
  double registers = 1;
  for (std::size_t i = 0; i < spreads.size(); ++i) {
    held *= spreads[i].vector;
    registers *= static_cast<double>(registers_needed(spreads[i], counts[i]));
  }
  const bool unrolled = registers * held <= kMaxUnrolled;
  std::int64_t budget = unrolled ? kMaxUnrolled : std::clamp(kElementsPerTrip / held, 1, kRegistersPerTrip);
  for (int i = static_cast<int>(spreads.size()) - 1; i >= 0; --i) {
    Spread& spread = spreads[i];
    spread.thread_bits = lowest_bits(bits, counts[i]);
    bits ^= spread.thread_bits;
    spread.registers = static_cast<int>(std::min(budget, registers_needed(spread, counts[i])));
    budget /= spread.registers;
  }
}

std::optional<std::vector<Spread::Part>> remaining_parts(const Shape& shape, std::vector<Spread::Part> taken) {
  std::vector<Spread::Part> gaps;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const auto on_axis = [&](const Spread::Part& part) { return part.place.axis == axis; };
    for (Expr covered = 1;;) {
      auto next = taken.end();
      for (auto part = taken.begin(); part != taken.end(); ++part) {
        if (on_axis(*part) && (next == taken.end() || exact_div(next->place.stride, part->place.stride))) next = part;
      }
      const std::optional<Expr> gap = exact_div(next == taken.end() ? shape[axis] : next->place.stride, covered);
      if (!gap) return std::nullopt;
      if (*gap != 1) gaps.push_back({{axis, covered}, *gap});
      if (next == taken.end()) break;
      covered = next->place.stride * next->extent;
      taken.erase(next);
    }
  }
  std::reverse(gaps.begin(), gaps.end());
  return gaps;
}

}  // namespace frit
