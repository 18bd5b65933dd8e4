#include "codegen/lower/matmul.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/casts.h"
#include "codegen/lower/product_scales.h"
#include "codegen/lower/warpgroups.h"
#include "compiler/schedule/matmul_layouts.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace kir;

using Position = std::array<Expr, 2>;

// What a value is where its loads are switched off.
enum class Unloaded : std::uint8_t { zero, finite, unknown };

Unloaded when_unloaded(const Node* value) {
  std::unordered_map<const Node*, Unloaded> found;
  for (const Node* node : reachable({&value, 1})) {
    Unloaded own = is_float(node->type) ? Unloaded::unknown : Unloaded::finite;
    if (node->op == Op::input) {
      own = Unloaded::zero;
    } else if (node->op == Op::view || node->op == Op::reshape || node->op == Op::cast) {
      own = found[node->operands[0]];
      // A narrower type may not hold a finite value.
      if (node->op == Op::cast && own == Unloaded::finite && node->type != f32) own = Unloaded::unknown;
    } else if (node->op == Op::multiply) {
      const auto [least, most] = std::minmax(found[node->operands[0]], found[node->operands[1]]);
      if (least == Unloaded::zero && most != Unloaded::unknown) own = Unloaded::zero;
    }
    found[node] =
        node->type == e8m0 ? (node->op == Op::cast ? Unloaded::unknown : std::max(own, Unloaded::finite)) : own;
  }
  return found[value];
}

class MatmulLowering {
 public:
  MatmulLowering(LowerContext& context, const ScheduleConfig& config, ElementalEmitter& emitter, const Node* matmul,
                 const MatmulTile& tile)
      : context_(context),
        symbols_(context.kernel.symbols),
        values_(context),
        schedule_config_(config),
        config_(config.matmul),
        emitter_(emitter),
        matmul_(matmul),
        tile_(tile),
        k_(tile.depth(matmul)),
        step_(context.counter("step")),
        never_(symbols_.index_variable(values_.constant(boolean, 0).variable, {0, 1})) {}

  Value run() {
    accumulators_ = totals_ = zeros("totals");
    if (steps_in_stretch() > 1) accumulators_ = zeros("sums");
    config_.stages == 0 ? stream() : pipeline();
    return elements_of(totals_, totals_->size);
  }

 private:
  const Variable* zeros(std::string_view name) {
    const int count = elements_per_thread(accumulator_layout(config_));
    const Variable* array = symbols_.add({Variable::Kind::array, matmul_->type, symbols_.fresh(name), count, true});
    context_.add(ForEach{array, literal(matmul_->type, 0)});
    return array;
  }

  // `body` multiplies a step, in which this warp's terms start at `k`.
  void add_step(const Expr& k, const std::function<void()>& body) {
    if (!is_scaled(matmul_)) return body();
    const std::int64_t steps = steps_in_stretch();
    if (steps == 1) accumulators_ = zeros("sums");
    body();
    ProductScales scales(context_, config_, emitter_, matmul_, tile_);
    scales.fetch(k);
    const auto add = [&] { scales.add(address(totals_, number(0)), accumulators_); };
    // A warp whose terms are past the end has sums of 0, which an infinite scale would make NaN.
    if (config_.k_warps > 1 && !has_whole_steps()) return emitter_.nest(If{infix(index(k), "<", index(k_))}, add);
    if (steps == 1) return add();
    const Expr step = floor_div(k, config_.k_step);
    emitter_.nest(If{infix(index(step - steps * floor_div(step, steps)), "==", number(steps - 1))}, [&] {
      add();
      context_.add(ForEach{accumulators_, literal(matmul_->type, 0), false});
    });
  }

  // Those whose sums are scaled together.
  std::int64_t steps_in_stretch() const {
    return is_scaled(matmul_) && config_.stages != 0 ? stretch_of(matmul_) / config_.k_step : 1;
  }

  bool has_whole_tiles(int side) const {
    return exact_div(line_count(matmul_, side), config_.tile[side]) && exact_div(tile_.first[side], config_.tile[side]);
  }
  bool has_whole_steps() const { return exact_div(k_, config_.k_step).has_value(); }
  int element_bytes() const { return dtype_bits(config_.operands[0].type) / 8; }

  // A fragment has a register for every point, so one that is never in range is switched off and not dropped.
  void require(Point& point, const Expr& test, std::uint64_t axes) const {
    if (!point.require(test, axes)) point.require(never_, kNoAxis);
  }

  Point operand_point(int side, const Expr& line, const Expr& k_in_step) const {
    Point point = tile_.corner(matmul_, side);
    const Expr k = step_ * config_.k_step + k_in_step;
    point.index[line_axis(matmul_, side)] = line;
    point.index[k_axis(matmul_, side)] = tile_.first_k(matmul_) + k;
    if (!has_whole_steps()) {
      require(point, less(k, k_), kNoAxis);
    } else if (config_.stages != 0) {
      require(point, less(step_, floor_div(k_, config_.k_step)), kNoAxis);  // a pipeline runs ahead
    }
    return point;
  }

  // The operand in the type that is multiplied, and 0 past the end of K.
  Value operand_at(int side, const std::vector<Point>& points) {
    const Node* operand = matmul_->operands[side];
    const DType type = config_.operands[side].type;
    Value value = emitter_.emit(operand, points);
    if (operand->type != type)
      value = lower_cast(context_, {.op = Op::cast, .type = type, .operands = {operand}}, context_.graph.name(operand),
                         value);
    if (has_whole_steps() || when_unloaded(operand) == Unloaded::zero) return value;
    std::vector<std::vector<Choice>> choices;
    for (std::size_t i = 0; i < points.size(); ++i)
      choices.push_back({{all_of(points[i].tests(kNoAxis)), value[i]}, {{}, values_.constant(type, 0)}});
    return values_.select("", type, choices);
  }

  void for_steps(const Expr& first, const Expr& end, const std::function<void()>& body) {
    emitter_.nest(Loop{context_.variable_of(step_), index(first), index(end)}, body);
  }

  void multiply(const Variable* left, const Variable* right, int k = 0) {
    const DType type = config_.operands[0].type;
    const DType other = config_.operands[1].type;
    context_.add(Mma{dtype_bits(type) != 8 ? fmt::format("mma_{}", dtype_name(type))
                     : is_float(type)      ? fmt::format("mma_fp8<{}, {}>", type == e5m2, other == e5m2)
                                           : fmt::format("mma_bytes<{}, {}>", type == u8, other == u8),
                     accumulators_, left, right, config_.tile[0] / config_.warps[0] / kMmaRows,
                     config_.tile[1] / config_.warps[1] / kMmaColumns, k});
  }

  const Variable* make_fragment(int side, Variable::Kind kind, int size, bool is_mutable = false) {
    return symbols_.add(
        {kind, config_.operands[side].type, symbols_.fresh(side == 0 ? "left" : "right"), size, is_mutable});
  }

  // The words of one step's fragments, straight from memory.
  std::vector<Term> load_fragments(int side) {
    const Layout loaded = streamed_load_layout(config_, side);
    std::vector<Point> points;
    for (const auto& [line_in_tile, k] : positions_in(loaded)) {
      const Expr line = tile_.first[side] + line_in_tile;
      Point& point = points.emplace_back(operand_point(side, line, k));
      if (!has_whole_tiles(side))
        require(point, less(line, line_count(matmul_, side)), axis_bit(line_axis(matmul_, side)));
    }
    const Value value = operand_at(side, points);
    Value ordered;
    for (int number : register_permutation(loaded, streamed_fragment_layout(config_, side)))
      ordered.push_back(value[number]);
    return words_of(ordered);
  }

  void stream() {
    for_steps(0, ceil_div(k_, config_.k_step), [&] {
      std::array<std::vector<Term>, 2> words;
      for (int side : {1, 0}) words[side] = load_fragments(side);
      if (matmul_->operands[0]->type == config_.operands[0].type) {
        for (Term& word : words[0]) word = call("own_register", {word});
      }
      const int instructions = config_.k_step / config_.k_warps * element_bytes() / kMmaBytes;
      add_step(step_ * config_.k_step + thread_field(k_warp_bits(config_)) * (config_.k_step / config_.k_warps), [&] {
        for (int i = 0; i < instructions; ++i) {
          const Variable* fragments[2];
          for (int side = 0; side < 2; ++side) {
            const int size = static_cast<int>(words[side].size()) / instructions;
            fragments[side] = make_fragment(side, Variable::Kind::words, size);
            context_.add(
                Declare{fragments[side], {words[side].begin() + i * size, words[side].begin() + (i + 1) * size}});
          }
          multiply(fragments[0], fragments[1]);
        }
      });
    });
  }

  // Where the element is in a stage of shared memory.
  Location in_stage(int side, const Position& position) const {
    const std::int64_t start = side == 0 ? 0 : bytes_of(shared_tile_layout(config_, 0));
    return {hardware_position(shared_tile_layout(config_, side), HardwareAxis::byte, position) + start};
  }

  SharedArray stage_array(int side, const Variable* stage) const {
    return {context_.kernel.dynamic_shared, config_.operands[side].type, element_bytes(), read(stage)};
  }

  // A thread's part in bringing one step of an operand to shared memory.
  struct Copy {
    std::vector<Point> points;
    std::vector<Location> places;
  };

  // Lines past the last repeat it, a vector at a time: that needs no check in the loop, and their results are never
  // used.
  Copy plan_copy(int side) {
    const MatmulConfig::Operand& operand = config_.operands[side];
    const int unit = operand.along_k || !exact_div(tile_.first[side], operand.vector) ? 1 : operand.vector;
    std::map<Expr, Expr> in_range;
    Copy copy;
    for (const Position& position : positions_in(copy_layout(schedule_config_, side))) {
      const Expr wanted = floor_div(tile_.first[side], unit) + floor_div(position[0], unit);
      const auto [line, is_new] = in_range.try_emplace(wanted, wanted);
      if (is_new && !has_whole_tiles(side)) {
        const Term last =
            kir::convert(context_.kernel.index_type, index(floor_div(line_count(matmul_, side), unit) - 1));
        line->second = context_.index_variable(
            symbols_.fresh("line"), call("min", {kir::convert(context_.kernel.index_type, index(wanted)), last}),
            {0, INT64_MAX});
      }
      copy.points.push_back(operand_point(side, line->second * unit + mod(position[0], unit), position[1]));
      copy.places.push_back(in_stage(side, position));
    }
    return copy;
  }

  // Returns false if the vectors turn out not to be whole and aligned in memory.
  bool start_async(int side, const Copy& copy, const Variable* stage) {
    if (!config_.operands[side].async) return false;
    std::vector<Point> points = copy.points;
    const Node* node = emitter_.follow_views(matmul_->operands[side], points);
    const std::vector<Access> sources = emitter_.memory.whole_vectors(node, points);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const Location& place = copy.places[i * config_.operands[side].vector];
      context_.add(CopyAsync{stage_array(side, stage).offset(place.offset), sources[i]});
    }
    return !sources.empty();
  }

  // The fragment of one instruction's K.
  const Variable* load_matrices(int side, int k, const Variable* stage) {
    const Layout layout = ldmatrix_layout(config_, side);
    const std::vector<Position> rows = positions_in(layout);
    const int count = static_cast<int>(rows.size()) / vector_of(layout);
    const Variable* fragment = make_fragment(side, Variable::Kind::words, 4 * count, true);
    context_.add(Declare{fragment});
    for (int i = 0; i < count; ++i) {
      const auto& [line, k_in_chunks] = rows[i * vector_of(layout)];
      context_.add(LoadMatrix{fragment, 4 * i,
                              stage_array(side, stage).offset(in_stage(side, {line, k_in_chunks + k}).offset),
                              !config_.operands[side].along_k});
    }
    return fragment;
  }

  // Without tensor cores: the thread's own lines, over one chunk of K.
  const Variable* load_elements(int side, int k, const Variable* stage) {
    std::vector<Location> locations;
    for (const auto& [line, k_in_chunk] : positions_in(scalar_fragment_layout(config_, side)))
      locations.push_back(in_stage(side, {line, k_in_chunk + k}));
    const Operand loaded = values_.operand(stage_array(side, stage).load(context_, "", locations, false));
    if (loaded.variable->kind == Variable::Kind::array) return loaded.variable;
    return values_.define("", matmul_->type, locations.size(), loaded.at())[0].variable;
  }

  void multiply_stage(const Variable* stage) {
    const bool on_tensor_cores = config_.operands[0].type != matmul_->type;
    const int at_once = (on_tensor_cores ? kMmaBytes : kVectorBytes) / element_bytes();
    for (int k = 0; k < config_.k_step; k += at_once) {
      const Variable* fragments[2];
      for (int side = 0; side < 2; ++side)
        fragments[side] = on_tensor_cores ? load_matrices(side, k, stage) : load_elements(side, k, stage);
      multiply(fragments[0], fragments[1], on_tensor_cores ? 0 : at_once);
    }
  }

  // Shared memory is a ring of stages. The step being fetched into `next` is stages - 1 ahead of the one being
  // multiplied from `current`. Loads are hoisted, so those through registers are in flight during the multiplication
  // too.
  void pipeline() {
    const Copy copies[] = {plan_copy(0), plan_copy(1)};
    const bool has_async = config_.operands[0].async || config_.operands[1].async;
    const std::int64_t bytes = stage_bytes(config_);
    const int ahead = config_.stages - 1;
    context_.need_dynamic_shared(config_.stages * bytes);
    const Variable* current = symbols_.add({Variable::Kind::scalar, i32, symbols_.fresh("current"), 1, true});
    const Variable* next = symbols_.add({Variable::Kind::scalar, i32, symbols_.fresh("next"), 1, true});
    for (const Variable* stage : {current, next}) context_.add(Declare{stage, {number(0)}});
    const auto fetch = [&](bool multiplies) {
      const bool started[] = {start_async(0, copies[0], next), start_async(1, copies[1], next)};
      if (has_async) context_.add(CommitCopies{});
      if (multiplies) add_step((step_ - ahead) * config_.k_step, [&] { multiply_stage(current); });
      for (int side = 0; side < 2; ++side) {
        if (!started[side])
          stage_array(side, next).store(context_, copies[side].places, operand_at(side, copies[side].points));
      }
    };
    const auto wait = [&](int pending) {
      if (has_async) context_.add(WaitCopies{pending});
      context_.add(Barrier{true});
    };
    for_steps(0, ahead, [&] {
      fetch(false);
      context_.add(Assign{read(next), scaled(read(next), 1, bytes)});
    });
    for_steps(ahead, ceil_div(k_, config_.k_step) + ahead, [&] {
      wait(ahead - 1);
      fetch(true);
      context_.add(Assign{read(next), read(current)});
      const Term is_last = infix(read(current), "==", number(ahead * bytes));
      const Term wrapped = select(is_last, number(0), scaled(read(current), 1, bytes));
      context_.add(Assign{read(current), ahead == 1 ? infix(read(current), "^", number(bytes)) : wrapped});
    });
    wait(0);
  }

  LowerContext& context_;
  Symbols& symbols_;
  Values values_;
  const ScheduleConfig& schedule_config_;
  const MatmulConfig& config_;
  ElementalEmitter& emitter_;
  const Node* matmul_;
  const MatmulTile& tile_;
  Expr k_;
  Expr step_;
  Expr never_;
  const Variable* totals_ = nullptr;
  const Variable* accumulators_ = nullptr;  // the totals, or the sums of a step that is to be scaled
};

}  // namespace

void lower_products(LowerContext& context, const Schedule& schedule, ElementalEmitter& emitter, const Expr& block,
                    const FinishTile& finish) {
  if (schedule.config.matmul.warpgroups) return lower_by_warpgroups(context, schedule, emitter, block, finish);
  const MatmulTile tile = ProductTiles(context, schedule, emitter).locate(block);
  std::vector<Value> accumulators;
  for (const Stage& stage : matmuls_of(schedule))
    accumulators.push_back(MatmulLowering(context, schedule.config, emitter, stage.node, tile).run());
  finish(tile, accumulators);
}

}  // namespace frit
