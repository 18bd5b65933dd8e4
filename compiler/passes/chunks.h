#pragma once

#include "compiler/passes/cuts.h"

namespace frit {

inline constexpr char kSplitScan[] = "a long scan is shared among blocks, each of which needs the totals before it";
inline constexpr char kSplitHistogram[] = "a long histogram is shared among blocks, whose counts are added later";

// Shares long scans, sorts, top-ks and histograms among blocks. Each block takes a chunk of the row, and then
//
//   - a scan's block stores its total, and in a later kernel scans its chunk again, after the totals before it;
//   - a sort's sorted chunks are merged, as merges.h says;
//   - a top-k is taken of the chunks' own top k;
//   - the chunks' histograms are added.
WorkGraph share_in_chunks(const WorkGraph& source, const std::map<int, Chunking>& by_node);

}  // namespace frit
