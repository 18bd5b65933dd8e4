#pragma once

#include "codegen/kernel_ir.h"

// The passes over the kernel IR, in the order that they run.
namespace frit::kir {

// Where a loop over a row loads what an earlier loop over it did, the earlier one leaves those bytes in shared memory
// and the later one takes them from there. Each thread has places of its own, so no barrier is needed.
void cache_rows(Kernel& kernel);

// Spells each symbolic index as integer arithmetic. Parts that the host can work out become parameters of the kernel,
// and parts that several elements share get a name, so that an element's address is that name plus a constant.
void name_indices(Kernel& kernel);

// Moves each load, with the indices that it needs, up to the last fence, so that all are in flight before the first
// instruction that waits for one. Loads are volatile, so the CUDA compiler would not do this.
void hoist_loads(Kernel& kernel);

// Makes the kernel fit for programmatic dependent launch: each thread waits for the kernel before this one, and then
// lets the next one start. Only loads of the `constant` parameters, which no kernel in flight writes, come earlier.
void wait_for_earlier_kernel(Kernel& kernel, std::span<const int> constant);

}  // namespace frit::kir
