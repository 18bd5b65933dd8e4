#include "codegen/lower/running_sums.h"

#include <algorithm>
#include <limits>

#include "codegen/lower/maps.h"

namespace frit {
namespace {

using namespace kir;

Term real(double value) { return literal(f32, to_bits(Number::of_real(value), f32)); }

}  // namespace

RunningAccumulators::RunningAccumulators(LowerContext& context, RunningSum sum, const Accumulators& totals,
                                         const Accumulators& first)
    : context_(context), values_(context), sum_(std::move(sum)), totals_(totals), first_(first) {
  if (sum_.kind == RunningSum::Kind::squares) {
    pivots_ = zeros("pivot");
    offsets_ = zeros("offset");
    counts_ = zeros("count");
    return;
  }
  pivots_ = values_.make(Variable::Kind::array, "pivot", f32, totals.results().size(), true);
  context.add(ForEach{pivots_, real(std::numeric_limits<float>::lowest())});
}

const Variable* RunningAccumulators::zeros(std::string_view name) {
  const Variable* array = values_.make(Variable::Kind::array, name, f32, totals_.results().size(), true);
  context_.add(ForEach{array, real(0)});
  return array;
}

// Each x less its pivot, or 0 where the mask fails.
Value RunningAccumulators::differences(const Value& x, std::span<const Point> points, const Value& mask) {
  Value pivots;
  for (const Point& point : points) pivots.push_back({pivots_, totals_.number_of(point)});
  const Term left = values_.operand(x).at();
  Term difference = infix(left, "-", values_.operand(pivots).at());
  if (!mask.empty()) difference = call("pick", {values_.operand(mask).at(), difference, real(0)});
  return values_.define("", f32, x.size(), difference);
}

void RunningAccumulators::add(ElementalEmitter& emitter, const std::vector<Point>& points, int vector) {
  const Value x = emitter.emit(sum_.x, points);
  if (sum_.kind == RunningSum::Kind::exponentials) return add_exponentials(x, points, vector);
  add_squares(x, sum_.mask != nullptr ? emitter.emit(sum_.mask, points) : Value{}, points, vector);
}

void RunningAccumulators::add_exponentials(const Value& x, std::span<const Point> points, int vector) {
  context_.add(Call{call("follow_maximum", {address(totals_.variable(), number(0)), address(pivots_, number(0)),
                                            address(first_.variable(), number(0))})});
  const Term difference = values_.operand(differences(x, points, {})).at();
  totals_.add_to(totals_.variable(), points, {values_.define("", f32, x.size(), map_term(Op::exp, f32, {difference}))},
                 vector);
}

void RunningAccumulators::add_squares(const Value& x, const Value& mask, std::span<const Point> points, int vector) {
  // A thread's first element is its first pivot, so that a constant row gives exactly 0.
  std::vector<bool> is_started(totals_.results().size());
  for (std::size_t i = 0; i < points.size(); ++i) {
    const int result = totals_.number_of(points[i]);
    if (is_started[result]) continue;
    is_started[result] = true;
    Term is_first = infix(read(counts_, number(result)), "==", real(0));
    for (const Term& test : {all_of(points[i].tests()), mask.empty() ? Term{} : mask[i].term()})
      is_first = test ? infix(is_first, "&&", test) : is_first;
    const Term pivot = read(pivots_, number(result));
    context_.add(
        Assign{pivot, call("pick", {infix(is_first, "&&", call("isfinite", {x[i].term()})), x[i].term(), pivot})});
  }
  const Variable* new_offsets = zeros("new_offset");
  const Variable* new_counts = zeros("new_count");
  totals_.add_to(new_offsets, points, {differences(x, points, mask)}, vector);
  const Value ones = mask.empty() ? Value(x.size(), values_.constant(f32, real(1)->bits))
                                  : values_.define("", f32, x.size(), convert(f32, values_.operand(mask).at()));
  totals_.add_to(new_counts, points, {ones}, vector);
  std::vector<Term> arrays;
  for (const Variable* array : {totals_.variable(), pivots_, offsets_, counts_, new_offsets, new_counts})
    arrays.push_back(address(array, number(0)));
  context_.add(Call{call("follow_mean", std::move(arrays))});
  const Value deviations = differences(x, points, mask);
  totals_.add_to(totals_.variable(), points, {deviations, deviations}, vector);
}

void RunningAccumulators::finish(ElementalEmitter& emitter) {
  const std::vector<Point> points = totals_.first_terms();
  Term distance = read(pivots_, each());
  for (const Node* centre : sum_.centres)
    distance = infix(distance, "-", values_.operand(emitter.emit(centre, points)).at());
  const Term total = read(totals_.variable(), each());
  context_.add(ForEach{totals_.variable(),
                       sum_.kind == RunningSum::Kind::exponentials
                           ? infix(total, "*", map_term(Op::exp, f32, {distance}))
                           : call("shifted_squares", {total, read(offsets_, each()), read(counts_, each()), distance}),
                       false});
}

}  // namespace frit
