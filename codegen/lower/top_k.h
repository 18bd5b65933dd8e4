#pragma once

#include "codegen/lower/distributed_value.h"

namespace frit {

// Makes the code of a top_k or top_values stage, given the thread's points of its operand and the elements there.
//
// Elements become integer keys with the same order. Each thread sorts its own; then, k times, the threads agree on the
// best of their first ones, and its owner drops it. No value is set aside to mark an element as taken.
DistributedValue lower_top_k(LowerContext& context, const Schedule& schedule, const Stage& stage,
                             std::span<const Point> points, const Value& value);

}  // namespace frit
