#include "compiler/heuristics/heuristics.h"

#include <algorithm>

#include "compiler/chains/chain.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/ranking.h"
#include "compiler/heuristics/rules.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

using namespace heuristics;

ScheduleConfig config_for(const Problem& problem) {
  if (problem.space.chain) return chain_config(problem, problem.space.chain).value();
  if (problem.space.multiplies()) return matmul_config(problem, problem.space.main);
  return adapted_to_long_rows(problem, cheapest(problem, blocked_candidates(problem)));
}

// The same work in a larger block, if there is a way.
ScheduleConfig widened(const Problem& problem, const ScheduleConfig& config, int threads) {
  ScheduleConfig wider = config;
  wider.threads = threads;
  if (apply(wider, problem.space, problem.context())) return wider;
  wider.cache_row = false;
  if (config.kind == ScheduleConfig::Kind::transpose) wider.kind = ScheduleConfig::Kind::pointwise;
  return apply(wider, problem.space, problem.context()) ? wider : config;
}

bool reduces_leading_axes(const Node* node) {
  return node->op == Op::reduce && node->axes.back() + 1 == std::ssize(node->axes);
}

// The reductions over leading axes that are the first such on their paths, each with whether it needs a collective op.
std::vector<std::pair<const Node*, bool>> find_first_leading_reductions(std::span<const Node* const> nodes) {
  struct Needs {
    bool collective = false;
    bool whole_tensor = false;
  };
  std::unordered_map<const Node*, Needs> needs;
  std::vector<std::pair<const Node*, bool>> found;
  for (const Node* node : nodes) {
    Needs own;
    for (const Node* operand : node->operands) {
      own.collective |= needs[operand].collective || is_collective(operand);
      own.whole_tensor |= needs[operand].whole_tensor || reduces_leading_axes(operand) || is_matmul(operand);
    }
    needs[node] = own;
    if (reduces_leading_axes(node) && !own.whole_tensor && nominal_count(node->shape) >= rules::kMinPartialRow)
      found.emplace_back(node, own.collective);
  }
  return found;
}

}  // namespace

bool ConfigSpace::operator()(const ScheduleConfig& config) const {
  return static_cast<bool>(apply(config, problem.space, problem.context()));
}

FormedChains Heuristics::form_chains(WorkGraph& work, const IterationSpace& space, Specialiser& specialiser) {
  return heuristics::form_chains({work, space, target_, options_, memory_, guards_, &specialiser}, work);
}

bool Heuristics::share_chain(WorkGraph& work, const IterationSpace& space) {
  const Problem problem{work, space, target_, options_, memory_, guards_};
  const int parts = space.chain->passes.size() == 1 ? count_parts(problem, space.chain) : 1;
  if (parts > 1) share_steps(work, *space.chain, parts);
  return parts > 1;
}

void Heuristics::specialise(const WorkGraph& work, const IterationSpace& space, Specialiser& specialiser) {
  const Problem problem{work, space, target_, options_, memory_, guards_, &specialiser};
  fix_sizes(problem, specialiser);
  // The config is dropped: choosing it makes sizes multiples of the vectors that it could use.
  if (!space.multiplies()) blocked_config(problem);
  for (const Node* node : space.collectives) {
    if (is_matmul(node) && should_split_k(problem, node, matmul_config(problem, node).matmul))
      specialiser.to_multiple(node->operands[0]->shape.back(), rules::kKChunk);
  }
}

std::optional<Cuts> Heuristics::find_cuts(const WorkGraph& work, const IterationSpace& space) {
  const Problem problem{work, space, target_, options_, memory_, guards_};
  std::optional<Cuts> cuts = space.multiplies() ? find_matmul_cuts(problem) : find_blocked_cuts(problem);
  if (!cuts) return cuts;
  Cuts by_chunks;
  for (const Write& write : space.writes) {
    if (write.partial != nullptr) by_chunks.split[write.partial->id] = {};
  }
  return by_chunks.empty() ? cuts : by_chunks;
}

// A sum over rows of what row reductions make, such as the gradient of a norm's weight, would otherwise read its inputs
// a second time. Instead each block of the row kernel goes through many rows and keeps a running sum of them.
Cuts Heuristics::find_partial_reductions(WorkGraph& work, const IterationSpace& space) {
  const auto candidates = find_first_leading_reductions(space.nodes);
  const auto first = std::ranges::find(candidates, true, &std::pair<const Node*, bool>::second);
  if (first == candidates.end()) return {};
  const Node* reduce = first->first;
  const Node* terms = reduce->operands[0];
  const Expr rows = product(extents_on(terms->shape, reduce->axes));
  const Expr blocks = minimum(ceil_div(rows, rules::kMinPartialRows), Expr::multiprocessors());
  const Write write{.value = terms, .partial = add_partial_reduce(work.graph, *reduce, blocks)};
  const IterationSpace trial = find_iteration_space(work.graph, {write}, {});
  if (count(order_axes(trial, memory_, false).outer) != rows ||
      !guards_.prefer(less_equal(product(reduce->shape), rules::kMaxRowInRegisters)))
    return {};
  // Others of its shape, such as the gradient of a bias, can share the pass.
  Cuts cuts;
  for (const auto& [other, needs_collective] : find_first_leading_reductions(work.graph.live_nodes())) {
    if (other->axes == reduce->axes && other->operands[0]->shape == terms->shape) cuts.partial[other->id] = blocks;
  }
  return cuts;
}

std::vector<ScheduleConfig> Heuristics::choose_configs(const Partition& partition, const ConfigPicker& picker) {
  const auto problem_of = [&](const FusionGroup& group) {
    return Problem{partition.work, group.space, target_, options_, memory_, guards_};
  };
  std::vector<ScheduleConfig> configs;
  std::map<int, int> most_threads;  // by level
  for (const FusionGroup& group : partition.groups) {
    const Problem problem = problem_of(group);
    ScheduleConfig& config = configs.emplace_back(config_for(problem));
    if (picker) config = picker(config, {problem, static_cast<int>(configs.size()) - 1, guards_});
    if (!group.space.multiplies()) most_threads[group.level] = std::max(most_threads[group.level], config.threads);
  }
  for (std::size_t i = 0; i < configs.size(); ++i) {
    const FusionGroup& group = partition.groups[i];
    if (!group.space.multiplies() && configs[i].threads < most_threads[group.level])
      configs[i] = widened(problem_of(group), configs[i], most_threads[group.level]);
  }
  return configs;
}

}  // namespace frit
