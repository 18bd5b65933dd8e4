#include "codegen/lower/scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/lower/casts.h"
#include "codegen/lower/maps.h"
#include "codegen/lower/shared_memory.h"
#include "compiler/schedule/ordering.h"

namespace frit {
namespace {

using namespace kir;
using Stretches = Scanner::Stretches;

std::size_t count_of(const Stretches& items) { return items.components[0].size(); }

// Changes each component, and the marks if there are any.
Stretches transformed(Stretches items, const std::function<Value(const Value&)>& change) {
  for (Value& component : items.components) component = change(component);
  if (!items.exist.empty()) items.exist = change(items.exist);
  return items;
}

// `count` stretches, of which the nth is the one that `source` gives for n.
Stretches picked(const Stretches& items, std::size_t count, const std::function<std::size_t(std::size_t)>& source) {
  return transformed(items, [&](const Value& value) {
    Value result;
    for (std::size_t n = 0; n < count; ++n) result.push_back(value[source(n)]);
    return result;
  });
}

std::uint32_t bits_of(const Digit& digit) { return LayoutAxis{.digits = {digit}}.thread_bits(); }

}  // namespace

Scanner::Scanner(LowerContext& context, const Schedule& schedule, const Node* scan, const Layout& layout, Expr block)
    : context_(context),
      values_(context),
      schedule_(schedule),
      scan_(scan),
      layout_(layout),
      axis_(*scanned_axis(scan, layout)),
      block_(std::move(block)) {
  if (!axis_.is_loop()) return;
  const int rows = elements_per_thread(layout) / axis_.count(HardwareAxis::reg);
  for (std::size_t i = 0; i <= scan->operands.size(); ++i) {
    const DType type = i < scan->operands.size() ? scan->operands[i]->type : boolean;
    Symbols& symbols = context.kernel.symbols;
    carry_.push_back(symbols.add({Variable::Kind::array, type, symbols.fresh("carry"), rows, true}));
    context.add(ForEach{carry_.back(), literal(type, 0)});
  }
}

std::vector<Value> Scanner::run(std::span<const Point> points, std::span<const Point> padded,
                                std::span<const Value> operands) {
  // The registers row by row, each row's in the order of the scan.
  std::vector<std::vector<std::int64_t>> places = register_positions(layout_);
  for (std::vector<std::int64_t>& place : places)
    place.push_back(std::exchange(place[&axis_ - layout_.data()], 0) * (scan_->reverse ? -1 : 1));
  std::vector<std::size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](std::size_t i) -> const auto& { return places[i]; });

  // A register that is padding in every thread has no point.
  std::vector<int> point_of(padded.size(), -1);
  for (std::size_t i = 0, next = 0; i < padded.size() && next < points.size(); ++i) {
    if (padded[i].index == points[next].index) point_of[i] = static_cast<int>(next++);
  }
  Stretches items = picked({{operands.begin(), operands.end()}}, order.size(),
                           [&](std::size_t n) { return std::max(point_of[order[n]], 0); });
  // Padding comes last, so only a scan from the end meets it too soon.
  const std::uint64_t along = axis_bit(scan_->axes[0]);
  const auto may_be_padding = [&](const Point& point) { return !point.tests(along).empty(); };
  if (scan_->reverse && (points.size() < padded.size() || std::ranges::any_of(points, may_be_padding))) {
    std::vector<Term> tests;
    for (std::size_t i : order) {
      const Term test = point_of[i] < 0 ? literal(boolean, 0) : all_of(points[point_of[i]].tests(along));
      tests.push_back(test ? test : literal(boolean, 1));
    }
    items.exist = values_.list("", boolean, std::move(tests));
  }

  std::vector<std::size_t> place_of(points.size());
  for (std::size_t n = 0; n < order.size(); ++n) {
    if (point_of[order[n]] >= 0) place_of[point_of[order[n]]] = n;
  }
  const Stretches result = from_digit(0, items, true).value_or(items);
  return picked(result, points.size(), [&](std::size_t n) { return place_of[n]; }).components;
}

// What comes before each stretch along the digits from `level` on; nothing if there are none.
std::optional<Stretches> Scanner::from_digit(std::size_t level, const Stretches& items, bool inclusive) {
  if (level == axis_.digits.size()) {
    if (carry_.empty()) return std::nullopt;
    const Stretches before = across_turns(items);
    return inclusive ? combine(before, items) : before;
  }
  const Digit& digit = axis_.digits[level];
  const bool is_last = level + 1 == axis_.digits.size() && carry_.empty();
  const Step step = digit.axis == HardwareAxis::reg    ? across_registers(digit.extent, items, inclusive)
                    : digit.axis == HardwareAxis::lane ? across_lanes(digit, items, inclusive, !is_last)
                                                       : across_warps_or_blocks(level, items, inclusive);
  const std::optional<Stretches> before = from_digit(level + 1, step.totals, false);
  if (!before) return step.own;
  const std::size_t each = count_of(items) / count_of(*before);
  return combine(picked(*before, count_of(items), [&](std::size_t n) { return n / each; }), step.own);
}

Scanner::Step Scanner::across_registers(int extent, const Stretches& items, bool inclusive) {
  const std::size_t groups = count_of(items) / extent;
  Step step{items};
  if (!inclusive) step.own.exist.assign(count_of(items), values_.constant(boolean, 0));
  for (int place = 0; place < extent; ++place) {
    const Stretches next = picked(items, groups, [&](std::size_t group) { return group * extent + place; });
    step.totals = place == 0 ? next : combine(step.totals, next);
    const int to = place + (inclusive ? 0 : 1);
    const Value exist = marks(step.totals);
    for (std::size_t group = 0; group < groups && to < extent; ++group) {
      for (std::size_t c = 0; c < items.components.size(); ++c)
        step.own.components[c][group * extent + to] = step.totals.components[c][group];
      if (!step.own.exist.empty()) step.own.exist[group * extent + to] = exist[group];
    }
  }
  return step;
}

// Kogge and Stone's scan.
Stretches Scanner::running_in_lanes(const Digit& digit, Stretches items) {
  const Expr rank = rank_on(digit);
  for (int distance = 1; distance < digit.extent; distance *= 2)
    items = combine(only_if(from_lane(items, digit, rank - distance), less_equal(distance, rank)), items);
  return items;
}

Scanner::Step Scanner::across_lanes(const Digit& digit, const Stretches& items, bool inclusive, bool needs_totals) {
  const Stretches running = running_in_lanes(digit, items);
  const Expr rank = rank_on(digit);
  Step step{inclusive ? running : only_if(from_lane(running, digit, rank - 1), less(0, rank))};
  if (needs_totals) step.totals = from_lane(running, digit, digit.extent - 1);
  return step;
}

// Through shared memory. The blocks of a cluster leave their totals in each other's, and then go on as warps do.
Scanner::Step Scanner::across_warps_or_blocks(std::size_t level, const Stretches& items, bool inclusive) {
  const Digit& digit = axis_.digits[level];
  const bool of_blocks = digit.axis == HardwareAxis::cluster;
  const auto wait = [&] { context_.add(of_blocks ? Statement(Call{call("sync_cluster", {})}) : Barrier{true}); };
  const Expr rank = rank_on(digit);
  // Threads that differ only in faster digits have the same stretches.
  std::uint32_t copies = 0;
  std::optional<Digit> helpers;  // as many of those lanes as there are warps
  for (const Digit& faster : std::span(axis_.digits).first(level)) {
    copies |= bits_of(faster);
    if (faster.axis == HardwareAxis::lane && faster.extent >= digit.extent)
      helpers = {HardwareAxis::lane, digit.extent, faster.stride};
  }
  const std::uint32_t others = (schedule_.config.threads - 1) & ~copies & ~bits_of(digit);
  const auto count = static_cast<std::int64_t>(count_of(items));
  const auto locations = [&](const SharedArray& array, const Expr& warp) {
    std::vector<Location> found;
    found.reserve(count);
    for (int i = 0; i < count; ++i)
      found.push_back({((warp * (1 << std::popcount(others)) + thread_field(others)) * count + i) * array.cell_bytes});
    return found;
  };

  std::vector<SharedArray> arrays;
  transformed(items, [&](const Value& value) {
    Symbols& symbols = context_.kernel.symbols;
    const DType type = value[0].variable->type;
    const int bytes = static_cast<int>(count * digit.extent * cell_bytes(type)) << std::popcount(others);
    const Variable* buffer = symbols.add({Variable::Kind::shared, u8, symbols.fresh("totals"), bytes, true});
    context_.add(Declare{buffer});
    const SharedArray& array = arrays.emplace_back(SharedArray{buffer, type, cell_bytes(type)});
    std::vector<Location> own = locations(array, rank);
    if (of_blocks) {
      for (std::size_t i = 0; i < own.size(); ++i) {
        context_.add(Call{call(fmt::format("store_in_blocks<{}>", digit.extent),
                               {address(buffer, index(own[i].offset)), value[i].term()})});
      }
      return value;
    }
    for (Location& location : copies == 0 ? std::span<Location>() : own) location.tests = {is_first_thread(copies)};
    array.store(context_, own, value);
    return value;
  });
  wait();
  const auto total_of = [&](const Expr& warp) {
    auto array = arrays.begin();
    return transformed(items, [&](const Value&) {
      const SharedArray& next = *array++;
      return next.load(context_, "", locations(next, warp), true);
    });
  };

  Step step;
  if (helpers) {
    const Stretches running = running_in_lanes(*helpers, total_of(rank_on(*helpers)));
    step.own = only_if(from_lane(running, *helpers, rank - 1), less(0, rank));
    step.totals = from_lane(running, *helpers, digit.extent - 1);
  } else {
    step.own = only_if(step.totals = total_of(0), less(0, rank));
    for (int warp = 1; warp < digit.extent; ++warp) {
      const Value is_next = only_if({items.components}, equal(rank, warp)).exist;
      for (std::size_t c = 0; c < items.components.size() && warp > 1; ++c)
        step.own.components[c] = choose(is_next, step.totals.components[c], step.own.components[c]);
      if (!items.exist.empty()) step.own.exist = choose(is_next, step.totals.exist, step.own.exist);
      step.totals = combine(step.totals, total_of(warp));
    }
  }
  // The next turn uses the same shared memory. So may the next pass of a cutoff, which has barriers of its own.
  if (has_loop(layout_) || schedule_.turns) wait();
  if (inclusive) step.own = combine(step.own, items);
  return step;
}

// Returns the total of the earlier turns, and adds this one's to it.
Stretches Scanner::across_turns(const Stretches& items) {
  Stretches before;
  for (const Variable* carried : carry_)
    before.components.push_back(
        values_.define("", carried->type, carried->size, read(carried, carried->size == 1 ? number(0) : each())));
  before.exist = before.components.back();
  before.components.pop_back();
  Stretches after = combine(before, items);
  after.components.push_back(marks(after));
  for (std::size_t i = 0; i < carry_.size(); ++i)
    context_.add(ForEach{carry_[i], values_.operand(after.components[i]).at(), false});
  return before;
}

Stretches Scanner::combine(const Stretches& earlier, const Stretches& later) {
  Stretches result{apply_combiner(earlier, later)};
  for (std::size_t c = 0; c < result.components.size(); ++c) {
    Value& component = result.components[c];
    component = choose(later.exist, choose(earlier.exist, component, later.components[c]), earlier.components[c]);
  }
  if (!earlier.exist.empty() && !later.exist.empty()) result.exist = choose(earlier.exist, earlier.exist, later.exist);
  return result;
}

std::vector<Value> Scanner::apply_combiner(const Stretches& earlier, const Stretches& later) {
  const Graph& combiner = *scan_->combiner;
  const std::size_t count = count_of(later), width = later.components.size();
  std::vector<Value> found(combiner.size());
  for (const Node* node : combiner.live_nodes()) {
    Value& value = found[node->id];
    if (node->op == Op::input) {
      const auto p = static_cast<std::size_t>(node->parameter);
      value = (p < width ? earlier : later).components[p % width];
    } else if (node->op == Op::scalar) {
      const std::optional<Number> fixed = node->value.constant();
      value.assign(count, fixed ? values_.constant(node->type, to_bits(*fixed, node->type))
                                : Element{context_.kernel.symbols.argument(node->value, node->type)});
    } else if (node->op == Op::cast || node->op == Op::bitcast) {
      value = lower_cast(context_, *node, "", found[node->operands[0]->id]);
    } else {
      std::vector<Term> operands;
      for (const Node* operand : node->operands) operands.push_back(values_.operand(found[operand->id]).at());
      value = values_.define("", node->type, count,
                             map_term(node->op, node->operands.back()->type, operands, context_.options.fast));
    }
  }
  std::vector<Value> results;
  for (const Result& result : combiner.results) results.push_back(found[result.value->id]);
  return results;
}

// With no tests, all hold.
Value Scanner::choose(const Value& tests, const Value& if_true, const Value& if_false) {
  if (tests.empty() || if_true == if_false) return if_true;
  std::vector<Term> operands;
  for (const Value* value : {&tests, &if_true, &if_false}) operands.push_back(values_.operand(*value).at());
  return values_.define("", if_true[0].variable->type, tests.size(), call("pick", std::move(operands)));
}

Stretches Scanner::only_if(Stretches items, const Expr& test) {
  const Value holds(count_of(items), values_.define("", boolean, 1, all_of({&test, 1}))[0]);
  items.exist = items.exist.empty() ? holds : choose(holds, items.exist, holds);
  return items;
}

// Out of range, it gives any lane's stretches.
Stretches Scanner::from_lane(Stretches items, const Digit& digit, const Expr& rank) {
  const Expr lane = thread_field(kLaneBits) + (rank - rank_on(digit)) * (scan_->reverse ? -digit.stride : digit.stride);
  return transformed(std::move(items), [&](const Value& value) {
    // Equal elements, such as a key that a whole vector shares, cross once.
    Value distinct, result;
    for (const Element& element : value) {
      if (std::ranges::count(distinct, element) == 0) distinct.push_back(element);
    }
    const Value fetched = values_.define("", value[0].variable->type, distinct.size(),
                                         call("from_lane", {values_.operand(distinct).at(), index(lane)}));
    for (const Element& element : value)
      result.push_back(fetched[std::ranges::find(distinct, element) - distinct.begin()]);
    return result;
  });
}

Value Scanner::marks(const Stretches& items) {
  return items.exist.empty() ? Value(count_of(items), values_.constant(boolean, 1)) : items.exist;
}

Expr Scanner::rank_on(const Digit& digit) const {
  const Expr place = digit.axis == HardwareAxis::cluster ? block_ : thread_field(bits_of(digit));
  return scan_->reverse ? digit.extent - 1 - place : place;
}

}  // namespace frit
