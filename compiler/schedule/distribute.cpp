#include <algorithm>
#include <bit>

#include "compiler/schedule/stages.h"

namespace frit {
namespace {

constexpr std::int64_t kUnbounded = std::int64_t{1} << 40;

std::int64_t vectors_needed(const LayoutAxis& axis, int bits) {
  const std::int64_t step = std::int64_t{axis.vector()} << bits;
  return ((axis.capacity == 0 ? kUnbounded : axis.capacity) + step - 1) / step;
}

// Each bit goes to the axis on which it saves the largest share of registers.
std::vector<int> count_bits(std::span<const AxisTemplate> axes, int available) {
  std::vector<int> counts(axes.size());
  for (; available > 0; --available) {
    int best = -1;
    double least_kept = 1;
    for (int i = static_cast<int>(axes.size()) - 1; i >= 0; --i) {
      if (!axes[i].covers.empty() && axes[i].covers[0]->in_registers) continue;
      const double kept = static_cast<double>(vectors_needed(axes[i].axis, counts[i] + 1)) /
                          static_cast<double>(vectors_needed(axes[i].axis, counts[i]));
      if (kept < least_kept) std::tie(best, least_kept) = std::pair(i, kept);
    }
    if (best < 0) break;
    ++counts[best];
  }
  return counts;
}

}  // namespace

std::uint32_t distribute(std::span<AxisTemplate> axes, std::uint32_t bits, int held, const ScheduleConfig& config) {
  const std::vector<int> counts = count_bits(axes, std::popcount(bits));
  double vectors = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    held *= axes[i].axis.vector();
    vectors *= static_cast<double>(vectors_needed(axes[i].axis, counts[i]));
  }
  const bool unrolled = vectors * held <= config.max_unrolled;
  std::int64_t budget = unrolled ? config.max_unrolled : std::max(config.loop_elements / held, 1);
  std::uint32_t used = 0;
  for (int i = static_cast<int>(axes.size()) - 1; i >= 0; --i) {
    LayoutAxis& axis = axes[i].axis;
    const std::uint32_t own = lowest_bits(bits & ~used, counts[i]);
    const int registers = static_cast<int>(std::min(budget, vectors_needed(axis, counts[i])));
    axis.add_threads(own).add_registers(registers);
    used |= own;
    budget /= registers;
  }
  return used;
}

}  // namespace frit
