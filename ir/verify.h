#pragma once

#include "ir/facts.h"
#include "ir/graph.h"

namespace frit {

// Throws an internal error if a live node breaks the rules in ir/graph.h. Extents that are equal only by a requirement
// can differ in form, so two are taken to disagree only if that is known, or is so in the example.
void verify(const Graph& graph, const Facts& facts);

}  // namespace frit
