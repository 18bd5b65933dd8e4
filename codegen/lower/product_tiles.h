#pragma once

#include "codegen/lower/elemental_emitter.h"

namespace frit {

// Which tile of its schedule's matmuls a block has.
struct MatmulTile {
  std::array<Expr, 3> number;  // along the batch, the rows and the columns
  std::array<Expr, 2> first;   // row and column
  std::vector<Expr> exists;    // unless these tests hold, it has no results

  // Of a ragged product: the tile's group, and the rest of that group from the tile on. Rows after the last group count
  // as one more, for which `has_matrix` is 0.
  Expr group;
  Expr begin;
  Expr end;
  Expr has_matrix = 1;

  // A point of an operand, or of its scales, that has the coordinates before the last two.
  Point corner(const Node* matmul, int side) const;
  // The terms of its sums.
  Expr first_k(const Node* matmul) const;
  Expr depth(const Node* matmul) const;
};

// For each of a thread's registers in an operand's layout: its line, and its place on K within a step.
std::vector<std::array<Expr, 2>> positions_in(const Layout& layout);

// Does the rest of a tile's stages, given the thread's accumulators for each matmul.
using FinishTile = std::function<void(const MatmulTile& tile, std::span<const Value> accumulators)>;

// Numbers the tiles so that those which are worked on together share operands in the L2 cache.
class ProductTiles {
 public:
  // The search of a ragged product's groups keeps its place in a variable, which is declared here.
  ProductTiles(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter);

  Expr count() const { return product(counts_); }
  // `rank` is the block's in its cluster. Every lane of a warp must come here.
  MatmulTile locate(Expr number, const Expr& rank = 0);

 private:
  void find_group(MatmulTile& tile, const Expr& rank);

  LowerContext& context_;
  const Schedule& schedule_;
  ElementalEmitter& emitter_;
  const Node* matmul_;
  std::array<Expr, 3> counts_;
  const kir::Variable* search_ = nullptr;
};

}  // namespace frit
