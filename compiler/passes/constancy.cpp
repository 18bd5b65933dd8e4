#include "compiler/passes/constancy.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/simplify_parts.h"
#include "compiler/places.h"

namespace frit {

std::int64_t repeat_count(const Node* node) {
  if (node->op != Op::floor_divide || node->operands[0]->op != Op::iota) return 0;
  const std::optional<Bits> divisor = simplifier::constant_bits(node->operands[1]);
  return divisor ? std::max<std::int64_t>(decode_integer(node->type, *divisor), 0) : 0;
}

bool is_constant_over(const Node* value, int axis, const Expr& length) {
  std::unordered_map<const Node*, Place> seen;
  std::vector<std::pair<const Node*, Place>> pending = {{value, {axis, 1}}};
  while (!pending.empty()) {
    const Node* node = pending.back().first;
    const Place place = pending.back().second;
    pending.pop_back();
    if (const auto [entry, is_new] = seen.emplace(node, place); !is_new) {
      if (entry->second != place) return false;
      continue;
    }
    const std::int64_t repeats = repeat_count(node);
    if (node->shape[place.axis] == 1 || (repeats > 0 && exact_div(repeats, place.stride * length))) continue;
    if (!is_map(node->op) && node->op != Op::view && node->op != Op::reshape) return false;
    for (const Node* operand : std::span(node->operands).subspan(1)) pending.emplace_back(operand, place);
    const auto follows = [&](const Subscript& subscript) { return subscript.axis == place.axis; };
    if (node->op == Op::view && std::ranges::none_of(node->subscripts, follows)) continue;
    const std::optional<Place> source = place_in_source(node, place, length);
    if (!source) return false;
    pending.emplace_back(node->operands[0], *source);
  }
  return true;
}

}  // namespace frit
