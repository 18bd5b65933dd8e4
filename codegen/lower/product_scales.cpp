#include "codegen/lower/product_scales.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/passes/constancy.h"
#include "compiler/schedule/matmul_layouts.h"
#include "compiler/schedule/warpgroups.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace kir;

const Variable* in_array(LowerContext& context, const Value& value) {
  Declare declare{Values(context).make(Variable::Kind::array, "scales", f32, value.size())};
  for (const Element& element : value) declare.values.push_back(element.term());
  context.add(declare);
  return declare.variable;
}

}  // namespace

ProductScales::ProductScales(LowerContext& context, const MatmulConfig& config, ElementalEmitter& emitter,
                             const Node* matmul, const MatmulTile& tile)
    : context_(context), config_(config), emitter_(emitter), matmul_(matmul), tile_(tile) {
  for (int side = 0; side < 2; ++side)
    scales_[side].assign(own_lines(side).size(), Values(context).constant(f32, encode_float(f32, 1)));
}

std::vector<Expr> ProductScales::own_lines(int side) const {
  const Layout layout = {accumulator_layout(config_)[side]};
  std::vector<Expr> lines;
  for (const std::vector<std::int64_t>& offset : register_positions(layout))
    lines.push_back(thread_position(layout[0]) + offset[0]);
  return lines;
}

int ProductScales::run_of(int side) const {
  int run = config_.tile[side];
  while (run > 1 && !(exact_div(tile_.first[side], run) &&
                      is_constant_over(matmul_->operands[2 + side], line_axis(matmul_, side), run)))
    run /= 2;
  return run;
}

// Lines and terms past the last repeat it.
Value ProductScales::scales_at(int side, const Expr& k, std::span<const Expr> lines) const {
  const Node* scales = matmul_->operands[2 + side];
  const auto in_range = [&](const Expr& place, int axis) {
    return minimum(place, maximum(scales->shape[axis] - 1, 0));
  };
  const int run = run_of(side), across = line_axis(matmul_, side), along = k_axis(matmul_, side);
  Point point = tile_.corner(matmul_, side);
  point.index[along] = in_range(floor_div(k, stretch_of(matmul_)), along);
  std::vector<Point> points;
  for (const Expr& line : lines) {
    point.index[across] = in_range(tile_.first[side] + run * floor_div(line, run), across);
    points.push_back(point);
  }
  return emitter_.emit(scales, points);
}

void ProductScales::fetch(const Expr& k) {
  for (int side = 0; side < 2; ++side) scales_[side] = scales_at(side, k, own_lines(side));
}

void ProductScales::publish(const Expr& k, const SharedArray& shared, const std::function<void()>& wait) const {
  std::vector<Location> locations;
  Value scales;
  for (int side = 0; side < 2; ++side) {
    const int run = run_of(side), count = config_.tile[side] / run;
    std::vector<Expr> lines;
    for (int first = 0; first < count; first += kWarpSize) {
      const Expr number = first + mod(thread_field(kLaneBits), std::min(count, kWarpSize));
      lines.push_back(number * run);
      locations.push_back({(side * config_.tile[0] + number) * kScaleBytes});
    }
    std::ranges::copy(scales_at(side, k, lines), std::back_inserter(scales));
  }
  wait();
  shared.store(context_, locations, scales);
}

void ProductScales::collect(const SharedArray& shared) {
  for (int side = 0; side < 2; ++side) {
    std::vector<Location> locations;
    const int run = run_of(side);
    for (const Expr& line : own_lines(side))
      locations.push_back({(side * config_.tile[0] + floor_div(line, run)) * kScaleBytes});
    scales_[side] = shared.load(context_, "scales", locations, false);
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
