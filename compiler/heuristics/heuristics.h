#pragma once

#include <functional>

#include "compiler/fusion/partition.h"
#include "compiler/schedule/schedule.h"

// Everything that is a matter of speed: which forms of sizes to ask for, where to cut a graph that would run badly, and
// which config a group gets. Any answers here give right results.
namespace frit {

namespace heuristics {
struct Problem;
}

// The configs that one group may have.
struct ConfigSpace {
  const heuristics::Problem& problem;
  int group;             // its place among the variant's groups
  const Guards& guards;  // they hold the variant's class of arguments, as far as it is settled

  // Whether the config is legal.
  bool operator()(const ScheduleConfig& config) const;
  // The legal configs that are a step from this one, the quickest first by the cost model, given each leaf's value.
  std::vector<ScheduleConfig> neighbours(const ScheduleConfig& config,
                                         const std::function<Expr(const Expr& leaf)>& values) const;
};

// Lets a tuner or a fuzzer replace the config that the heuristics chose for a group with any other that is legal.
using ConfigPicker = std::function<ScheduleConfig(const ScheduleConfig& chosen, const ConfigSpace& is_legal)>;

class Heuristics : public FusionAdvisor {
 public:
  Heuristics(const Target& target, const CompilerOptions& options, const Memory& memory, Guards& guards)
      : target_(target), options_(options), memory_(memory), guards_(guards) {}

  FormedChains form_chains(WorkGraph& work, const IterationSpace& space, Specialiser& specialiser) override;
  bool share_chain(WorkGraph& work, const IterationSpace& space) override;
  void specialise(const WorkGraph& work, const IterationSpace& space, Specialiser& specialiser) override;
  std::optional<Cuts> find_cuts(const WorkGraph& work, const IterationSpace& space) override;
  Cuts find_partial_reductions(WorkGraph& work, const IterationSpace& space) override;

  // One for each group. Those of a level get the same number of threads where they can, so as to share a kernel.
  std::vector<ScheduleConfig> choose_configs(const Partition& partition, const ConfigPicker& picker);

 private:
  const Target& target_;
  const CompilerOptions& options_;
  const Memory& memory_;
  Guards& guards_;
};

}  // namespace frit
