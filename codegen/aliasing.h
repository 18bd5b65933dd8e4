#pragma once

#include "codegen/kernel_ir.h"
#include "compiler/fusion/iteration_space.h"
#include "compiler/guards.h"

// A caller may pass one tensor as both an input and an output. If the call at hand does so, the output is compiled as
// an update in place. Otherwise the code may still allow it, and is guarded against it only where it does not.
namespace frit {

// For each output, the inputs that are the same memory in the call at hand. Each such pair becomes a guard.
Overwrites find_aliases(const Graph& graph, Guards& guards);

// Adds a guard against each other pair with which the kernels would go wrong.
void exclude_unsafe_aliases(const Graph& graph, const Overwrites& aliases, std::span<const kir::Kernel> kernels,
                            Guards& guards);

}  // namespace frit
