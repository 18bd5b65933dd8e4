#pragma once

#include <string>

#include "compiler/fusion/writes.h"
#include "compiler/passes/cuts.h"

// A *chain* is a group whose matrix products are far larger than all that it reads and writes, and are never stored:
//
//   scores   [batch..., rows, loop]    one or more shallow products of a *resident* operand and a *streamed* one
//   terms    the same shape            maps of the scores, of what is loaded, and of earlier passes' sums
//   sums     along the loop axis       reductions of terms, and their products with a narrow streamed operand
//   outputs                            maps of the sums
//
// A block keeps some rows, and takes *steps* along the loop axis. Attention is a chain, and so are its gradients and a
// small perceptron with two layers.
//
// Two freedoms need `fast` or a relaxed product. A term may be rounded before a factor of its whole row is applied,
// which lets the product run in the pass that finds that factor. And a step whose terms are all 0 may be left out of a
// product, though 0 times an infinity is NaN.
namespace frit {

struct Chain {
  // A matrix as a block brings it to shared memory.
  struct Operand {
    const Node* value;  // [batch..., rows or loop, features], in the type that is multiplied
    bool is_streamed;
    const Node* source;  // what to materialise in its place
  };

  struct Score {
    const Node* node;
    std::array<int, 2> operands;
  };

  struct Sum {
    const Node* node;
    // If set, the terms are relative to finite() of this maximum, and the sum is rescaled whenever that moves.
    const Node* pivot = nullptr;
    const Node* admitted = nullptr;  // its terms in a step where all of the pass's masks hold
    // Of a product.
    int operand = -1;
    int pieces = 1;               // f32 terms are multiplied as a sum of so many of bf16
    const Node* hides = nullptr;  // a mask: the operand counts as 0 wherever that fails for all rows

    const Node* terms() const { return node->operands[0]; }
  };

  // A condition without which an element adds nothing to any sum of the pass.
  struct Mask {
    const Node* node;
    // The same, with the views beneath all the integer arithmetic that varies along the loop axis.
    const Node* bounded;
    bool is_strict;  // that holds whatever the scores are, and not only if they are finite
  };

  struct Pass {
    std::vector<Sum> sums;  // pivots first
    std::vector<int> scores;
    std::vector<Mask> masks;
    // In a relaxed chain with one pivot: the exponentials relative to it, among the admitted terms.
    const Node* exponential = nullptr;

    std::vector<const Node*> terms() const;
    // Null unless it is one of the masks.
    const Mask* find_mask(const Node* node) const;
  };

  struct Output {
    Write write;
    const Node* value;  // [batch..., rows] or [batch..., rows, features]
    // Views of the write's value that give the same shape. Null for a share.
    const Node* placed;
  };

  Shape domain;
  std::vector<int> row_axes;  // slowest first: the rows, and the batch axes along which no streamed operand varies
  std::vector<Operand> operands;
  std::vector<Score> scores;
  std::vector<Pass> passes;
  std::vector<Output> outputs;
  std::optional<Expr> parts;  // the blocks that share each row's steps, if its outputs are shares

  int rank() const { return static_cast<int>(domain.size()); }
  const Expr& length() const { return domain.back(); }
  Expr rows() const;
  std::vector<const Sum*> products() const;
  bool meets_terms(int operand) const;
  bool varies_by_row(const Node* value) const;
  bool varies_by_step(const Node* value) const;
};

struct ChainOptions {
  bool fast;
  bool has_bf16;  // on tensor cores
};

struct FoundChain {
  std::optional<Chain> chain;
  // If there are any, the chain has only its domain and its scores' nodes, and must wait for these.
  Cuts cuts;
  std::vector<const Node*> collectives;  // the graph's own that it does
  std::vector<const Node*> products;     // of terms
  std::string obstacle;                  // why a product of a product is no chain
};

// Whether bounds on a map's operands give bounds on its result.
bool has_interval_rule(const Node* map);

// It adds nodes to `graph` that no result needs. It looks only at the form of sizes.
FoundChain find_chain(Graph& graph, std::span<const Write> writes, const ChainOptions& options);

// Makes the chain's writes from the results of up to `parts` blocks for each row, which wait in the workspace. It must
// have one pass.
void share_steps(WorkGraph& work, const Chain& chain, int parts);

}  // namespace frit
