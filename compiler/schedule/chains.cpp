#include "compiler/schedule/chains.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/fusion/access.h"
#include "compiler/passes/constancy.h"
#include "compiler/schedule/axis_order.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

constexpr int kMaxBoxLines = 256;
constexpr int kMaxStages = 8;

int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

bool is_well_formed(const ScheduleConfig& config, const Target& target) {
  const ChainConfig& own = config.chain;
  const auto is_power = [](int n, int most) { return n <= most && std::has_single_bit(static_cast<unsigned>(n)); };
  if (config.kind != ScheduleConfig::Kind::chain || !is_power(own.row_warps, 8) || !is_power(own.column_warps, 2) ||
      !is_power(own.step, 128) || own.stages < 2 || own.stages > kMaxStages || config.cluster != 1 ||
      config.threads != kWarpSize * own.row_warps * own.column_warps || config.threads > 2 * kWarpgroupThreads)
    return false;
  // Eight threads copy each line.
  if (!own.warpgroups) return own.step >= std::max(kMmaRows, config.threads / 8);
  return target.has_warpgroups() && own.rows() >= kWarpgroupRows && own.step >= 32;
}

class ChainApplier {
 public:
  ChainApplier(const ScheduleConfig& config, const std::shared_ptr<const Chain>& chain, const ScheduleContext& context)
      : config_(config), own_(config.chain), chain_(*chain), context_(context), layout_{chain} {}

  std::optional<Schedule> run() {
    std::vector<int> widths(chain_.operands.size());
    for (const Chain::Sum* sum : chain_.products()) {
      const int quantum = own_.warpgroups || own_.column_warps > 1 ? kPanelElements * own_.column_warps : 16;
      const int width = round_up(capacity(sum->node->shape.back()), quantum);
      if (width == 0 || width > kMaxWarpgroupColumns * own_.column_warps) return std::nullopt;
      layout_.columns[sum->node] = width / own_.column_warps;
      widths[sum->operand] = std::max(widths[sum->operand], width);
    }
    for (int i = 0; i < std::ssize(chain_.operands); ++i) {
      if (!add_tile(i, widths[i])) return std::nullopt;
    }
    if (own_.warpgroups && !choose_producer()) return std::nullopt;
    Schedule schedule{config_};
    schedule.dynamic_shared_bytes =
        layout_.resident_bytes + own_.stages * layout_.stage_bytes + (own_.warpgroups ? kRingOverheadBytes : 0);
    if (schedule.dynamic_shared_bytes > context_.target.shared_bytes) return std::nullopt;
    schedule.blocks = chain_.parts.value_or(1) * ceil_div(chain_.rows(), own_.rows());
    for (int axis = 0; axis < chain_.rank() - 2; ++axis) {
      if (std::ranges::count(chain_.row_axes, axis) == 0) schedule.blocks = schedule.blocks * chain_.domain[axis];
    }
    list_nodes(schedule);
    schedule.description = describe();
    schedule.chain = std::make_shared<const ChainLayout>(std::move(layout_));
    return schedule;
  }

 private:
  int capacity(const Expr& extent) const {
    return static_cast<int>(std::min<std::int64_t>(known_capacity(extent, context_.shape_env), 1 << 14));
  }

  bool add_tile(int number, int width) {
    const auto& [value, is_streamed, source] = chain_.operands[number];
    ChainTile tile{capacity(value->shape.back()), is_dense_along_loop(chain_, number, context_.memory)};
    if (tile.features == 0 || (tile.along_loop && own_.step < kPanelElements)) return false;
    const int padded = round_up(std::max(tile.features, width), kPanelElements);
    const int positions = is_streamed ? own_.step : own_.rows();
    tile.lines = tile.along_loop ? padded : positions;
    tile.panels = (tile.along_loop ? positions : padded) / kPanelElements;
    int& bytes = is_streamed ? layout_.stage_bytes : layout_.resident_bytes;
    tile.offset = std::exchange(bytes, bytes + tile.bytes());
    const auto lengths = find_copied_lengths(value, chain_.rank() - (tile.along_loop ? 2 : 1), context_);
    const auto is_whole = [](const Expr& length) { return exact_div(length, kChunkElements).has_value(); };
    tile.copy =
        lengths && std::ranges::all_of(*lengths, is_whole) ? ChainTile::Copy::async : ChainTile::Copy::registers;
    layout_.tiles.push_back(tile);
    return true;
  }

  // The producer has too few registers to work operands out. One thread of it does if boxes bring them all.
  bool choose_producer() {
    bool by_boxes = true;
    int maps = 0;
    Expr condition = 1;
    for (std::size_t i = 0; i < layout_.tiles.size(); ++i) {
      const ChainTile& tile = layout_.tiles[i];
      const Node* value = chain_.operands[i].value;
      if (!chain_.operands[i].is_streamed) continue;
      if (tile.copy != ChainTile::Copy::async) return false;
      const auto strides = source_strides(value, context_);
      const auto mapped = strides && tile.lines <= kMaxBoxLines ? map_tile(value, tile, *strides) : std::nullopt;
      by_boxes &= mapped && ++maps <= kMaxTensorMaps;
      if (mapped) condition = both(condition, mapped->condition());
    }
    by_boxes &= context_.shape_env.known(condition) == true;
    for (std::size_t i = 0; i < layout_.tiles.size() && by_boxes; ++i) {
      if (chain_.operands[i].is_streamed) layout_.tiles[i].copy = ChainTile::Copy::boxes;
    }
    return true;
  }

  void list_nodes(Schedule& schedule) const {
    std::vector<const Node*> roots;
    for (const Chain::Output& output : chain_.outputs) {
      Write write = output.write;
      roots.insert(roots.end(), write.indices.begin(), write.indices.end());
      roots.push_back(write.value = output.value);
      schedule.stages.push_back({.kind = Stage::Kind::store, .node = output.value, .writes = {write}});
    }
    for (const Chain::Operand& operand : chain_.operands) roots.push_back(operand.value);
    for (const Chain::Pass& pass : chain_.passes) {
      for (const Chain::Mask& mask : pass.masks) roots.insert(roots.end(), {mask.node, mask.bounded});
      for (const Chain::Sum& sum : pass.sums) roots.push_back(sum.admitted);
    }
    schedule.nodes = reachable(roots);
  }

  std::string describe() const {
    const auto skips = [](const Chain::Pass& pass) { return !pass.masks.empty(); };
    const auto skipping = std::ranges::count_if(chain_.passes, skips);
    const std::size_t products = chain_.scores.size() + chain_.products().size();
    std::string text = fmt::format("a chain of {} product{} by {}, {} rows, {} stages of {}, {} pass{}", products,
                                   products == 1 ? "" : "s", own_.warpgroups ? "wgmma" : "mma.sync", own_.rows(),
                                   own_.stages, own_.step, chain_.passes.size(), chain_.passes.size() == 1 ? "" : "es");
    if (skipping > 0)
      text += skipping == std::ssize(chain_.passes) ? ", masked steps skipped" : ", masked steps skipped in some";
    if (chain_.parts) text += fmt::format(", up to {} blocks a row", chain_.parts->range().high);
    return text;
  }

  const ScheduleConfig& config_;
  const ChainConfig& own_;
  const Chain& chain_;
  const ScheduleContext& context_;
  ChainLayout layout_;
};

}  // namespace

Expr ChainTile::locate(const Expr& position, const Expr& feature) const {
  const Expr& dense = along_loop ? position : feature;
  const Expr panel = floor_div(dense, kPanelElements);
  const std::array within = {along_loop ? feature : position, dense - panel * kPanelElements};
  return offset + panel * panel_bytes() +
         hardware_position(swizzled_matrix(lines, kPanelElements, 2), HardwareAxis::byte, within);
}

std::optional<std::vector<Expr>> find_copied_lengths(const Node* operand, int axis, const ScheduleContext& context) {
  if (!context.target.has(Feature::async_copy)) return std::nullopt;
  std::vector<Expr> lengths = {operand->shape[axis]};
  bool is_gathered = false;
  for (; operand->op == Op::view || operand->op == Op::reshape; operand = operand->operands[0]) {
    const Node* source = operand->operands[0];
    if (operand->op == Op::reshape) {
      if (axis != operand->rank() - 1 || source->rank() == 0) return std::nullopt;
      lengths.insert(lengths.end(), {operand->shape.back(), source->shape.back()});
      axis = source->rank() - 1;
      continue;
    }
    const auto follower = std::ranges::find(operand->subscripts, axis, &Subscript::axis);
    const auto picks_lines = [&](const Node* index) { return is_constant_over(index, axis, operand->shape[axis]); };
    if (follower == operand->subscripts.end() || follower->step != 1 || (is_gathered && is_gather(operand)) ||
        !std::ranges::all_of(std::span(operand->operands).subspan(1), picks_lines))
      return std::nullopt;
    is_gathered |= is_gather(operand);
    lengths.push_back(follower->start);
    axis = static_cast<int>(follower - operand->subscripts.begin());
  }
  const std::optional<std::vector<Expr>> strides = source_strides(operand, context);
  if (!strides || (*strides)[axis] != 1) return std::nullopt;
  for (int other = 0; other < operand->rank(); ++other) {
    if (other != axis && operand->shape[other] != 1) lengths.push_back((*strides)[other]);
  }
  return lengths;
}

bool is_dense_along_loop(const Chain& chain, int operand, const Memory& memory) {
  // Hidden places are cleared a line at a time.
  const auto clears = [&](const Chain::Sum* sum) { return sum->operand == operand && sum->hides != nullptr; };
  return chain.operands[operand].is_streamed && std::ranges::none_of(chain.products(), clears) &&
         dense_axis(chain.operands[operand].value, memory) == chain.rank() - 2;
}

std::optional<MappedOperand> map_tile(const Node* operand, const ChainTile& tile, std::vector<Expr> input_strides) {
  const int last = operand->rank() - 1;
  return map_matrices(operand, tile.along_loop ? std::array{last - 1, last} : std::array{last, last - 1}, tile.lines,
                      std::move(input_strides));
}

Scheduled apply_to_chain(const ScheduleConfig& config, const std::shared_ptr<const Chain>& chain,
                         const ScheduleContext& context) {
  std::optional<Schedule> schedule =
      is_well_formed(config, context.target) ? ChainApplier(config, chain, context).run() : std::nullopt;
  if (!schedule) return {.obstacle = "the config does not suit the chain"};
  return {{std::move(*schedule)}};
}

}  // namespace frit
