// What a loop over a long row or column can gain: shared memory to wait in, and a cluster of blocks to share it.

#include "compiler/fusion/access.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"

namespace frit::heuristics {
namespace {

using Kind = ScheduleConfig::Kind;

std::optional<RowCache> row_cache_of(const Problem& problem, const ScheduleConfig& config) {
  const Scheduled plain = apply(config, problem.space, problem.context());
  return plain ? find_row_cache(plain.schedules[0], problem.space, problem.target) : std::nullopt;
}

// If so many blocks with a cache fit a multiprocessor together.
std::optional<ScheduleConfig> with_row_cache(const Problem& problem, ScheduleConfig config, int blocks) {
  const std::optional<RowCache> cache = row_cache_of(problem, config);
  config.cache_row = true;
  return cache && problem.prefer(cache->fits(blocks)) ? std::optional(config) : std::nullopt;
}

// Longer columns fit if a block takes fewer of them, down to a sector's worth. It takes two such blocks, or one of
// twice the size, to have enough loads in flight.
ScheduleConfig for_columns(const Problem& problem, const ScheduleConfig& config) {
  ScheduleConfig narrow = config;
  for (;; narrow.lanes_across /= 2, narrow.tile_threads *= 2) {
    if (const std::optional<ScheduleConfig> cached = with_row_cache(problem, narrow, 2)) return *cached;
    if (narrow.lanes_across * narrow.vector * kVectorBytes <= kSectorBytes * natural_vector(problem.space)) break;
  }
  narrow.threads *= 2;
  narrow.tile_threads *= 2;
  return with_row_cache(problem, narrow, 1).value_or(config);
}

// One turn of the loop should do, so that a block waits for memory only once.
ScheduleConfig for_few_rows(const Problem& problem, ScheduleConfig spread, const Expr& length) {
  // Any other op keeps several words for each element, and so cannot take a longer turn.
  spread.loads_first |= problem.space.only_reduces();
  for (const int elements : problem.space.only_reduces() ? rules::kClusterLoopElements : std::span<const int>()) {
    if (!problem.prefer(less_equal(length, elements * spread.threads * spread.cluster))) continue;
    spread.loop_elements = elements;
    break;
  }
  return with_row_cache(problem, spread, 1).value_or(spread);
}

// The smallest cluster whose blocks hold the row between them, so that it is read once.
std::optional<ScheduleConfig> cached_in_cluster(const Problem& problem, const ScheduleConfig& config) {
  std::optional<ScheduleConfig> spread =
      row_cache_of(problem, config) ? spread_over_cluster(problem, config) : std::nullopt;
  if (!spread) return spread;
  // With several blocks on a multiprocessor, some load while the others wait at a barrier.
  constexpr struct {
    int cluster, threads, blocks;
  } kSteps[] = {{kMaxClusterBlocks / 2, rules::kLongRowThreads, 6},
                {kMaxClusterBlocks, rules::kLongRowThreads, 4},
                {kMaxClusterBlocks, rules::kMaxRowThreads, 2}};
  ScheduleConfig small = *spread;
  small.loop_elements /= 2;
  for (const auto& [cluster, threads, blocks] : kSteps) {
    small.cluster = cluster;
    small.threads = small.tile_threads = threads;
    if (const std::optional<ScheduleConfig> cached = with_row_cache(problem, small, blocks)) return cached;
  }
  spread->loads_first = true;
  return with_row_cache(problem, *spread, 1);
}

}  // namespace

bool has_few_rows(const Problem& problem, const AxisOrder& order) {
  return !problem.options.batch_invariant &&
         !problem.prefer(less_equal(problem.target.multiprocessors, count(order.outer)));
}

std::optional<ScheduleConfig> spread_over_cluster(const Problem& problem, ScheduleConfig config) {
  if (!problem.target.has(Feature::clusters) || config.tile_threads < rules::kMaxRowThreads ||
      is_shared_in_chunks(problem) || !problem.prefer(less_equal(kMaxClusterBlocks, Expr::cluster_limit())))
    return std::nullopt;
  config.cluster = kMaxClusterBlocks;
  config.max_unrolled = 1;
  return apply(config, problem.space, problem.context()) ? std::optional(config) : std::nullopt;
}

ScheduleConfig adapted_to_long_rows(const Problem& problem, const ScheduleConfig& config) {
  if (config.kind == Kind::columns) return for_columns(problem, config);
  if (config.kind != Kind::rows || config.serial) return config;
  const AxisOrder order = choose_axis_order(problem);
  const Expr length = count(order.inner);
  if (problem.target.has(Feature::clusters) && config.tile_threads == rules::kMaxRowThreads &&
      !problem.prefer(less_equal(length, rules::kMaxRowInRegisters)) &&
      (problem.space.only_reduces() ? has_few_rows : has_few_rows_to_share)(problem, order)) {
    if (const std::optional<ScheduleConfig> spread = spread_over_cluster(problem, config))
      return for_few_rows(problem, *spread, length);
  }
  const bool has_clusters = problem.target.has(Feature::clusters) && config.tile_threads == rules::kMaxRowThreads;
  if (const auto cached = has_clusters ? with_row_cache(problem, config, 2) : std::nullopt) return *cached;
  if (const std::optional<ScheduleConfig> cached = cached_in_cluster(problem, config)) return *cached;
  if (const std::optional<ScheduleConfig> cached = with_row_cache(problem, config, 1)) return *cached;
  // Slightly shorter turns may pad the row less.
  ScheduleConfig finer = config;
  finer.loop_elements -= finer.loop_elements / 8;
  return with_row_cache(problem, finer, 1).value_or(config);
}

}  // namespace frit::heuristics
