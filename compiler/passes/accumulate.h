#pragma once

#include "compiler/guards.h"
#include "compiler/passes/rewriter.h"

namespace frit {

// Rewrites a store that accumulates as ops that give the same bits at every run:
//
//   - with few places, or few indices for each row, a reduction of the values that each place is compared with;
//   - with indices that never repeat, a gather and a plain store;
//   - for sums of 32-bit integers in up to a few thousand places, a histogram;
//   - otherwise a stable sort of the indices, a scan of each run of equal ones, and a plain store of its last total.
//     That shares the work out evenly however often an index repeats.
const Node* lower_accumulate(Rewriter& rewriter, const Node& node, Guards& guards);

}  // namespace frit
