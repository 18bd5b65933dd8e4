#pragma once

#include "compiler/target.h"
#include "ir/facts.h"
#include "ir/graph.h"
#include "plan/plan.h"

namespace frit {

enum class Variants {
  all,    // every one that the examples in `facts` leave open: just one, if every size, stride and address has one
  dense,  // those for contiguous, aligned tensors under 2^31 elements
  first,  // the likeliest of those
};

// The whole compiler: from an elaborated graph to CUDA source and the launches that run it.
Plan build_plan(const Graph& graph, const Facts& facts, const Target& target, const CompilerOptions& options,
                Variants variants);

}  // namespace frit
