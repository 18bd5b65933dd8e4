#pragma once

#include "codegen/puller.h"

namespace frit {

// Writes the loop over the depth that multiplies one tile, and returns the name of the thread's totals. Shared memory
// is free again after it.
std::string emit_product_loop(KernelContext& context, const ProductPlan& plan, Puller& puller, const Node* product,
                              const Expr& batch, const std::array<Expr, 2>& tile);

// Which part of the tile the thread's warp has.
Expr first_line_of_warp(const ProductPlan& plan, int side);
Expr depth_warp(const ProductPlan& plan);

}  // namespace frit
