#pragma once

#include "codegen/lower/context.h"

namespace frit {

// Makes the code of one schedule. `block` is the number of the block among the schedule's own.
kir::Footprint lower_stages(LowerContext& context, const Schedule& schedule, const Expr& block);

}  // namespace frit
