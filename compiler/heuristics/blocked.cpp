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

// Whether vectors may run on past the end of the axis, and start anywhere on it.
bool is_one_line(const Problem& problem, const IterationAxis& axis) {
  return problem.memory.kind == MemoryClass::contiguous && !has_broadcast_along(problem.space, axis);
}

// The widest vector that the fastest axis's extent and seams are multiples of. If that axis is continued in memory by
// the one before it, as an image's width is by its height, their product will do. The slowest axis is never asked
// about.
int choose_vector(const Problem& problem, const Axes& axes, int most = INT32_MAX) {
  if (axes.empty() || !problem.memory.has_vectors()) return 1;
  std::vector<Expr> lengths = seams_along(problem.space, *axes.back());
  const bool has_seams = !lengths.empty();
  lengths.push_back(axes.back()->extent);
  const int widest = std::min(natural_vector(problem.space), most);
  int vector = widest;
  for (const Expr& length : lengths)
    vector = static_cast<int>(std::gcd<std::int64_t>(vector, length.as_int().value_or(0)));
  // Neighbouring windows overlap or leave gaps, so a thread that took several would load no wider. It can still load
  // its own in pairs.
  if (const std::vector<Expr> rows = stepped_rows_along(problem.space, *axes.back()); !rows.empty()) {
    for (const Expr& row : rows) problem.is_multiple(row, 2);
    return 1;
  }
  // Narrower vectors are worth their variants only where the axis is a window.
  for (const int least = has_seams && axes.back()->extent.as_int() ? 2 : vector; vector >= least; vector /= 2) {
    if (std::ranges::all_of(lengths, [&](const Expr& length) { return problem.is_multiple(length, vector); }))
      return vector;
  }
  if (axes.size() < 2 || has_seams || !is_one_line(problem, *axes.back())) return 1;
  const Node* domain = problem.space.main_domain();
  const auto is_with_last = [&](const IterationAxis* axis) {
    return axis->place(domain)->axis == axes.back()->place(domain)->axis;
  };
  // A reshape has cut one axis of the domain into these.
  if (std::ranges::all_of(axes, is_with_last)) return problem.is_multiple(count(axes), widest) ? widest : 1;
  const IterationAxis* before = axes.end()[-2];
  if (before == &problem.space.axes[0] || before->place(domain)->axis + 1 != axes.back()->place(domain)->axis) return 1;
  int own = widest / 2;
  while (own > 1 && !problem.is_multiple(axes.back()->extent, own)) own /= 2;
  for (vector = widest; own > 1 && vector > own && !problem.is_multiple(before->extent, vector / own);) vector /= 2;
  return own > 1 && vector >= 4 ? vector : 1;
}

// Nothing if the written lines are so short that a warp's lanes read whole sectors anyway.
std::optional<ScheduleConfig> transpose_config(const Problem& problem, const Transposed& found) {
  if (found.views.empty() || !problem.prefer(less_equal(rules::kMinTransposeExtent, count(found.written))))
    return std::nullopt;
  ScheduleConfig config{
      .kind = Kind::transpose, .threads = rules::kTransposeThreads, .vector = choose_vector(problem, found.written)};
  // An image's rows continue each other, so together they are long enough.
  const Expr dense = count({found.dense.end() - (found.dense.size() > 2 ? 2 : 1), found.dense.end()});
  if (problem.prefer(less(rules::kMinTransposeExtent, dense))) {
    config.source_vector = choose_vector(problem, found.dense);
    // Memory is slow to take short stretches of many lines, and slower at stores than at loads.
    if (problem.prefer(less(config.tile_across + config.tile_across / 2, count(found.written)))) {
      config.tile_across *= 2;
      if (!apply(config, problem.space, problem.context())) config.tile_across /= 2;
    }
    config.threads = config.tile_across * rules::kTransposeThreadsPerLine;
    // A thread needs four lines to store vectors to shared memory.
    const int lines = config.vector > 1 ? kWordsInVector : 1;
    config.threads = std::min(config.threads, config.tile * config.tile_across / config.source_vector / lines);
  } else {
    config.tile = problem.prefer(less_equal(dense, rules::kThinTile)) ? rules::kThinTile : rules::kMinTransposeExtent;
    config.tile_across = rules::kTransposeThreads * rules::kMaxScalarLoads / config.tile;
    config.vector = std::min(config.vector, rules::kThinTile);
  }
  config.loads_first = config.source_vector == 1 || config.vector == 1;
  return config;
}

// All loads come before the first store, so a thread with many writes has registers for few elements of each.
int most_pointwise_elements(const IterationSpace& space) {
  return std::max(1, rules::kMaxPointwiseElements / static_cast<int>(space.writes.size()));
}

ScheduleConfig pointwise_config(const Problem& problem, const AxisOrder& order) {
  const IterationSpace& space = problem.space;
  const Transposed found = find_transposed(space, problem.memory);
  if (const std::optional<ScheduleConfig> config = transpose_config(problem, found)) return *config;
  // Where a tensor is read across its dense axis, neighbouring lanes should at least be near each other.
  int vector = found.views.empty() ? choose_vector(problem, order.outer) : 1;
  // Contiguous tensors are walked as one line, so vectors may cross the ends of rows.
  const bool has_odd_rows = vector == 1;
  if (has_odd_rows && !order.outer.empty() && is_one_line(problem, *order.outer.back()) &&
      only_broadcasts(space, problem.work.graph))
    vector = natural_vector(space);
  while (vector > most_pointwise_elements(space)) vector /= 2;
  return {.threads = rules::kBlockThreads, .vector = vector, .loads_first = has_odd_rows};
}

// The least power of two that holds a row of unknown length; 0 if registers should not.
std::int64_t choose_capacity(const Problem& problem, const Expr& length, std::int64_t least, std::int64_t most) {
  if (length.as_int()) return length.offset();
  // A sort is slow to compile, and a scalar may set a new length in every call, so these have few classes.
  const bool is_sort = least == rules::kMinSortedRow;
  const bool is_coarse =
      is_sort ? problem.has_leading_size(length) : std::ranges::count(leaves(length), Fn::scalar, &Expr::fn) > 0;
  if (is_coarse) least = is_sort ? rules::kMaxSortedRow / 64 : rules::kMaxScalarRow;
  for (std::int64_t capacity = least; capacity <= most; capacity *= is_coarse ? 8 : 2) {
    // In a very short row of scalars, padding costs instructions that there is no time for.
    if (least < 8 && capacity >= 16 && capacity <= 64 && problem.prefer(less_equal(length, capacity / 4 * 3)))
      return capacity / 4 * 3;
    if (problem.prefer(less_equal(length, capacity))) return capacity;
  }
  return 0;
}

// A lane's neighbours in a short row share its sectors, so it can take a few elements before the L1 cache is the limit.
// That many make up for what each lane does once for the row.
int threads_per_scalar_row(const Problem& problem, const AxisOrder& order, const Expr& length, std::int64_t capacity) {
  if (capacity == 0 || capacity > rules::kMaxScalarRow) {
    if (has_few_rows(problem, order)) return rules::kMaxRowThreads;
    for (const auto& [longest, threads] : rules::kScalarLoopThreads) {
      if (problem.prefer(less_equal(length, longest))) return threads;
    }
    return rules::kMaxRowThreads;
  }
  const bool is_window =
      capacity <= 16 && !order.inner.empty() && order.inner.back()->extent.as_int().value_or(16) <= 4;
  const int padded = power_of_two_over(capacity);
  const int each = capacity < padded ? std::clamp(natural_vector(problem.space), 4, 8) : 4;
  return is_window ? 1 : std::max(1, padded <= 64 ? padded / each : std::max(16, padded / rules::kMaxScalarLoads));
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
  return std::clamp(length / vector, 1, std::min(threads, rules::kLongRowThreads));
}

bool sums_row(const IterationSpace& space) {
  return std::ranges::any_of(space.collectives, [&](const Node* node) {
    return node->op == Op::reduce && node->operands[0]->shape == space.main_domain()->shape;
  });
}

// Where a row starts decides which threads add which of its elements, and so the last bits of its sum. A broadcast
// along the row could not be aligned too.
bool can_peel(const Problem& problem, const AxisOrder& order, std::int64_t capacity) {
  const Node* domain = problem.space.main_domain();
  const auto is_before_row = [&](const IterationAxis* axis) {
    return axis->place(domain)->axis < order.inner[0]->place(domain)->axis;
  };
  return (capacity == 0 || capacity > rules::kMaxScalarRow) && order.runs.size() == 1 && order.serial.empty() &&
         !problem.options.batch_invariant && is_one_line(problem, *order.inner.back()) &&
         seams_along(problem.space, *order.inner.back()).empty() && std::ranges::all_of(order.outer, is_before_row);
}

ScheduleConfig peeled_config(const Problem& problem, const Expr& length, int scalar_threads) {
  const bool is_long =
      scalar_threads == rules::kMaxRowThreads || !problem.prefer(less_equal(length, rules::kMaxRowInRegisters));
  const int threads = is_long ? rules::kMaxRowThreads : std::max(scalar_threads / 2, kWarpSize);
  return {.kind = Kind::rows,
          .threads = std::max(threads, rules::kBlockThreads),
          .vector = std::min(natural_vector(problem.space), kWarpSize / 2),
          .tile_threads = threads,
          .max_unrolled = 1,
          .loop_elements = is_long ? 32 : 16,
          .peel = true};
}

ScheduleConfig rows_config(const Problem& problem, const AxisOrder& order, bool sorts) {
  const IterationSpace& space = problem.space;
  const bool dense_inside = !order.inner.empty() && order.inner.back() == order.densest;
  int vector = dense_inside ? choose_vector(problem, order.runs.back()) : 1;
  const Expr length = problem.shape_env().simplify(count(order.inner));
  const bool has_partial = space.has_partial_write();
  // Narrow elements, one at a time, cost more instructions than their bytes leave time for.
  if (vector == 1 && dense_inside && !sorts && order.inner.size() == 1 && natural_vector(space) > rules::kHalfVector &&
      !problem.has_leading_size(length) && problem.prefer(less(rules::kHalfVectorRows[0], length)) &&
      problem.prefer(less_equal(length, rules::kHalfVectorRows[1])))
    vector = choose_vector(problem, order.inner, rules::kHalfVector);
  const int longest = vector > 1 || has_partial ? rules::kMaxRowInRegisters
                      : sorts                   ? rules::kMaxSortedRow
                                                : rules::kMaxScalarRow;
  const std::int64_t capacity = choose_capacity(
      problem, length, sorts ? rules::kMinSortedRow : std::min(4 * vector, rules::kMinSortedRow / 2), longest);
  // Every top-k needs a bound on its row, whether or not the main domain has that axis.
  for (const Node* node : space.collectives) {
    if (node->op == Op::reduce) continue;
    const auto has_it = [&](const IterationAxis* axis) {
      const std::optional<Place> place = axis->place(node, true);
      return place && place->axis == node->axes[0];
    };
    if (std::ranges::none_of(order.inner, has_it))
      choose_capacity(problem, node->operands[0]->shape[node->axes[0]], rules::kMinSortedRow, rules::kMaxSortedRow);
  }
  const bool is_narrow = !sorts && dense_inside && (vector == 1 || (capacity <= 16 && vector < natural_vector(space)));
  int threads =
      is_narrow ? threads_per_scalar_row(problem, order, length, capacity) : threads_per_row(capacity, vector, sorts);
  if (is_narrow && !has_partial && can_peel(problem, order, capacity)) {
    const ScheduleConfig peeled = peeled_config(problem, length, threads);
    if (apply(peeled, space, problem.context())) return peeled;
  }
  // Each partial sum takes a register for each element.
  while (has_partial && threads < rules::kPartialThreads && threads * rules::kMaxPartialElements < capacity)
    threads *= 2;
  const bool reload = has_partial && threads * rules::kMaxPartialElements < capacity;
  bool early_loads = false;
  if (capacity > 0 && capacity < INT32_MAX / 2) {
    const int padded = power_of_two_over(capacity);
    vector = std::clamp(padded / threads, 1, vector);
    // Padding costs a sort more than a narrower load does. A sum must keep the order that an unknown length gives it.
    if (sorts && !sums_row(space) && order.inner.size() == 1 && capacity % threads == 0)
      vector = static_cast<int>(std::gcd<std::int64_t>(vector, capacity / threads));
    const int most = std::min(padded / vector, std::clamp(padded / 32, rules::kLongRowThreads, rules::kMaxRowThreads));
    const bool may_spread = vector > 1 && !sorts && !has_partial && capacity <= rules::kMaxRowInRegisters;
    if (may_spread && most > threads && has_few_rows(problem, order))
      std::tie(threads, early_loads) = std::pair(most, true);
    // Few such blocks fit a multiprocessor, so little else hides a wait.
    early_loads |= may_spread && threads >= rules::kLongRowThreads;
  }
  return {.kind = Kind::rows,
          .threads = std::max(threads, has_partial ? rules::kPartialThreads : rules::kBlockThreads),
          .vector = vector,
          .loads_first = is_narrow || has_partial,
          .tile_threads = threads,
          .max_unrolled = is_narrow && !has_partial ? 2 * rules::kMaxScalarLoads : 64,
          .loop_elements = is_narrow && threads < rules::kMaxRowThreads ? rules::kMaxScalarLoads : 32,
          .serial = !order.serial.empty(),
          .reload = reload,
          // With one block on a multiprocessor, nothing else hides a wait.
          .early_loads = (early_loads || has_partial || (sorts && threads <= kWarpSize)) && !reload};
}

ScheduleConfig columns_config(const Problem& problem, const AxisOrder& order) {
  ScheduleConfig config{.kind = Kind::columns,
                        .threads = rules::kBlockThreads,
                        .vector = choose_vector(problem, order.outer),
                        .loads_first = true};
  config.max_unrolled = config.loop_elements = config.vector == 1 ? rules::kMaxScalarLoads : config.loop_elements;
  const Expr length = count(order.inner);
  if (problem.prefer(less_equal(length, rules::kShortColumn))) {
    // A window, whose elements may each come from another view, has no loop.
    const std::int64_t held = length.as_int().value_or(0) * config.vector;
    if (held > 0 && held <= rules::kMaxWindowElements) config.max_unrolled = rules::kMaxWindowElements;
    if (held == 0 && config.vector == 1) config.max_unrolled = config.loop_elements = rules::kTinyColumn;
    // With this bound known, an image's colours need no loop either.
    problem.prefer(less_equal(length, rules::kTinyColumn));
    // The result is dense along another axis, as when a channels-last image is pooled.
    if (config.vector > 1 && std::ranges::max(order.outer) != order.outer.back())
      config.dense_lanes = rules::kDenseLanes;
    return config;
  }
  config.threads = rules::kColumnThreads;
  // With few columns, lanes side by side would be idle, so they go down the column instead.
  const Axes beside(order.outer.end() - (order.outer.size() > 2 ? 2 : 1), order.outer.end());
  if (problem.prefer(less_equal(count(beside), std::max(rules::kFewColumns, 4 * config.vector)))) {
    config.lanes_across = config.vector == 1 ? 4 : 2;
  } else {
    config.lanes_across = config.vector == 1 ? kWarpSize : rules::kColumnLanes;
  }
  // Memory gives longer stretches of a row faster, and threads then spend less on combining their results.
  const int wider = 4 * config.lanes_across;
  const int enough = rules::kColumnBlocksPerMultiprocessor * problem.target.multiprocessors * wider * config.vector;
  if (problem.options.batch_invariant ? problem.prefer(less_equal(length, rules::kMiddlingColumn))
                                      : problem.prefer(less_equal(enough, count(order.outer))))
    config.lanes_across = wider;
  config.tile_threads = config.threads / config.lanes_across;
  return config;
}

}  // namespace

AxisOrder choose_axis_order(const Problem& problem) {
  AxisOrder order = order_axes(problem.space, problem.memory, true);
  const bool is_few = order.serial.empty() || problem.prefer(less_equal(count(order.serial), rules::kMaxSerial));
  return is_few ? order : order_axes(problem.space, problem.memory, false);
}

ScheduleConfig blocked_config(const Problem& problem) {
  const AxisOrder order = choose_axis_order(problem);
  const std::vector<const Node*>& collectives = problem.space.collectives;
  if (order.inner.empty() && collectives.empty()) return pointwise_config(problem, order);
  const bool sorts = std::ranges::any_of(collectives, sorts_row);
  const bool is_columns = !order.inner.empty() && order.densest->outer && !sorts;
  return adapted_to_ordering(problem, is_columns ? columns_config(problem, order) : rows_config(problem, order, sorts));
}

// A thread that takes more vectors, or more tiles, has more loads in flight.
std::vector<ScheduleConfig> blocked_candidates(const Problem& problem) {
  std::vector candidates = {blocked_config(problem)};
  const ScheduleConfig base = candidates[0];
  const bool is_spread = base.early_loads && !base.loads_first;
  const bool sorts = std::ranges::any_of(problem.space.collectives, sorts_row);
  const bool is_shared_column = base.kind == Kind::columns && (base.tile_threads > 1 || base.run > 1);
  if (base.kind == Kind::transpose || base.serial || base.peel || is_spread || is_shared_column || sorts ||
      depends_on_data(problem))
    return candidates;
  const Scheduled scheduled = apply(base, problem.space, problem.context());
  int held = 1;
  for (const Stage& stage : scheduled ? scheduled.schedules[0].stages : std::span<const Stage>()) {
    if (stage.layout[0].parts.empty() || (base.kind == Kind::rows && has_loop(stage.layout))) return candidates;
    held = std::max(held, elements_per_thread(stage.layout));
  }
  const int most = std::min(rules::kMaxUnrolledElements, most_pointwise_elements(problem.space));
  for (int unroll = 2; unroll * held <= most && unroll <= rules::kMaxScalarLoads; unroll *= 2) {
    ScheduleConfig& next = candidates.emplace_back(base);
    next.unroll = unroll;
    next.max_unrolled *= unroll;
    next.loop_elements *= unroll;
  }
  return candidates;
}

}  // namespace frit::heuristics
