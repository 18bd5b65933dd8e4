#pragma once

#include "compiler/schedule.h"

// Schedules a group whose anchors are matrix products: each block multiplies one tile of the result, leaves it in
// shared memory, and then does the group's writes on it as a pointwise kernel would.
namespace frit {

inline bool is_product(const Node* node) { return node->op == Op::matmul; }

Scheduled schedule_product(const Tiling& tiling, const ScheduleContext& context);

// The product as the sum of its terms, for shapes that would leave a tile all but empty.
bool is_better_as_sum(const Node& product, const CompilerOptions& options, ShapeEnv& shape_env);
const Node* as_sum_of_terms(Graph& graph, const Node& product);

}  // namespace frit
