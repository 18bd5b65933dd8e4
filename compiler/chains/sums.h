#pragma once

#include "compiler/chains/nodes.h"

namespace frit::chains {

// A sum whose terms need earlier reductions of their row would take another pass. But with c and h the same all along
// the row, and p the greatest x so far,
//
//   sum(g * exp(x - c) * h)  =  sum(g * exp(x - p)) * exp(p - c) * h
//
// and the sum on the right is only rescaled when p moves.
struct Factored {
  const Node* terms;
  const Node* pivot = nullptr;   // the maximum of x
  const Node* factor = nullptr;  // for each row
};

// The terms as they are, if that is not possible. Only `relaxed` moves h, or a rounding. A product's terms are
// weighted.
Factored factor_terms(Graph& graph, const Node* terms, bool relaxed, bool is_weighted);

// exp(x - p), where p is the nearest finite value to `pivot`.
const Node* relative_exponential(Graph& graph, const Node* x, const Node* pivot);

// The sum of the terms as they were, from the sum of those that are left.
const Node* with_factor(Graph& graph, const Node* sum, const Factored& factored);

}  // namespace frit::chains
