#include "compiler/passes/running_sums.h"

#include <algorithm>

#include "compiler/passes/simplify_parts.h"

namespace frit {
namespace {

// Whether the value is the same all along `axes`, as far as broadcasts show.
bool is_constant_along(const Node* value, std::span<const int> axes) {
  const auto is_no_map = [](const Node* node) { return !is_map(node->op); };
  const auto follows = [&](const Subscript& subscript) { return std::ranges::binary_search(axes, subscript.axis); };
  return std::ranges::all_of(reachable({&value, 1}, is_no_map), [&](const Node* node) {
    return is_map(node->op) ||
           (node->op == Op::view && !is_gather(node) && std::ranges::none_of(node->subscripts, follows));
  });
}

const Node* find_first(const RunningSum& sum, const Node* reduce) {
  const Op combine = sum.kind == RunningSum::Kind::exponentials ? Op::maximum : Op::add;
  // The simplifier joins casts, so the widest copy of x may not come from x itself.
  const auto narrowest = [](const Node* node) {
    while (simplifier::is_exact_cast(*node)) node = node->operands[0];
    return node;
  };
  for (const Node* node : reachable(sum.centres, [](const Node* each) { return is_collective(each); })) {
    if (node->op == Op::reduce && node->combine == combine && node->axes == reduce->axes &&
        (combine == Op::add ? narrowest(node->operands[0]) == narrowest(sum.x) : node->operands[0] == sum.x))
      return node;
  }
  return nullptr;
}

}  // namespace

std::optional<RunningSum> find_running_sum(const Node* reduce) {
  if (reduce->op != Op::reduce || reduce->combine != Op::add || reduce->type != f32) return std::nullopt;
  RunningSum sum{RunningSum::Kind::squares};
  const Node* term = reduce->operands[0];
  if (term->op == Op::exp) sum.kind = RunningSum::Kind::exponentials;
  if (term->op == Op::where && simplifier::constant_bits(term->operands[2]) == 0) {
    sum.mask = term->operands[0];
    term = term->operands[1];
  }
  if (sum.kind == RunningSum::Kind::squares && (term->op != Op::multiply || term->operands[0] != term->operands[1]))
    return std::nullopt;
  for (sum.x = term->operands[0]; sum.x->op == Op::subtract && is_constant_along(sum.x->operands[1], reduce->axes);) {
    sum.centres.insert(sum.centres.begin(), sum.x->operands[1]);
    sum.x = sum.x->operands[0];
    sum.first = find_first(sum, reduce);
    if (sum.first != nullptr) return sum;
  }
  return std::nullopt;
}

}  // namespace frit
