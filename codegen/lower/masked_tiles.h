#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

// Makes the threads of a tile leave before they load anything else, if all its stores are masked off. A store is
// masked off by an index that is out of range, or by a `where` that keeps the old element.
//
// The tile's loads then wait for the mask's. So this is done only for a mask that compares positions with data, as one
// that bounds the work by a count does, and that is far smaller than the tile.
void leave_if_masked_off(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter,
                         const std::function<std::vector<Point>(const Stage&)>& points_of_stage);

}  // namespace frit
