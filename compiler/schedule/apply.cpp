// From a config to the layout of a group's main domain. stages.cpp derives the other layouts from that.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compiler/fusion/access.h"
#include "compiler/schedule/chains.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/stages.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using Kind = ScheduleConfig::Kind;
using enum HardwareAxis;

Scheduled unsuited() { return {.obstacle = "the config does not suit the group"}; }

bool is_power_of_two(int n, int most) { return n <= most && std::has_single_bit(static_cast<unsigned>(n)); }

bool is_well_formed(const ScheduleConfig& config) {
  return config.threads >= kWarpSize && is_power_of_two(config.threads, 1 << kMaxThreadBits) &&
         is_power_of_two(config.vector, 32) && is_power_of_two(config.source_vector, 32) &&
         is_power_of_two(config.tile, 1024) && is_power_of_two(config.tile_across, 1024) &&
         is_power_of_two(config.lanes_across, config.threads) &&
         is_power_of_two(config.tile_threads, 1 << kMaxThreadBits) && config.unroll >= 1 && config.unroll <= 64 &&
         is_power_of_two(config.cluster, kMaxClusterBlocks) && (config.cluster == 1 || config.kind == Kind::rows) &&
         config.max_unrolled >= 1 && is_power_of_two(config.run, 32) &&
         is_power_of_two(std::max(config.dense_lanes, 1), kWarpSize);
}

Scheduled described(Scheduled result, const std::string& description) {
  if (result) result.schedules[0].description = description;
  return result;
}

class Applier {
 public:
  Applier(const ScheduleConfig& config, const IterationSpace& space, const ScheduleContext& context)
      : config_(config), space_(space), context_(context), order_(order_axes(space, context.memory, config.serial)) {}

  Scheduled run() const {
    const bool is_pointwise = order_.inner.empty() && space_.collectives.empty();
    if (!is_well_formed(config_) || space_.multiplies() != (config_.kind == Kind::matmul)) return unsuited();
    if (!space_.multiplies() && (config_.matmul.warpgroups || config_.matmul.cluster() > 1)) return unsuited();
    switch (config_.kind) {
      case Kind::pointwise: return is_pointwise ? pointwise() : unsuited();
      case Kind::transpose: return is_pointwise ? transpose() : unsuited();
      case Kind::rows: return rows();
      case Kind::columns: return columns();
      case Kind::matmul: return matmul();
      case Kind::chain: break;
    }
    return unsuited();
  }

 private:
  Scheduled build(const MainLayouts& layouts) const { return build_stages(config_, layouts, space_, context_); }
  std::uint32_t all_threads() const { return config_.threads - 1; }

  Scheduled pointwise() const {
    AxisTemplate all = axis_over(order_.outer, block);
    AxisTemplate tail = all;
    all.axis.add_vector(config_.vector).add_threads(all_threads()).add_registers(config_.unroll);
    tail.axis.add_threads(all_threads());
    tail.axis.begin = all.axis.end = config_.vector * floor_div(all.axis.end, config_.vector);
    Scheduled result = described(build({{all}}), fmt::format("pointwise, vectors of {}", config_.vector));
    if (result && tail.axis.begin != tail.axis.end)
      result.schedules.push_back(described(build({{tail}}), "the elements after the last vector").schedules[0]);
    return result;
  }

  // A tile is loaded along the axis on which the sources are dense, and stored along the other.
  Scheduled transpose() const {
    const Transposed found = find_transposed(space_, context_.memory);
    const std::array tile = {config_.tile, config_.tile_across};
    const std::array vectors = {config_.source_vector, config_.vector};
    for (int side : {0, 1}) {
      if (found.views.empty() || vectors[side] > tile[side] || config_.threads > tile[0] * tile[1] / vectors[side])
        return unsuited();
    }
    const auto dense_along = [&](int side) {
      LayoutTemplate layout = {axis_over(found.dense, block), axis_over(found.written, block)};
      const int along = std::min(tile[side] / vectors[side], config_.threads);
      const int across = config_.threads / along;
      layout[side]
          .axis.add_vector(vectors[side])
          .add_threads(bit_field(1, along))
          .add_registers(tile[side] / vectors[side] / along);
      // A thread loads neighbouring lines, so that it can store a vector of each of their columns.
      const int lines = side == 0 ? std::min(tile[1] / across, config_.vector > 1 ? kWordsInVector : 1) : 1;
      layout[1 - side]
          .axis.add_registers(lines)
          .add_threads(bit_field(along, across))
          .add_registers(tile[1 - side] / across / lines);
      return layout;
    };
    return described(build({dense_along(1), all_threads(), found.views, dense_along(0)}),
                     fmt::format("transposes {} x {} tiles in shared memory", tile[0], tile[1]));
  }

  // The tiles get the threads that the inner axes do not use.
  MainLayouts with_inner(int outer_vector, int inner_vector, std::uint32_t bits) const {
    const bool is_dense_apart = config_.kind == Kind::columns && config_.dense_lanes > 0 && order_.outer.size() > 1;
    MainLayouts layouts{{axis_over({order_.outer.begin(), order_.outer.end() - (is_dense_apart ? 1 : 0)}, block)}};
    LayoutTemplate& main = layouts.main;
    if (is_dense_apart) main.push_back(axis_over({order_.outer.back()}, block));
    for (const IterationAxis* axis : order_.serial) main.push_back(axis_over({axis}, loop));
    const std::size_t first = main.size();
    for (const Axes& run : order_.runs) {
      LayoutAxis& axis = main.emplace_back(axis_over(run, loop)).axis;
      axis.capacity = capacity_of(axis.end);
      if (context_.shape_env.known(less(axis.capacity / 2, axis.end)) == true) axis.least = axis.capacity / 2;
    }
    if (main.size() > first) main.back().axis.add_vector(inner_vector);
    layouts.tile_bits = distribute(std::span(main).subspan(first), bits, outer_vector * config_.unroll, config_);
    const std::uint32_t free_bits = all_threads() & ~layouts.tile_bits;
    const std::uint32_t dense_bits = is_dense_apart ? free_bits & (config_.dense_lanes - 1) : 0;
    main[is_dense_apart ? 1 : 0].axis.add_vector(outer_vector).add_threads(dense_bits);
    main[0].axis.add_threads(free_bits & ~dense_bits).add_registers(config_.unroll);
    return layouts;
  }

  // What is known is often a bound on the whole tile, and not on its one unknown extent.
  std::int64_t capacity_of(const Expr& extent) const {
    const std::optional<Expr> others = exact_div(count(order_.inner), extent);
    const std::int64_t fixed = extent.as_int() || !others ? 0 : others->as_int().value_or(0);
    const std::int64_t of_tile = fixed > 0 ? known_capacity(count(order_.inner), context_.shape_env) / fixed : 0;
    return of_tile > 0 ? of_tile : known_capacity(extent, context_.shape_env);
  }

  // A row's elements then lie in other threads from row to row, which only reductions of the whole row can bear.
  bool peel(LayoutTemplate& main) const {
    LayoutAxis& row = main.back().axis;
    row.peel = config_.vector * kSectorBytes / kVectorBytes;
    row.capacity = 0;
    return main.size() == 2 && !exact_div(row.end, config_.vector) && row.is_loop() && config_.unroll == 1 &&
           1 << std::popcount(row.thread_bits()) >= row.peel && space_.only_reduces();
  }

  // The blocks take turns along the row, a vector for each thread at a time.
  bool share_row(MainLayouts& layouts) const {
    LayoutAxis& row = layouts.main.back().axis;
    const auto last_thread = std::ranges::find_if(row.digits.rbegin(), row.digits.rend(),
                                                  [](const Digit& digit) { return digit.axis != reg; });
    row.digits.insert(last_thread.base(), {cluster, config_.cluster});
    row.capacity = row.least = 0;
    return layouts.main.size() == 2 && row.is_loop() && row.thread_bits() == all_threads() && config_.unroll == 1 &&
           context_.shape_env.known(less_equal(config_.cluster, Expr::cluster_limit())) == true;
  }

  Scheduled with_row_cache(Scheduled result) const {
    if (!result || !config_.cache_row) return result;
    Schedule& schedule = result.schedules[0];
    schedule.row_cache = find_row_cache(schedule, space_, context_.target);
    if (!schedule.row_cache || context_.shape_env.known(schedule.row_cache->fits()) != true) return unsuited();
    schedule.dynamic_shared_bytes = schedule.row_cache->most_bytes;
    return result;
  }

  Scheduled rows() const {
    if (config_.tile_threads > config_.threads) return unsuited();
    MainLayouts layouts = with_inner(1, config_.vector, config_.tile_threads - 1);
    if ((config_.cluster > 1 && !share_row(layouts)) || (config_.peel && !peel(layouts.main))) return unsuited();
    const Scheduled result = with_row_cache(build(layouts));
    const auto inner = std::span(layouts.main).last(order_.runs.size());
    const bool loops = std::ranges::any_of(inner, [](const AxisTemplate& each) { return each.axis.is_loop(); });
    return described(
        result,
        fmt::format("rows {}, {}{} threads a row, vectors of {}{}{}",
                    !loops              ? "in registers"
                    : config_.cache_row ? "in shared memory"
                                        : "streamed",
                    config_.cluster > 1 ? fmt::format("a cluster of {} blocks of ", config_.cluster) : "",
                    layouts.tile_bits + 1, config_.vector, config_.peel ? " between the row's ends" : "",
                    result && result.schedules[0].turns ? ", and a partial sum of the rows for each block" : ""));
  }

  Scheduled columns() const {
    if (config_.lanes_across * config_.tile_threads > config_.threads ||
        (config_.dense_lanes > 0 && space_.has_partial_write()))
      return unsuited();
    const MainLayouts layouts =
        with_inner(config_.vector, config_.run, bit_field(config_.lanes_across, config_.tile_threads));
    return described(
        with_row_cache(build(layouts)),
        fmt::format("columns{}, {} threads a column, vectors of {}", config_.cache_row ? " in shared memory" : "",
                    1 << std::popcount(layouts.tile_bits), config_.vector));
  }

  Scheduled matmul() const {
    const MatmulConfig& matmul = config_.matmul;
    MainLayouts layouts{.tile_bits = all_threads()};
    for (const Node* node : space_.collectives) {
      // Of the other collective ops, only reductions can leave out the warps that copy.
      if (matmul.warpgroups && !is_matmul(node) && node->op != Op::reduce) return unsuited();
      if (!is_matmul(node)) continue;
      const auto is_bound = [&](const Node* operand) { return space_.bound.contains(operand); };
      const auto agrees = [&](const IterationAxis& axis) { return axis.place(node) == axis.place(space_.main); };
      if (std::ranges::any_of(node->operands, is_bound) || node->shape != space_.main->shape ||
          group_sizes(node) != group_sizes(space_.main) ||
          (matmul.warpgroups && is_scaled(node) != is_scaled(space_.main)) ||
          !std::ranges::all_of(space_.axes, agrees) || !can_multiply(config_, node, context_))
        return unsuited();
    }
    const Layout accumulators = accumulator_layout(matmul);
    const auto own = over_matrix_axes(accumulators);
    const auto main = over_matrix_axes(matmul.result_in_registers ? accumulators : vectorised_tile_layout(config_));
    // A ragged product's tiles start at any row.
    if (!own || !main || (ragged_axis(space_.main) == Ragged::rows && (*own)[1].axis.span() != matmul.tile[0]))
      return {.obstacle = "what uses it needs more than a tile of the product"};
    layouts.main = *main;
    layouts.other_layout = *own;
    Scheduled result = described(build(layouts), describe_product());
    if (!result) return result;
    Expr clusters = product(count_product_tiles(result.schedules[0]));
    if (matmul.warpgroups) clusters = minimum(clusters, ceil_div(Expr::multiprocessors(), matmul.cluster()));
    result.schedules[0].blocks = clusters * matmul.cluster();
    return result;
  }

  std::string describe_product() const {
    const MatmulConfig& matmul = config_.matmul;
    const Node* node = space_.main;
    const DType type = matmul.operands[0].type;
    std::string text =
        fmt::format("{}matrix product in {} {} tensor cores{}, {} x {} tiles, ", group_sizes(node) ? "ragged " : "",
                    matmul.warpgroups && type == f32 ? "TF32" : dtype_name(type),
                    type == node->type && !matmul.warpgroups ? "without" : "on", matmul.warpgroups ? " by wgmma" : "",
                    matmul.tile[0], matmul.tile[1]);
    text += matmul.stages == 0 ? "weights streamed once" : fmt::format("{} stages of {}", matmul.stages, matmul.k_step);
    if (matmul.cluster() > 1) text += " that pairs of blocks share";
    if (is_scaled(node)) text += fmt::format(", a scale for each {} terms", stretch_of(node));
    return text + (matmul.result_in_registers ? ", result in registers" : "");
  }

  // Shares the digits of a tile's rows and columns out among the iteration axes that lie on each. The inner axes must
  // be the fastest, and must fit in the tile. The outer axes of the result are the batch, the rows and the columns.
  std::optional<LayoutTemplate> over_matrix_axes(const Layout& tile) const {
    std::array<Axes, 3> on;
    for (const IterationAxis& axis : space_.axes)
      on[std::max(0, axis.place(space_.main)->axis + 3 - space_.main->rank())].push_back(&axis);
    LayoutTemplate outer, inner;
    for (int side = 0; side < 3; ++side) {
      LayoutAxis left = side == 0 ? LayoutAxis{} : tile[side - 1];
      const std::size_t first = inner.size();
      for (Axes& axes = on[side]; !axes.empty() && !axes.back()->outer; axes.pop_back()) {
        AxisTemplate next = axis_over({axes.back()}, loop);
        const Expr& extent = axes.back()->extent;
        // Only the slowest may be padded, or a tile's lines would not be neighbours.
        const std::int64_t span = axes.size() == 1 ? left.span() : extent.as_int().value_or(0);
        const bool fits = span > 0 && context_.shape_env.known(less_equal(extent, span)) == true;
        const std::optional<std::vector<Digit>> digits = fits ? take_digits(left, span) : std::nullopt;
        if (!digits || side == 0) return std::nullopt;
        next.axis.digits = *digits;
        next.axis.capacity = span;
        if (next.axis.count(loop) > 1) return std::nullopt;
        inner.insert(inner.begin() + static_cast<std::ptrdiff_t>(first), std::move(next));
      }
      if (!std::ranges::all_of(on[side], &IterationAxis::outer)) return std::nullopt;
      outer.push_back(axis_over(on[side], block));
      outer.back().axis.digits = left.digits;
    }
    outer.insert(outer.end(), inner.begin(), inner.end());
    return outer;
  }

  const ScheduleConfig& config_;
  const IterationSpace& space_;
  const ScheduleContext& context_;
  AxisOrder order_;
};

}  // namespace

Scheduled apply(const ScheduleConfig& config, const IterationSpace& space, const ScheduleContext& context) {
  if (space.chain) return apply_to_chain(config, space.chain, context);
  return Applier(config, space, context).run();
}

}  // namespace frit
