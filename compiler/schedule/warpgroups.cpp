#include "compiler/schedule/warpgroups.h"

#include <algorithm>

#include "compiler/passes/constancy.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

// A coordinate has 32 bits and a sign, and a box may reach past the end.
constexpr std::int64_t kMaxMappedSize = (std::int64_t{1} << 31) - 1024;
constexpr std::int64_t kMaxMappedStride = std::int64_t{1} << 40;
constexpr int kLeastColumns = 32;

bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }

bool can_gather(const MatmulConfig::Operand& operand, const Node* matmul, const ScheduleContext& context) {
  const std::optional<StridedView> source = gathered_rows(matmul->operands[0], context);
  const auto is_whole = [&](const Expr& length) { return exact_div(length, operand.vector).has_value(); };
  return source && operand.along_k && !operand.multicast && operand.vector * byte_count(operand.type) == kVectorBytes &&
         source->strides.back() == 1 && is_whole(source->offset) && is_whole(depth_of(matmul)) &&
         std::all_of(source->strides.begin(), source->strides.end() - 1, is_whole);
}

bool can_copy(const MatmulConfig& config, const Node* matmul, int side, const ScheduleContext& context) {
  const MatmulConfig::Operand& operand = config.operands[side];
  if (operand.type != matmul->operands[side]->type) return false;
  if (operand.async) return side == 0 && can_gather(operand, matmul, context);
  // wgmma transposes only 16-bit types, and a box must start on a multiple of 16 bytes.
  const bool starts_anywhere = side == 0 && ragged_axis(matmul) == Ragged::rows;
  if (!operand.along_k && (dtype_bits(operand.type) != 16 || config.tile[side] < kWarpgroupRows || starts_anywhere))
    return false;
  const auto strides = source_strides(matmul->operands[side], context);
  const auto mapped = strides ? map_operand(config, matmul, side, *strides) : std::nullopt;
  return mapped && context.shape_env.known(mapped->condition()) == true;
}

bool can_form_cluster(const MatmulConfig& config, const ScheduleContext& context) {
  return !(config.operands[0].multicast && config.operands[1].multicast) &&
         context.shape_env.known(less_equal(config.cluster(), Expr::cluster_limit())) == true;
}

}  // namespace

std::optional<std::vector<Expr>> source_strides(const Node* operand, const ScheduleContext& context) {
  const Node* input = under_views(operand);
  if (input->op != Op::input || context.homes.contains(input->parameter)) return std::nullopt;
  if (input->parameter >= std::ssize(context.memory.buffers)) return dense_strides(input->shape);
  const Buffer& buffer = context.memory.buffers[input->parameter];
  if (buffer.alignment < kVectorBytes) return std::nullopt;
  std::vector<Expr> strides = buffer.strides;
  for (Expr& stride : strides) stride = context.shape_env.simplify(stride);
  return strides;
}

std::optional<StridedView> as_strided(const Node* view, std::vector<Expr> input_strides) {
  if (view->op == Op::input) return StridedView{0, std::move(input_strides)};
  const Shape& from = view->operands[0]->shape;
  const std::optional<StridedView> source = as_strided(view->operands[0], std::move(input_strides));
  if (!source) return std::nullopt;
  StridedView result{source->offset, std::vector<Expr>(view->rank())};
  for (std::size_t axis = 0; axis < view->subscripts.size(); ++axis) {
    const Subscript& subscript = view->subscripts[axis];
    result.offset = result.offset + subscript.start * source->strides[axis];
    if (subscript.axis >= 0) result.strides[subscript.axis] = subscript.step * source->strides[axis];
  }
  if (view->op == Op::view) return result;
  for (const AxisGroup& group : reshape_groups(from, view->shape)) {
    if (group.first.empty()) return std::nullopt;
    for (std::size_t i = 1; i < group.first.size(); ++i) {
      const int axis = group.first[i];
      if (source->strides[group.first[i - 1]] != source->strides[axis] * from[axis]) return std::nullopt;
    }
    Expr stride = source->strides[group.first.back()];
    for (auto axis = group.second.rbegin(); axis != group.second.rend(); ++axis)
      stride = (result.strides[*axis] = stride) * view->shape[*axis];
  }
  return result;
}

Expr MappedOperand::condition() const {
  Expr holds = 1;
  for (const TensorMap::Axis& axis : map.axes) {
    holds = both(holds, less(axis.size, kMaxMappedSize));
    holds = both(holds, both(less(0, axis.stride), less(axis.stride, kMaxMappedStride)));
  }
  return holds;
}

std::optional<MappedOperand> map_operand(const MatmulConfig& config, const Node* matmul, int side,
                                         std::vector<Expr> input_strides) {
  const MatmulConfig::Operand& own = config.operands[side];
  std::array axes = {k_axis(matmul, side), line_axis(matmul, side)};
  if (!own.along_k) std::swap(axes[0], axes[1]);
  const int rows = (own.along_k ? config.tile[side] : config.k_step) / (own.multicast ? 2 : 1);
  return map_matrices(matmul->operands[side], axes, rows, std::move(input_strides));
}

std::optional<MappedOperand> map_matrices(const Node* operand, std::array<int, 2> axes, int rows,
                                          std::vector<Expr> input_strides) {
  const std::optional<StridedView> view = as_strided(operand, std::move(input_strides));
  const int bytes = dtype_bits(operand->type) / 8;
  MappedOperand result{.axes = {axes[0], axes[1]}};
  if (!view || view->strides[axes[0]] != 1 || !exact_div(view->offset * bytes, kVectorBytes)) return std::nullopt;
  result.map.address = view->offset * bytes;
  for (int axis = operand->rank() - 3; axis >= 0; --axis) {
    if (view->strides[axis] != 0 && operand->shape[axis] != 1) result.axes.push_back(axis);
  }
  for (int axis : result.axes) {
    const std::size_t number = result.map.axes.size();
    const Expr stride = number > 0 && operand->shape[axis] == 1 ? kVectorBytes : view->strides[axis] * bytes;
    if (number == TensorMap::kMaxAxes || (number > 0 && !exact_div(stride, kVectorBytes))) return std::nullopt;
    result.map.axes.push_back({operand->shape[axis], stride,
                               number == 0   ? TensorMap::kRowBytes / bytes
                               : number == 1 ? rows
                                             : 1});
  }
  return result;
}

std::optional<StridedView> gathered_rows(const Node* operand, const ScheduleContext& context) {
  while (operand->op == Op::reshape && operand->operands[0]->rank() > 0 &&
         operand->operands[0]->shape.back() == operand->shape.back())
    operand = operand->operands[0];
  if (!is_gather(operand)) return std::nullopt;
  const Node* source = operand->operands[0];
  const int k = operand->rank() - 1;
  const auto picks_rows = [&](const Node* index) { return is_constant_over(index, k, operand->shape[k]); };
  if (source->op != Op::input || operand->subscripts.back().axis != k || operand->subscripts.back().step != 1 ||
      !std::ranges::all_of(std::span(operand->operands).subspan(1), picks_rows))
    return std::nullopt;
  const std::optional<std::vector<Expr>> strides = source_strides(source, context);
  return strides ? std::optional(StridedView{operand->subscripts.back().start, *strides}) : std::nullopt;
}

bool has_warpgroup_types(const Node* matmul, bool fast) {
  const DType left = matmul->operands[0]->type, right = matmul->operands[1]->type;
  if (matmul->type == i32) return (left == i8 || left == u8) && (right == i8 || right == u8);
  if (matmul->type != f32) return false;
  if (is_fp8(left) && is_fp8(right)) return fast;
  return left == right && (left == f16 || left == bf16 || (left == f32 && fast));
}

bool adds_steps_apart(const Node* matmul) { return is_scaled(matmul) || is_fp8(matmul->operands[0]->type); }

bool can_multiply_by_warpgroups(const ScheduleConfig& config, const Node* matmul, const ScheduleContext& context) {
  const MatmulConfig& own = config.matmul;
  // A group's last step would take in the next group's first terms.
  if (!context.target.has_warpgroups() || !has_warpgroup_types(matmul, context.fast) ||
      ragged_axis(matmul) == Ragged::depth)
    return false;
  return (config.threads == kWarpgroupThreads || config.threads == 2 * kWarpgroupThreads) &&
         own.warps[0] * kWarpSize == config.threads && own.tile[0] == own.warps[0] * kMmaRows &&
         own.tile[1] >= kLeastColumns && own.tile[1] <= kMaxWarpgroupColumns &&
         own.k_step * byte_count(matmul->operands[0]->type) == TensorMap::kRowBytes && own.stages >= 2 &&
         own.stages <= kMaxRingStages && own.result_in_registers && can_form_cluster(own, context) &&
         can_copy(own, matmul, 0, context) && can_copy(own, matmul, 1, context);
}

std::int64_t ring_bytes(const MatmulConfig& config) {
  return std::int64_t{config.stages} * (config.tile[0] + config.tile[1]) * (TensorMap::kRowBytes + kScaleBytes) +
         kRingOverheadBytes;
}

}  // namespace frit
