#pragma once

#include "compiler/fusion/writes.h"

namespace frit {

// An update such as `a[...] = maximum(a, max(x))` is exact in any order, so each block can fold its own terms into `a`
// by an atomic, with no second kernel. This gives that write for a write of a whole tensor of one element; nothing if
// its value has another form, or anything else reads the old element.
std::optional<Write> as_atomic_write(Graph& graph, const Write& whole);

}  // namespace frit
