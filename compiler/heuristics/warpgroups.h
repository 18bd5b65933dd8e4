#pragma once

#include "compiler/heuristics/problem.h"

namespace frit::heuristics {

Expr count_tiles(const Node* matmul, const std::array<int, 2>& tile);

// A config that multiplies by wgmma, if the target has that and tensor copies can bring both operands. Where reductions
// follow the product, its tile covers `reduced_tile`.
std::optional<ScheduleConfig> warpgroup_config(const Problem& problem, const Node* matmul,
                                               std::optional<std::array<int, 2>> reduced_tile);

}  // namespace frit::heuristics
