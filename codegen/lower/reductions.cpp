#include "codegen/lower/reductions.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/lower/maps.h"
#include "codegen/lower/shared_memory.h"

namespace frit {
namespace {

using namespace kir;

// From here on it is cheaper for each lane to read one warp's result than for all to read all.
constexpr int kPartialsWorthShuffling = 16;

Term as_tree(std::span<const Term> terms, const std::function<Term(Term, Term)>& combine) {
  const std::size_t half = terms.size() / 2;
  return half == 0 ? terms[0] : combine(as_tree(terms.first(half), combine), as_tree(terms.subspan(half), combine));
}

// The intrinsic that combines a whole warp in one instruction; empty if there is none.
std::string warp_intrinsic(const Target& target, std::uint32_t lanes, std::uint32_t copies, Op op, DType type) {
  if (!target.has(Feature::warp_reduce) || is_float(type) || dtype_bits(type) > 32) return "";
  // Lanes that hold copies do no harm to a maximum.
  if (((lanes | (op == Op::add ? 0 : copies)) & kLaneBits) != kLaneBits) return "";
  switch (op) {
    case Op::add: return "__reduce_add_sync";
    case Op::maximum:
    case Op::bit_or: return "__reduce_max_sync";
    case Op::minimum:
    case Op::bit_and: return "__reduce_min_sync";
    default: return "";
  }
}

void combine_lanes(LowerContext& context, std::uint32_t lanes, std::uint32_t copies, Op op, const Variable* array) {
  if (lanes != 0)
    context.add(Shuffle{array, lanes, combiner(op, array->type),
                        warp_intrinsic(context.target, lanes, copies, op, array->type)});
}

}  // namespace

Term combiner(Op op, DType type) { return lambda(type, map_term(op, type, {symbol("a"), symbol("b")})); }

void combine_threads(LowerContext& context, const Schedule& schedule, const Stage& stage, Op op,
                     const Variable* array) {
  const std::uint32_t lanes = stage.combined_bits & kLaneBits;
  const std::uint32_t warps = stage.combined_bits & ~kLaneBits;
  const DType type = array->type;
  combine_lanes(context, lanes, schedule.tile_bits & ~thread_bits_of(stage.layout), op, array);
  if (warps == 0) return;
  const std::uint32_t others = (schedule.config.threads - 1) & ~stage.combined_bits;
  const int partials = 1 << std::popcount(warps);
  const int count = array->size;
  const int cell = cell_bytes(type);
  // Each warp leaves its results in shared memory. What one instruction reads lies side by side: the partials of a
  // result if all lanes want the same, and otherwise a vector of each lane's own results.
  const bool lanes_differ = (others & kLaneBits) != 0;
  const int vector = lanes_differ ? std::gcd(count, kVectorBytes / cell) : 1;
  std::array<std::int64_t, 4> extents = {count / vector, 1 << std::popcount(others), partials, vector};
  if (lanes_differ) std::swap(extents[1], extents[2]);
  const Layout layout = shared_array(extents, cell);
  const auto location = [&](int i, const Expr& partial) -> Location {
    std::array<Expr, 4> at = {i / vector, thread_field(others), partial, i % vector};
    if (lanes_differ) std::swap(at[1], at[2]);
    return {hardware_position(layout, HardwareAxis::byte, at)};
  };
  Symbols& symbols = context.kernel.symbols;
  const int bytes = static_cast<int>(bytes_of(layout));
  const SharedArray shared{symbols.add({Variable::Kind::shared, u8, symbols.fresh("partial"), bytes, true}), type,
                           cell};
  context.add(Declare{shared.buffer});
  std::vector<Location> locations;
  for (int i = 0; i < count; ++i) {
    locations.push_back(location(i, thread_field(warps)));
    if (lanes != 0) locations.back().tests.push_back(is_first_thread(lanes));
  }
  shared.store(context, locations, elements_of(array, count));
  context.add(Barrier{true});

  const bool shuffles = partials >= kPartialsWorthShuffling && std::popcount(lanes) >= std::popcount(warps);
  const std::uint32_t readers = shuffles ? lowest_bits(lanes, std::popcount(warps)) : 0;
  const int each_reads = shuffles ? 1 : partials;
  locations.clear();
  for (int i = 0; i < count * each_reads; ++i)
    locations.push_back(location(i / each_reads, thread_field(readers) + i % each_reads));
  // ptxas may merge loads into a vector that passes the array's end, unless they are one result's, a power of two.
  const Operand loaded = Values(context).operand(shared.load(context, "", locations, count > 1));
  std::vector<Term> terms;
  terms.reserve(each_reads);
  for (int i = 0; i < each_reads; ++i) terms.push_back(loaded.at(scaled(each(), each_reads, i)));
  const auto combine = [&](Term a, Term b) { return map_term(op, type, {std::move(a), std::move(b)}); };
  context.add(ForEach{array, as_tree(terms, combine), false});
  if (shuffles) context.add(Shuffle{array, readers, combiner(op, type)});
}

void combine_in_first_thread(LowerContext& context, std::uint32_t bits, Op op, const Variable* array) {
  combine_lanes(context, bits & kLaneBits, 0, op, array);
  if (bits <= kLaneBits) return;
  const int threads = context.kernel.threads;
  context.add(Call{call(fmt::format("into_first_warp<{:#x}, {}, {}>", bits & ~kLaneBits, kPartialsAtOnce, threads),
                        {address(array, number(0)), combiner(op, array->type)})});
  context.need_dynamic_shared(byte_count(array->type, kPartialsAtOnce * threads));
}

void combine_blocks(LowerContext& context, const Expr& rank, Op op, const Variable* array) {
  Symbols& symbols = context.kernel.symbols;
  const int blocks = context.kernel.cluster_blocks;
  const Variable* slots =
      symbols.add({Variable::Kind::shared, u8, symbols.fresh("slots"), array->size * blocks * kClusterSlotBytes, true});
  context.add(Declare{slots});
  context.add(Call{call(fmt::format("across_blocks<{}>", blocks), {address(array, number(0)), address(slots, number(0)),
                                                                   index(rank), combiner(op, array->type)})});
}

Accumulators::Accumulators(LowerContext& context, const Node* reduce, std::span<const Point> points)
    : context_(context), reduce_(reduce) {
  for (const Point& point : points) {
    Point result = without_axes(point, reduce->axes);
    if (numbers_.emplace(result.fingerprint(), results_.size()).second) results_.push_back(std::move(result));
  }
  variable_ =
      Values(context).make(Variable::Kind::array, context.graph.name(reduce), reduce->type, results_.size(), true);
  const Bits start = to_bits(*identity_of(reduce->combine, reduce->type).constant(), reduce->type);
  context.add(ForEach{variable_, literal(reduce->type, start)});
}

bool Accumulators::sums_products() const {
  return reduce_->combine == Op::add && is_float(reduce_->type) && reduce_->operands[0]->op == Op::multiply;
}

bool Accumulators::compares_halves() const {
  const Node* source = reduce_->operands[0];
  const bool compares = reduce_->combine == Op::maximum || reduce_->combine == Op::minimum;
  return compares && context_.target.has(Feature::packed_min_max) && source->op == Op::cast && source->type == f32 &&
         source->rounding == Rounding{} && (source->operands[0]->type == f16 || source->operands[0]->type == bf16);
}

std::vector<const Node*> Accumulators::sources() const {
  return sums_products() || compares_halves() ? reduce_->operands[0]->operands : reduce_->operands;
}

Term Accumulators::next_total(Term total, std::span<const Value> sources, std::size_t first, std::size_t end) const {
  const Op op = reduce_->combine;
  if (sources.size() == 2) {
    for (std::size_t i = first; i < end; ++i)
      total = map_term(Op::fma, reduce_->type, {sources[0][i].term(), sources[1][i].term(), total});
    return total;
  }
  Value elements(sources[0].begin() + static_cast<int>(first), sources[0].begin() + static_cast<int>(end));
  const auto combine = [&](Term a, Term b) { return map_term(op, reduce_->type, {std::move(a), std::move(b)}); };
  if (elements[0].variable->type == reduce_->type) {
    std::vector<Term> terms;
    for (const Element& element : elements) terms.push_back(element.term());
    return combine(total, as_tree(terms, combine));
  }
  if (elements.size() % 2 != 0) elements.push_back(elements.back());
  const std::string_view type = dtype_name(elements[0].variable->type);
  const Term pair = as_tree(words_of(elements), [&](Term a, Term b) {
    return call(fmt::format("{}_{}x2", op_info(op).name, type), {std::move(a), std::move(b)});
  });
  return combine(total, call(fmt::format("{}_of_pair<from_{}>", op_info(op).name, type), {pair}));
}

std::vector<Point> Accumulators::first_terms() const {
  std::vector<Subscript> subscripts;
  for (int axis = 0, kept = 0; axis < reduce_->operands[0]->rank(); ++axis)
    subscripts.push_back(std::ranges::binary_search(reduce_->axes, axis) ? Subscript::at(0) : Subscript::along(kept++));
  std::vector<Point> points;
  points.reserve(results_.size());
  for (const Point& result : results_) points.push_back(through_subscripts(result, subscripts));
  return points;
}

void Accumulators::add_to(const Variable* totals, std::span<const Point> points, const std::vector<Value>& sources,
                          int vector) const {
  std::uint64_t combined = 0;
  for (int axis : reduce_->axes) combined |= axis_bit(axis);
  std::vector<int> results;
  for (const Point& point : points) results.push_back(number_of(point));
  for (std::size_t first = 0, end = 0; first < points.size(); first = end) {
    const std::vector<Expr> tests = points[first].tests(combined);
    for (end = first + 1; end < points.size() && end % vector != 0; ++end) {
      if (results[end] != results[first] || points[end].tests(combined) != tests) break;
    }
    const Term total = read(totals, number(results[first]));
    context_.add(Assign{total, select(all_of(tests), next_total(total, sources, first, end), total)});
  }
}

}  // namespace frit
