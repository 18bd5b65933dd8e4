#pragma once

#include "compiler/target.h"
#include "ir/graph.h"
#include "ir/shape_env.h"
#include "plan/plan.h"

namespace frit {

enum class Variants {
  all,    // every one that the examples in `shape_env` leave open: just one, if every size, stride and address has one
  dense,  // those for contiguous, aligned tensors under 2^31 elements
  first,  // the likeliest of those
};

// The whole compiler: from an elaborated graph to CUDA source and the launches that run it.
Plan build_plan(const Graph& graph, const ShapeEnv& shape_env, const Target& target, const CompilerOptions& options,
                Variants variants);

}  // namespace frit
