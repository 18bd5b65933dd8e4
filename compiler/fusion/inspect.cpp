// The verifier and the dump of a partition.

#include <algorithm>

#include "compiler/fusion/partition.h"
#include "ir/print.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {

void verify(const Partition& partition) {
  const std::vector<PlanParameter>& parameters = partition.work.graph.parameters;
  std::map<int, int> last_written;                                // levels, by parameter
  std::map<int, std::vector<const FusionGroup*>> overwritten_by;  // by parameter
  for (const FusionGroup& group : partition.groups) {
    for (const Write& write : group.space.writes) {
      last_written[write.parameter] = std::max(last_written[write.parameter], group.level);
      if (!partition.overwrites.contains(write.parameter)) continue;
      for (int lost : partition.overwrites.at(write.parameter)) {
        std::vector<const FusionGroup*>& groups = overwritten_by[lost];
        if (groups.empty() || groups.back() != &group) groups.push_back(&group);
      }
    }
  }
  for (const FusionGroup& group : partition.groups) {
    for (int read : group.space.reads) {
      if (partition.work.is_temporary(read) && last_written.contains(read) && last_written.at(read) >= group.level)
        fail_internal("a group reads the temporary '{}' before it is written", parameters[read].name);
      for (const FusionGroup* other : overwritten_by[read]) {
        if (other != &group && other->level <= group.level)
          fail_internal("a group reads '{}' when another may have overwritten it", parameters[read].name);
      }
    }
    for (const IterationAxis& axis : group.space.axes) {
      const auto lacks_it = [&](const Node* collective) { return !axis.place(collective); };
      if (axis.outer && std::ranges::any_of(group.space.collectives, lacks_it))
        fail_internal("a collective op combines elements of different tiles");
    }
  }
}

std::string to_string(const Partition& partition) {
  const Graph& graph = partition.work.graph;
  const std::vector<std::string> names = graph.parameter_names();
  const NodeLabels label(graph);
  std::string text = to_string(graph);
  for (const auto& [parameter, reason] : partition.work.temporaries)
    text += fmt::format("{} is materialised: {}\n", names[parameter], reason);
  for (const FusionGroup& group : partition.groups) {
    const IterationSpace& space = group.space;
    const auto spell_write = [&](const Write& write) { return names[write.parameter] + " <- " + label(write.value); };
    text += fmt::format("\ngroup {}, level {}\n  writes: {}\n", &group - partition.groups.data(), group.level,
                        join(space.writes, ", ", spell_write));
    if (!space.collectives.empty())
      text += fmt::format("  collectives: {}\n", join(space.collectives, ", ", std::cref(label)));
    text += fmt::format("  main domain: {}\n", label(space.main_domain()));
    for (const IterationAxis& axis : space.axes)
      text += fmt::format("  {} axis: {}\n", axis.outer ? "outer" : "inner", to_string(axis.extent, names));
  }
  return text;
}

}  // namespace frit
