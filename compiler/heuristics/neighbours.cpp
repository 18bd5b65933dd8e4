// The configs that a tuner tries: those a step from the chosen one.

#include <algorithm>

#include "compiler/heuristics/heuristics.h"
#include "compiler/heuristics/ranking.h"

namespace frit {
namespace {

// Fields of a config that change together: truth values flip, and numbers double or halve.
struct Step {
  std::vector<std::string> fields;
  bool keeps_order;     // of every sum, and so a row's bits
  bool by_one = false;  // the number goes up or down by one instead
};

// Where the cost model sees no difference, earlier steps are tried first.
std::vector<Step> steps() {
  return {{{"threads", "tile_threads"}, false},
          {{"tile_threads"}, false},
          {{"left_lines"}, true},
          {{"right_lines"}, true},
          {{"stages"}, true, true},
          {{"k_step"}, false},
          {{"step"}, false},
          {{"step_stages"}, true, true},
          {{"threads", "row_warps"}, true},
          {{"threads"}, true},
          {{"unroll"}, true},
          {{"threads", "left_warps", "left_lines"}, true},
          {{"threads", "right_warps", "right_lines"}, true},
          {{"threads", "k_warps"}, false},
          {{"tile"}, true},
          {{"tile_across"}, true},
          {{"loads_first"}, true},
          {{"early_loads"}, true},
          {{"reload"}, true},
          {{"cache_row"}, true},
          {{"cluster"}, false},
          {{"loop_elements"}, false},
          {{"lanes_across"}, false},
          {{"dense_lanes"}, true},
          {{"vector"}, false},
          {{"band"}, true},
          {{"result_in_registers"}, false}};
}

// Nothing if the config's kind lacks one of the fields, or a number is 0 before or after: that is another algorithm.
std::optional<ScheduleConfig> take(const ScheduleConfig& config, const Step& step, bool up) {
  const Json current = to_json(config);
  Json::Object changes;
  for (const std::string& field : step.fields) {
    if (const bool* truth = current.get<bool>(field)) {
      changes.emplace_back(field, !*truth);
      continue;
    }
    const auto* number = current.get<std::int64_t>(field);
    if (number == nullptr || *number < (up ? 1 : 2)) return std::nullopt;
    changes.emplace_back(field, step.by_one ? *number + (up ? 1 : -1) : up ? *number * 2 : *number / 2);
  }
  return with_changes(config, changes);
}

}  // namespace

std::vector<ScheduleConfig> ConfigSpace::neighbours(const ScheduleConfig& config,
                                                    const std::function<Expr(const Expr& leaf)>& values) const {
  std::vector<std::pair<double, ScheduleConfig>> timed;
  const auto is_listed = [&](const ScheduleConfig& other) {
    return std::ranges::any_of(timed, [&](const auto& listed) { return listed.second == other; });
  };
  for (const Step& step : steps()) {
    if (problem.options.batch_invariant && !step.keeps_order) continue;
    for (const bool up : {true, false}) {
      const std::optional<ScheduleConfig> other = take(config, step, up);
      if (!other || is_listed(*other)) continue;
      if (const std::optional<KernelCost> cost = heuristics::cost_of(problem, *other, values))
        timed.emplace_back(std::ranges::max(cost->in_whole_blocks), *other);
    }
  }
  std::ranges::stable_sort(timed, {}, &std::pair<double, ScheduleConfig>::first);
  std::vector<ScheduleConfig> ranked;
  ranked.reserve(timed.size());
  for (const auto& [time, other] : timed) ranked.push_back(other);
  return ranked;
}

}  // namespace frit
