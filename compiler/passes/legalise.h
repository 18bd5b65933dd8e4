#pragma once

#include "compiler/guards.h"
#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace frit {

// Simplifies the graph, and rewrites the nodes that no schedule is made for:
//
//   - a value with no elements, or a reduction over none, becomes a constant;
//   - an argmax that is long, or runs along a slow axis, becomes a reduction;
//   - a store that accumulates becomes a reduction, a histogram, or a sort and a scan;
//   - an indexed store of a few elements a row becomes selections;
//   - a matmul that would leave its tiles all but empty becomes a multiplication and a sum.
WorkGraph legalise(WorkGraph source, const CompilerOptions& options, Guards& guards);

}  // namespace frit
