#include "compiler/fusion/partition.h"

#include <algorithm>

#include "compiler/fusion/levels.h"
#include "compiler/passes/legalise.h"
#include "compiler/shapes.h"
#include "support/error.h"

namespace frit {
namespace {

// A group that does not fit, and has a chain of more collective ops than this, is first cut into stretches of so many.
constexpr int kMaxChain = 8;
// After this many rounds, a group that does not fit has all its collective ops materialised, and not just the cheapest.
constexpr int kPatientRounds = 16;

// Without this, each kernel made from a long chain would work out all the maps before it again.
Cuts cut_into_stretches(const IterationSpace& space) {
  std::unordered_map<const Node*, int> chain;  // the most collective ops on a path that ends at the node
  Cuts cuts;
  for (const Node* node : space.nodes) {
    int length = 0;
    for (const Node* operand : node->operands) length = std::max(length, chain[operand]);
    chain[node] = length += is_collective(node) ? 1 : 0;
    for (const Node* operand : node->operands) {
      if (chain[operand] > 0 && (chain[operand] - 1) / kMaxChain < (length - 1) / kMaxChain)
        cuts.materialised[under_views(operand)->id] = "many later kernels would each work it out again";
    }
  }
  return cuts;
}

void cut_every_collective(const IterationSpace& space, Cuts& cuts) {
  const std::string reason = cuts.materialised.begin()->second;
  for (const Node* node : space.collectives) cuts.materialised.emplace(node->id, reason);
}

// The parameters that get direct writes. One whose group then no longer fits loses them, and is not tried again.
struct DirectWrites {
  std::set<int> chosen;
  std::set<int> tried;
};

// One attempt to divide a graph. It ends with groups, or with what must change before the next attempt.
class Round {
 public:
  Round(WorkGraph& work, Hazards& hazards, DirectWrites& direct, Guards& guards, FusionAdvisor& advisor,
        bool is_patient)
      : work_(work),
        hazards_(hazards),
        direct_(direct),
        specialiser_(guards),
        advisor_(advisor),
        is_patient_(is_patient) {}

  std::optional<std::vector<FusionGroup>> run() {
    Graph& graph = work_.graph;
    const Overwrites& overwrites = hazards_.overwrites;
    const std::vector<Write> writes = list_writes(graph, specialiser_.guards().shape_env(), direct_.chosen);
    cuts_ = find_forced_cuts(graph, writes, hazards_);
    if (!cuts_.empty()) return std::nullopt;
    std::vector<FusionGroup> groups = group_writes(graph, writes, assign_levels(work_, writes, hazards_), overwrites);
    if (!form_chains(groups) || !all_fit(groups)) return std::nullopt;
    const std::size_t count = groups.size();
    groups = join_conflicting(graph, std::move(groups), overwrites);
    if (groups.size() < count && !all_fit(groups)) return std::nullopt;
    // This comes last, since a cut through a chain that is shared could not be undone.
    const auto shares = [&](const FusionGroup& group) {
      return group.space.chain && advisor_.share_chain(work_, group.space);
    };
    if (std::ranges::count_if(groups, shares) > 0) return std::nullopt;
    return join_readers(graph, std::move(groups), overwrites,
                        [&](const IterationSpace& space) { return !advisor_.find_cuts(work_, space); });
  }

  const Cuts& cuts() const { return cuts_; }

 private:
  // Gives each chain a group of its own. False if something must change first.
  bool form_chains(std::vector<FusionGroup>& groups) {
    Graph& graph = work_.graph;
    std::vector<FusionGroup> result;
    for (std::size_t next = 0; next < groups.size(); ++next) {
      FusionGroup group = std::move(groups[next]);
      const bool may_have_chain = group.space.multiplies() && group.space.collectives.size() > 1;
      FormedChains formed = may_have_chain ? advisor_.form_chains(work_, group.space, specialiser_) : FormedChains{};
      if (specialiser_.changed()) {
        cuts_ = {};
        return false;
      }
      cuts_.merge(std::move(formed.cuts));
      group.obstacle = std::move(formed.obstacle);
      if (formed.chains.empty()) {
        result.push_back(std::move(group));
        continue;
      }
      for (auto& [chain, writes] : formed.chains) {
        result.push_back({find_iteration_space(graph, std::move(writes), hazards_.overwrites), group.level});
        result.back().space.chain = std::move(chain);
      }
      const std::vector<int> levels(formed.rest.size(), group.level);
      std::ranges::move(group_writes(graph, formed.rest, levels, hazards_.overwrites), std::back_inserter(groups));
    }
    groups = std::move(result);
    return cuts_.empty() && !delay_overwrites(groups);
  }

  // A chain's blocks read far more than they write, so nothing that it reads can be overwritten in its level.
  bool delay_overwrites(std::span<const FusionGroup> groups) {
    std::set<std::pair<int, int>> read;  // levels and parameters
    for (const FusionGroup& group : groups) {
      for (int parameter : group.space.chain ? group.space.reads : std::set<int>())
        read.emplace(group.level, parameter);
    }
    const std::size_t before = hazards_.delayed.size();
    for (const FusionGroup& group : groups) {
      for (const Write& write : group.space.writes) {
        const auto lost = hazards_.overwrites.find(write.parameter);
        const auto is_read = [&](int parameter) { return read.contains({group.level, parameter}); };
        if (lost != hazards_.overwrites.end() && std::ranges::any_of(lost->second, is_read))
          hazards_.delayed.insert(write.parameter);
      }
    }
    return hazards_.delayed.size() > before;
  }

  bool all_fit(std::span<const FusionGroup> groups) {
    for (const FusionGroup& group : groups) {
      if (!group.space.chain) advisor_.specialise(work_, group.space, specialiser_);
    }
    if (specialiser_.changed()) return false;
    bool fit = true;
    for (const FusionGroup& group : groups) {
      std::optional<Cuts> cuts = group.space.chain ? std::nullopt : advisor_.find_cuts(work_, group.space);
      if (!cuts) continue;
      for (auto& [id, reason] : cuts->materialised) reason += group.obstacle.empty() ? "" : "; " + group.obstacle;
      fit = false;
      if (drop_atomics(group.space) || fits_with_direct_writes(group.space)) continue;
      // These change which axes are outer in every group that they touch, so other cuts may then be needless.
      if (Cuts partial = advisor_.find_partial_reductions(work_, group.space); !partial.empty()) {
        cuts_ = std::move(partial);
        break;
      }
      remedy(group.space, std::move(*cuts));
    }
    return fit;
  }

  bool drop_atomics(const IterationSpace& space) {
    return std::ranges::count_if(space.writes, [&](const Write& write) {
             return write.is_atomic && direct_.chosen.erase(write.parameter) > 0;
           }) > 0;
  }

  bool fits_with_direct_writes(const IterationSpace& space) {
    Graph& graph = work_.graph;
    std::set<int> parameters;
    std::vector<Write> writes;
    for (const Write& write : space.writes) {
      const int p = write.parameter;
      const bool is_aliased = hazards_.overwrites.contains(p) && hazards_.overwrites.at(p) != std::set{p};
      const auto is_result = [&](const Result& result) { return result.parameter == p && result.value == write.value; };
      const bool may_change = !is_aliased && !work_.is_temporary(p) && !direct_.tried.contains(p) &&
                              std::ranges::any_of(graph.results, is_result);
      std::vector<Write> parts = may_change ? direct_writes(graph, write) : std::vector<Write>();
      if (!parts.empty() && parts[0].is_atomic && !specialiser_.guards().prefer(equal(product(write.value->shape), 1)))
        parts.clear();
      parts.empty() ? writes.push_back(write) : void(parameters.insert(p));
      // Padding will be a group of its own.
      std::ranges::copy_if(parts, std::back_inserter(writes),
                           [](const Write& part) { return part.is_atomic || needs_collective(part.sources()); });
    }
    if (parameters.empty() || writes.empty() ||
        advisor_.find_cuts(work_, find_iteration_space(graph, writes, hazards_.overwrites)))
      return false;
    for (std::set<int>* each : {&direct_.chosen, &direct_.tried}) each->insert(parameters.begin(), parameters.end());
    return true;
  }

  void remedy(const IterationSpace& space, Cuts cuts) {
    // If overwriting an input is all that is in the way, the new contents wait in the workspace for a later kernel.
    if (!space.overwriting.empty() &&
        (cuts.empty() || !advisor_.find_cuts(work_, find_iteration_space(work_.graph, space.writes, {})))) {
      hazards_.delayed.insert(space.overwriting.begin(), space.overwriting.end());
      return;
    }
    if (cuts.empty()) fail_internal("found no schedule for {}", work_.graph.parameters[space.writes[0].parameter].name);
    if (Cuts stretches = cut_into_stretches(space); !stretches.empty()) return cuts_.merge(std::move(stretches));
    if (!is_patient_ && !cuts.materialised.empty()) cut_every_collective(space, cuts);
    cuts_.merge(std::move(cuts));
  }

  WorkGraph& work_;
  Hazards& hazards_;
  DirectWrites& direct_;
  Specialiser specialiser_;
  FusionAdvisor& advisor_;
  bool is_patient_;
  Cuts cuts_;
};

}  // namespace

Partition partition(WorkGraph work, const Overwrites& aliases, const CompilerOptions& options, Guards& guards,
                    FusionAdvisor& advisor) {
  Hazards hazards{aliases};
  DirectWrites direct;
  for (int p = 0; p < std::ssize(work.graph.parameters); ++p) {
    if (work.graph.parameters[p].role == PlanParameter::Role::updated && !work.is_temporary(p))
      hazards.overwrites[p].insert(p);
  }
  // Each round cuts a node or fixes a size, so a fault that did neither would otherwise hang.
  const int most_rounds = 8 * (static_cast<int>(work.graph.size()) + kPatientRounds);
  for (int number = 0; number < most_rounds; ++number) {
    Round round(work, hazards, direct, guards, advisor, number < kPatientRounds);
    if (std::optional<std::vector<FusionGroup>> groups = round.run())
      return {std::move(work), std::move(*groups), std::move(hazards.overwrites)};
    work = legalise(round.cuts().empty() ? std::move(work) : apply_cuts(work, round.cuts()), options, guards);
  }
  fail_internal("found no way to divide the program among kernels");
}

}  // namespace frit
