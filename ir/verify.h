#pragma once

#include "ir/graph.h"
#include "ir/shape_env.h"

namespace frit {

// Throws an internal error if a live node breaks the rules in ir/graph.h. Extents that are equal only by a requirement
// can differ in form, so two are taken to disagree only if that is known, or is so in the example.
void verify(const Graph& graph, const ShapeEnv& shape_env);

}  // namespace frit
