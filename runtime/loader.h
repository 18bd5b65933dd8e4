#pragma once

#include <span>
#include <vector>

#include "plan/plan.h"
#include "runtime/code.h"
#include "runtime/gpu.h"

namespace frit {

// A CUkernel for each launch, good in any context of the GPU. The cubin is loaded if the GPU runs it, and else the
// PTX. Code is loaded once and never unloaded, since a captured graph may hold it.
std::vector<void*> load_kernels(Gpu& gpu, const Code& code, std::span<const KernelLaunch> launches);

// Asks the driver for Expr::cluster_limit(). A partition of a GPU may have room for less than the whole chip has.
int find_cluster_limit(Gpu& gpu);

}  // namespace frit
