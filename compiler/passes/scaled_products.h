#pragma once

#include "compiler/options.h"
#include "compiler/passes/rewriter.h"

namespace frit {

// Makes scaled matmuls (ir/matmul.h), which need no tensor of partial sums and keep their operands narrow:
//   - a sum over a batch of products, each multiplied by a factor for its rows and one for its columns, is one product;
//   - with `fast`, a factor of an operand that is constant over stretches of K moves to the sums of those, or to the
//     result if it is constant over all of K.
// Nothing if the graph has neither.
std::optional<WorkGraph> move_scales(const WorkGraph& source, const CompilerOptions& options);

}  // namespace frit
