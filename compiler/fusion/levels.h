#pragma once

#include <set>

#include "compiler/fusion/iteration_space.h"
#include "compiler/passes/cuts.h"

// The order of a program's writes. Each has a *level*, and waits only for writes of lower levels, so those of one level
// may share a kernel.
namespace frit {

// Which writes may destroy what others read.
struct Hazards {
  Overwrites overwrites;
  // The written parameters that must wait until a later kernel than any that reads the old contents.
  std::set<int> delayed;
};

// The values that must be materialised before the writes can be given an order and code, however they are grouped.
Cuts find_forced_cuts(const Graph& graph, std::span<const Write> writes, const Hazards& hazards);

// The lowest level for each write.
std::vector<int> assign_levels(const WorkGraph& work, std::span<const Write> writes, const Hazards& hazards);

}  // namespace frit
