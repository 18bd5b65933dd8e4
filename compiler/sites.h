#pragma once

#include "compiler/schedule.h"

// Gives every anchor and write a layout that agrees with the main domain's wherever they have a factor in common. A
// thread then already holds what it needs next. Where layouts differ, the code is slower and still right.
namespace frit {

// A spread over some of the tiling's factors, before it is placed in a shape.
struct SharedSpread {
  Spread spread;
  std::vector<const Factor*> factors;
};

struct Blueprint {
  std::vector<SharedSpread> spreads;
  int threads;
  std::uint32_t tile_bits;
  std::string description;
  std::vector<const Node*> transposed;  // values that are computed in another layout
  std::vector<SharedSpread> transposed_spreads;
};

Scheduled build_section(const Tiling& tiling, const Blueprint& blueprint, const ScheduleContext& context);

// Edits that pass the smallest anchors through the workspace, which costs the least traffic.
Scheduled spill_smallest(const Tiling& tiling, const ScheduleContext& context, const std::string& reason);

}  // namespace frit
