#include "compiler/schedule/ordering.h"

#include <algorithm>
#include <bit>

#include "compiler/schedule/axis_order.h"
#include "ir/combiner.h"

namespace frit {
namespace {

constexpr int kMaxSortingBytes = 64 * 1024;
// For the other schedules of the kernel.
constexpr int kSharedBesideScratch = 3 * 1024;
constexpr int kMaxSortedByThread = 16;
// A thread keeps a bit for each element that it offers to a top-k, or to a cutoff's list.
constexpr int kMaxOffered = 32;
// After a tile's entries: two words, and one for each warp, of 8 bytes.
int control_bytes(int team) { return 16 + 16 * ((team + 63) / 64); }

bool is_peeled(const Layout& layout) {
  return std::ranges::any_of(layout, [](const LayoutAxis& axis) { return axis.peel != 0; });
}

int entry_bytes(DType type) { return 2 * cell_bytes(type); }

int power_of_two_over(std::int64_t n) { return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(n))); }

// A longer row than the room holds is filtered as it is read, which needs room for well over k, and for k from each of
// the blocks that share the row.
std::optional<RowScratch> top_k_scratch(const Stage& stage, int team, int blocks, std::int64_t k,
                                        const ScheduleContext& context) {
  const Node* source = stage.domain();
  const int most = std::min(sorting_room(source->type, context.target), kMaxSortedByThread * team);
  if (k * blocks > most) return std::nullopt;
  const std::int64_t length = known_capacity(source->shape[stage.node->axes[0]], context.shape_env);
  int room = std::min(power_of_two_over(std::max<std::int64_t>(k * std::max(blocks, 4), 4L * team)), most);
  const bool holds_row = blocks == 1 && length != 0 && length <= room;
  if (holds_row) room = std::max(power_of_two_over(length), team);
  if (!holds_row && (room < 2 * k || elements_per_thread(stage.layout) > kMaxOffered)) return std::nullopt;
  return RowScratch{.tile_bytes = std::int64_t{room} * entry_bytes(source->type), .room = room, .holds_row = holds_row};
}

RowScratch cutoff_scratch(const Stage& stage, int team) {
  const int digits = std::max(4 * team, 16);
  // A count, and entries of a weight, a key and an index.
  const int list_bytes = 16 + digits / 2 * (8 + entry_bytes(stage.domain()->type));
  return {.tile_bytes = 8L * digits + (lists_candidates(stage.layout) ? list_bytes : 0), .room = digits};
}

// The values that the stage asks for at its own points.
std::vector<const Node*> stage_sources(const Stage& stage) {
  if (!stage.writes.empty()) return sources_of(stage.writes);
  return stage.kind == Stage::Kind::exchange ? std::vector{stage.node} : stage.node->operands;
}

enum class Use : std::uint8_t { none, through_maps, elsewhere };

Use use_of(const Node* scan, const Stage& stage) {
  const auto is_streamed = [&](const Node* node) { return std::ranges::count(stage.scans, node) > 0; };
  const auto ends_walk = [&](const Node* node) {
    return node->id < scan->id || (is_collective(node) && !is_streamed(node));
  };
  std::unordered_set<const Node*> users;
  for (const Node* node : reachable(stage_sources(stage), ends_walk)) {
    const auto is_user = [&](const Node* operand) { return users.contains(operand); };
    if (node != scan && (ends_walk(node) || std::ranges::none_of(node->operands, is_user))) continue;
    if (!is_map(node->op) && !is_scan(node)) return Use::elsewhere;
    users.insert(node);
  }
  return users.empty() ? Use::none : Use::through_maps;
}

}  // namespace

int sorting_room(DType type, const Target& target) {
  return (target.shared_bytes > kMaxSortingBytes ? kMaxSortingBytes : kMaxSortingBytes / 2) / entry_bytes(type);
}

bool add_scratch(Stage& stage, Schedule& schedule, const ScheduleContext& context) {
  const Node* node = stage.node;
  const int axis = node->axes[0];
  const int team = static_cast<int>(schedule.tile_bits) + 1;
  // Each thread must have one row, and share it with its neighbours.
  if (schedule.config.kind != ScheduleConfig::Kind::rows || !std::has_single_bit(schedule.tile_bits + 1) ||
      !std::ranges::all_of(stage.result, &LayoutAxis::is_outer) || elements_per_thread(stage.result) != 1 ||
      is_peeled(stage.layout))
    return false;
  const std::int64_t results = known_capacity(node->shape[axis], context.shape_env);
  const int blocks = spans_cluster(stage.layout) ? schedule.config.cluster : 1;
  if (results == 0 || (blocks > 1 && node->op == Op::histogram)) return false;

  std::optional<RowScratch> scratch = is_top_k(node)           ? top_k_scratch(stage, team, blocks, results, context)
                                      : node->op == Op::cutoff ? cutoff_scratch(stage, team)
                                                               : RowScratch{.tile_bytes = 4 * results};
  if (!scratch) return false;
  scratch->offset = schedule.dynamic_shared_bytes;
  scratch->tile_bytes = (scratch->tile_bytes + 15) / 16 * 16 + control_bytes(team);
  // A cutoff leaves nothing in its scratch, so the next can have it.
  for (const Stage& other : node->op == Op::cutoff ? schedule.stages : std::span<const Stage>()) {
    if (other.node->op == Op::cutoff && other.scratch && other.scratch->tile_bytes == scratch->tile_bytes)
      scratch->offset = other.scratch->offset;
  }
  const std::int64_t end = scratch->offset + scratch->tile_bytes * (schedule.config.threads / team);
  if (end + kSharedBesideScratch > context.target.shared_bytes) return false;
  schedule.dynamic_shared_bytes = std::max(schedule.dynamic_shared_bytes, end);
  stage.scratch = scratch;
  if (node->op == Op::cutoff) return true;

  // Each tile's results start its scratch.
  std::vector<std::int64_t> extents;
  for (const LayoutAxis& outer : stage.result) extents.push_back(outer.span());
  extents.push_back(scratch->tile_bytes / cell_bytes(node->type));
  stage.shared = shared_array(extents, cell_bytes(node->type));
  stage.result.emplace_back(LayoutAxis{.parts = {{{axis, 1}, node->shape[axis]}}, .end = node->shape[axis]})
      .add_registers(static_cast<int>(results));
  return true;
}

bool lists_candidates(const Layout& layout) { return has_loop(layout) && elements_per_thread(layout) <= kMaxOffered; }

const LayoutAxis* scanned_axis(const Node* scan, const Layout& layout) {
  const LayoutAxis::Part whole{{scan->axes[0], 1}, scan->shape[scan->axes[0]]};
  if (is_peeled(layout)) return nullptr;
  const auto found = std::ranges::find_if(layout, [&](const LayoutAxis& axis) {
    return !axis.is_outer() && axis.parts.size() == 1 && axis.parts[0] == whole;
  });
  return found == layout.end() ? nullptr : &*found;
}

std::int64_t scan_shared_bytes(const Node* scan, const Layout& layout, int threads) {
  std::int64_t cells = std::int64_t{elements_per_thread(layout)} * threads, bytes = 0;
  for (const Digit& digit : scanned_axis(scan, layout)->digits) {
    if (digit.axis == HardwareAxis::cluster) cells *= digit.extent;
    if (digit.axis == HardwareAxis::warp || digit.axis == HardwareAxis::cluster) {
      for (const Node* operand : scan->operands) bytes += cells * cell_bytes(operand->type) + kVectorBytes;
      if (scan->reverse) bytes += cells * cell_bytes(boolean) + kVectorBytes;
    }
    cells /= digit.extent;
  }
  return bytes;
}

bool stream_scan(const Node* scan, const Layout& layout, Schedule& schedule) {
  // One carry goes from turn to turn.
  const bool carries = scanned_axis(scan, layout)->is_loop();
  if (carries && std::ranges::count_if(layout, &LayoutAxis::is_loop) > 1) return false;
  const auto runs_against = [&](const Node* other) {
    return carries && other->reverse != scan->reverse && scanned_axis(other, layout)->is_loop();
  };
  std::vector<Stage*> users;
  std::int64_t bytes = schedule.static_shared_bytes;
  for (Stage& stage : schedule.stages) {
    const Use use = use_of(scan, stage);
    if (use == Use::none) continue;
    if (use == Use::elsewhere || stage.layout != layout || std::ranges::any_of(stage.scans, runs_against)) return false;
    users.push_back(&stage);
    if (std::ranges::none_of(stage.scans, [&](const Node* other) { return are_one_scan(*scan, *other); }))
      bytes += scan_shared_bytes(scan, layout, schedule.config.threads);
  }
  if (bytes > kMaxStaticSharedBytes) return false;
  schedule.static_shared_bytes = bytes;
  for (Stage* stage : users) stage->scans.insert(stage->scans.begin(), scan);
  return true;
}

}  // namespace frit
