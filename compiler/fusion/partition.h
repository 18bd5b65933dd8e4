#pragma once

#include <optional>
#include <string>

#include "compiler/fusion/groups.h"
#include "compiler/guards.h"
#include "compiler/options.h"
#include "compiler/passes/cuts.h"

namespace frit {

// A program as fusion groups, each of which has a schedule.
struct Partition {
  WorkGraph work;
  std::vector<FusionGroup> groups;
  Overwrites overwrites;
};

// What becomes of a group that has a product. With no chains and no cuts, it stays as it is.
struct FormedChains {
  std::vector<std::pair<std::shared_ptr<const Chain>, std::vector<Write>>> chains;
  std::vector<Write> rest;
  Cuts cuts;
  std::string obstacle;
};

// What partitioning needs to know of schedules and of speed. compiler/heuristics answers.
class FusionAdvisor {
 public:
  virtual ~FusionAdvisor() = default;

  virtual FormedChains form_chains(WorkGraph&, const IterationSpace&, Specialiser&) { return {}; }
  // If a chain has too few rows for the chip, this changes the graph so that blocks share them, and returns true.
  virtual bool share_chain(WorkGraph&, const IterationSpace&) { return false; }
  // Asks for the forms of sizes that the group's schedule would gain from, such as multiples of a vector.
  virtual void specialise(const WorkGraph& work, const IterationSpace& space, Specialiser& specialiser) = 0;
  // Nothing if the group should run as it is. Otherwise the cuts that would help it, which may be none.
  virtual std::optional<Cuts> find_cuts(const WorkGraph& work, const IterationSpace& space) = 0;
  // For a group that needs cuts: partial reductions that would serve better than those.
  virtual Cuts find_partial_reductions(WorkGraph& work, const IterationSpace& space) = 0;
};

// Fuses all that must or can run together, and cuts the graph wherever a group does not fit. `aliases` lists, for an
// output, the inputs that are the same memory.
//
// This is the compiler's one loop over stages. Each round either settles the form of a size, changes how or when a
// parameter is written, or puts a node into a kernel of its own, and none of these is done twice. A round treats all
// groups at once, so the rounds stay few however long the program is.
Partition partition(WorkGraph work, const Overwrites& aliases, const CompilerOptions& options, Guards& guards,
                    FusionAdvisor& advisor);

// An internal error unless each group reads only what earlier levels have written and nothing else has overwritten.
void verify(const Partition& partition);

std::string to_string(const Partition& partition);

}  // namespace frit
