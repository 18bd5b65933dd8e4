#include "compiler/region.h"

#include <numeric>

namespace frit {

std::pair<Expr, Expr> reach(const Subscript& subscript, const Shape& walked) {
  if (subscript.axis < 0) return {subscript.start, subscript.start};
  const Expr last = subscript.start + (walked[subscript.axis] - 1) * subscript.step;
  return subscript.step > 0 ? std::pair(subscript.start, last) : std::pair(last, subscript.start);
}

Region::Region(std::span<const Subscript> subscripts, const Shape& walked) {
  for (const Subscript& subscript : subscripts) {
    Interval& interval = axes_.emplace_back();
    if (subscript.index >= 0) continue;
    const auto [low, high] = reach(subscript, walked);
    interval = {low.range().low, high.range().high};
    if (const std::optional<std::int64_t> start = subscript.start.as_int()) {
      interval.period = subscript.axis < 0 ? 0 : subscript.step;
      interval.phase = *start;
    }
  }
}

bool Region::is_apart_from(const Region& other) const {
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    const Interval& a = axes_[axis];
    const Interval& b = other.axes_[axis];
    if (a.high < b.low || b.high < a.low) return true;
    if (a.period == 1 || b.period == 1) continue;
    const std::int64_t period = std::gcd(a.period, b.period);
    if (period > 1 && (a.phase - b.phase) % period != 0) return true;
  }
  return false;
}

}  // namespace frit
