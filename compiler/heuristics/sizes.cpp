// Which sizes are compiled in as constants. Each one costs a variant, so few are.

#include <algorithm>
#include <bit>

#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/shapes.h"

namespace frit::heuristics {
namespace {

// The parts x[..., :64] and x[..., 64:] are equal, but only the last size of x shows it.
void fix_equal_parts(const Node* node, const ShapeEnv& shape_env, Specialiser& specialiser) {
  const int axis = node->axes[0];
  const Expr& length = node->shape[axis];
  const std::optional<Number> example = shape_env.example(length);
  const std::int64_t parts = std::ssize(node->operands);
  if (!example || example->integer > rules::kMaxFixedConcatenation || parts > kMaxEqualParts ||
      example->integer % (parts * kEqualPartQuantum) != 0 || shape_env.has_leading_size(length))
    return;
  const auto is_equal = [&](const Node* part) {
    const std::optional<Number> own = shape_env.example(part->shape[axis]);
    return own && own->integer * parts == example->integer;
  };
  if (std::ranges::all_of(node->operands, is_equal)) specialiser.to_example(length);
}

// A reshape that regroups axes, such as channels into groups, can be followed only if the sizes after the first are
// known.
void fix_regrouped(const Node* node, const ShapeEnv& shape_env, Specialiser& specialiser) {
  for (const AxisGroup& group : reshape_groups(node->shape, node->operands[0]->shape)) {
    if (group.first.size() < 2 || group.second.size() < 2) continue;
    for (const Expr& size : leaves(product(extents_on(node->shape, group.first)))) {
      if (!shape_env.has_token_count(size)) specialiser.to_example(size);
    }
  }
}

// These get code of their own, with no bounds checks. With the capacities that other lengths get, all row lengths
// together have under 40 variants.
bool is_common_length(std::int64_t length, bool sorts) {
  if (sorts && (length == 160 || length == 384)) return true;  // numbers of experts
  const bool power_of_two = std::has_single_bit(static_cast<std::uint64_t>(length));
  return (power_of_two && length >= 8 && length <= 8192) || length == 768 || length == 3072 || length == 5120 ||
         length == 7168;
}

void fix_row_length(const Problem& problem, const Expr& length, bool sorts, Specialiser& specialiser) {
  if (length.as_int() || problem.has_leading_size(length)) return;
  if (const std::optional<Number> example = problem.shape_env().example(length)) {
    if (is_common_length(example->integer, sorts)) specialiser.to_example(length);
    return;
  }
  // A length given ahead of time as unknown must get these layouts too, or its sums would add in another order.
  for (int own : rules::kLengthsWithOwnLayout) {
    if (problem.memory.has_vectors() && specialiser.to_value(length, own)) return;
  }
}

// Row reductions under a reduction of the whole tensor take a launch each, unless one block does it all.
bool is_small_nested_reduction(const Problem& problem, const AxisOrder& order) {
  if (problem.options.batch_invariant || count_unknown_runs(order) < 2 ||
      std::ranges::none_of(problem.space.collectives, [](const Node* node) { return node->rank() > 0; }) ||
      !uses_result_on_tile(problem.space))
    return false;
  const Expr is_small = less_equal(count(order.inner), rules::kSmallTensor);
  return problem.shape_env().example(is_small) && problem.prefer(is_small);
}

}  // namespace

bool Problem::has_leading_size(const Expr& extent) const {
  const auto is_in_rows = [&](const Expr& size) {
    return std::ranges::any_of(space.nodes, [&](const Node* node) {
      return node->op == Op::input && node->rank() > 1 && !work.is_temporary(node->parameter) &&
             std::ranges::count(leaves(shape_env().simplify(node->shape.back())), size) > 0;
    });
  };
  return std::ranges::any_of(leaves(shape_env().simplify(extent)), [&](const Expr& size) {
    return (size.fn() == Fn::scalar || shape_env().is_leading(size)) && !is_in_rows(size);
  });
}

void fix_sizes(const Problem& problem, Specialiser& specialiser) {
  const IterationSpace& space = problem.space;
  const ShapeEnv& shape_env = problem.shape_env();
  const bool has_other_dense_axis =
      std::ranges::any_of(problem.memory.buffers, [](const Buffer& buffer) { return buffer.dense_axis >= 0; });
  for (const Node* node : space.nodes) {
    if (node->op == Op::concatenate) fix_equal_parts(node, shape_env, specialiser);
    // Elements in a line need no axes, unless a collective op's result or a tensor's strides are read through them.
    if (node->op == Op::reshape && !space.collectives.empty() && (space.bound.contains(node) || has_other_dense_axis))
      fix_regrouped(node, shape_env, specialiser);
  }
  if (space.multiplies() || specialiser.changed()) return;
  const AxisOrder order = choose_axis_order(problem);
  // A result that is kept along several runs needs a bound on all but one of them.
  const bool may_fix = !order.outer.empty() || is_small_nested_reduction(problem, order);
  const auto outermost = std::ranges::min_element(order.runs, {}, [&](const Axes& run) {
    return std::pair(!problem.has_leading_size(count(run)), *std::ranges::min_element(run));
  });
  for (auto run = order.runs.begin(); run != order.runs.end() && may_fix; ++run) {
    if (run != outermost) specialiser.to_example(count(*run));
  }
  const bool sorts = std::ranges::any_of(space.collectives, sorts_row);
  const auto unknowns = std::ranges::count_if(order.inner, [](const auto* axis) { return !axis->extent.as_int(); });
  if (!specialiser.changed() && unknowns == 1 && (sorts || !order.densest->outer))
    fix_row_length(problem, count(order.inner), sorts, specialiser);
}

}  // namespace frit::heuristics
