#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

// Which tile of a matmul a block has.
struct MatmulTile {
  Expr batch;
  std::array<Expr, 2> number;  // among the rows of tiles, and among their columns
};

// Makes the loop over K, and returns the thread's accumulators, in the order of accumulator_layout()'s registers.
// Operands come from the elemental emitter, which is how their views and casts fuse. Afterwards, dynamic shared memory
// is free again.
Value lower_matmul(LowerContext& context, const ScheduleConfig& config, ElementalEmitter& emitter, const Node* matmul,
                   const MatmulTile& tile);

}  // namespace frit
