#include "compiler/schedule/matmul_layouts.h"

#include <algorithm>
#include <bit>

#include "compiler/schedule/warpgroups.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

constexpr int kMaxAccumulatorWords = 128;

int element_bytes(const MatmulConfig& config, int side) { return dtype_bits(config.operands[side].type) / 8; }
int chunk_elements(const MatmulConfig& config, int side) { return kVectorBytes / element_bytes(config, side); }
int warp_lines(const MatmulConfig& config, int side) { return config.tile[side] / config.warps[side]; }

std::uint32_t warp_bits(const MatmulConfig& config, int side) {
  return bit_field(kWarpSize * (side == 0 ? config.warps[1] : 1), config.warps[side]);
}

// A streamed operand that is dense across its lines gives each lane group 8 neighbouring columns, one for each
// instruction, so that the group can load them as a vector.
bool interleaves(const MatmulConfig& config) { return config.stages == 0 && !config.operands[1].along_k; }

// The elements of K that a streaming lane has in a step, and how many of those are neighbours.
int streamed_count(const MatmulConfig& config) { return config.k_step / config.k_warps / 4; }
int streamed_run(const MatmulConfig& config) {
  return interleaves(config) ? streamed_count(config) : config.operands[1].vector;
}

bool is_power_of_two(int n) { return std::has_single_bit(static_cast<unsigned>(n)); }
bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }

bool keeps_values(const MatmulConfig& config, const Node* matmul, const Target& target) {
  const DType left = config.operands[0].type;
  const DType right = config.operands[1].type;
  if (left == matmul->type || right == matmul->type) return left == right;
  if (matmul->type == i32) {
    return has_warpgroup_types(matmul, false) && left == matmul->operands[0]->type &&
           right == matmul->operands[1]->type && config.operands[0].along_k && config.operands[1].along_k &&
           config.stages != 0 && target.has(Feature::bf16_mma);
  }
  if (matmul->type != f32) return false;
  for (int side = 0; side < 2; ++side) {
    const DType from = matmul->operands[side]->type;
    const DType to = config.operands[side].type;
    if (from != to && (is_fp8(to) || dtype_bits(from) > 8 || from == e8m0)) return false;
    // ldmatrix cannot transpose bytes.
    if (is_fp8(to) && (!config.operands[side].along_k || config.stages == 0)) return false;
  }
  if (is_fp8(left)) return is_fp8(right) && target.has(Feature::fp8_mma);
  return left == right && (left == f16 || (left == bf16 && target.has(Feature::bf16_mma)));
}

bool can_stream(const MatmulConfig& config, const Node* matmul) {
  const int run = streamed_run(config);
  return element_bytes(config, 0) == 2 && matmul->type == f32 && config.tile[0] == kMmaRows && config.warps[1] == 1 &&
         run >= 4 && run <= streamed_count(config) && streamed_count(config) * config.tile[1] / kMmaColumns <= 256 &&
         (config.k_warps == 1 || !config.result_in_registers);
}

bool can_copy(const ScheduleConfig& config, const Node* matmul, int side, const Target& target) {
  const MatmulConfig& own = config.matmul;
  const MatmulConfig::Operand& operand = own.operands[side];
  const int dense = operand.along_k ? own.k_step : own.tile[side];
  const int elements = own.k_step * own.tile[side];
  if (operand.vector > dense || dense / operand.vector > config.threads || elements < config.threads * operand.vector ||
      elements > config.threads * 128)
    return false;
  // Lines past the last repeat it, a vector at a time.
  if (!operand.along_k && !exact_div(line_count(matmul, side), operand.vector)) return false;
  const Node* source = matmul->operands[side];
  return !operand.async || (target.has(Feature::async_copy) && operand.vector == chunk_elements(own, side) &&
                            source->type == operand.type && under_views(source)->op == Op::input);
}

}  // namespace

bool can_scale(const Node* matmul, int terms, bool in_parts) {
  return !is_scaled(matmul) || (in_parts ? stretch_of(matmul) % terms == 0 : stretch_of(matmul) == terms);
}

bool can_multiply(const ScheduleConfig& config, const Node* matmul, const ScheduleContext& context) {
  const MatmulConfig& own = config.matmul;
  const auto numbers = {own.tile[0],  own.tile[1], own.warps[0],           own.warps[1],
                        own.k_warps,  own.k_step,  own.operands[0].vector, own.operands[1].vector,
                        config.unroll};
  if (!std::ranges::all_of(numbers, [](int n) { return is_power_of_two(n) && n <= 4096; }) || own.band < 1 ||
      config.threads != std::int64_t{kWarpSize} * own.warps[0] * own.warps[1] * own.k_warps ||
      !can_scale(matmul, std::max(own.k_step / own.k_warps, 1), context.fast || (own.stages != 0 && !own.warpgroups)))
    return false;
  if (own.warpgroups) return can_multiply_by_warpgroups(config, matmul, context);
  if (own.cluster() > 1 || !keeps_values(own, matmul, context.target)) return false;
  const int accumulator_words = warp_lines(own, 0) * warp_lines(own, 1) / kWarpSize * dtype_bits(matmul->type) / 32;
  if (warp_lines(own, 0) < kMmaRows || warp_lines(own, 1) < 2 * kMmaColumns || accumulator_words > kMaxAccumulatorWords)
    return false;
  if (!own.result_in_registers && (config.vector > own.tile[1] || own.tile[1] / config.vector > config.threads ||
                                   config.threads * config.vector * config.unroll > own.tile[0] * own.tile[1]))
    return false;
  if (own.stages == 0) return can_stream(own, matmul);
  return own.stages >= 2 && own.k_warps == 1 && own.k_step * element_bytes(own, 0) >= kMmaBytes &&
         can_copy(config, matmul, 0, context.target) && can_copy(config, matmul, 1, context.target);
}

std::span<const Stage> matmuls_of(const Schedule& schedule) {
  const auto multiplies = [](const Stage& stage) {
    return stage.kind == Stage::Kind::collective && is_matmul(stage.node);
  };
  return {schedule.stages.begin(), std::ranges::find_if_not(schedule.stages, multiplies)};
}

std::array<Expr, 3> count_product_tiles(const Schedule& schedule) {
  const Stage& first = schedule.stages[0];
  std::array<Expr, 3> counts = {first.layout[0].trips(), first.layout[1].trips(), first.layout[2].trips()};
  for (int side = 0; side < 2; ++side) {
    if (schedule.config.matmul.operands[side].multicast) counts[2 - side] = ceil_div(counts[2 - side], 2);
  }
  if (ragged_axis(first.node) == Ragged::rows) counts[1] = counts[1] + group_sizes(first.node)->shape[0];
  return counts;
}

std::uint32_t k_warp_bits(const MatmulConfig& config) {
  return bit_field(kWarpSize * config.warps[0] * config.warps[1], config.k_warps);
}

// A thread's registers are in the order [row tile][column tile][row half][pair], the last being the fastest.
Layout accumulator_layout(const MatmulConfig& config) {
  const int column_tiles = warp_lines(config, 1) / kMmaColumns;
  Layout layout(2);
  layout[0].add_threads(kGroupBits).add_registers(2, 2).add_registers(warp_lines(config, 0) / kMmaRows, 4);
  if (interleaves(config)) {
    layout[1].add_registers(column_tiles, 3).add_registers(2, 1).add_threads(kQuadBits);
  } else {
    layout[1].add_vector(2).add_threads(kQuadBits).add_registers(column_tiles, 3);
  }
  for (int side = 0; side < 2; ++side) layout[side].add_threads(warp_bits(config, side));
  return layout;
}

std::optional<Layout> traded_layout(Layout layout, int vector) {
  const std::vector<Digit> pairs = LayoutAxis().add_vector(2).add_threads(kQuadBits).digits;
  for (LayoutAxis& axis : layout) {
    if (axis.digits.size() != 3 || !std::equal(pairs.begin(), pairs.end(), axis.digits.begin())) continue;
    const Digit tiles = axis.digits[2];
    if (tiles.axis != HardwareAxis::reg || tiles.extent < vector / 2) break;
    axis.digits = {};
    axis.add_vector(vector).add_threads(kQuadBits).add_registers(tiles.extent / (vector / 2), tiles.stride);
    return layout;
  }
  return std::nullopt;
}

Layout vectorised_tile_layout(const ScheduleConfig& config) {
  const int along = config.matmul.tile[1] / config.vector;
  const int across = config.threads / along;
  Layout layout(2);
  layout[0].add_threads(bit_field(along, across)).add_registers(config.unroll);
  layout[0].add({HardwareAxis::loop, config.matmul.tile[0] / across / config.unroll});
  layout[1].add_vector(config.vector).add_threads(bit_field(1, along));
  return layout;
}

// A sum does not care which elements of K a lane has, if both operands agree. So each takes whole vectors.
Layout streamed_load_layout(const MatmulConfig& config, int side) {
  const int lines = config.tile[side] / 8;
  const int run = streamed_run(config);
  const bool is_across = side == 1 && interleaves(config);
  Layout layout(2);
  is_across ? layout[0].add_vector(lines).add_threads(kGroupBits)
            : layout[0].add_threads(kGroupBits).add_registers(lines, 4);
  layout[1].add_registers(run, 2).add_threads(kQuadBits).add_registers(streamed_count(config) / run, 3);
  layout[1].add_threads(k_warp_bits(config));
  return layout;
}

// An instruction takes two words from each line, with two elements in each. It takes the first operand's words with the
// line changing fastest, and the second's with K.
Layout streamed_fragment_layout(const MatmulConfig& config, int side) {
  Layout layout = streamed_load_layout(config, side);
  for (Digit& digit : layout[0].digits) digit.stride = digit.axis == HardwareAxis::reg ? 2 + 2 * side : digit.stride;
  const int run = streamed_run(config);
  layout[1] = {};
  layout[1].add_vector(2).add_registers(2, 3).add_registers(run / 4, 5).add_threads(kQuadBits);
  layout[1].add_registers(streamed_count(config) / run, 6).add_threads(k_warp_bits(config));
  return layout;
}

Layout copy_layout(const ScheduleConfig& config, int side) {
  const MatmulConfig::Operand& operand = config.matmul.operands[side];
  const int extents[] = {config.matmul.tile[side], config.matmul.k_step};
  const int dense = operand.along_k ? 1 : 0;
  const int along = extents[dense] / operand.vector;
  const int across = config.threads / along;
  Layout layout(2);
  layout[dense].add_vector(operand.vector).add_threads(bit_field(1, along));
  layout[1 - dense].add_threads(bit_field(along, across)).add_registers(extents[1 - dense] / across);
  return layout;
}

Layout shared_tile_layout(const MatmulConfig& config, int side) {
  if (config.operands[side].along_k)
    return swizzled_matrix(config.tile[side], config.k_step, element_bytes(config, side));
  Layout layout = swizzled_matrix(config.k_step, config.tile[side], element_bytes(config, side));
  std::swap(layout[0], layout[1]);
  return layout;
}

std::int64_t stage_bytes(const MatmulConfig& config) {
  return bytes_of(shared_tile_layout(config, 0)) + bytes_of(shared_tile_layout(config, 1));
}

// The four matrices are 16 lines by two chunks of K, in the order in which this side's fragment has its words.
Layout ldmatrix_layout(const MatmulConfig& config, int side) {
  const int dense = config.operands[side].along_k ? 1 : 0;
  Layout layout(2);
  layout[dense].add_vector(chunk_elements(config, side));
  layout[1 - dense].add_threads(kMatrixRowBits);
  layout[0]
      .add_threads(kMatrixBits[side])
      .add_registers(warp_lines(config, side) / 16)
      .add_threads(warp_bits(config, side));
  layout[1].add_threads(kMatrixBits[1 - side]);
  return layout;
}

Layout scalar_fragment_layout(const MatmulConfig& config, int side) {
  Layout layout = {accumulator_layout(config)[side], {}};
  for (Digit& digit : layout[0].digits) digit.stride += digit.axis == HardwareAxis::reg ? 1 : 0;
  layout[1].add_vector(chunk_elements(config, side));
  return layout;
}

}  // namespace frit
