#pragma once

#include <span>
#include <vector>

#include "ir/autodiff/marks.h"
#include "ir/shape_env.h"

namespace frit::autodiff {

// A result, and the gradient with respect to it: f32 or f64, of the same shape.
struct Seed {
  const Node* value;
  const Node* gradient;
};

// A gather's gradient compares each of `reads` indices with each of the `places` that it could name.
struct OneHotSum {
  Position position;
  Expr places;
  Expr reads;
};

struct Gradients {
  std::vector<const Node*> values;  // f32 or f64, one for each target
  std::vector<OneHotSum> one_hot_sums;
  std::size_t nodes_visited = 0;
};

// Reverse-mode differentiation. It adds ordinary nodes to the graph, so they are fused as any others are, and can be
// differentiated in turn. An element that a select, a maximum, a slice, a gather or a store left out contributes
// exactly 0, whatever its derivative.
//
// An op with no derivative between a target and a seed is an input error, which leaves graph.position at that op.
Gradients differentiate(Graph& graph, ShapeEnv& shape_env, const Marks& marks, std::span<const Seed> seeds,
                        std::span<const Node* const> targets);

}  // namespace frit::autodiff
