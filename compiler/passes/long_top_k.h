#pragma once

#include "compiler/guards.h"
#include "compiler/passes/rewriter.h"

// A block sorts a top-k's row in registers, which limits its length. A longer one is rewritten in terms of shorter
// ones, or of reductions.
namespace frit {

inline constexpr int kMaxTopKLength = 8192;

bool is_long_top_k(const Node& node, Guards& guards);

// Whether the node finds one element, and is better as a reduction: one that is long, or runs along a slow axis.
bool is_argmax_by_key(const Node& node, Guards& guards);

// For either kind of node. The result may still have a long top-k, over at most half as many elements.
const Node* shorten_top_k(Rewriter& rewriter, const Node& node, Guards& guards);

}  // namespace frit
