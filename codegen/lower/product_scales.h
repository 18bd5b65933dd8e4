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
  // Each step's scales can be loaded a step ahead, if few differ. This does so for the first, and says whether it has.
  bool start_ahead();
  // Makes them those that were loaded ahead, and loads those of the step after `step`.
  void advance(const Expr& step);

  // Adds the scaled `sums` to the `totals`, both of which are for the columns from `first_column` on.
  void add(const kir::Term& totals, const kir::Variable* sums, int first_column = 0) const;

 private:
  Value scales_at(int side, const Expr& k) const;
  // Returns the elements that differ.
  Value fetch_step(const kir::Term& step);

  LowerContext& context_;
  const MatmulConfig& config_;
  ElementalEmitter& emitter_;
  const Node* matmul_;
  const MatmulTile& tile_;
  std::array<Value, 2> scales_;  // one for each of the thread's lines
  const kir::Variable* ahead_ = nullptr;
};

}  // namespace frit
