#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/passes/rewriter.h"

namespace frit {

inline constexpr char kSplitReduction[] =
    "a long reduction with few results is shared among blocks, and finished later";

// The sorted runs that a merge takes at once.
inline constexpr int kMergeWays = 30;
inline constexpr int kMaxLastMergeWays = 32;

// How blocks share a row: see chunks.h.
struct Chunking {
  Expr length;
  Expr count;
  int merges = 0;                  // of a sort
  bool each_scans_totals = false;  // of a scan: each block does so for itself, which saves a launch
  bool merges_by_search = false;   // of a sort with one merge: see merges.h
};

// How a reduction or a matmul is done in two steps.
struct Split {
  Expr length;  // of the first step's chunks
  // Of a reduction over several axes, the one that is dense in memory, which a chunk should run along.
  int dense_axis = -1;
  // If not 0, there are just so many chunks. Their results are combined by maps, in whichever kernel needs the total.
  int count = 0;
};

// Edits that turn work which one kernel cannot do, or cannot do well, into work for several. Nodes are given by id.
struct Cuts {
  // Values to pass through the workspace, each with the reason that `explain` gives.
  std::map<int, std::string> materialised;
  // Those of them that an output ends as, and that their users can load from that output instead.
  std::set<int> read_from_output;
  // Those of them that are maps of row reductions, which one kernel should work out with those.
  std::set<int> together;
  // A partial reduction that is listed here becomes an ordinary one over chunks, whatever the length.
  std::map<int, Split> split;
  // Reductions to which each block of the kernel that makes their terms adds its own, each with the number of blocks.
  std::map<int, Expr> partial;
  // Other collective ops to share among blocks. If there are any, the other cuts wait for the next round.
  std::map<int, Chunking> chunked;

  bool empty() const { return materialised.empty() && split.empty() && partial.empty() && chunked.empty(); }
  void merge(Cuts other);
};

WorkGraph apply_cuts(const WorkGraph& source, const Cuts& cuts);

// The first step of `reduce`, which leaves one result for each block.
const Node* add_partial_reduce(Graph& graph, const Node& reduce, const Expr& blocks);

}  // namespace frit
