#pragma once

#include "compiler/options.h"
#include "ir/graph.h"
#include "ir/shape_env.h"

namespace frit {

// Puts known sizes into every shape, folds constants, merges chains of views, casts and concatenations, reads past
// stores that cannot matter, and drops what no result needs.
// Every bit of the results stays, NaN payloads aside, unless `options.fast` is set.
Graph simplify(const Graph& graph, const ShapeEnv& shape_env, const CompilerOptions& options);

}  // namespace frit
