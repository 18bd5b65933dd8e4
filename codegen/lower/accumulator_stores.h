#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

// A thread's registers have [tile of 8 columns][row][pair] as their fastest digits, and after the trade
// [4 * tiles of them][row][vector], where a word holds the pairs of `tiles` tiles.
Value traded_in_quad(LowerContext& context, const Value& value);

// Whether the stage is a store that has one element for each of the thread's accumulators.
bool stores_accumulators(const Schedule& schedule, const Stage& stage, std::size_t point_count);

// Works such a stage out a few registers at a time, and hands each part's stores to `take`. A lane has only two
// neighbours in a row, so narrow results are first traded among lanes. `points_in` lists the points of a layout.
void prepare_accumulator_stores(LowerContext& context, const Schedule& schedule, const Stage& stage,
                                ElementalEmitter& emitter,
                                const std::function<std::vector<Point>(const Layout&)>& points_in,
                                const std::function<void(std::vector<GlobalMemory::Store>)>& take);

}  // namespace frit
