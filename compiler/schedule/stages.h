#pragma once

#include "compiler/schedule/axis_order.h"
#include "compiler/schedule/schedule.h"

// Gives every collective op and write a layout that agrees with the main domain's on each iteration axis that the two
// have in common. A thread then already holds what it needs next. Where layouts differ, the code is slower and still
// right.
namespace frit {

// A layout axis, before it is placed in the shape of any one value.
struct AxisTemplate {
  LayoutAxis axis;
  Axes covers;
};

using LayoutTemplate = std::vector<AxisTemplate>;

// An axis with no digits yet.
AxisTemplate axis_over(const Axes& axes, HardwareAxis trips_on);

struct MainLayouts {
  LayoutTemplate main;
  std::uint32_t tile_bits = 0;
  // Values that are worked out in another layout: the views that a transpose loads, or the matmuls.
  std::vector<const Node*> others;
  LayoutTemplate other_layout;
};

Scheduled build_stages(const ScheduleConfig& config, const MainLayouts& layouts, const IterationSpace& space,
                       const ScheduleContext& context);

// Marks the stages that can share a loop with those before them, so that what they have in common is loaded once.
void join_loops(std::span<Stage> stages);

// Deals `bits` of the thread's number out to inner axes, with the least padding, and covers the rest with registers; or
// with a loop, where a thread would hold too much. It holds `held` elements for each of these already. Returns the bits
// that found a use.
std::uint32_t distribute(std::span<AxisTemplate> axes, std::uint32_t bits, int held, const ScheduleConfig& config);

}  // namespace frit
