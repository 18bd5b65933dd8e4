#pragma once

#include "codegen/lower/product_tiles.h"

namespace frit {

// lower_products(), where the config has warpgroups.
//
// Shared memory is a ring of stages, each with two mbarriers. A *producer* warpgroup waits until a stage is empty, and
// starts the tensor copies that make it full. The *consumers* wait for that, multiply, and give it back. Both go
// through the same tiles, so the next tile's operands arrive while the consumers finish this one.
void lower_by_warpgroups(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter, const Expr& block,
                         const FinishTile& finish);

}  // namespace frit
