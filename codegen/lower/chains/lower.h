#pragma once

#include "codegen/lower/chains/block.h"

namespace frit {

// Every warp copies, a few steps ahead, and multiplies by mma.sync.
void lower_chain_by_warps(ChainBlock& block);

// A producer warpgroup fills the stages, and one or two consumers multiply by wgmma. Two take turns to start their
// products, so that one works its terms out while the tensor cores are busy with the other's.
void lower_chain_by_warpgroups(ChainBlock& block);

}  // namespace frit
