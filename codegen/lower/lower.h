#pragma once

#include "codegen/kernel_ir.h"
#include "compiler/options.h"
#include "compiler/schedule/kernels.h"

namespace frit {

// Turns each schedule's stages into the statements of one thread. Indices stay symbolic, and each load stands where its
// value is first needed: the passes in codegen/optimise deal with both.
std::vector<kir::Kernel> lower(std::span<const ScheduledKernel> kernels, const Graph& graph, const Memory& memory,
                               const Target& target, const CompilerOptions& options);

}  // namespace frit
