#include "codegen/lower/chains/sums.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/accumulator_stores.h"
#include "codegen/lower/casts.h"
#include "codegen/lower/reductions.h"
#include "compiler/chains/nodes.h"
#include "compiler/schedule/matmul_layouts.h"

namespace frit {
namespace {

using namespace kir;

// Terms are worked out so many columns at a time, so that few are alive together.
constexpr int kSliceColumns = 32;

Bits identity_bits(const Node* sum, DType type) {
  return to_bits(identity_of(sum->combine, type).constant().value(), type);
}

// Which of the thread's rows an accumulator is in.
Term row_of(const Term& accumulator) { return infix(infix(accumulator, "/", number(2)), "%", number(2)); }

Value part_of(const Variable* array, int first, std::size_t count) {
  Value value = elements_of(array, first + count);
  value.erase(value.begin(), value.begin() + first);
  return value;
}

}  // namespace

ChainSums::ChainSums(ChainBlock& block) : block_(block), context_(block.context) {
  for (int half = 0; half < 2; ++half) {
    lines_[half] = kMmaRows * thread_field(block.row_warp_bits()) + 8 * half + thread_field(kGroupBits);
    rows_[half] = block.row(lines_[half]);
  }
}

std::vector<ChainSums::Slice> ChainSums::slices(const Expr& first, int count, const std::optional<Expr>& end) const {
  std::vector<Slice> result;
  for (int i = 0; i < count / 2; ++i) {
    if (i % (kSliceColumns / 2) == 0) result.push_back({i});
    const Expr column = first + i / 4 * kMmaColumns + 2 * thread_field(kQuadBits) + i % 2;
    result.back().points.push_back(ChainBlock::along(rows_[i / 2 % 2], column, end));
  }
  return result;
}

std::vector<Point> ChainSums::row_points() const {
  std::vector<Point> points(rows_.begin(), rows_.end());
  for (Point& point : points) point.index.pop_back();
  return points;
}

void ChainSums::start(const Chain::Pass& pass) {
  pass_ = &pass;
  const auto strict = std::ranges::find_if(pass.masks, &Chain::Mask::is_strict);
  end_mask_ = strict == pass.masks.end() ? nullptr : strict->node;
  for (const Chain::Sum& sum : pass.sums) {
    const DType type = sum.node->type;
    const int size = is_matmul(sum.node) ? block_.layout.columns.at(sum.node) / 2 : 2;
    context_.add(
        ForEach{totals_[sum.node] = block_.array("totals", type, size), literal(type, identity_bits(sum.node, type))});
  }
  emit_row_values();
}

// The emitter remembers them, so the steps do not work them out again.
void ChainSums::emit_row_values() {
  const auto is_running = [&](const Node* node) {
    return std::ranges::count(pass_->sums, node, &Chain::Sum::node) > 0;
  };
  for (const Node* node : chains::maps_under(pass_->terms())) {
    if (node->op == Op::view && !block_.chain.varies_by_step(node) &&
        std::ranges::none_of(reachable({&node, 1}), is_running))
      block_.emitter.emit(node, {rows_.begin(), rows_.end()});
  }
}

Value ChainSums::terms_at(const Chain::Sum& sum, const Slice& slice, bool is_partial) {
  Value terms = block_.emitter.emit(is_partial ? sum.terms() : sum.admitted, slice.points);
  return end_mask_ == nullptr ? unless_past_end(terms, slice, identity_bits(sum.node, sum.terms()->type)) : terms;
}

Value ChainSums::unless_past_end(const Value& value, const Slice& slice, Bits otherwise) {
  Values values(context_);
  const DType type = value[0].variable->type;
  std::vector<std::vector<Choice>> choices;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const Term exists = all_of(slice.points[i].tests());
    choices.push_back({{exists, value[i]}});
    if (exists) choices.back().push_back({{}, values.constant(type, otherwise)});
  }
  return values.select("", type, choices);
}

void ChainSums::add_to_reduction(const Chain::Sum& sum, const Value& terms, const Variable* totals) {
  const auto combine = [&](const Term& a, const Term& b) {
    return map_term(sum.node->combine, sum.node->type, {a, b});
  };
  for (int half = 0; half < 2; ++half) {
    Term slice;
    for (std::size_t i = 2 * half; i < terms.size(); i += 4) {
      const Term pair = combine(terms[i].term(), terms[i + 1].term());
      slice = slice ? combine(slice, pair) : pair;
    }
    const Term total = read(totals, number(half));
    context_.add(Assign{total, combine(total, slice)});
  }
}

void ChainSums::pack(const Chain::Sum& sum, const Slice& slice, Value terms) {
  const Variable* words = words_.at(sum.node);
  if (sum.pieces > 1) {
    for (int i = 0; i < std::ssize(terms); i += 2) {
      context_.add_call(fmt::format("split_into_bf16<{}, {}>", sum.pieces, words->size / sum.pieces),
                        {address(words, number((slice.first + i) / 2)), terms[i].term(), terms[i + 1].term()});
    }
    return;
  }
  if (sum.terms()->type != words->type)
    terms = lower_cast(context_, {.op = Op::cast, .type = words->type, .operands = {sum.terms()}}, "", terms);
  int next = slice.first / 2;
  for (const Term& own : words_of(terms)) context_.add(Assign{word(words, number(next++)), own});
}

std::vector<ChainSums::Slice> ChainSums::start_step(const Expr& step, bool is_partial, const Arrays& scores) {
  const bool is_checked = is_partial && !block_.has_whole_steps();
  std::vector<Slice> all = slices(step * block_.config.step, block_.config.step,
                                  is_checked ? std::optional(block_.chain.length()) : std::nullopt);
  ElementalEmitter& emitter = block_.emitter;
  for (const Slice& slice : all) {
    for (const auto& [node, array] : scores)
      emitter.define(node, slice.points, part_of(array, slice.first, slice.points.size()));
    if (!is_checked || end_mask_ == nullptr) continue;
    const bool is_negated = end_mask_->op == Op::bit_not;
    const Node* test = is_negated ? end_mask_->operands[0] : end_mask_;
    emitter.redefine(test, slice.points,
                     [&](const Value& own) { return unless_past_end(own, slice, is_negated ? 1 : 0); });
  }
  return all;
}

void ChainSums::move_pivot(const Node* pivot, const Variable* greatest) {
  const Variable *own = totals_.at(pivot), *factors = factors_.at(pivot);
  context_.add(ForEach{factors, call("rescaling", {read(own, each()), read(greatest, each())}), false});
  context_.add(ForEach{own, read(greatest, each()), false});
  block_.emitter.define(pivot, row_points(), elements_of(own, 2));
  for (const Chain::Sum& sum : pass_->sums) {
    const Variable* totals = totals_.at(sum.node);
    if (sum.pivot == pivot && !is_matmul(sum.node))
      context_.add(ForEach{totals, infix(read(totals, each()), "*", read(factors, each())), false});
  }
}

const Variable* ChainSums::find_maximum(const Chain::Sum& pivot, const std::vector<Slice>& all,
                                        const std::function<Value(const Slice&)>& terms) {
  const Variable* greatest = block_.array("greatest", f32, 2);
  context_.add(ForEach{greatest, literal(f32, identity_bits(pivot.node, f32))});
  for (const Slice& slice : all) add_to_reduction(pivot, terms(slice), greatest);
  context_.add(Shuffle{greatest, kQuadBits, combiner(Op::maximum, f32)});
  return greatest;
}

void ChainSums::add_other_terms(const Slice& slice, bool is_partial) {
  for (const Chain::Sum& sum : pass_->sums) {
    if (factors_.contains(sum.node)) continue;
    const Value terms = terms_at(sum, slice, is_partial);
    is_matmul(sum.node) ? pack(sum, slice, terms) : add_to_reduction(sum, terms, totals_.at(sum.node));
  }
  context_.add(Fence{});
}

void ChainSums::add_terms(const Expr& step, bool is_partial, const Arrays& scores) {
  const std::vector<Slice> all = start_step(step, is_partial, scores);
  for (const Chain::Sum& sum : pass_->sums) {
    if (!factors_.contains(sum.node)) continue;
    const Variable* greatest =
        find_maximum(sum, all, [&](const Slice& slice) { return terms_at(sum, slice, is_partial); });
    context_.add(
        ForEach{greatest, call("maximum", {read(greatest, each()), read(totals_.at(sum.node), each())}), false});
    move_pivot(sum.node, greatest);
  }
  for (const Slice& slice : all) add_other_terms(slice, is_partial);
}

// exp(s * c - p) is 2 to the power of one fma, whose error is about that of rounding p. So the step is left undone
// unless p is small, and c is positive, which lets the greatest s give p.
void ChainSums::add_terms_quickly(const Expr& step, const Arrays& scores, const Term& is_undone) {
  const std::vector<Slice> all = start_step(step, false, scores);
  const Chain::Sum& pivot = pass_->sums[0];
  ElementalEmitter& emitter = block_.emitter;
  Values values(context_);
  const Node* x = pivot.admitted;
  Operand scales = values.operand({values.constant(f32, encode_float(f32, 1))});
  for (int side = 0; side < 2 && x == pivot.admitted && x->op == Op::multiply; ++side) {
    if (block_.chain.varies_by_step(x->operands[side])) continue;
    scales = values.operand(emitter.emit(x->operands[side], {rows_.begin(), rows_.end()}));
    x = x->operands[1 - side];
  }
  const Variable* greatest =
      find_maximum(pivot, all, [&](const Slice& slice) { return emitter.emit(x, slice.points); });
  const Term scaled_maximum = infix(read(greatest, each()), "*", scales.at());
  context_.add(ForEach{greatest, call("maximum", {scaled_maximum, read(totals_.at(pivot.node), each())}), false});
  const auto is_moderate = [&](int row) {
    return call("is_moderate", {read(greatest, number(row)), scales.at(number(row))});
  };
  context_.add(
      Assign{is_undone, call("__any_sync", {symbol("~0u"), prefix("!", infix(is_moderate(0), "&", is_moderate(1)))})});
  block_.only_if(prefix("!", is_undone), [&] {
    move_pivot(pivot.node, greatest);
    for (const Slice& slice : all) {
      const Operand own = values.operand(emitter.emit(x, slice.points));
      const Term power =
          call("scaled_exponential", {own.at(), scales.at(row_of(each())), read(greatest, row_of(each()))});
      emitter.define(pass_->exponential, slice.points, values.define("", f32, slice.points.size(), power));
      add_other_terms(slice, false);
    }
  });
}

ChainSums::Arrays ChainSums::add_step(const Expr& step, const Term& is_partial, const Arrays& scores) {
  factors_ = words_ = {};
  for (const Chain::Sum& sum : pass_->sums) {
    if (sum.pivot != nullptr && !factors_.contains(sum.pivot))
      context_.add(Declare{factors_[sum.pivot] = block_.array("factors", f32, 2)});
    if (!is_matmul(sum.node)) continue;
    const DType type = block_.chain.operands[sum.operand].value->type;
    words_[sum.node] = block_.array("terms", type, sum.pieces * block_.config.step / 4, Variable::Kind::words);
    context_.add(Declare{words_.at(sum.node)});
  }
  // Which way a step takes hangs on other rows, and the quick one gives other bits.
  const bool is_quick = pass_->exponential != nullptr && !context_.options.batch_invariant;
  if (is_partial || is_quick) {
    const Term is_undone =
        context_.declare_mutable(boolean, "is_undone", is_partial ? is_partial : literal(boolean, 0));
    block_.only_if(prefix("!", is_undone),
                   [&] { is_quick ? add_terms_quickly(step, scores, is_undone) : add_terms(step, false, scores); });
    block_.rarely_if(is_undone, [&] { add_terms(step, true, scores); });
  } else {
    add_terms(step, false, scores);
  }
  for (const Chain::Sum& sum : pass_->sums) {
    if (sum.pivot == nullptr || !is_matmul(sum.node)) continue;
    const Variable *own = totals_.at(sum.node), *factors = factors_.at(sum.pivot);
    block_.only_if(call("has_moved", {address(factors, number(0))}), [&] {
      context_.add(ForEach{own, infix(read(own, each()), "*", read(factors, row_of(each()))), false});
    });
  }
  return words_;
}

void ChainSums::finish() {
  context_.add(Fence{});
  for (const Chain::Sum& sum : pass_->sums) {
    if (is_matmul(sum.node)) continue;
    const Variable* own = totals_.at(sum.node);
    context_.add(Shuffle{own, kQuadBits, combiner(sum.node->combine, own->type)});
    block_.emitter.define(sum.node, row_points(), elements_of(own, 2));
  }
}

// The points come in runs of `run` for each of the two rows in turn.
void ChainSums::store(const Chain::Output& output, const Value& value, std::vector<Point> points, int run) {
  const std::uint32_t replicas = run == 1 ? kQuadBits | block_.column_warp_bits() : 0;
  const bool is_whole = exact_div(block_.chain.rows(), block_.config.rows()).has_value();
  Value kept;
  std::vector<Point> placed;
  for (int i = 0; i < std::ssize(points); ++i) {
    Point& point = points[i];
    const Expr is_row = is_whole ? 1 : less(block_.first_row + lines_[i / run % 2], block_.chain.rows());
    if (point.has(0) || !point.require(is_row, kNoAxis)) continue;
    for (Condition& condition : point.conditions) condition.axes |= kNoAxis;
    if (output.placed == nullptr) point.index.insert(point.index.begin(), block_.part);
    for (const Node* move = output.placed; move != nullptr && move != output.write.value; move = move->operands[0])
      point = through_move(point, move);
    kept.push_back(value[i]);
    placed.push_back(std::move(point));
  }
  if (placed.empty()) return;
  std::vector<GlobalMemory::Store> stores;
  for (Point& target : block_.emitter.targets(output.write, placed))
    stores.push_back(
        {output.write.parameter, std::move(target), kept[stores.size()], !output.write.indices.empty(), true});
  block_.emitter.memory.announce(stores, replicas);
  block_.emitter.memory.store(stores, replicas);
}

void ChainSums::store_outputs() {
  for (const Chain::Output& output : block_.chain.outputs) {
    context_.add(Fence{});
    if (output.value->rank() < block_.chain.rank()) {
      store(output, block_.emitter.emit(output.value, row_points()), row_points(), 1);
      continue;
    }
    const Expr& width = output.value->shape.back();
    std::vector<const Chain::Sum*> products = block_.chain.products();
    std::erase_if(products, [&](const Chain::Sum* sum) { return sum->node->shape.back() != width; });
    const int columns = block_.layout.columns.at(products.at(0)->node);
    const Expr first = columns * thread_field(block_.column_warp_bits());
    for (Slice& slice : slices(first, columns, width)) {
      if (slice.points[0].has(0)) break;
      for (const Chain::Sum* sum : products)
        block_.emitter.define(sum->node, slice.points,
                              part_of(totals_.at(sum->node), slice.first, slice.points.size()));
      const Value value = block_.emitter.emit(output.value, slice.points);
      if (dtype_bits(output.value->type) != 16 || std::ssize(value) != kSliceColumns / 2 ||
          !exact_div(width, kChunkElements)) {
        store(output, value, slice.points, 2);
        continue;
      }
      for (int i = 0; i < std::ssize(value); ++i) {
        const Expr column = first + 2 * slice.first + kChunkElements * thread_field(kQuadBits) + i % kChunkElements;
        slice.points[i] = ChainBlock::along(rows_[i / kChunkElements], column, width);
      }
      store(output, traded_in_quad(context_, value), slice.points, kChunkElements);
    }
  }
}

}  // namespace frit
