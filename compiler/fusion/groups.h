#pragma once

#include <functional>

#include "compiler/fusion/iteration_space.h"

// Which writes go together. Each step here takes about linear time, however many outputs a program has.
namespace frit {

// Writes that the same blocks do in one kernel, with all that they need.
struct FusionGroup {
  IterationSpace space;
  int level = 0;
  std::string obstacle;  // why its products are no chain
};

// The smallest groups in which no collective op, and no long calculation, is done twice in a level.
std::vector<FusionGroup> group_writes(Graph& graph, std::span<const Write> writes, std::span<const int> levels,
                                      const Overwrites& overwrites);

// Joins the groups of a level of which one overwrites what another reads: only within a block can loads be made to
// come before stores.
std::vector<FusionGroup> join_conflicting(Graph& graph, std::vector<FusionGroup> groups, const Overwrites& overwrites);

// Joins the groups of a level that read one tensor, so that it is read once, where the result `fits` and has as many
// tiles to share out.
std::vector<FusionGroup> join_readers(Graph& graph, std::vector<FusionGroup> groups, const Overwrites& overwrites,
                                      const std::function<bool(const IterationSpace&)>& fits);

}  // namespace frit
