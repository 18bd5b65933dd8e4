// Where to cut a group with no matmul, if it does not fit a block or would leave the chip idle.

#include <algorithm>
#include <cmath>

#include "compiler/fusion/access.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/shapes.h"

namespace frit::heuristics {
namespace {

// The smallest results are the least traffic to pass through the workspace.
Cuts materialise_smallest(const Problem& problem, std::string_view reason) {
  const IterationSpace& space = problem.space;
  const std::unordered_map<const Node*, int> uses = space.count_uses();
  std::vector<const Node*> candidates = space.collectives;
  std::erase_if(candidates, [&](const Node* node) { return is_only_materialised(problem, node, uses); });
  // Cutting after an op that only leads to results of its own size would gain nothing.
  std::unordered_map<const Node*, double> largest_use;
  for (auto node = space.nodes.rbegin(); node != space.nodes.rend(); ++node) {
    const double size = is_collective(*node) ? HUGE_VAL : std::max(largest_use[*node], nominal_count((*node)->shape));
    for (const Node* operand : (*node)->operands) largest_use[operand] = std::max(largest_use[operand], size);
  }
  const auto is_final = [&](const Node* node) { return largest_use[node] <= nominal_count(node->shape); };
  if (!std::ranges::all_of(candidates, is_final)) std::erase_if(candidates, is_final);
  double smallest = HUGE_VAL;
  for (const Node* node : candidates) smallest = std::min(smallest, nominal_count(node->shape));
  Cuts cuts;
  for (const Node* node : candidates) {
    if (nominal_count(node->shape) == smallest) cuts.materialised[node->id] = reason;
  }
  return cuts;
}

// An axis that the main reduction keeps may be inner only because a much smaller op lacks it, as a masked mean's count
// lacks the channels. One more launch for that op costs a large tensor less than the lost parallelism does.
Cuts cut_what_widens_tiles(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  Cuts cuts;
  for (const Node* node : space.collectives) {
    const auto widens = [&](const IterationAxis* axis) { return axis->place(space.main) && !axis->place(node, true); };
    if (space.main_is_reduced && node->op == Op::reduce && std::ranges::any_of(order.inner, widens) &&
        std::ranges::none_of(reachable_within_stage(node->operands),
                             [](const Node* each) { return is_collective(each); }) &&
        problem.prefer(less(rules::kLargeTensor, product(space.main_domain()->shape))) &&
        !problem.prefer(less_equal(count(order.inner), rules::kMaxWidenedTile)))
      cuts.materialised[node->id] = "each of many tiles needs it";
  }
  return cuts;
}

// A total of what each row gives, such as a mean loss, makes all the rows one tile. If the rows are written too, the
// total is best left to a later kernel, for splitting every reduction would read them twice.
Cuts cut_before_totals(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  const Shape& domain = space.main_domain()->shape;
  const auto is_whole = [&](const Write& write) { return nominal_count(write.value->shape) >= nominal_count(domain); };
  if (!space.main_is_reduced || space.main->op != Op::reduce || std::ranges::none_of(space.writes, is_whole)) return {};
  Cuts cuts;
  for (const Node* node : space.collectives) {
    const Node* terms = node->operands[0];
    const auto joins_rows = [&](const IterationAxis* axis) {
      return axis->place(space.main) && axis->place(node, true) && !axis->place(node);
    };
    if (node->op == Op::reduce && product(terms->shape) == product(space.main->shape) && space.bound.contains(terms) &&
        std::ranges::any_of(order.inner, joins_rows) &&
        problem.prefer(less(rules::kLongRowUsedAgain, count(order.inner))))
      cuts.materialised[terms->id] = "a total over many tiles needs it";
  }
  return cuts;
}

// Long enough for the chunks' results to be few, and short enough for the chunks to fill the chip.
Expr column_chunk(const Problem& problem, const Expr& length, const Expr& blocks) {
  const int wanted = rules::kColumnBlocksPerMultiprocessor * problem.target.multiprocessors;
  const Expr chunks = ceil_div(wanted, maximum(blocks, 1));
  return rules::kColumnChunk * maximum(ceil_div(length, rules::kColumnChunk * maximum(chunks, 1)), 1);
}

// Cuts that give the GPU more blocks, where a few long tiles would leave most of it idle.
std::optional<Cuts> share_if_starved(const Problem& problem, const AxisOrder& order, const ScheduleConfig& config) {
  const IterationSpace& space = problem.space;
  const bool is_rows = config.kind == ScheduleConfig::Kind::rows;
  if (order.inner.empty() || config.tile_threads < (is_rows ? rules::kMaxRowThreads : 2)) return std::nullopt;
  // A cutoff has no chunks, so its tile walks the whole row anyway.
  if (std::ranges::count(space.collectives, Op::cutoff, &Node::op) > 0) return std::nullopt;
  const Expr length = count(order.inner);
  if (problem.options.batch_invariant && problem.has_leading_size(count(order.outer))) return std::nullopt;
  const bool is_used_again = uses_result_on_tile(space);
  if (!is_used_again && !space.collectives.empty() && std::ranges::all_of(space.collectives, is_top_k))
    return std::nullopt;
  const int limit = is_rows ? (is_used_again ? rules::kLongRowUsedAgain : rules::kLongRow)
                            : (is_used_again ? rules::kLongColumnUsedAgain : rules::kLongColumn);
  const int tiles_per_block = is_rows ? 1 : config.vector * config.lanes_across;
  // A block of columns has half the loads in flight that a multiprocessor needs, or a quarter if they are not vectors.
  const int enough = problem.target.multiprocessors * tiles_per_block * (is_rows ? 1 : config.vector > 1 ? 2 : 4);
  const auto is_from_split = [&](const Node* node) {
    return node->op == Op::input && problem.work.is_temporary(node->parameter);
  };
  if (is_split_step(problem) || !problem.prefer(less(limit, length)) ||
      problem.prefer(less_equal(enough, count(order.outer))))
    return std::nullopt;
  const bool has_clusters = is_rows && spread_over_cluster(problem, config).has_value();
  if (has_clusters && problem.prefer(less_equal(length, rules::kLongRowUsedAgain))) return std::nullopt;
  // Clusters fill the chip with so few chunks that each user of a single result can finish it, which saves a launch.
  const bool has_few_chunks = has_clusters && is_used_again && order.outer.empty() && space.collectives.size() == 1;
  Cuts cuts;
  for (const Node* node : space.collectives) {
    const Node* source = node->operands[0];
    if (node->op != Op::reduce || is_from_split(source)) continue;
    const Expr own = product(extents_on(source->shape, node->axes));
    if (!problem.prefer(less(is_rows ? rules::kRowChunk : rules::kColumnChunk, own))) continue;
    const Expr blocks = ceil_div(count(order.outer), tiles_per_block);
    Split& split = cuts.split[node->id] = {is_rows ? rules::kRowChunk : column_chunk(problem, own, blocks),
                                           dense_axis(source, problem.memory)};
    if (!has_few_chunks || product(node->shape) != 1) continue;
    split.count = rules::kFewChunks;
    split.length = split.length * maximum(ceil_div(own, split.length * split.count), 1);
  }
  if (!cuts.empty()) return cuts;
  // Here only overwriting an input keeps the tile whole.
  if (space.collectives.empty() && !space.overwriting.empty()) return Cuts{};
  if (!uses_result_on_tile(space)) return std::nullopt;
  cuts = materialise_smallest(problem, "it is needed by more elements than one block should take");
  return cuts.empty() ? std::nullopt : std::optional(std::move(cuts));
}

}  // namespace

int count_unknown_runs(const AxisOrder& order) {
  return static_cast<int>(std::ranges::count_if(order.runs, [](const Axes& run) { return !count(run).as_int(); }));
}

bool uses_result_on_tile(const IterationSpace& space) {
  std::unordered_set<const Node*> dependent;
  for (const Node* node : space.nodes) {
    const auto depends = [&](const Node* operand) { return is_collective(operand) || dependent.contains(operand); };
    if (std::ranges::none_of(node->operands, depends)) continue;
    if (nominal_count(node->shape) * 2 >= nominal_count(space.main_domain()->shape)) return true;
    dependent.insert(node);
  }
  return false;
}

bool is_only_materialised(const Problem& problem, const Node* node, const std::unordered_map<const Node*, int>& uses) {
  return uses.at(node) == 1 && std::ranges::any_of(problem.space.writes, [&](const Write& write) {
           return write.value == node && write.partial == nullptr && problem.work.is_temporary(write.parameter);
         });
}

std::optional<Cuts> find_blocked_cuts(const Problem& problem) {
  const AxisOrder order = choose_axis_order(problem);
  if (Cuts cuts = cut_what_widens_tiles(problem, order); !cuts.empty()) return cuts;
  if (Cuts cuts = cut_before_totals(problem, order); !cuts.empty()) return cuts;
  if (count_unknown_runs(order) > 1) {
    Cuts cuts = materialise_smallest(problem, "it is needed along two axes whose sizes may change between calls");
    if (!cuts.empty() || !problem.space.overwriting.empty()) return cuts;
  }
  if (Cuts cuts = find_ordering_cuts(problem, order); !cuts.empty()) return cuts;
  const ScheduleConfig config = blocked_config(problem);
  if (std::optional<Cuts> cuts = share_if_starved(problem, order, config)) return cuts;
  const Scheduled scheduled = apply(config, problem.space, problem.context());
  return scheduled ? std::nullopt : std::optional(materialise_smallest(problem, scheduled.obstacle));
}

}  // namespace frit::heuristics
