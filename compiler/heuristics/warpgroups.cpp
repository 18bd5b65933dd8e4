#include "compiler/heuristics/warpgroups.h"

#include <algorithm>

#include "compiler/passes/constancy.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/warpgroups.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit::heuristics {
namespace {

using Tile = std::array<int, 2>;

// The first that fills the chip is taken.
constexpr Tile kTiles[] = {{128, 256}, {128, 128}, {64, 256}, {64, 128}, {64, 64}, {64, 32}};
// A result that reductions follow takes its room in shared memory from the ring.
constexpr int kMaxReducedTile = 128 * 128;
constexpr int kRingBytes = 200 * 1024;
constexpr int kBand = 16;
constexpr int kRaggedBand = 4;  // rows of other groups share no weights
// With an odd number of rows of tiles, one block of the last pair is idle.
constexpr int kLeastPairedRows = 1024;
// That a thread can have in flight beside its accumulators.
constexpr int kLoadedWords = 64;
constexpr int kScaledColumns = 64;

class WarpgroupChooser {
 public:
  WarpgroupChooser(const Problem& problem, const Node* matmul, std::optional<Tile> reduced_tile)
      : problem_(problem),
        matmul_(matmul),
        reduced_tile_(reduced_tile),
        matmuls_(static_cast<int>(std::ranges::count_if(problem.space.collectives, is_matmul))) {}

  std::optional<ScheduleConfig> run() {
    config_.k_step = TensorMap::kRowBytes * 8 / dtype_bits(matmul_->operands[0]->type);
    if (!can_scale(matmul_, config_.k_step, problem_.options.fast)) return std::nullopt;
    if (!(read_by_copies(0) || gather_rows()) || !read_by_copies(1) || !problem_.prefer(conditions_[0]) ||
        !problem_.prefer(conditions_[1]) || !choose_tile())
      return std::nullopt;
    const auto [rows, columns] = config_.tile;
    config_.warps = {rows / kMmaRows, 1};
    const int room = kRingBytes - (reduced_tile_ ? matmuls_ * rows * columns * 4 : 0);
    config_.stages = std::min(room / ((rows + columns) * TensorMap::kRowBytes), kMaxRingStages);
    // Blocks that only meet in the L2 cache drift apart, and a ragged product then reads its weights twice. But a
    // pair must keep in step, which costs more than that where rows are gathered.
    config_.operands[1].multicast =
        has_clusters() && !config_.operands[0].async && rows * columns * matmuls_ == kTiles[0][0] * kTiles[0][1] &&
        (ragged_axis(matmul_) == Ragged::rows || problem_.prefer(less_equal(kLeastPairedRows, line_count(matmul_, 0))));
    config_.band = (ragged_axis(matmul_) == Ragged::no ? kBand : kRaggedBand) / config_.cluster();
    const ScheduleConfig config{.kind = ScheduleConfig::Kind::matmul,
                                .threads = kWarpSize * config_.warps[0],
                                .vector = result_vector(),
                                .unroll = count_slices(),
                                .matmul = config_};
    const bool may_not_fit = reduced_tile_ && problem_.specialiser == nullptr;
    return may_not_fit && !apply(config, problem_.space, problem_.context()) ? std::nullopt : std::optional(config);
  }

 private:
  bool has_clusters() const {
    return problem_.target.has(Feature::clusters) && problem_.prefer(less_equal(2, Expr::cluster_limit()));
  }

  bool read_by_copies(int side) {
    const Node* operand = matmul_->operands[side];
    const auto strides = source_strides(operand, problem_.context());
    const auto view = strides ? as_strided(operand, *strides) : std::nullopt;
    if (!view) return false;
    MatmulConfig::Operand& own = config_.operands[side] = {operand->type, view->strides[k_axis(matmul_, side)] == 1};
    const int dense = own.along_k ? k_axis(matmul_, side) : line_axis(matmul_, side);
    const bool may_transpose = dtype_bits(own.type) == 16 && (side == 1 || ragged_axis(matmul_) == Ragged::no);
    if (view->strides[dense] != 1 || (!own.along_k && !may_transpose)) return false;
    const int quantum = kVectorBytes * 8 / dtype_bits(own.type);
    for (int axis = operand->rank() - 1; axis >= 0; --axis) {
      if (axis != dense && !problem_.is_multiple(view->strides[axis], quantum)) return false;
    }
    if (!problem_.is_multiple(view->offset, quantum)) return false;
    // Sizes that have just changed their form give no map until the next round.
    const auto mapped = map_operand(config_, matmul_, side, *strides);
    if (mapped) conditions_[side] = mapped->condition();
    return mapped || problem_.specialiser != nullptr;
  }

  bool gather_rows() {
    const Node* operand = matmul_->operands[0];
    const int vector = kVectorBytes * 8 / dtype_bits(operand->type);
    const std::optional<StridedView> source = gathered_rows(operand, problem_.context());
    const auto is_whole = [&](const Expr& length) { return problem_.is_multiple(length, vector); };
    config_.operands[0] = {operand->type, true, vector, true};
    return source && source->strides.back() == 1 && is_whole(depth_of(matmul_)) && is_whole(source->offset) &&
           std::all_of(source->strides.begin(), source->strides.end() - 1, is_whole);
  }

  // Whether a thread needs only a few of the columns' scales.
  bool has_few_scales() const {
    return !is_scaled(matmul_) || is_constant_over(matmul_->operands[3], line_axis(matmul_, 1), kScaledColumns);
  }

  bool is_possible(const Tile& tile) const {
    if (tile[1] * matmuls_ > (has_few_scales() ? kMaxWarpgroupColumns : kMaxWarpgroupColumns / 2)) return false;
    if (!reduced_tile_) return tile[1] >= (config_.operands[1].along_k ? 0 : kWarpgroupRows) && tile != kTiles[2];
    return tile[0] >= (*reduced_tile_)[0] && tile[1] >= (*reduced_tile_)[1] &&
           tile[0] * tile[1] * matmuls_ <= kMaxReducedTile;
  }

  Expr fills_chip(const Tile& tile) const {
    const Node* sizes = group_sizes(matmul_);
    const Expr groups = sizes != nullptr ? sizes->shape[0] : 1;
    const Expr tiles = count_tiles(matmul_, tile) + (groups - 1) * ceil_div(line_count(matmul_, 1), tile[1]);
    const Expr has_rows = tile[0] == kWarpgroupRows ? 1 : less(groups * kWarpgroupRows, line_count(matmul_, 0));
    return both(both(has_rows, less(tile[1] / 2, line_count(matmul_, 1))),
                less_equal(3 * problem_.target.multiprocessors, 4 * tiles));
  }

  bool choose_tile() {
    std::vector<Tile> tiles;
    std::ranges::copy_if(kTiles, std::back_inserter(tiles), [&](const Tile& tile) { return is_possible(tile); });
    // Each tile is a variant to compile ahead of time, so there only the largest and a small one are.
    if (tiles.size() > 2 && !problem_.shape_env().example(fills_chip(tiles[0])))
      tiles = {tiles[0], tiles.back() == Tile{64, 32} ? tiles.end()[-2] : tiles.back()};
    for (const Tile& tile : tiles) {
      config_.tile = tile;
      // A tile that is wide only for the sake of a reduction must earn that.
      if ((tile == tiles.back() && tile[1] <= kWarpgroupRows) || problem_.prefer(fills_chip(tile))) return true;
    }
    return false;
  }

  int result_vector() const {
    const IterationSpace& space = problem_.space;
    if (!problem_.memory.has_vectors() || space.axes.empty() || matmul_ != space.main) return 1;
    const auto has_bytes = [](const Write& write) { return dtype_bits(write.value->type) == 8; };
    const int vector = std::ranges::any_of(space.writes, has_bytes) ? 16 : 8;
    return problem_.is_multiple(space.axes.back().extent, vector) ? vector : 1;
  }

  int count_slices() const {
    const int elements = config_.tile[1] / 2;
    int bits = 0;
    for (const Node* node : reachable_within_stage(sources_of(problem_.space.writes))) {
      if (node->op != Op::input || node->rank() == 0 || node->shape.back() == 1) continue;
      bits += dtype_bits(node->type) / (nominal_count(node->shape) < nominal_count(matmul_->shape) ? 2 : 1);
    }
    int slices = 1;
    while (slices < 4 && elements * bits / 32 > kLoadedWords * slices) slices *= 2;
    return slices;
  }

  const Problem& problem_;
  const Node* matmul_;
  std::optional<Tile> reduced_tile_;
  int matmuls_;
  MatmulConfig config_{.result_in_registers = true, .warpgroups = true};
  std::array<Expr, 2> conditions_ = {1, 1};
};

}  // namespace

Expr count_tiles(const Node* matmul, const std::array<int, 2>& tile) {
  Shape counts = matmul->shape;
  for (int side = 0; side < 2; ++side)
    counts[matmul->rank() - 2 + side] = ceil_div(line_count(matmul, side), tile[side]);
  return product(counts);
}

// Whether tensor copies can bring an operand may hang on the row count, and a row's bits must not.
std::optional<ScheduleConfig> warpgroup_config(const Problem& problem, const Node* matmul,
                                               std::optional<std::array<int, 2>> reduced_tile) {
  if (!problem.target.has_warpgroups() || problem.options.batch_invariant ||
      !has_warpgroup_types(matmul, problem.options.fast) || ragged_axis(matmul) == Ragged::depth)
    return std::nullopt;
  return WarpgroupChooser(problem, matmul, reduced_tile).run();
}

}  // namespace frit::heuristics
