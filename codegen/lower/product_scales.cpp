#include "codegen/lower/product_scales.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/schedule/matmul_layouts.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace kir;

constexpr std::size_t kFewScales = 8;

// Lines past the last repeat earlier ones, in runs as long as can be, so that those which share a scale are still seen
// to.
Expr kept_in_range(const Expr& line, const Expr& count, int tile) {
  int run = tile;
  while (!exact_div(count, run)) run /= 2;
  return run * minimum(floor_div(line, run), maximum(floor_div(count, run) - 1, 0)) + mod(line, run);
}

const Variable* in_array(LowerContext& context, const Value& value, bool is_mutable = false) {
  const Variable* array = Values(context).make(Variable::Kind::array, "scales", f32, value.size(), is_mutable);
  Declare declare{array};
  for (const Element& element : value) declare.values.push_back(element.term());
  context.add(std::move(declare));
  return array;
}

}  // namespace

ProductScales::ProductScales(LowerContext& context, const MatmulConfig& config, ElementalEmitter& emitter,
                             const Node* matmul, const MatmulTile& tile)
    : context_(context), config_(config), emitter_(emitter), matmul_(matmul), tile_(tile) {}

Value ProductScales::scales_at(int side, const Expr& k) const {
  const Layout lines = {accumulator_layout(config_)[side]};
  if (!is_scaled(matmul_))
    return Value(elements_per_thread(lines), Values(context_).constant(f32, encode_float(f32, 1)));
  const Node* scales = matmul_->operands[2 + side];
  const Expr& count = line_count(matmul_, side);
  const bool is_whole = exact_div(count, config_.tile[side]) && exact_div(tile_.first[side], config_.tile[side]);
  Point point = tile_.corner(matmul_, side);
  point.index[k_axis(matmul_, side)] =
      minimum(floor_div(k, stretch_of(matmul_)), scales->shape[k_axis(matmul_, side)] - 1);
  point.require(less(0, tile_.depth(matmul_)), kNoAxis);
  std::vector<Point> points;
  for (const std::vector<std::int64_t>& offset : register_positions(lines)) {
    const Expr line = tile_.first[side] + thread_position(lines[0]) + offset[0];
    point.index[line_axis(matmul_, side)] = is_whole ? line : kept_in_range(line, count, config_.tile[side]);
    points.push_back(point);
  }
  return emitter_.emit(scales, points);
}

void ProductScales::fetch(const Expr& k) {
  for (int side = 0; side < 2; ++side) scales_[side] = scales_at(side, k);
}

// The step is a variable, so that the same elements are seen to be equal in every one.
Value ProductScales::fetch_step(const Term& step) {
  const Expr next = context_.index_variable(context_.kernel.symbols.fresh("next"), step);
  context_.add(Fence{});
  fetch(next * config_.k_step);
  Value distinct;
  for (const Value& own : scales_) {
    for (const Element& element : own) {
      if (std::ranges::count(distinct, element) == 0) distinct.push_back(element);
    }
  }
  return distinct;
}

bool ProductScales::start_ahead() {
  if (!is_scaled(matmul_)) return false;
  const Value distinct = fetch_step(number(0));
  if (distinct.size() <= kFewScales) ahead_ = in_array(context_, distinct, true);
  return ahead_ != nullptr;
}

// The assembler would make a plain copy as soon as it could, and wait for the load there. A shuffle stays where it is.
void ProductScales::advance(const Expr& step) {
  const Term copy = call("from_lane", {read(ahead_, each()), index(thread_field(kLaneBits))});
  const Variable* arrived = Values(context_).make(Variable::Kind::array, "scales", f32, ahead_->size);
  context_.add(ForEach{arrived, copy});
  const Value distinct = fetch_step(index(step + 1));
  for (int i = 0; i < std::ssize(distinct); ++i) context_.add(Assign{read(ahead_, number(i)), distinct[i].term()});
  for (Value& own : scales_) {
    for (Element& element : own)
      element = {arrived, static_cast<int>(std::ranges::find(distinct, element) - distinct.begin())};
  }
}

void ProductScales::add(const Term& totals, const Variable* sums, int first_column) const {
  const int row_tiles = static_cast<int>(scales_[0].size()) / 2;
  const Term rows = address(in_array(context_, scales_[0]), number(0));
  const Term columns = address(in_array(context_, scales_[1]), number(first_column / kMmaColumns * 2));
  context_.add(
      Call{call(fmt::format("add_scaled<{}, {}, {}>", row_tiles, sums->size / 4 / row_tiles, context_.options.fast),
                {totals, address(sums, number(0)), rows, columns})});
}

}  // namespace frit
