#pragma once

#include "codegen/accesses.h"

namespace frit {

// Writes a section's code. `block` is the number of the block within it.
Footprint emit_section(KernelContext& context, const Section& section, const Expr& block);

}  // namespace frit
