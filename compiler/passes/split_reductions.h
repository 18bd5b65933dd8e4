#pragma once

#include <unordered_map>

#include "compiler/passes/cuts.h"
#include "compiler/passes/running_sums.h"

namespace frit {

// Rewrites reductions as two steps: chunks are reduced into the workspace, and then their results are. A running sum
// takes its first step in the same kernel as the reduction that it depends on.
class ReductionSplitter {
 public:
  // `rewritten` has the new node for each id of the old graph, as far as the rewrite has come.
  explicit ReductionSplitter(const std::vector<const Node*>& rewritten) : rewritten_(rewritten) {}

  // `reduce` is in the old graph.
  const Node* split(Rewriter& rewriter, const Node* reduce, const Split& how);

 private:
  const Node* materialise_once(Rewriter& rewriter, const Node* partial);

  const std::vector<const Node*>& rewritten_;
  std::unordered_map<const Node*, const Node*> loads_;  // by the chunks' results
};

}  // namespace frit
