#pragma once

#include "codegen/exchange.h"

namespace frit {

// Writes a top_k or top_values site, given the thread's points of its operand and the elements there.
//
// Elements become integer keys with the same order. Each thread sorts its own; then, k times, the threads agree on the
// best of their first ones, and its owner drops it. No value is set aside to mark an element as taken.
Held emit_top_k(KernelContext& context, const Section& section, const Site& site, std::span<const Point> points,
                const Value& value);

}  // namespace frit
