#include "compiler/schedule/stages.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/fusion/access.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/ordering.h"
#include "compiler/schedule/warpgroups.h"
#include "compiler/unique_indices.h"

namespace frit {
namespace {

using Part = LayoutAxis::Part;

// A thread sorts its elements of a top-k with a network, whose code grows faster than their number.
constexpr int kMaxSorted = 32;
// Where a tile has several rows, a top-k has no scratch. Rounds then serve up to this k, to save a launch.
constexpr int kMaxTopKInRounds = 128;
// Beyond this a thread's elements would not fit its registers.
constexpr int kMaxElements = 256;
// Padding that spreads the rows of a tile over the banks: for accesses of one word, and of a fragment's pairs.
constexpr int kTransposePadding = 1;
constexpr int kMatmulPadding = 8;
// A top-k's warps exchange a key of up to 8 bytes and an index.
constexpr int kCandidateBytes = 12;

// The parts of `shape` that `taken` leave over, slowest first; nothing if they overlap.
std::optional<std::vector<Part>> remaining_parts(const Shape& shape, std::vector<Part> taken) {
  std::vector<Part> gaps;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    for (Expr covered = 1;;) {
      auto next = taken.end();
      for (auto part = taken.begin(); part != taken.end(); ++part) {
        if (part->place.axis == axis && (next == taken.end() || exact_div(next->place.stride, part->place.stride)))
          next = part;
      }
      const std::optional<Expr> gap = exact_div(next == taken.end() ? shape[axis] : next->place.stride, covered);
      if (!gap) return std::nullopt;
      if (*gap != 1) gaps.push_back({{axis, covered}, *gap});
      if (next == taken.end()) break;
      covered = next->place.stride * next->extent;
      taken.erase(next);
    }
  }
  std::ranges::reverse(gaps);
  return gaps;
}

bool is_combined(const Node* collective, const LayoutAxis& axis) {
  return !axis.is_outer() && std::ranges::binary_search(collective->axes, axis.parts[0].place.axis);
}

// Sets how the threads hold the result of a collective op, along the axes that it does not combine.
void find_result_layout(Stage& stage) {
  const Node* node = stage.node;
  for (LayoutAxis axis : stage.layout) {
    if (is_combined(node, axis)) {
      stage.combined_bits |= axis.thread_bits();
      continue;
    }
    for (Part& part : axis.parts) {
      if (node->op == Op::reduce)
        part.place.axis -= static_cast<int>(std::ranges::lower_bound(node->axes, part.place.axis) - node->axes.begin());
    }
    stage.result.push_back(std::move(axis));
  }
}

// After k rounds, each thread has all the results.
void add_top_k_registers(Stage& stage) {
  const Node* node = stage.node;
  const Expr& k = node->shape[node->axes[0]];
  stage.result.emplace_back(LayoutAxis{.parts = {{{node->axes[0], 1}, k}}, .end = k})
      .add_registers(static_cast<int>(k.offset()));
}

class StageBuilder {
 public:
  StageBuilder(const ScheduleConfig& config, const MainLayouts& layouts, const IterationSpace& space,
               const ScheduleContext& context)
      : config_(config), layouts_(layouts), space_(space), context_(context) {}

  Scheduled run() {
    schedule_ = {.config = config_,
                 .nodes = space_.nodes,
                 .overwritten = space_.overwritten,
                 .tile_bits = layouts_.tile_bits,
                 .blocks = config_.cluster};
    for (const AxisTemplate& each : layouts_.main) {
      if (each.axis.is_outer()) schedule_.blocks = schedule_.blocks * each.axis.trips();
    }
    for (const Node* node : space_.collectives) {
      if (!is_scan(node) && !(is_matmul(node) ? add_matmul(node) : add_collective(node)))
        return {.obstacle = "what depends on it does not fit on the chip with it"};
    }
    if (!add_stores()) return {.obstacle = "its users divide their work in different ways"};
    for (auto node = space_.collectives.rbegin(); node != space_.collectives.rend(); ++node) {
      if (is_scan(*node) && !add_scan(*node))
        return {.obstacle = "what depends on it does not fit on the chip with it"};
    }
    if (!can_overwrite()) return {.obstacle = "a loop would overwrite what a later turn reads"};
    if (!space_.multiplies()) {
      add_transposes();
      add_gathered();
    }
    if (schedule_.static_shared_bytes + schedule_.dynamic_shared_bytes > context_.target.shared_bytes)
      return {.obstacle = "its tiles do not fit in shared memory"};
    std::ranges::stable_sort(schedule_.stages, {}, order);
    if (config_.share_loops) join_loops(schedule_.stages);
    return {{std::move(schedule_)}};
  }

 private:
  // Matmuls run first, then other values in the order of the graph, then stores, and last those that overwrite an
  // input.
  static std::pair<int, int> order(const Stage& stage) {
    if (!stage.writes.empty()) return {stage.overwrites ? 3 : 2, 0};
    return {is_matmul(stage.node) ? 0 : 1, 2 * stage.node->id + (stage.kind == Stage::Kind::exchange ? 1 : 0)};
  }

  // The template's axes that lie in the node, and in `rest` the parts of its shape that they leave.
  static std::optional<Layout> inherit(const Node* node, bool in_operand, const LayoutTemplate& from, bool with_inner,
                                       std::vector<Part>& rest) {
    Layout layout;
    std::vector<Part> taken;
    for (int id = 0; id < std::ssize(from); ++id) {
      LayoutAxis axis = from[id].axis;
      axis.id = id;
      for (const IterationAxis* covered : from[id].covers) {
        if (const auto place = covered->place(node, in_operand)) axis.parts.push_back({*place, covered->extent});
      }
      const bool is_whole = axis.parts.size() == from[id].covers.size();
      if (axis.is_outer() && !is_whole) return std::nullopt;
      if (!axis.is_outer() && !(is_whole && with_inner)) continue;
      taken.insert(taken.end(), axis.parts.begin(), axis.parts.end());
      layout.push_back(std::move(axis));
    }
    const auto gaps = remaining_parts((in_operand ? node->operands[0] : node)->shape, taken);
    if (!gaps) return with_inner ? inherit(node, in_operand, from, false, rest) : std::nullopt;
    rest = *gaps;
    return layout;
  }

  // Parts that the main domain lacks get the threads of the tile that the inherited axes leave free.
  std::optional<Layout> layout_of(const Node* node, bool in_operand, const LayoutTemplate& from) const {
    std::vector<Part> rest;
    std::optional<Layout> layout = inherit(node, in_operand, from, true, rest);
    if (!layout) return layout;
    LayoutTemplate own;
    double elements = 1;
    for (const Part& part : rest) {
      const std::int64_t capacity = known_capacity(part.extent, context_.shape_env);
      own.push_back({{.parts = {part}, .end = part.extent, .capacity = capacity}});
      elements *= capacity == 0 ? HUGE_VAL : static_cast<double>(capacity);
    }
    const std::uint32_t free_bits = elements <= config_.tiny_axis ? 0 : layouts_.tile_bits & ~thread_bits_of(*layout);
    if (!own.empty() && vector_of(*layout) == 1 && context_.memory.has_vectors()) {
      // Threads come first: a vector takes only what is left when all have work.
      int vector = natural_vector_;
      while (vector > 1 && (!exact_div(rest.back().extent, vector) || (vector << std::popcount(free_bits)) > elements))
        vector /= 2;
      own.back().axis.add_vector(vector);
    }
    distribute(own, free_bits, elements_per_thread(*layout), config_);
    for (AxisTemplate& each : own) layout->push_back(std::move(each.axis));
    return elements_per_thread(*layout) <= kMaxElements ? layout : std::nullopt;
  }

  // Lays the stage's result out in shared memory, and returns its bytes.
  static std::int64_t lay_out_shared(Stage& stage, int padding = 0) {
    std::vector<std::int64_t> extents;
    double elements = 1;
    for (const LayoutAxis& axis : stage.result) elements *= static_cast<double>(extents.emplace_back(axis.span()));
    if (elements > 1 << 20) return INT32_MAX;
    stage.shared = shared_array(extents, cell_bytes(stage.node->type), padding);
    return bytes_of(stage.shared);
  }

  bool add_with_shared(Stage stage, std::int64_t bytes) {
    if (schedule_.static_shared_bytes + bytes > kMaxStaticSharedBytes) return false;
    schedule_.static_shared_bytes += bytes + kVectorBytes;
    schedule_.stages.push_back(std::move(stage));
    return true;
  }

  // The results stay in registers or shared memory, so only the axes that are combined may be loops.
  bool add_collective(const Node* node) {
    const std::optional<Layout> layout = layout_of(node, true, layouts_.main);
    if (!layout) return false;
    Stage stage{Stage::Kind::collective, node, *layout};
    find_result_layout(stage);
    const bool sorts = node->op != Op::reduce;
    if (sorts) {
      const std::int64_t k = is_top_k(node) ? node->shape[node->axes[0]].as_int().value_or(0) : 0;
      const bool suits_rounds = k >= 1 && k <= kMaxTopKRounds && !has_loop(*layout);
      if (!suits_rounds && add_scratch(stage, schedule_, context_)) {
        const std::int64_t bytes = node->op == Op::cutoff ? lay_out_shared(stage) : 0;
        return add_with_shared(std::move(stage), bytes);
      }
      if (k < 1 || k > kMaxTopKInRounds) return false;
      add_top_k_registers(stage);
    }
    if (has_loop(stage.result) || (sorts && (has_loop(*layout) || elements_per_thread(*layout) > kMaxSorted)))
      return false;
    std::int64_t bytes = lay_out_shared(stage);
    if (spans_cluster(*layout))
      bytes += elements_per_thread(stage.result) * config_.cluster * kClusterSlotBytes + kVectorBytes;
    if (stage.combined_bits > kLaneBits) {
      const int rows = elements_per_thread(stage.result) / (sorts ? stage.result.back().count(HardwareAxis::reg) : 1);
      const int partials = rows * (config_.threads >> std::popcount(stage.combined_bits & kLaneBits));
      bytes += partials * (sorts ? kCandidateBytes : cell_bytes(node->type));
    }
    return add_with_shared(std::move(stage), bytes);
  }

  // A scan that is not streamed is a stage, whose results must all stay on the chip.
  bool add_scan(const Node* node) {
    std::optional<Layout> layout = space_.multiplies() ? std::nullopt : layout_of(node, false, layouts_.main);
    if (!layout || scanned_axis(node, *layout) == nullptr) return false;
    if (stream_scan(node, *layout, schedule_)) return true;
    if (has_loop(*layout)) return false;
    Stage stage{.kind = Stage::Kind::collective, .node = node, .layout = *layout, .result = *layout};
    const std::int64_t bytes = lay_out_shared(stage) + scan_shared_bytes(node, *layout, config_.threads);
    return add_with_shared(std::move(stage), bytes);
  }

  // The results take the place of the operands in dynamic shared memory, with a copy for each warp that shares K.
  // A ring is never free, so there they follow it; but with only outer axes they stay in their threads.
  bool add_matmul(const Node* node) {
    const std::optional<Layout> layout = layout_of(node, false, layouts_.other_layout);
    if (!layout || layout->size() != layouts_.other_layout.size()) return false;
    Stage& stage = schedule_.stages.emplace_back(Stage{.kind = Stage::Kind::collective,
                                                       .node = node,
                                                       .layout = *layout,
                                                       .result = *layout,
                                                       .combined_bits = k_warp_bits(config_.matmul)});
    matmul_bytes_ += config_.matmul.k_warps * lay_out_shared(stage, kMatmulPadding);
    schedule_.dynamic_shared_bytes = std::max(matmul_bytes_, config_.matmul.stages * stage_bytes(config_.matmul));
    if (config_.matmul.warpgroups)
      schedule_.dynamic_shared_bytes = ring_bytes(config_.matmul) + (layout->back().is_outer() ? 0 : matmul_bytes_);
    return true;
  }

  // The running sums are in registers, and each tile must add to all of them.
  bool add_partial(const Write& write, const Layout& layout) {
    for (const LayoutAxis& axis : layout) {
      for (const Part& part : axis.parts) {
        if (axis.is_loop() || axis.is_outer() != (part.place.axis <= write.partial->axes.back())) return false;
      }
    }
    if (!schedule_.turns) schedule_.turns = std::exchange(schedule_.blocks, write.partial->shape[0]);
    schedule_.stages.push_back({Stage::Kind::partial, write.partial, layout, {write}});
    schedule_.dynamic_shared_bytes =
        std::max(schedule_.dynamic_shared_bytes, std::int64_t{kPartialsAtOnce} * config_.threads * 8);
    return !space_.multiplies() && config_.cluster == 1 && schedule_.blocks == write.partial->shape[0];
  }

  bool add_stores() {
    std::map<Shape, std::vector<std::size_t>> by_shape;  // the stages so far
    for (const Write& write : space_.writes) {
      // Beside a transposed copy, a value may be stored as it was loaded.
      const bool as_loaded = config_.kind == ScheduleConfig::Kind::transpose &&
                             fastest_axis(space_, write.value) == layouts_.other_layout[0].covers.back();
      const std::optional<Layout> layout =
          layout_of(write.value, false, as_loaded ? layouts_.other_layout : layouts_.main);
      if (!layout) return false;
      if (write.partial != nullptr) {
        if (!add_partial(write, *layout)) return false;
        continue;
      }
      std::vector<Stage>& stages = schedule_.stages;
      std::vector<std::size_t>& alike = by_shape[write.value->shape];
      auto same = std::ranges::find_if(alike, [&](std::size_t number) { return stages[number].layout == *layout; });
      if (same == alike.end()) {
        same = alike.insert(same, stages.size());
        stages.push_back({Stage::Kind::store, write.value, *layout});
      }
      stages[*same].writes.push_back(write);
      stages[*same].overwrites |= space_.overwriting.contains(write.parameter);
    }
    return true;
  }

  // With no loop, all of a tile is read before any is stored. In a loop, a turn may read only what it overwrites.
  bool can_overwrite() const {
    std::vector<const Stage*> stages;
    for (const Stage& stage : schedule_.stages) {
      if (stage.overwrites) stages.push_back(&stage);
    }
    if (std::ranges::none_of(stages, [](const Stage* stage) { return has_loop(stage->layout); })) return true;
    std::vector<Write> in_loop = stages[0]->writes;
    for (const Node* scan : stages[0]->scans) {
      for (const Node* operand : scan->operands) in_loop.push_back({.value = operand});
    }
    const std::set<int> moved = read_elsewhere(in_loop);
    // An input that is not bound is read only through the view that is written back.
    const auto is_moved = [&](const Node* node) {
      const Node* input = node->op == Op::view ? node->operands[0] : node;
      return input->op == Op::input && space_.overwritten.contains(input->parameter) && space_.bound.contains(node) &&
             moved.contains(node->id);
    };
    const auto is_elementwise = [&](const Write& write) {
      return write.is_whole(context_.graph) ||
             (!write.indices.empty() && names_each_place_once(write.subscripts, write.indices, write.value->shape));
    };
    return stages.size() == 1 && std::ranges::none_of(space_.nodes, is_moved) &&
           std::ranges::all_of(stages[0]->writes, is_elementwise);
  }

  // A view that shared memory has no room for is loaded in the main layout, which is only slower.
  void add_transposes() {
    for (const Node* node : layouts_.others) {
      const std::optional<Layout> layout = layout_of(node, false, layouts_.other_layout);
      if (!layout) continue;
      Stage stage{.kind = Stage::Kind::exchange, .node = node, .layout = *layout, .result = *layout};
      std::int64_t bytes = lay_out_shared(stage, kTransposePadding);
      const std::optional<Layout> in_vectors =
          transposing_matrix(config_.tile, config_.tile_across, config_.source_vector, config_.vector);
      if (in_vectors && layout->size() == 2 && cell_bytes(node->type) == 4 &&
          (*layout)[1].count(HardwareAxis::reg) >= kWordsInVector)
        bytes = bytes_of(stage.shared = *in_vectors);
      add_with_shared(std::move(stage), bytes);
    }
  }

  // Whether the gather reads only its own tile of the source.
  bool stays_in_tile(const Node* gather) const {
    return std::ranges::all_of(space_.axes, [&](const IterationAxis& axis) {
      if (!axis.outer) return true;
      const std::optional<Place> here = axis.place(gather);
      const std::optional<Place> there = here ? place_in_source(gather, *here, axis.extent) : std::nullopt;
      return there && there == axis.place(gather->operands[0]);
    });
  }

  // A gather from values that a collective op needs anyway takes them from the threads that have them.
  void add_gathered() {
    const std::vector<const Node*> needed = reachable(space_.collectives);
    std::unordered_map<const Node*, std::size_t> exchanges;
    for (const Node* gather : space_.nodes) {
      if (!is_gather(gather) || !space_.bound.contains(gather) || !stays_in_tile(gather)) continue;
      const Node* source = gather->operands[0];
      if (is_collective(source) || !std::ranges::binary_search(needed, source->id, {}, &Node::id)) continue;
      if (exchanges.contains(source)) {
        schedule_.stages[exchanges.at(source)].readers.push_back(gather);
        continue;
      }
      const std::optional<Layout> layout = layout_of(source, false, layouts_.main);
      if (!layout || has_loop(*layout)) continue;
      Stage stage{
          .kind = Stage::Kind::exchange, .node = source, .layout = *layout, .readers = {gather}, .result = *layout};
      const std::int64_t bytes = lay_out_shared(stage);
      if (bytes / cell_bytes(source->type) <= config_.max_gathered && add_with_shared(std::move(stage), bytes))
        exchanges[source] = schedule_.stages.size() - 1;
    }
  }

  const ScheduleConfig& config_;
  const MainLayouts& layouts_;
  const IterationSpace& space_;
  const ScheduleContext& context_;
  int natural_vector_ = natural_vector(space_);
  std::int64_t matmul_bytes_ = 0;
  Schedule schedule_;
};

}  // namespace

int cell_bytes(DType type) { return dtype_bits(type) == 64 ? 8 : 4; }

AxisTemplate axis_over(const Axes& axes, HardwareAxis trips_on) {
  const Expr end = count(axes);
  const std::int64_t capacity = trips_on == HardwareAxis::block ? 0 : end.as_int().value_or(0);
  return {{.trips_on = trips_on, .end = end, .capacity = capacity}, axes};
}

Scheduled build_stages(const ScheduleConfig& config, const MainLayouts& layouts, const IterationSpace& space,
                       const ScheduleContext& context) {
  return StageBuilder(config, layouts, space, context).run();
}

}  // namespace frit
