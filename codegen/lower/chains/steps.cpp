#include "codegen/lower/chains/steps.h"

#include <fmt/core.h>

#include <algorithm>

namespace frit {
namespace {

using namespace kir;

// The loads that a lane has in flight while it looks at a step.
constexpr int kLookedAtOnce = 16;

Term joined(const Term& a, const Term& b) { return a ? call("span_over", {a, b}) : b; }

bool counts_positions(const Node* value) {
  return value->op == Op::view && !is_gather(value) && value->operands[0]->op == Op::iota;
}

}  // namespace

ChainSteps::ChainSteps(ChainBlock& block, const Chain::Pass& pass) : block_(block), pass_(pass) {
  const auto is_of_row = [&](const Node* node) { return !block.chain.varies_by_step(node); };
  const auto is_leaf = [&](const Node* node) { return !has_interval_rule(node) || is_of_row(node); };
  std::vector<const Node*> masks;
  masks.reserve(pass.masks.size());
  for (const Chain::Mask& mask : pass.masks) masks.push_back(mask.bounded);
  for (const Node* node : reachable(masks, is_leaf)) {
    if (is_of_row(node)) of_rows_[node] = span_over_rows(node);
  }
}

Term ChainSteps::span_of_points(const Node* value, std::vector<Point> points) {
  Term span;
  for (const Element& element : block_.emitter.emit(value, std::move(points)))
    span = joined(span, call("span_of", {element.term()}));
  return span;
}

Term ChainSteps::span_over_rows(const Node* value) {
  if (!block_.chain.varies_by_row(value)) return block_.constant("span", u64, span_of_points(value, {block_.corner}));
  const int lanes = std::min(block_.config.rows(), kWarpSize);
  std::vector<Point> points;
  for (int first = 0; first < block_.config.rows(); first += lanes)
    points.push_back(block_.row(first + thread_field(lanes - 1)));
  return block_.constant("span", u64, call("span_over_lanes", {span_of_points(value, std::move(points))}));
}

Term ChainSteps::span_along_loop(const Node* value, const Expr& first, int count) {
  const auto at = [&](const Expr& position) {
    return ChainBlock::along(block_.corner, position, block_.chain.length());
  };
  if (count == 1) return span_of_points(value, {at(first)});
  if (counts_positions(value)) return span_of_points(value, {at(first), at(first + count - 1)});
  Term span = block_.context.declare_mutable(u64, "span", span_of_points(value, {at(first)}));
  block_.loop("look", number(count / kLookedAtOnce), [&](const Expr& turn) {
    std::vector<Point> points;
    points.reserve(kLookedAtOnce);
    for (int i = 0; i < kLookedAtOnce; ++i) points.push_back(at(first + turn * kLookedAtOnce + i));
    block_.context.add(Assign{span, joined(span, span_of_points(value, std::move(points)))});
  });
  return span;
}

Term ChainSteps::span_of(const Node* value, const Expr& first, int count, Spans& known) {
  if (known.contains(value)) return known.at(value);
  const bool varies_by_row = block_.chain.varies_by_row(value);
  Term span;
  if (has_interval_rule(value) && (count > 1 || varies_by_row)) {
    std::vector<Term> operands;
    for (const Node* operand : value->operands) operands.push_back(span_of(operand, first, count, known));
    span = call(fmt::format("span_{}<{}>", op_info(value->op).name, dtype_name(value->type)), std::move(operands));
  } else if (varies_by_row) {
    span = call(fmt::format("any_span<{}>", dtype_name(value->type)), {});
  } else {
    span = span_along_loop(value, first, count);
  }
  return known[value] = block_.constant("span", u64, span);
}

Term ChainSteps::span_of_masks(const Expr& first, int count, bool only_strict) {
  Spans known = of_rows_;
  Term all;
  for (const Chain::Mask& mask : pass_.masks) {
    if (only_strict && !mask.is_strict) continue;
    const Term own = span_of(mask.bounded, first, count, known);
    all = all ? call("span_bit_and<bool>", {all, own}) : own;
  }
  return all;
}

Expr ChainSteps::may_count(const Expr& position) {
  const Term span = span_of_masks(position, 1, true);
  if (!span) return 1;
  const Term test = block_.constant("counts", boolean, call("may_hold", {span}));
  return block_.context.kernel.symbols.index_variable(test->variable, {0, 1});
}

void ChainSteps::for_each(int extra, const std::function<void(const Expr&, const Term&)>& body) {
  LowerContext& context = block_.context;
  const Chain& chain = block_.chain;
  const int length = block_.config.step;
  const Expr parts = chain.parts.value_or(1);
  // Parts take turns, so that they have equal shares of whichever steps are left.
  const auto step_at = [&](const Expr& turn) { return block_.part + parts * turn; };
  const Expr turns = ceil_div(ceil_div(chain.length(), length) - block_.part, parts);
  const auto is_cut_short = [&](const Expr& step) {
    const Expr test = less(chain.length(), (step + 1) * length);
    return block_.has_whole_steps() ? Term() : all_of({&test, 1});
  };
  if (pass_.masks.empty())
    return block_.loop("turn", index(turns + extra),
                       [&](const Expr& turn) { body(step_at(turn), is_cut_short(step_at(turn))); });

  block_.loop("chunk", index(ceil_div(turns + extra, kWarpSize)), [&](const Expr& chunk) {
    const Expr own = chunk * kWarpSize + thread_field(kLaneBits);
    const Term span = block_.constant("span", u64, span_of_masks(step_at(own) * length, length));
    const Expr tests[] = {less(own, turns), less(own, turns + extra)};
    const auto ballot = [](const Term& test) { return call("__ballot_sync", {symbol("~0u"), test}); };
    const Term is_live = select(all_of({&tests[0], 1}), call("may_hold", {span}), all_of({&tests[1], 1}));
    Term is_partial = prefix("!", call("must_hold", {span}));
    if (const Term is_short = is_cut_short(step_at(own))) is_partial = infix(is_partial, "|", is_short);
    const Term live = block_.context.declare_mutable(u32, "live", ballot(is_live));
    const Term partial = block_.constant("partial", u32, ballot(is_partial));
    block_.loop(
        "left", block_.constant("count", i32, call("__popc", {live})),
        [&](const Expr&) {
          const Expr lane = context.index_variable(context.kernel.symbols.fresh("lane"),
                                                   call("take_lowest_bit", {live}), {0, kWarpSize - 1});
          context.add(Fence{});
          body(step_at(chunk * kWarpSize + lane), call("has_bit", {partial, index(lane)}));
        },
        index(minimum(turns - chunk * kWarpSize, kWarpSize)));
  });
}

}  // namespace frit
