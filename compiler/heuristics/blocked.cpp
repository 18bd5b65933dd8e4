// Configs for groups with no matmul: pointwise work, transposes, rows and columns.

#include <algorithm>
#include <bit>
#include <numeric>

#include "compiler/fusion/access.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"

namespace frit::heuristics {
namespace {

using Kind = ScheduleConfig::Kind;

int power_of_two_over(std::int64_t n) { return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(n))); }

// The widest vector that the axis's extent and seams are multiples of.
int choose_vector(const Problem& problem, const IterationAxis* axis) {
  if (axis == nullptr || !problem.memory.has_vectors()) return 1;
  std::vector<Expr> lengths = seams_along(problem.space, *axis);
  lengths.push_back(axis->extent);
  int vector = natural_vector(problem.space);
  for (const Expr& length : lengths)
    vector = static_cast<int>(std::gcd<std::int64_t>(vector, length.as_int().value_or(0)));
  return std::ranges::all_of(lengths, [&](const Expr& length) { return problem.is_multiple(length, vector); }) ? vector
                                                                                                               : 1;
}

ScheduleConfig pointwise_config(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  const IterationAxis* written = order.outer.empty() ? nullptr : order.outer.back();
  const IterationAxis* dense = problem.memory.has_vectors() ? find_transposed(space).dense : nullptr;
  if (dense != nullptr &&
      problem.prefer(less_equal(rules::kMinTransposeExtent, minimum(dense->extent, written->extent)))) {
    return {.kind = Kind::transpose,
            .threads = rules::kTransposeThreads,
            .vector = choose_vector(problem, written),
            .source_vector = choose_vector(problem, dense)};
  }
  int vector = choose_vector(problem, written);
  // Contiguous tensors are walked as one line, so vectors may cross the ends of rows.
  if (written != nullptr && problem.memory.kind == MemoryClass::contiguous &&
      only_broadcasts(space, problem.work.graph))
    vector = natural_vector(space);
  const std::int64_t unroll = rules::kBytesInFlight / std::max<std::int64_t>(streamed_bytes(space, vector), 1);
  return {.threads = rules::kBlockThreads,
          .vector = vector,
          .unroll = static_cast<int>(std::clamp<std::int64_t>(unroll, 1, 4))};
}

// The least power of two that holds a row of unknown length; 0 if registers cannot.
std::int64_t choose_capacity(const Problem& problem, const Expr& length, bool has_vectors) {
  if (length.as_int()) return length.offset();
  for (std::int64_t capacity = 64; capacity <= rules::kMaxRowInRegisters / (has_vectors ? 1 : 2); capacity *= 2) {
    if ((has_vectors || capacity != 128) && problem.prefer(less_equal(length, capacity))) return capacity;
  }
  return 0;
}

int threads_per_row(std::int64_t capacity, int vector, bool sorts) {
  if (capacity == 0 || capacity > rules::kMaxRowInRegisters) return rules::kMaxRowThreads;
  const int length = power_of_two_over(capacity);
  // A whole warp can find a maximum in one instruction, and sorting costs more than linear in what a thread holds.
  if (sorts && length >= 64) return std::clamp(length / 16, kWarpSize, rules::kMaxRowThreads);
  // 7168 elements are 7 vectors for each of 128 threads, and 3.5 for each of 256.
  const bool fills_half =
      length >= 4096 && capacity % (length / 32 * vector) != 0 && capacity % (length / 64 * vector) == 0;
  const int threads = fills_half ? length / 64 : length <= 256 ? std::max(8, length / 8) : std::max(32, length / 32);
  return std::clamp(length / vector, 1, threads);
}

bool sums_row(const IterationSpace& space) {
  return std::ranges::any_of(space.collectives, [&](const Node* node) {
    return node->op == Op::reduce && node->operands[0]->shape == space.main_domain()->shape;
  });
}

ScheduleConfig rows_config(const Problem& problem, const AxisOrder& order, bool sorts) {
  const IterationSpace& space = problem.space;
  const bool dense_inside = !order.inner.empty() && order.inner.back() == order.densest;
  int vector = choose_vector(problem, dense_inside ? order.inner.back() : nullptr);
  const Expr length = problem.shape_env().simplify(count(order.inner));
  const bool is_streamed = !sorts && problem.shape_env().has_token_count(length);
  const std::int64_t capacity = is_streamed ? 0 : choose_capacity(problem, length, vector > 1);
  // Every top-k needs a bound on its row, whether or not the main domain has that axis.
  for (const Node* node : space.collectives) {
    if (node->op == Op::reduce) continue;
    const auto has_it = [&](const IterationAxis* axis) {
      const std::optional<Place> place = axis->place(node, true);
      return place && place->axis == node->axes[0];
    };
    if (std::ranges::none_of(order.inner, has_it))
      choose_capacity(problem, node->operands[0]->shape[node->axes[0]], false);
  }
  int threads = threads_per_row(capacity, vector, sorts);
  // Each partial sum takes a register for each element.
  const bool has_partial =
      std::ranges::any_of(space.writes, [](const Write& write) { return write.partial != nullptr; });
  while (has_partial && threads < rules::kPartialThreads && threads * rules::kMaxPartialElements < capacity)
    threads *= 2;
  if (capacity > 0 && capacity < INT32_MAX / 2) {
    const int padded = power_of_two_over(capacity);
    vector = std::clamp(padded / threads, 1, vector);
    // Padding costs a sort more than a narrower load does. A sum must keep the order that an unknown length gives it.
    if (sorts && !sums_row(space) && order.inner.size() == 1 && capacity % threads == 0)
      vector = static_cast<int>(std::gcd<std::int64_t>(vector, capacity / threads));
    // With too few rows to fill the chip, each is spread over more threads.
    const int most = std::min(padded / vector, rules::kMaxRowThreads);
    if (most > threads && vector > 1 && !sorts && !has_partial && !problem.options.batch_invariant &&
        !problem.prefer(less_equal(problem.target.multiprocessors, count(order.outer))))
      threads = most;
  }
  return {.kind = Kind::rows,
          .threads = std::max(threads, has_partial ? rules::kPartialThreads : rules::kBlockThreads),
          .vector = vector,
          .tile_threads = threads,
          .serial = !order.serial.empty(),
          // With one block on a multiprocessor, nothing else hides a wait.
          .early_loads = has_partial};
}

ScheduleConfig columns_config(const Problem& problem, const AxisOrder& order) {
  const int vector = choose_vector(problem, order.outer.back());
  if (problem.prefer(less_equal(count(order.inner), rules::kShortColumn)))
    return {.kind = Kind::columns, .threads = rules::kBlockThreads, .vector = vector};
  return {.kind = Kind::columns,
          .threads = rules::kColumnThreads,
          .vector = vector,
          .tile_threads = rules::kColumnThreads / rules::kColumnLanes,
          .lanes_across = rules::kColumnLanes};
}

}  // namespace

AxisOrder choose_axis_order(const Problem& problem) {
  AxisOrder order = order_axes(problem.space, true);
  const auto may_be_long = [&](const IterationAxis* axis) { return problem.shape_env().has_token_count(axis->extent); };
  return std::ranges::any_of(order.serial, may_be_long) ? order_axes(problem.space, false) : order;
}

ScheduleConfig blocked_config(const Problem& problem) {
  const AxisOrder order = choose_axis_order(problem);
  const std::vector<const Node*>& collectives = problem.space.collectives;
  if (order.inner.empty() && collectives.empty()) return pointwise_config(problem, order);
  const bool sorts = std::ranges::any_of(collectives, [](const Node* node) { return node->op != Op::reduce; });
  return !order.inner.empty() && order.densest->outer && !sorts ? columns_config(problem, order)
                                                                : rows_config(problem, order, sorts);
}

ScheduleConfig with_row_cache_if_it_fits(const Problem& problem, ScheduleConfig config) {
  if (config.kind != Kind::rows || config.serial) return config;
  const Scheduled plain = apply(config, problem.space, problem.context());
  const std::optional<RowCache> cache = plain ? find_row_cache(plain.schedules[0], problem.space) : std::nullopt;
  config.cache_row = cache && !problem.shape_env().has_token_count(cache->trips) &&
                     problem.prefer(row_cache_fits(*cache, problem.target));
  return config;
}

}  // namespace frit::heuristics
