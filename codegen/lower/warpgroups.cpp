#include "codegen/lower/warpgroups.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/product_scales.h"
#include "codegen/lower/ring.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/warpgroups.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"
#include "support/error.h"

namespace frit {
namespace {

using namespace kir;

constexpr int kRowBytes = TensorMap::kRowBytes;
constexpr int kPanelBytes = kWarpgroupRows * kRowBytes;
constexpr int kScalingWarps = 3;
// The sums of a step that are added apart take registers beside the totals, so they are made in pieces.
constexpr int kPieceColumns = 128;

class WarpgroupLowering {
 public:
  WarpgroupLowering(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter, const Expr& block)
      : context_(context),
        schedule_(schedule),
        config_(schedule.config.matmul),
        emitter_(emitter),
        block_(block),
        rank_(mod(block, config_.cluster())),
        stage_bytes_((config_.tile[0] + config_.tile[1]) * kRowBytes),
        ring_(context, {.stages = config_.stages,
                        .stage_bytes = stage_bytes_,
                        .consumer_threads = schedule.config.threads,
                        .arrivals = 1 + (has_scales() ? 1 : 0) + (gathers() ? kWarpgroupThreads : 0),
                        .cluster = config_.cluster()}) {}

  void run(const FinishTile& finish) {
    context_.need_dynamic_shared(ring_bytes(config_));
    const auto produce_all = [&] {
      if (gathers()) return produce({.boxes = true, .rows = true, .scales = has_scales()});
      emitter_.nest(If{ring_.is_first_producer()}, [&] { produce({.boxes = true}); });
      if (has_scales()) emitter_.nest(If{prefix("!", ring_.is_first_producer())}, [&] { produce({.scales = true}); });
    };
    ring_.split_roles(emitter_, gathers(), produce_all, [&] { consume(finish); });
  }

 private:
  // What some of the producer's warps bring to the stages.
  struct Duties {
    bool boxes = false;
    bool rows = false;
    bool scales = false;
  };

  bool gathers() const { return config_.operands[0].async; }
  bool has_scales() const { return is_scaled(schedule_.stages[0].node); }

  int start_in_stage(int side) const { return side * config_.tile[0] * kRowBytes; }

  void for_tiles(const std::function<void(const MatmulTile&)>& body) {
    ProductTiles tiles(context_, schedule_, emitter_);
    const Expr tile = context_.counter("tile", {0, INT32_MAX});
    const int cluster = config_.cluster();
    emitter_.nest(Loop{context_.variable_of(tile), index(floor_div(block_, cluster)), index(tiles.count()),
                       index(floor_div(schedule_.blocks, cluster))},
                  [&] { body(tiles.locate(tile, rank_)); });
  }

  void for_steps(const Expr& count, const std::function<void(const Expr& step)>& body) {
    const Expr step = context_.counter("step", {0, INT32_MAX});
    emitter_.nest(Loop{context_.variable_of(step), number(0), index(count)}, [&] { body(step); });
  }

  Expr steps_of(const Node* matmul, const MatmulTile& tile) const {
    return ceil_div(depth_of(matmul), config_.k_step) * tile.has_matrix;
  }

  void produce(const Duties& duties) {
    for_tiles([&](const MatmulTile& tile) {
      for (const Stage& stage : matmuls_of(schedule_)) {
        // The emitter remembers the indices, so they are loaded once for the tile.
        if (duties.rows) gathered_vectors(stage.node, tile, 0);
        for_steps(steps_of(stage.node, tile), [&](const Expr& step) {
          if (duties.boxes) ring_.wait_until_empty();
          if (duties.boxes) copy_boxes(stage.node, tile, step);
          if (duties.rows) copy_rows(stage.node, tile, step);
          if (duties.scales) publish_scales(stage.node, tile, step);
          ring_.next_stage();
        });
      }
    });
    if (config_.cluster() == 1 || !duties.boxes) return;
    // The block must last until the other's consumers have given back every stage.
    for_steps(config_.stages, [&](const Expr&) {
      ring_.wait_until_empty();
      ring_.next_stage();
    });
  }

  SharedArray stage_scales() const {
    const int bytes = (config_.tile[0] + config_.tile[1]) * kScaleBytes;
    return {context_.kernel.dynamic_shared, f32, kScaleBytes,
            scaled(ring_.number(), bytes, ring_bytes(config_) - config_.stages * bytes)};
  }

  // The producer's other warps take the stages in turn, so that each has the time of several to wait for its loads.
  void publish_scales(const Node* matmul, const MatmulTile& tile, const Expr& step) {
    const Term owner = scaled(infix(ring_.number(), "%", number(kScalingWarps)), 1, config_.warps[0] + 1);
    emitter_.nest(If{infix(ring_.warp(), "==", owner)}, [&] {
      ProductScales(context_, config_, emitter_, matmul, tile).publish(step * config_.k_step, stage_scales(), [&] {
        ring_.wait_until_empty();
      });
      context_.add(Barrier{false});
      context_.add_call("arrive_once<1>", {ring_.full()});
    });
  }

  std::vector<std::array<Expr, 2>> gathered_positions() const {
    ScheduleConfig producers = schedule_.config;
    producers.threads = kWarpgroupThreads;
    return positions_in(copy_layout(producers, 0));
  }

  std::vector<Access> gathered_vectors(const Node* matmul, const MatmulTile& tile, const Expr& step) {
    const int across = line_axis(matmul, 0), along = k_axis(matmul, 0);
    const Expr rows = ragged_axis(matmul) == Ragged::rows ? tile.end : line_count(matmul, 0);
    std::vector<Point> points;
    for (const auto& [line, k] : gathered_positions()) {
      Point& point = points.emplace_back(tile.corner(matmul, 0));
      point.index[across] = tile.first[0] + line;
      point.index[along] = step * config_.k_step + k;
      const auto require = [&](int axis, const Expr& end) {
        // A test that can never hold stays, since every place in the stage must be written.
        if (const Expr test = less(point.index[axis], end); !point.require(test, axis_bit(axis)))
          point.conditions.push_back({test, axis_bit(axis)});
      };
      require(across, rows);
      if (!exact_div(depth_of(matmul), config_.k_step)) require(along, depth_of(matmul));
    }
    const Node* source = emitter_.follow_views(matmul->operands[0], points);
    return emitter_.memory.whole_vectors(source, points);
  }

  void copy_rows(const Node* matmul, const MatmulTile& tile, const Expr& step) {
    const std::vector<Access> vectors = gathered_vectors(matmul, tile, step);
    if (vectors.empty()) fail_internal("the gathered rows of a product are not whole vectors");
    const Term start = ring_.as_offset(ring_.stage());
    const SharedArray stage{context_.kernel.dynamic_shared, config_.operands[0].type, 1, start};
    const std::vector<std::array<Expr, 2>> positions = gathered_positions();
    for (std::size_t i = 0; i < vectors.size(); ++i) {
      const Expr place = hardware_position(shared_tile_layout(config_, 0), HardwareAxis::byte,
                                           positions[i * config_.operands[0].vector]);
      context_.add(CopyAsync{stage.offset(place), vectors[i]});
    }
    context_.add_call("arrive_after_copies", {ring_.full()});
  }

  void copy_boxes(const Node* matmul, const MatmulTile& tile, const Expr& step) {
    const Term elected = call("is_elected", {});
    emitter_.nest(If{gathers() ? infix(ring_.is_first_producer(), "&&", elected) : elected}, [&] {
      context_.add_call("expect_bytes", {ring_.full(), number(stage_bytes_ - (gathers() ? start_in_stage(1) : 0))});
      for (int side = gathers() ? 1 : 0; side < 2; ++side) copy_operand(matmul, side, tile, step);
    });
  }

  void copy_operand(const Node* matmul, int side, const MatmulTile& tile, const Expr& step) {
    const int parameter = under_views(matmul->operands[side])->parameter;
    const Buffer& buffer = context_.memory.buffers[parameter];
    std::optional<MappedOperand> mapped = map_operand(config_, matmul, side, buffer.strides);
    if (!mapped) fail_internal("an operand of a product has no tensor map");
    mapped->map.address = mapped->map.address + buffer.address;
    const int map = static_cast<int>(context_.kernel.tensor_maps.size());
    context_.kernel.tensor_maps.emplace_back(parameter, mapped->map);

    const MatmulConfig::Operand& operand = config_.operands[side];
    const Expr own_rows = operand.multicast ? rank_ * mapped->map.axes[1].box : 0;
    Point corner = tile.corner(matmul, side);
    corner.index[line_axis(matmul, side)] = tile.first[side];
    corner.index[k_axis(matmul, side)] = step * config_.k_step;
    corner.index[mapped->axes[1]] = corner.index[mapped->axes[1]] + own_rows;
    // No other element that is read or written has this point, so the operand never counts as private.
    emitter_.memory.footprint.reads[parameter].points.insert(corner.fingerprint());
    for (int panel = 0; panel < (operand.along_k ? 1 : config_.tile[side] / kWarpgroupRows); ++panel) {
      const Term offset = index(start_in_stage(side) + panel * kPanelBytes + own_rows * kRowBytes);
      CopyBox copy{map, infix(ring_.stage(), "+", offset), ring_.full(), {}, operand.multicast ? 2 : 1};
      for (int axis : mapped->axes) copy.corner.push_back(index(corner.index[axis]));
      context_.add(std::move(copy));
      corner.index[mapped->axes[0]] = corner.index[mapped->axes[0]] + kWarpgroupRows;
    }
  }

  void consume(const FinishTile& finish) {
    const Term own_rows = scaled(infix(ring_.warp(), "/", number(kWarpgroupThreads / kWarpSize)), kPanelBytes);
    for (int side = 0; side < 2; ++side) {
      const Term start = infix(ring_.start(), "+", side == 0 ? own_rows : number(start_in_stage(1)));
      descriptors_[side] =
          read(context_.declare(u32, side == 0 ? "left" : "right", call("matrix_descriptor", {start})));
    }
    for_tiles([&](const MatmulTile& tile) {
      std::vector<Value> accumulators;
      for (const Stage& stage : matmuls_of(schedule_)) {
        const Variable* totals = make_accumulators("totals", stage.node->type, config_.tile[1]);
        context_.add(ForEach{totals, literal(totals->type, 0)});
        adds_steps_apart(stage.node) ? add_apart(stage.node, tile, totals) : accumulate(stage.node, tile, totals);
        accumulators.push_back(elements_of(totals, totals->size));
      }
      finish(tile, accumulators);
      // The next tile's reductions use the same shared memory.
      if (!schedule_.stages[0].layout.back().is_outer() || schedule_.static_shared_bytes > 0)
        context_.add(Barrier{true});
    });
  }

  const Variable* make_accumulators(std::string_view name, DType type, int columns) {
    Symbols& symbols = context_.kernel.symbols;
    return symbols.add({Variable::Kind::array, type, symbols.fresh(name), columns / 2, true});
  }

  // Starts the instructions for the stage at hand, as one group.
  void multiply(const Variable* accumulators, int first_column, bool adds) {
    context_.add_call("fence_products");
    const auto& [left, right] = config_.operands;
    for (int k = 0; k < kRowBytes / kMmaBytes; ++k) {
      WarpgroupMma mma{accumulators, {left.type, right.type}, {!left.along_k, !right.along_k}, {}, adds || k > 0};
      for (int side = 0; side < 2; ++side) {
        const int offset =
            k * (mma.transposed[side] ? kMmaBytes / 2 * kRowBytes : kMmaBytes) + side * first_column * kRowBytes;
        mma.descriptors[side] =
            scaled(infix(descriptors_[side], "+", scaled(ring_.number(), stage_bytes_ / kDescriptorUnit)), 1,
                   offset / kDescriptorUnit);
      }
      context_.add(std::move(mma));
    }
    context_.add_call("commit_products");
  }

  void pin(const Variable* array, int first, int count) {
    context_.add_call(fmt::format("pin<{}>", count), {address(array, number(first))});
  }

  // A step's instructions are started before those of the step before have ended, which keeps the tensor cores busy.
  void accumulate(const Node* matmul, const MatmulTile& tile, const Variable* totals) {
    const Term held = context_.declare_mutable(u32, "held", number(0));
    pin(totals, 0, totals->size);
    for_steps(steps_of(matmul, tile), [&](const Expr&) {
      ring_.wait_until_full(gathers());
      multiply(totals, 0, true);
      context_.add_call("wait_for_products<1>");
      ring_.give_back(held);
      context_.add(Assign{held, ring_.empty()});
      ring_.next_stage();
    });
    context_.add_call("wait_for_products<0>");
    ring_.give_back(held);
    pin(totals, 0, totals->size);
  }

  // While one warpgroup adds, the other has the tensor cores.
  void add_apart(const Node* matmul, const MatmulTile& tile, const Variable* totals) {
    const int columns = std::min(config_.tile[1], kPieceColumns);
    const Variable* sums = make_accumulators("sums", f32, columns);
    context_.add(Declare{sums});
    ProductScales scales(context_, config_, emitter_, matmul, tile);
    for_steps(steps_of(matmul, tile), [&](const Expr&) {
      ring_.wait_until_full(gathers());
      for (int first = 0; first < config_.tile[1]; first += columns) {
        multiply(sums, first, false);
        if (first == 0 && is_scaled(matmul)) {
          scales.collect(stage_scales());
          context_.add(Barrier{false});
        }
        context_.add_call("wait_for_products<0>");
        if (first + columns == config_.tile[1]) ring_.give_back(ring_.empty());
        pin(sums, 0, sums->size);
        scales.add(address(totals, number(first / 2)), sums, first);
        pin(totals, first / 2, sums->size);
      }
      ring_.next_stage();
    });
  }

  LowerContext& context_;
  const Schedule& schedule_;
  const MatmulConfig& config_;
  ElementalEmitter& emitter_;
  Expr block_;
  Expr rank_;  // in its cluster
  int stage_bytes_;
  Ring ring_;
  std::array<Term, 2> descriptors_;  // of the warpgroup's operands in the first stage
};

}  // namespace

void lower_by_warpgroups(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter, const Expr& block,
                         const FinishTile& finish) {
  WarpgroupLowering(context, schedule, emitter, block).run(finish);
}

}  // namespace frit
