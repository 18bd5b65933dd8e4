#pragma once

#include "compiler/fusion/writes.h"

namespace frit {

// An update such as `a[...] = maximum(a, max(x))` is exact in any order, so each block can fold its own terms into `a`
// by an atomic, with no second kernel. This gives that write for a write of a whole tensor; nothing if its value has
// another form, or anything else reads the old contents. The caller must see to it that the tensor has one element.
std::optional<Write> as_atomic_write(Graph& graph, const Write& whole);

}  // namespace frit
