#pragma once

#include "codegen/lower/product_tiles.h"

namespace frit {

// The scales that a thread needs for its accumulators of a scaled matmul. Those of any other are all 1.
class ProductScales {
 public:
  ProductScales(LowerContext& context, const MatmulConfig& config, ElementalEmitter& emitter, const Node* matmul,
                const MatmulTile& tile);

  // Makes them those of the stretch that has the term `k`.
  void fetch(const Expr& k);
  // The same in two parts, through shared memory: one warp leaves all the tile's there, and each thread takes its own.
  // `wait` comes between the loads and the stores.
  void publish(const Expr& k, const SharedArray& shared, const std::function<void()>& wait) const;
  void collect(const SharedArray& shared);

  // Adds the scaled `sums` to the `totals`, both of which are for the columns from `first_column` on.
  void add(const kir::Term& totals, const kir::Variable* sums, int first_column = 0) const;

 private:
  // Of the thread's accumulators, within the tile.
  std::vector<Expr> own_lines(int side) const;
  // How many neighbouring lines share a scale.
  int run_of(int side) const;
  Value scales_at(int side, const Expr& k, std::span<const Expr> lines) const;

  LowerContext& context_;
  const MatmulConfig& config_;
  ElementalEmitter& emitter_;
  const Node* matmul_;
  const MatmulTile& tile_;
  std::array<Value, 2> scales_;  // one for each of the thread's lines
};

}  // namespace frit
