#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

// Runs `body` for the thread's points of a stage, in the stage's loops if it has any.
using RowWalk = std::function<void(const std::function<void(const std::vector<Point>&)>& body)>;

// Makes the code of a stage that has scratch: a top-k, a histogram or a cutoff. The threads bring their elements to
// shared memory, where the functions of device/ordering.cuh take over. `row` is a point of the stage.
DistributedValue lower_in_scratch(LowerContext& context, const Schedule& schedule, const Stage& stage,
                                  ElementalEmitter& emitter, const Point& row, const RowWalk& walk_row);

}  // namespace frit
