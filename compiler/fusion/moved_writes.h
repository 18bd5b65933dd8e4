#pragma once

#include "compiler/fusion/writes.h"

namespace frit {

// A value is normally stored by asking for each of its elements, back through the views that it is made of. That
// crosses tiles if the views crop, pad or permute a collective op's result, as they do for swizzled scales. The same
// stores can be made forwards: each element beneath the views goes to where they would put it.
//
// These are the writes that do so for a write of a whole tensor, one for each part of any concatenation; or none.
// A large value is not followed through a transpose, whose stores would be scattered.
std::vector<Write> as_moved_writes(Graph& graph, const Write& whole);

}  // namespace frit
