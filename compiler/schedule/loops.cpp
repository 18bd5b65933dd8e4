// How stages that loop over one row avoid loading it again: they share a loop, or else a cache.

#include <algorithm>

#include "compiler/fusion/access.h"
#include "compiler/passes/running_sums.h"
#include "compiler/schedule/stages.h"

namespace frit {
namespace {

// The results of a loop's reductions all stay in registers.
constexpr int kMaxResultsInLoop = 32;
// The driver keeps this much shared memory for each block.
constexpr int kSystemSharedBytes = 1024;
// A cache leaves at least this much for the other schedules of its kernel.
constexpr std::int64_t kSharedBesideRowCache = 3072;

bool reduces(const Stage& stage) { return stage.kind == Stage::Kind::collective && stage.node->op == Op::reduce; }

bool has_node(std::span<const Stage> stages, const Node* node) {
  return std::ranges::any_of(stages, [&](const Stage& stage) { return reduces(stage) && stage.node == node; });
}

bool needs_any(std::span<const Node* const> values, std::span<const Stage> stages) {
  return std::ranges::any_of(reachable_within_stage(values), [&](const Node* node) { return has_node(stages, node); });
}

bool can_run_beside(const Stage& stage, std::span<const Stage> loop) {
  const std::optional<RunningSum> sum = reduces(stage) ? find_running_sum(stage.node) : std::nullopt;
  return sum && has_node(loop, sum->first) &&
         !needs_any(std::array{sum->x, sum->mask != nullptr ? sum->mask : sum->x}, loop);
}

}  // namespace

void join_loops(std::span<Stage> stages) {
  int results = 0;
  for (std::size_t first = 0, next = 0; next < stages.size(); ++next) {
    Stage& stage = stages[next];
    const std::span<const Stage> loop = stages.subspan(first, next - first);
    results += elements_per_thread(stage.result);
    if (!loop.empty() && reduces(loop[0]) && has_loop(stage.layout) && stage.layout == loop[0].layout &&
        loop[0].scans.empty() && stage.scans.empty() && results <= kMaxResultsInLoop &&
        (reduces(stage) || (stage.kind == Stage::Kind::store && !stage.overwrites))) {
      const bool is_independent = !needs_any(reduces(stage) ? stage.node->operands : sources_of(stage.writes), loop);
      stage.is_running = !is_independent && can_run_beside(stage, loop);
      stage.joins_loop = is_independent || stage.is_running;
    }
    if (!stage.joins_loop) std::tie(first, results) = std::pair(next, elements_per_thread(stage.result));
  }
}

std::optional<RowCache> find_row_cache(const Schedule& schedule, const IterationSpace& space, const Target& target) {
  const LayoutAxis* row = nullptr;
  int loops = 0;
  int elements = 0;
  for (const Stage& stage : schedule.stages) {
    if (stage.scratch) return std::nullopt;
    for (const LayoutAxis& axis : stage.layout) {
      if (!axis.is_loop() || axis.id < 0 || stage.joins_loop) continue;
      if (row != nullptr && row->id != axis.id) return std::nullopt;
      row = &axis;
      elements = std::max(elements, elements_per_thread(stage.layout));
      ++loops;
    }
  }
  if (loops < 2 || schedule.turns) return std::nullopt;
  const int vector = schedule.config.vector;
  const std::int64_t bytes =
      std::int64_t{schedule.config.threads} * (elements / vector) * streamed_bytes(space, vector);
  if (bytes == 0) return std::nullopt;
  return RowCache{bytes, row->trips(),
                  target.shared_bytes - std::max(kSharedBesideRowCache, schedule.static_shared_bytes)};
}

Expr RowCache::fits(int blocks) const {
  const std::int64_t beside = (blocks - 1) * (kSharedBesideRowCache + kSystemSharedBytes);
  return less_equal(trips, (most_bytes - beside) / blocks / bytes_per_trip);
}

}  // namespace frit
