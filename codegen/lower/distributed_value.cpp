#include "codegen/lower/distributed_value.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace frit {
namespace {

using namespace kir;

// Past this many selections or shuffles, shared memory is cheaper.
constexpr std::size_t kMaxSelections = 32;
constexpr std::size_t kMaxShuffles = 8;

// Whether `held` is valid wherever `wanted` is.
bool covers(const Point& held, const Point& wanted) {
  return std::ranges::all_of(held.conditions, [&](const Condition& condition) { return wanted.has(condition.test); });
}

}  // namespace

DistributedValue::DistributedValue(LowerContext& context, const Schedule& schedule, const Stage& stage,
                                   std::vector<Point> points, Value value, std::optional<std::int64_t> dynamic_offset)
    : context_(context),
      schedule_(schedule),
      stage_(stage),
      points_(std::move(points)),
      value_(std::move(value)),
      dynamic_offset_(dynamic_offset),
      mark_(context.mark()) {}

DistributedValue DistributedValue::in_shared(LowerContext& context, const Schedule& schedule, const Stage& stage) {
  DistributedValue value(context, schedule, stage, {}, {});
  value.declare_shared();
  return value;
}

DistributedValue DistributedValue::in_scratch(LowerContext& context, const Schedule& schedule, const Stage& stage) {
  DistributedValue value(context, schedule, stage, {}, {}, stage.scratch.value_or(RowScratch{}).offset);
  value.declare_shared();
  return value;
}

Value DistributedValue::get(std::span<const Point> points) {
  std::optional<Value> value;
  if (unsummed_bits() == 0) value = from_registers(points);
  if (unsummed_bits() == 0 && !value) value = from_lanes(points);
  return value ? *value : from_shared(points);
}

std::optional<std::vector<Choice>> DistributedValue::find_own(const Point& point, std::size_t most_choices) const {
  // With one element to a tile, points are matched by their tiles, since reshapes may have changed an index's form.
  const bool by_tile = std::ranges::all_of(stage_.result, &LayoutAxis::is_outer);
  for (std::size_t i = 0; i < points_.size(); ++i) {
    if (by_tile ? points_[i].tile == point.tile : points_[i].index == point.index && covers(points_[i], point))
      return std::vector<Choice>{{{}, value_[i]}};
  }
  // The thread may hold a whole short axis, and only not know until it runs which element it wants.
  for (std::size_t axis = 0; axis < point.index.size(); ++axis) {
    const std::optional<std::int64_t> extent = stage_.node->shape[axis].as_int();
    if (!extent || static_cast<std::size_t>(*extent) > most_choices) continue;
    std::vector<Choice> choices;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      std::vector<Expr> index = points_[i].index;
      const Expr own = std::exchange(index[axis], point.index[axis]);
      if (own.as_int() && own.offset() < *extent && index == point.index && covers(points_[i], point))
        choices.push_back({infix(kir::index(point.index[axis]), "==", number(own.offset())), value_[i]});
    }
    if (!choices.empty() && std::ssize(choices) == *extent) return choices;
  }
  return std::nullopt;
}

std::optional<Value> DistributedValue::from_registers(std::span<const Point> points) {
  std::vector<std::vector<Choice>> choices;
  for (const Point& point : points) {
    std::optional<std::vector<Choice>> found = find_own(point, kMaxSelections / points.size());
    if (!found) return std::nullopt;
    choices.push_back(std::move(*found));
  }
  return Values(context_).select(context_.graph.name(stage_.node), stage_.node->type, choices);
}

// A shuffle needs the whole warp, and the same register in each of its lanes.
std::optional<Value> DistributedValue::from_lanes(std::span<const Point> points) {
  if (points_.empty() || points.size() > kMaxShuffles || (schedule_.tile_bits & kLaneBits) == 0) return std::nullopt;
  const auto place = [&](HardwareAxis axis, const Point& point) {
    return hardware_position(stage_.result, axis, positions(point));
  };
  std::map<Expr, Element> by_register;
  for (std::size_t i = 0; i < points_.size(); ++i) by_register.emplace(place(HardwareAxis::reg, points_[i]), value_[i]);
  std::vector<Term> terms;
  for (const Point& point : points) {
    const auto found = by_register.find(place(HardwareAxis::reg, point));
    if (found == by_register.end() || !found->first.as_int() ||
        place(HardwareAxis::warp, point) != place(HardwareAxis::warp, points_[0]))
      return std::nullopt;
    terms.push_back(call("from_lane", {found->second.term(), index(place(HardwareAxis::lane, point))}));
  }
  return Values(context_).list(context_.graph.name(stage_.node), stage_.node->type, std::move(terms));
}

void DistributedValue::declare_shared() {
  Symbols& symbols = context_.kernel.symbols;
  const std::int64_t bytes = bytes_of(stage_.shared);
  const DType type = stage_.node->type;
  if (dynamic_offset_) {
    context_.need_dynamic_shared(*dynamic_offset_ + (bytes << std::popcount(unsummed_bits())));
    shared_ = {context_.kernel.dynamic_shared, type, cell_bytes(type)};
    return;
  }
  shared_ = {symbols.add({Variable::Kind::shared, u8, symbols.fresh("shared"), static_cast<int>(bytes), true}), type,
             cell_bytes(type)};
  context_.add(Declare{shared_->buffer});
}

void DistributedValue::store_shared(std::span<const Point> points, std::span<const Element> elements) {
  const std::uint32_t replicas = schedule_.tile_bits & ~thread_bits_of(stage_.result) & ~unsummed_bits();
  const Expr start = thread_field(unsummed_bits()) * bytes_of(stage_.shared) + dynamic_offset_.value_or(0);
  std::vector<Location> locations;
  for (const Point& point : points) {
    locations.push_back(
        {start + hardware_position(stage_.shared, HardwareAxis::byte, positions(point)), point.tests()});
    if (replicas != 0) locations.back().tests.push_back(is_first_thread(replicas));
  }
  shared_->store(context_, locations, elements);
}

Value DistributedValue::from_shared(std::span<const Point> points) {
  if (!shared_) {
    context_.insert_at(mark_, [&] {
      declare_shared();
      store_shared(points_, value_);
      context_.add_barrier(schedule_);
    });
  }
  // A position that is always within an array that is wholly written needs no test.
  bool exact = !dynamic_offset_ || stage_.scratch;
  std::vector<Location> locations;
  for (const Point& point : points) {
    const std::vector<Expr> at = positions(point);
    for (std::size_t i = 0; i < at.size(); ++i)
      exact |= at[i].range().low < 0 || at[i].range().high >= stage_.result[i].span();
    locations.push_back({hardware_position(stage_.shared, HardwareAxis::byte, at) + dynamic_offset_.value_or(0)});
  }
  for (std::size_t i = 0; exact && i < points.size(); ++i) locations[i].tests = points[i].tests();
  const std::string& name = context_.graph.name(stage_.node);
  if (unsummed_bits() == 0) return shared_->load(context_, name, locations, exact);
  Values values(context_);
  Term total;
  for (int part = 0; part < 1 << std::popcount(unsummed_bits()); ++part) {
    const Term term = values.operand(shared_->load(context_, "", locations, exact)).at();
    total = total ? infix(total, "+", term) : term;
    for (Location& location : locations) location.offset = location.offset + bytes_of(stage_.shared);
  }
  return values.define(name, stage_.node->type, points.size(), total);
}

}  // namespace frit
