#include "compiler/schedule/axis_order.h"

#include <algorithm>
#include <bit>

#include "compiler/fusion/access.h"

namespace frit {

namespace {

enum class Role : std::uint8_t { absent, kept, combined };

std::vector<Role> roles_of(const IterationAxis* axis, const IterationSpace& space) {
  std::vector<Role> roles;
  for (const Node* node : space.collectives)
    roles.push_back(axis->place(node) ? Role::kept : axis->place(node, true) ? Role::combined : Role::absent);
  for (const Write& write : space.writes) roles.push_back(axis->place(write.value) ? Role::kept : Role::absent);
  return roles;
}

// Axes that every stage treats alike, such as the height and the width of an image, are walked as one line. That pads
// them once and not each by itself. It gains nothing for powers of two, or for a window that one thread takes alone.
std::vector<Axes> find_runs(const Axes& inner, const IterationSpace& space) {
  constexpr std::int64_t kWindow = 32;
  const bool sorts = !space.only_reduces();
  std::vector<Axes> alike;
  for (auto axis = inner.rbegin(); axis != inner.rend(); ++axis) {
    const auto run = std::ranges::find_if(alike, [&](const Axes& other) {
      return !sorts && !(*axis)->in_registers && !other[0]->in_registers &&
             roles_of(other[0], space) == roles_of(*axis, space);
    });
    run == alike.end() ? alike.push_back({*axis}) : void(run->insert(run->begin(), *axis));
  }
  std::vector<Axes> runs;
  for (auto run = alike.rbegin(); run != alike.rend(); ++run) {
    const std::optional<std::int64_t> length = count(*run).as_int();
    if (!length || (*length > kWindow && !std::has_single_bit(static_cast<std::uint64_t>(*length)))) {
      runs.push_back(*run);
      continue;
    }
    for (const IterationAxis* axis : *run) runs.push_back({axis});
  }
  return runs;
}

}  // namespace

AxisOrder order_axes(const IterationSpace& space, const Memory& memory, bool serial) {
  AxisOrder order{.densest = densest_axis(space, memory)};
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
  if (!space.multiplies()) order.runs = find_runs(order.inner, space);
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
  const std::int64_t lower = capacity / 4 * 3;
  return lower > 0 && shape_env.known(less_equal(extent, lower)) == true ? lower : capacity;
}

}  // namespace frit
