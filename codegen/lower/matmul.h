#pragma once

#include "codegen/lower/product_tiles.h"

namespace frit {

// Makes the code for the tiles of a block of a schedule that multiplies. Each matmul is a loop over K, which leaves the
// thread's accumulators in the order of accumulator_layout()'s registers. Unless warpgroups multiply, its operands come
// from the elemental emitter, which is how their views and casts fuse, and dynamic shared memory is free again for
// `finish`.
void lower_products(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter, const Expr& block,
                    const FinishTile& finish);

}  // namespace frit
