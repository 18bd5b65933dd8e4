#include "compiler/schedule/axis_order.h"

#include <algorithm>

#include "compiler/fusion/access.h"

namespace frit {

AxisOrder order_axes(const IterationSpace& space, bool serial) {
  AxisOrder order{.densest = densest_axis(space)};
  for (const IterationAxis& axis : space.axes) (axis.outer ? order.outer : order.inner).push_back(&axis);
  // Pointwise work follows the order of what it writes.
  if (order.inner.empty() && space.collectives.empty()) return order;
  for (Axes* axes : {&order.outer, &order.inner})
    std::stable_partition(axes->begin(), axes->end(), [&](const IterationAxis* axis) { return axis != order.densest; });
  const auto is_kept = [&](const IterationAxis* axis) { return axis->place(space.main).has_value(); };
  if (serial && !order.outer.empty() && !order.inner.empty() && space.main->op == Op::reduce && space.main_is_reduced &&
      !order.densest->outer && is_kept(order.densest)) {
    const auto first = std::stable_partition(order.inner.begin(), order.inner.end(), is_kept);
    order.serial.assign(first, order.inner.end());
    order.inner.erase(first, order.inner.end());
  }
  return order;
}

Expr count(const Axes& axes) {
  Expr total = 1;
  for (const IterationAxis* axis : axes) total = total * axis->extent;
  return total;
}

std::int64_t known_capacity(const Expr& extent, const ShapeEnv& shape_env) {
  constexpr std::int64_t kLargest = 16384;
  if (extent.as_int()) return extent.offset();
  std::int64_t capacity = 0;
  for (std::int64_t bound = kLargest; bound > 0 && shape_env.known(less_equal(extent, bound)) == true; bound /= 2)
    capacity = bound;
  return capacity;
}

}  // namespace frit
