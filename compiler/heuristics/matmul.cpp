// Configs for groups with a matmul, and where to cut those.

#include <algorithm>
#include <numeric>

#include "compiler/fusion/access.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/heuristics/warpgroups.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/warpgroups.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit::heuristics {
namespace {

// For the reductions that follow a product.
constexpr int kSharedBesideStages = 3 * 1024;

const Expr& rows_of(const Node* matmul) { return line_count(matmul, 0); }

bool has_reductions(const IterationSpace& space) { return !std::ranges::all_of(space.collectives, is_matmul); }

// The narrowest type, fp8 aside, that the target multiplies and that changes no value of either operand.
DType multiplied_type(const Node* matmul, const Target& target) {
  return matmul->type == f32 ? half_type(matmul, target.has(Feature::bf16_mma)).value_or(f32) : matmul->type;
}

}  // namespace

OperandCost cost_of_operand(const Node* operand) {
  OperandCost cost;
  double largest = 0;
  for (const Node* node : reachable_within_stage({&operand, 1})) {
    cost.has_collective |= is_collective(node);
    // What is much smaller than the operand, such as an index that picks it, costs next to nothing.
    const bool is_large = nominal_count(node->shape) * 16 >= nominal_count(under_views(operand)->shape);
    cost.maps +=
        is_map(node->op) && node->op != Op::cast && node->op != Op::bitcast && node->rank() > 0 && is_large ? 1 : 0;
    if (node->op != Op::input) continue;
    ++cost.inputs;
    if (nominal_count(node->shape) > largest)
      std::tie(largest, cost.bits) = std::pair(nominal_count(node->shape), dtype_bits(node->type));
  }
  // Several may be packed in one.
  const double share = largest / nominal_count(under_views(operand)->shape);
  if (cost.maps > 0 && share < 1) cost.bits = std::max(4, static_cast<int>(cost.bits * share));
  return cost;
}

void cut_off_collectives(const Node* operand, const IterationSpace& space, Cuts& cuts) {
  // If only the indices of a gather need a collective op, the tensor that they pick from stays where it is.
  const Node* source = under_views(operand);
  const bool picks = is_gather(source) && !space.bound.contains(source->operands[0]);
  for (const Node* node : picks ? std::span(source->operands).subspan(1) : std::span(&source, 1)) {
    if (space.bound.contains(node)) cuts.materialised[under_views(node)->id] = "a matrix product needs all of it";
  }
}

namespace {

class MatmulChooser {
 public:
  MatmulChooser(const Problem& problem, const Node* matmul)
      : problem_(problem),
        target_(problem.target),
        matmul_(matmul),
        costs_{cost_of_operand(matmul->operands[0]), cost_of_operand(matmul->operands[1])},
        matmuls_(static_cast<int>(std::ranges::count_if(problem.space.collectives, is_matmul))),
        few_rows_(problem.prefer(less_equal(rows_of(matmul), rules::kFewRows))) {}

  ScheduleConfig run() {
    // Steps that are all whole need no bounds checks.
    if (problem_.memory.has_vectors()) problem_.is_multiple(depth_of(matmul_), rules::kWholeKStep);
    config_.result_in_registers = has_reductions(problem_.space);
    if (config_.result_in_registers) tile_for_reduction();
    // A few rows leave wgmma all but idle, but streaming would have to widen bytes.
    if (!few_rows_ || dtype_bits(matmul_->operands[1]->type) == 8) {
      const auto reduced_tile = config_.result_in_registers ? std::optional(config_.tile) : std::nullopt;
      if (const auto config = warpgroup_config(problem_, matmul_, reduced_tile)) return *config;
    }
    for (int side = 0; side < 2; ++side) config_.operands[side] = read_as(side, multiplied_type(matmul_, target_));
    if (!can_stream() || !stream()) {
      keep_bytes();
      if (!config_.result_in_registers) tile();
      pipeline();
    }
    const int threads = kWarpSize * config_.warps[0] * config_.warps[1] * config_.k_warps;
    const int per_thread = config_.tile[0] * config_.tile[1] / threads;
    const int vector = config_.result_in_registers ? 1 : result_vector(per_thread);
    return {.kind = ScheduleConfig::Kind::matmul,
            .threads = threads,
            .vector = vector,
            .unroll = std::min(per_thread / vector, 2),
            .matmul = config_};
  }

 private:
  MatmulConfig::Operand read_as(int side, DType type) const {
    const Node* operand = matmul_->operands[side];
    const int across = line_axis(matmul_, side);
    const int dense = dense_axis(operand, problem_.memory);
    MatmulConfig::Operand result{type, dense != across};
    const int vector = kVectorBytes * 8 / dtype_bits(type);
    if (!problem_.memory.has_vectors() || (dense != across && dense != k_axis(matmul_, side)) ||
        !problem_.is_multiple(operand->shape[dense], vector))
      return result;
    result.vector = vector;
    result.async = operand->type == type && under_views(operand)->op == Op::input && target_.has(Feature::async_copy);
    return result;
  }

  bool can_stream() const {
    const auto& [rows, weights] = config_.operands;
    return few_rows_ && !problem_.options.batch_invariant && !config_.result_in_registers &&
           rows.type != matmul_->type && rows.along_k && rows.vector > 1 && weights.vector > 1;
  }

  // Each warp takes a part of K, and no warp waits for another until the end. False if it does not suit the scales.
  bool stream() {
    auto& [rows, weights] = config_.operands;
    const bool is_narrow = costs_[1].bits <= 8 && costs_[0].bits <= 16;
    const int in_load = costs_[1].bits <= 4 ? 32 : 16;
    const int vector =
        is_narrow && weights.along_k && problem_.is_multiple(depth_of(matmul_), in_load) ? in_load : weights.vector;
    // A thread has 128 bytes of weights in flight, and four threads share a column.
    const int per_thread = weights.along_k ? 2 * vector : is_narrow ? 16 : 8;
    if (!can_scale(matmul_, 4 * per_thread, problem_.options.fast)) return false;
    rows.async = weights.async = false;
    rows.vector = weights.vector = vector;
    config_.tile = {rules::kFewRows, weights.along_k ? 32 : 64};
    config_.warps = {1, 1};
    const bool has_room = target_.shared_bytes > 64 * 1024 && matmuls_ == 1;
    config_.k_warps = weights.along_k ? 8 : has_room ? 16 : 4;
    config_.k_step = config_.k_warps * 4 * per_thread;
    return true;
  }

  // Where the instructions take 8-bit operands as they are.
  void keep_bytes() {
    for (int side = 0; side < 2; ++side) {
      if (dtype_bits(matmul_->operands[side]->type) != 8 || !config_.operands[side].along_k ||
          config_.operands[side].vector == 1)
        return;
    }
    if (!has_warpgroup_types(matmul_, true) || !can_scale(matmul_, kMmaBytes, true) ||
        !target_.has(matmul_->type == i32 ? Feature::bf16_mma : Feature::fp8_mma) ||
        !problem_.is_multiple(depth_of(matmul_), 16))
      return;
    for (int side = 0; side < 2; ++side) config_.operands[side] = read_as(side, matmul_->operands[side]->type);
  }

  int bits() const { return dtype_bits(config_.operands[0].type); }
  bool has_vectors() const { return config_.operands[0].vector > 1 && config_.operands[1].vector > 1; }

  // What waits in registers for each element of K.
  int held_bits() const {
    int total = 0;
    for (int side = 0; side < 2; ++side) total += config_.operands[side].async ? 0 : std::max(8, costs_[side].bits);
    return total;
  }

  void tile() {
    config_.tile = {few_rows_ ? rules::kFewRows : 64, 64};
    config_.warps = few_rows_ ? std::array{1, 4} : std::array{2, 2};
    config_.band = few_rows_ ? 1 : rules::kBand;
    // The results of all the matmuls must fit in shared memory and in registers.
    const bool is_cramped = bits() >= 32 || is_scaled(matmul_) ||
                            (bits() == 8 && matmul_->type == f32 && target_.has(Feature::short_fp8_sums)) ||
                            !target_.has(Feature::async_copy);
    const int halvings = (is_cramped ? 1 : 0) + (matmuls_ > 1 ? 1 : 0);
    const std::array<int, 2> large = {128, 128 >> halvings};
    if (!few_rows_ && has_vectors() && held_bits() <= 32 && bits() < 64 && halvings < 2 &&
        problem_.prefer(both(less(64, minimum(matmul_->shape.back(), rows_of(matmul_))),
                             less_equal(target_.multiprocessors, count_tiles(matmul_, large))))) {
      config_.tile = large;
    }
  }

  // The tile must cover the inner axes. Where none does, apply() refuses the config and the matmul is cut off.
  void tile_for_reduction() {
    std::array<Expr, 2> inner = {1, 1};
    for (const IterationAxis& axis : problem_.space.axes) {
      const int side = axis.place(problem_.space.main)->axis + 2 - problem_.space.main->rank();
      if (!axis.outer && side >= 0) inner[side] = inner[side] * axis.extent;
    }
    const int rows = inner[0].as_int().value_or(0) > 64 ? 128 : few_rows_ && inner[0] == 1 ? rules::kFewRows : 64;
    int columns = 64;
    while (columns < 256 && inner[0].as_int() && !problem_.prefer(less_equal(inner[1], columns))) columns *= 2;
    if (columns == 256) problem_.prefer(less_equal(inner[1], columns));
    config_.tile = {rows, columns};
    // A row that stays in one warp is reduced by shuffles alone.
    config_.warps = rows == rules::kFewRows ? std::array{1, 4}
                    : columns == 64         ? std::array{4, 1}
                                            : std::array{rows / 32, columns / 64};
  }

  void pipeline() {
    auto& operands = config_.operands;
    // Chips with about 100 KiB of shared memory need shallower steps to run two blocks at once.
    const bool is_deep =
        few_rows_ || (target_.has(Feature::large_shared) && has_vectors() && bits() < 32 && held_bits() <= 16);
    config_.k_step = (is_deep ? 128 : 64) * 8 / bits();
    while (!can_scale(matmul_, config_.k_step, true)) config_.k_step /= 2;
    config_.stages = !operands[0].async && !operands[1].async ? 2 : config_.tile[0] == 128 ? 3 : 4;
    while (config_.stages > 2 && config_.stages * stage_bytes(config_) > target_.shared_bytes - kSharedBesideStages)
      --config_.stages;
    // Bytes that are widened on their way still come 16 at a time, if every thread has that many.
    for (int side = 0; side < 2; ++side) {
      if (operands[side].vector == 8 && operands[side].along_k && costs_[side].bits <= 8 && is_deep && !few_rows_ &&
          exact_div(depth_of(matmul_), 16))
        operands[side].vector = 16;
      // A step that scales keep short may not have a vector for each thread.
      const int each = config_.k_step * config_.tile[side] / (kWarpSize * config_.warps[0] * config_.warps[1]);
      if (operands[side].vector > each) operands[side] = {operands[side].type, operands[side].along_k, each};
    }
  }

  int result_vector(int per_thread) const {
    const IterationSpace& space = problem_.space;
    if (!problem_.memory.has_vectors() || space.axes.empty() || matmul_ != space.main) return 1;
    int vector = std::min(per_thread, 8);
    for (const Write& write : space.writes) vector = std::min(vector, kVectorBytes * 8 / dtype_bits(write.value->type));
    const Expr& fastest = space.axes.back().extent;
    vector = static_cast<int>(std::gcd<std::int64_t>(vector, fastest.as_int().value_or(0)));
    return problem_.is_multiple(fastest, vector) ? vector : 1;
  }

  const Problem& problem_;
  const Target& target_;
  const Node* matmul_;
  std::array<OperandCost, 2> costs_;
  int matmuls_;
  bool few_rows_;
  MatmulConfig config_;
};

// Materialises the reductions that scale a matmul's result, which are far smaller than that result. If the result is
// itself reduced, the matmul is the likelier cut, and they stay.
Cuts cut_side_collectives(const Problem& problem) {
  const IterationSpace& space = problem.space;
  std::unordered_set<const Node*> after_matmul;
  for (const Node* node : space.nodes) {
    const auto is_after = [&](const Node* operand) { return after_matmul.contains(operand); };
    if (is_matmul(node) || std::ranges::any_of(node->operands, is_after)) after_matmul.insert(node);
    if (is_collective(node) && !is_matmul(node) && after_matmul.contains(node)) return {};
  }
  Cuts cuts;
  for (const Node* user : space.nodes) {
    if (!after_matmul.contains(user)) continue;
    for (const Node* operand : user->operands) {
      if (after_matmul.contains(operand) || !space.bound.contains(operand)) continue;
      for (const Node* node : reachable_within_stage({&operand, 1})) {
        if (is_collective(node)) cuts.materialised[node->id] = "a matrix product's tiles share it";
      }
    }
  }
  return cuts;
}

// The matmul; or its one user, if that only narrows it, which takes fewer bytes to pass on.
const Node* narrowest_form(const Problem& problem, const Node* matmul,
                           const std::unordered_map<const Node*, int>& uses) {
  const auto narrows = [&](const Node* node) {
    return node->op == Op::cast && node->operands[0] == matmul && dtype_bits(node->type) < dtype_bits(matmul->type);
  };
  const auto cast = std::ranges::find_if(problem.space.nodes, narrows);
  const bool serves = uses.at(matmul) == 1 && cast != problem.space.nodes.end() && (*cast)->type != e2m1;
  return serves && !is_only_materialised(problem, *cast, uses) ? *cast : matmul;
}

// Materialises the first matmul, and as many more as leave kMaxFusedMatmuls in the group.
Cuts cut_matmuls(const Problem& problem, std::string_view reason) {
  const std::unordered_map<const Node*, int> uses = problem.space.count_uses();
  std::vector<const Node*> matmuls;
  for (const Node* node : problem.space.collectives) {
    if (is_matmul(node) && !is_only_materialised(problem, node, uses)) matmuls.push_back(node);
  }
  Cuts cuts;
  for (int i = 0; i < std::ssize(matmuls) && (i == 0 || i + rules::kMaxFusedMatmuls < std::ssize(matmuls)); ++i)
    cuts.materialised[narrowest_form(problem, matmuls[i], uses)->id] = reason;
  return cuts;
}

// A wider tile means fewer blocks, or less reuse of each operand, which only a short K makes up for.
bool is_worth_reducing_in_tile(const Problem& problem, const MatmulConfig& config) {
  const Node* matmul = problem.space.main;
  const auto is_no_larger = [&](const Node* node) {
    return nominal_count(node->shape) <= nominal_count(matmul->shape);
  };
  if (!std::ranges::all_of(problem.space.bound, is_no_larger)) return false;
  if (config.warpgroups || config.tile == std::array{64, 64}) return true;
  return problem.prefer(less_equal(depth_of(matmul), rules::kMaxKOfWidenedTile)) &&
         (config.tile[1] == 64 ||
          problem.prefer(less_equal(problem.target.multiprocessors, count_tiles(matmul, config.tile))));
}

}  // namespace

ScheduleConfig matmul_config(const Problem& problem, const Node* matmul) {
  return MatmulChooser(problem, matmul).run();
}

// Splitting K changes the order of a row's sum with the row count, which batch invariance forbids.
bool should_split_k(const Problem& problem, const Node* matmul, const MatmulConfig& config) {
  if (group_sizes(matmul) != nullptr || (is_scaled(matmul) && rules::kKChunk % stretch_of(matmul) != 0)) return false;
  return !problem.options.batch_invariant && problem.prefer(less(2 * rules::kKChunk, depth_of(matmul))) &&
         problem.prefer(less_equal(2 * count_tiles(matmul, config.tile), problem.target.multiprocessors));
}

std::optional<Cuts> find_matmul_cuts(const Problem& problem) {
  const IterationSpace& space = problem.space;
  std::vector<const Node*> matmuls = space.collectives;
  std::erase_if(matmuls, std::not_fn(is_matmul));
  Cuts cuts;
  for (const Node* matmul : matmuls) {
    for (const Node* operand : matmul->operands) {
      if (cost_of_operand(operand).has_collective) cut_off_collectives(operand, space, cuts);
    }
  }
  if (cuts.empty()) cuts = cut_side_collectives(problem);
  if (!cuts.empty()) return cuts;

  const ScheduleConfig config = matmul_config(problem, space.main);
  if (has_reductions(space) ? !is_worth_reducing_in_tile(problem, config.matmul) : !space.is_one_pass())
    return cut_matmuls(problem, "what uses it needs more than a tile of the product");
  bool are_alike = std::ssize(matmuls) <= rules::kMaxFusedMatmuls;
  for (const Node* matmul : matmuls) {
    const MatmulConfig own = matmul_config(problem, matmul).matmul;
    are_alike &= own == config.matmul;
    for (int side = 0; side < 2; ++side) {
      const OperandCost cost = cost_of_operand(matmul->operands[side]);
      const bool is_used_once = own.stages == 0 && side == 1 && cost.maps <= rules::kMaxStreamedMaps;
      if ((cost.maps > 0 || cost.inputs > 2) && !is_used_once)
        cuts.materialised[under_views(matmul->operands[side])->id] =
            "each tile of a matrix product would work it out again";
    }
    if (cuts.empty() && should_split_k(problem, matmul, own)) cuts.split[matmul->id] = {rules::kKChunk};
  }
  if (!cuts.empty()) return cuts;
  if (!are_alike) return cut_matmuls(problem, "its tiles do not fit on the chip with those of another product");
  const Scheduled scheduled = apply(config, space, problem.context());
  return scheduled ? std::nullopt : std::optional(cut_matmuls(problem, scheduled.obstacle));
}

}  // namespace frit::heuristics
