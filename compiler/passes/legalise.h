#pragma once

#include "compiler/guards.h"
#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace frit {

// Simplifies the graph, and rewrites the nodes that no schedule is made for:
//
//   - a value with no elements, or a reduction over none, becomes a constant;
//   - a top-k that is too long for a block becomes shorter ones, and an argmax along a slow axis a reduction;
//   - an indexed store of a few elements a row becomes selections;
//   - a matmul that would leave its tiles all but empty becomes a multiplication and a sum.
WorkGraph legalise(WorkGraph source, const CompilerOptions& options, Guards& guards);

}  // namespace frit
