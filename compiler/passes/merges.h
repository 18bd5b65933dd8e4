#pragma once

#include "compiler/passes/cuts.h"

// Merges of the sorted chunks of a row that is too long for one block. They are graphs of ordinary ops.
namespace frit {

inline constexpr char kMergedSort[] = "a row is too long for one block to sort, so sorted chunks are merged";

// Runs that lie side by side along the last axis. Integer keys descend in each, and any padding ends the last.
struct Runs {
  const Node* keys;
  const Node* indices;  // from which the keys came
  std::int64_t length;  // of a run
};

// Each gives the first k indices of the merged order, in which equal keys of an earlier run come first.

// An element's place is the sum of its places in each run. That is one kernel, whose work grows with the runs.
const Node* merge_by_search(Rewriter& rewriter, const Runs& runs, const Expr& k);

// Only the first element of each short piece is searched for. That shows which pieces a stretch of the result needs,
// and a block sorts those. Each of the merges takes three kernels. The runs must be as long as a block can sort.
const Node* merge_by_sorting(Rewriter& rewriter, Runs runs, const Expr& row_length, int merges, const Expr& k);

}  // namespace frit
