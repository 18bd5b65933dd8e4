#include "codegen/lower/in_scratch.h"

#include <fmt/core.h>

#include <bit>

#include "compiler/schedule/ordering.h"

namespace frit {
namespace {

using namespace kir;

// The words of a cutoff's state, as device/ordering.cuh lists them.
constexpr int kCutoffState = 7;

class ScratchLowering {
 public:
  ScratchLowering(LowerContext& context, const Schedule& schedule, const Stage& stage, ElementalEmitter& emitter,
                  const RowWalk& walk_row)
      : context_(context),
        schedule_(schedule),
        stage_(stage),
        emitter_(emitter),
        walk_row_(walk_row),
        node_(stage.node),
        axis_(node_->axes[0]),
        length_(stage.domain()->shape[axis_]),
        scratch_(stage.scratch.value_or(RowScratch{})),
        team_(schedule.tile_bits + 1),
        blocks_(spans_cluster(stage.layout) ? schedule.config.cluster : 1),
        key_type_(dtype_bits(stage.domain()->type) == 64 ? u64 : u32) {
    const Expr tile = thread_field((schedule.config.threads - 1) & ~schedule.tile_bits);
    room_ = address(context.kernel.dynamic_shared, index(scratch_.offset + tile * scratch_.tile_bytes));
    context.need_dynamic_shared(scratch_.offset + scratch_.tile_bytes * (schedule.config.threads / team_));
  }

  DistributedValue top_k() {
    class_ = fmt::format("Candidates<{}, {}, {}>", dtype_name(key_type_), team_, scratch_.room);
    const Term k = as_i32(node_->shape[axis_]);
    const int sorted = static_cast<int>(std::bit_ceil(static_cast<unsigned>(stage_.result.back().span())));
    const bool shrinks = !scratch_.holds_row || sorted < longest_held_row();
    const Term bar = shrinks ? state("bar", key_type_, 2) : Term{};
    if (!scratch_.holds_row) run("start", {});
    walk_row_([&](const std::vector<Point>& points) {
      std::vector<Term> arguments = {operand(0, points), indices(points), existence(points)};
      if (!scratch_.holds_row) arguments.insert(arguments.end(), {k, bar});
      run(scratch_.holds_row ? "put" : "offer", std::move(arguments));
    });
    if (scratch_.holds_row) context_.add_barrier(schedule_);
    Term count = scratch_.holds_row ? as_i32(length_) : prefix("*", member("counter", {}));
    if (blocks_ > 1) count = member(fmt::format("pool<{}>", blocks_), {k, bar});
    if (shrinks) count = read(context_.declare(i32, fresh("count"), member("shrink", {count, k, number(sorted), bar})));
    run(fmt::format("sort<{}, {}, u{}, {}>", sorted, dtype_name(node_->type), 8 * cell_bytes(node_->type),
                    node_->op == Op::top_values),
        {count, shrinks ? number(sorted) : count});
    return DistributedValue::in_scratch(context_, schedule_, stage_);
  }

  DistributedValue histogram() {
    class_ = fmt::format("Histogram<{}>", team_);
    const Term bins = as_i32(node_->shape[axis_]);
    run("start", {bins});
    walk_row_([&](const std::vector<Point>& points) {
      run("add", {bins, operand(0, points), operand(1, points), existence(points)});
    });
    context_.add_barrier(schedule_);
    return DistributedValue::in_scratch(context_, schedule_, stage_);
  }

  DistributedValue cutoff(Point row) {
    const int bits = std::countr_zero(static_cast<unsigned>(scratch_.room));
    // The blocks of a cluster stop reading the row at different passes, but must do a scan of it together.
    const bool lists = lists_candidates(stage_.layout) && stage_.scans.empty();
    class_ = fmt::format("Cutoff<{}, {}, {}, {}, {}>", dtype_name(key_type_), team_, bits, lists, blocks_);
    row.index[axis_] = 0;
    std::erase_if(row.conditions, [&](const Condition& c) { return (c.axes & axis_bit(axis_)) != 0; });
    const Term found = state("cutoff", u64, kCutoffState);
    run("start", {found, emitter_.emit(node_->operands[2], {row})[0].term()});
    // A row that is in registers is worked out once, for all the passes.
    if (!has_loop(stage_.layout)) {
      walk_row_([&](const std::vector<Point>& points) {
        for (int i : {0, 1}) emitter_.emit(node_->operands[i], points);
      });
    }
    const Expr index_bits = apply(Fn::bit_width, std::vector{maximum(length_, 1) - 1});
    const Term passes = as_i32(ceil_div(dtype_bits(key_type_), bits) + ceil_div(index_bits, bits));
    const Variable* pass = context_.variable_of(context_.counter(fresh("pass")));
    const auto add = [&](const std::vector<Point>& points) {
      run("add",
          {found, read(pass), passes, operand(0, points), operand(1, points), indices(points), existence(points)});
    };
    emitter_.nest(Loop{pass, number(0), passes}, [&] {
      emitter_.nest(If{call(class_ + "::reads_row", {found})}, [&] { walk_row_(add); });
      run("end_pass", {found, read(pass), passes});
    });
    const Value result =
        Values(context_).define(context_.graph.name(node_), i32, 1, call(class_ + "::result", {found}));
    return {context_, schedule_, stage_, {std::move(row)}, result};
  }

 private:
  // Of a row that is held whole. That of a sort counts as 0, since it needs no shrinking.
  std::int64_t longest_held_row() const {
    return length_ == node_->shape[axis_] ? 0 : length_.as_int().value_or(scratch_.room);
  }

  std::string fresh(std::string_view prefix) { return context_.kernel.symbols.fresh(prefix); }
  static Term as_i32(const Expr& value) { return value.as_int() ? index(value) : kir::convert(i32, index(value)); }

  Term member(const std::string& function, std::vector<Term> arguments) const {
    arguments.insert(arguments.begin(), room_);
    return call(class_ + "::" + function, std::move(arguments));
  }
  void run(const std::string& function, std::vector<Term> arguments) {
    context_.add(Call{member(function, std::move(arguments))});
  }

  Term array(std::string_view prefix, DType type, std::vector<Term> elements, bool is_mutable = false) {
    const Variable* variable = context_.kernel.symbols.add(
        {Variable::Kind::array, type, fresh(prefix), static_cast<int>(elements.size()), is_mutable});
    context_.add(Declare{variable, std::move(elements)});
    return address(variable, number(0));
  }
  Term state(std::string_view prefix, DType type, int size) {
    return array(prefix, type, std::vector(size, literal(type, 0)), true);
  }

  Term operand(int number, const std::vector<Point>& points) {
    std::vector<Term> elements;
    for (const Element& element : emitter_.emit(node_->operands[number], points)) elements.push_back(element.term());
    return array("row", node_->operands[number]->type, std::move(elements));
  }
  Term indices(const std::vector<Point>& points) {
    std::vector<Term> elements;
    elements.reserve(points.size());
    for (const Point& point : points) elements.push_back(as_i32(point.index[axis_]));
    return array("places", i32, std::move(elements));
  }
  // A row past the last is worked out as any other, so that the indices which it gives are in range.
  Term existence(const std::vector<Point>& points) {
    const std::uint32_t replicas = schedule_.tile_bits & ~thread_bits_of(stage_.layout);
    std::vector<Term> elements;
    for (const Point& point : points) {
      std::vector<Expr> tests = point.tests(axis_bit(axis_));
      if (replicas != 0) tests.push_back(is_first_thread(replicas));
      elements.push_back(tests.empty() ? literal(boolean, 1) : all_of(tests));
    }
    return array("exist", boolean, std::move(elements));
  }

  LowerContext& context_;
  const Schedule& schedule_;
  const Stage& stage_;
  ElementalEmitter& emitter_;
  const RowWalk& walk_row_;
  const Node* node_;
  int axis_;
  Expr length_;
  RowScratch scratch_;
  std::uint32_t team_;
  int blocks_;  // that share the row
  DType key_type_;
  Term room_;
  std::string class_;  // of the device functions
};

}  // namespace

DistributedValue lower_in_scratch(LowerContext& context, const Schedule& schedule, const Stage& stage,
                                  ElementalEmitter& emitter, const Point& row, const RowWalk& walk_row) {
  ScratchLowering lowering(context, schedule, stage, emitter, walk_row);
  if (stage.node->op == Op::cutoff) return lowering.cutoff(row);
  return stage.node->op == Op::histogram ? lowering.histogram() : lowering.top_k();
}

}  // namespace frit
