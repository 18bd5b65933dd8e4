// Puts a chain's sums into passes, and finds the masks of each and the operands that they need.

#include "compiler/chains/chain.h"

#include <algorithm>
#include <cmath>

#include "compiler/chains/reader.h"
#include "compiler/chains/sums.h"
#include "compiler/fusion/iteration_space.h"
#include "compiler/passes/constancy.h"
#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace chains;

constexpr int kMaxPasses = 3;
constexpr int kMaxMasks = 16;
constexpr int kMaxBoundedNodes = 64;

class Planner {
 public:
  Planner(Graph& graph, Chain& chain, const ChainOptions& options, const Pivots& pivots)
      : graph_(graph), chain_(chain), options_(options), pivots_(pivots), is_relaxed_(options.fast) {}

  // False if there would be too many.
  bool list_passes() {
    for (const Chain::Output& output : chain_.outputs) add_sums_under(output.value);
    for (Chain::Pass& pass : chain_.passes) {
      const std::vector<Chain::Sum> sums = pass.sums;
      std::stable_partition(pass.sums.begin(), pass.sums.end(), [&](const Chain::Sum& sum) {
        return std::ranges::count(sums, sum.node, &Chain::Sum::pivot) > 0;
      });
    }
    return std::ssize(chain_.passes) <= kMaxPasses;
  }

  void finish() {
    for (Chain::Pass& pass : chain_.passes) {
      find_masks(pass);
      const std::vector<const Node*> needed = maps_under(pass.terms());
      for (int i = 0; i < std::ssize(chain_.scores); ++i) {
        if (std::ranges::count(needed, chain_.scores[i].node) > 0) pass.scores.push_back(i);
      }
      if (pass.scores.empty()) pass.scores = {0};  // the pipeline needs something to bring
    }
    for (int i = 0; i < std::ssize(chain_.scores); ++i) add_operands(i);
    for (Chain::Pass& pass : chain_.passes) {
      for (Chain::Sum& sum : pass.sums) {
        if (is_matmul(sum.node)) add_operand(pass, sum);
      }
    }
    chain_.row_axes = {chain_.rank() - 2};
    for (int axis = 0; axis < chain_.rank() - 2; ++axis) {
      const auto is_shared = [&](const Chain::Operand& operand) {
        return !operand.is_streamed || is_constant_over(operand.value, axis, chain_.domain[axis]);
      };
      // Rows that share an operand hide the same lines of it.
      const auto hides_alike = [&](const Chain::Sum* sum) {
        return sum->hides == nullptr || is_constant_over(sum->hides, axis, chain_.domain[axis]);
      };
      if (std::ranges::all_of(chain_.operands, is_shared) && std::ranges::all_of(chain_.products(), hides_alike))
        chain_.row_axes.push_back(axis);
    }
  }

 private:
  // Returns the first pass that can use the value.
  int add_sums_under(const Node* value, const Node* pivot = nullptr) {
    int ready = 0;
    for (const Node* node : reachable_within_stage({&value, 1})) {
      if (!is_collective(node) || std::ranges::count(chain_.scores, node, &Chain::Score::node) > 0) continue;
      if (!passes_.contains(node)) {
        const Chain::Sum sum{node, pivots_.contains(node) ? pivots_.at(node) : nullptr};
        const int pass = passes_[node] = add_sums_under(sum.terms(), sum.pivot);
        chain_.passes.resize(std::max<std::size_t>(chain_.passes.size(), pass + 1));
        chain_.passes[pass].sums.push_back(sum);
        is_relaxed_ |= node->relaxed;
      }
      ready = std::max(ready, passes_.at(node) + (node == pivot ? 0 : 1));
    }
    return ready;
  }

  // The constant that a map gives, whatever its other operand is. `leniently`, that one is taken to be finite.
  const Node* absorbed(const Node& map, bool leniently) const {
    const Node *a = map.operands.front(), *b = map.operands.back();
    const auto either = [&](double number) { return is_number(a, number) ? a : is_number(b, number) ? b : nullptr; };
    if (map.type == boolean) return map.op == Op::bit_and ? either(0) : map.op == Op::bit_or ? either(1) : nullptr;
    if (map.op == Op::subtract && is_float(map.type) && is_number(a, -HUGE_VAL) && (leniently || is_finite(b)))
      return a;
    if (!leniently || !is_float(map.type)) return nullptr;
    if (map.op == Op::divide) return is_number(a, 0) ? a : nullptr;
    return map.op == Op::add ? either(-HUGE_VAL) : map.op == Op::multiply ? either(0) : nullptr;
  }

  // What the values come to where the masks all hold, or all fail.
  std::vector<const Node*> assuming(std::vector<const Node*> values, std::span<const Node* const> masks, bool hold,
                                    bool leniently = false) {
    Replacements replaced;
    for (const Node* mask : masks) {
      replaced[mask] = graph_.full(chain_.domain, hold ? 1 : 0, boolean);
      replaced[add_not(mask)] = graph_.full(chain_.domain, hold ? 0 : 1, boolean);
    }
    std::vector<const Node*> maps = maps_under(values);
    std::erase_if(maps, [](const Node* node) { return !is_map(node->op); });
    replace_in(maps, replaced, [&](Node map) {
      const Node* constant = absorbed(map, leniently);
      return constant != nullptr ? constant : simplifier::add_map(graph_, std::move(map), false);
    });
    for (const Node*& value : values) value = replaced.contains(value) ? replaced.at(value) : value;
    return values;
  }

  const Node* add_not(const Node* mask) {
    return mask->op == Op::bit_not ? mask->operands[0] : graph_.map(Op::bit_not, {mask});
  }

  bool is_mask_of(const Chain::Pass& pass, const Node* mask, bool leniently) {
    const std::vector<const Node*> terms = assuming(pass.terms(), {&mask, 1}, false, leniently);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Node* sum = pass.sums[i].node;
      const Number identity = identity_of(sum->combine, sum->type).constant().value_or(Number{});
      if (simplifier::constant_bits(terms[i]) != to_bits(identity, terms[i]->type)) return false;
      if (is_matmul(sum) && !options_.fast && !sum->relaxed) return false;
    }
    return true;
  }

  const Node* with_open_arithmetic(const Node* value, int& budget) {
    Node map = *under_views(value);
    if (!has_interval_rule(&map) || !chain_.varies_by_step(value) || --budget < 0) return value;
    map.shape = value->shape;
    for (const Node*& operand : map.operands) operand = with_open_arithmetic(rebased(graph_, value, operand), budget);
    return graph_.add(std::move(map));
  }

  void find_masks(Chain::Pass& pass) {
    const std::vector<const Node*> terms = pass.terms();
    std::vector<const Node*> masks;
    int tried = 0;
    for (const Node* node : maps_under(terms)) {
      if (node->type != boolean || needs_collective({&node, 1}) || ++tried > kMaxMasks) continue;
      for (const Node* mask : {node, add_not(node)}) {
        if (pass.find_mask(mask) || pass.find_mask(add_not(mask)) || !is_mask_of(pass, mask, is_relaxed_)) continue;
        int budget = kMaxBoundedNodes;
        pass.masks.push_back(
            {masks.emplace_back(mask), with_open_arithmetic(mask, budget), is_mask_of(pass, mask, false)});
      }
    }
    const std::vector<const Node*> admitted = assuming(terms, masks, true);
    for (std::size_t i = 0; i < admitted.size(); ++i) pass.sums[i].admitted = admitted[i];
    const auto is_first_or_none = [&](const Chain::Sum& sum) {
      return sum.pivot == nullptr || sum.pivot == pass.sums[0].node;
    };
    if (is_relaxed_ && std::ranges::any_of(pass.sums, &Chain::Sum::pivot) &&
        std::ranges::all_of(pass.sums, is_first_or_none))
      pass.exponential = relative_exponential(graph_, admitted[0], pass.sums[0].node);
  }

  // If a condition on an operand's lines is `any` of a mask, or is the mask itself: that mask, in the domain.
  const Node* as_mask(const Node* condition, bool is_streamed) {
    const int last = chain_.rank() - 1, own = is_streamed ? last : last - 1, other = is_streamed ? last - 1 : last;
    if (!simplifier::is_plain_view(condition)) return nullptr;
    Node view = *condition;
    view.shape = chain_.domain;
    for (Subscript& subscript : view.subscripts) {
      if (subscript.axis == last && condition->shape[last] != 1) return nullptr;
      if (subscript.axis >= last - 1)
        subscript =
            subscript.axis == last ? Subscript::at(subscript.start) : Subscript{own, subscript.start, subscript.step};
    }
    const Node* source = condition->operands[0];
    if (source->op == Op::reduce && source->combine == Op::bit_or && source->axes.size() == 1 &&
        source->operands[0]->shape[source->axes[0]] == chain_.domain[other]) {
      view.subscripts.insert(view.subscripts.begin() + source->axes[0], Subscript::along(other));
      source = source->operands[0];
    }
    return needs_collective({&source, 1}) ? nullptr : with_open_conditions(graph_, moved_like(graph_, view, source));
  }

  struct Peeled {
    const Node* value;
    const Node* source;
    const Node* hides = nullptr;
  };

  // The operand without the first `where(condition, operand, 0)` for whose mask `is_needless` holds.
  Peeled peeled(const Node* value, bool is_streamed, const std::function<bool(const Node*)>& is_needless) {
    const Node* top = under_views(value);
    Peeled result{rebased(graph_, value, top), top};
    const Node* mask = top->op == Op::where && is_number(top->operands[2], 0)
                           ? as_mask(rebased(graph_, value, top->operands[0]), is_streamed)
                           : nullptr;
    const bool selects = mask != nullptr && is_needless(mask);
    if (!selects && (top->op != Op::cast || !is_float(top->type))) return result;
    result = peeled(rebased(graph_, value, top->operands[selects ? 1 : 0]), is_streamed,
                    [&](const Node* inner) { return (!selects || inner == mask) && is_needless(inner); });
    if (selects) result.hides = mask;
    if (!selects) result.value = add_map_like(graph_, top, {result.value});
    if (dtype_bits(result.source->type) > dtype_bits(top->type)) result.source = top;
    return result;
  }

  int add_operand(const Peeled& operand, DType type, bool is_streamed, bool may_be_slice = false) {
    const Node* value = simplifier::add_map(graph_, {Op::cast, type, operand.value->shape, {operand.value}}, false);
    for (int i = 0; i < std::ssize(chain_.operands); ++i) {
      const Node* other = chain_.operands[i].value;
      if (chain_.operands[i].is_streamed != is_streamed) continue;
      const Node slice{.op = Op::view, .shape = value->shape, .subscripts = whole_axes(chain_.rank())};
      const bool is_narrower = less(value->shape.back(), other->shape.back()) == 1;
      if (other == value || (may_be_slice && is_narrower && moved_like(graph_, slice, other) == value)) return i;
    }
    chain_.operands.push_back({value, is_streamed, operand.source});
    return static_cast<int>(chain_.operands.size()) - 1;
  }

  // A score that the masks hide is never used, so its operands need not be 0.
  void add_operands(int number) {
    Chain::Score& score = chain_.scores[number];
    const auto is_needless = [&](const Node* mask) {
      return std::ranges::all_of(chain_.passes, [&](const Chain::Pass& pass) {
        const Chain::Mask* own = pass.find_mask(mask);
        return std::ranges::count(pass.scores, number) == 0 || (own != nullptr && own->is_strict);
      });
    };
    const DType type = half_type(score.node, options_.has_bf16).value_or(f16);
    score.operands = {add_operand(peeled(score.node->operands[0], false, is_needless), type, false),
                      add_operand(peeled(transposed(graph_, score.node->operands[1]), true, is_needless), type, true)};
  }

  void add_operand(const Chain::Pass& pass, Chain::Sum& sum) {
    const Peeled operand =
        peeled(sum.node->operands[1], true, [&](const Node* mask) { return pass.find_mask(mask) != nullptr; });
    sum.hides = operand.hides;
    sum.pieces = sum.terms()->type != f32 ? 1 : options_.fast ? 2 : 3;
    sum.operand = add_operand(operand, half_type(sum.node, options_.has_bf16).value_or(bf16), true, true);
  }

  Graph& graph_;
  Chain& chain_;
  const ChainOptions& options_;
  const Pivots& pivots_;
  bool is_relaxed_;
  std::unordered_map<const Node*, int> passes_;  // of the sums
};

FoundChain find_in_domain(Graph& graph, std::span<const Write> writes, const ChainOptions& options,
                          const Shape& domain) {
  Pivots pivots;
  FoundChain found = read_chain(graph, writes, options, pivots, domain);
  if (!found.chain || !found.cuts.empty()) return found;
  Planner planner(graph, *found.chain, options, pivots);
  if (!planner.list_passes()) return {.obstacle = "its reductions would need over three passes"};
  planner.finish();
  return found;
}

// Where a streamed operand is repeated along part of a batch axis, that part is best an axis of its own.
std::optional<Shape> find_finer_domain(const Chain& chain) {
  for (const auto& [value, is_streamed, source] : chain.operands) {
    if (!is_streamed || value->op != Op::reshape || !simplifier::is_plain_view(value->operands[0])) continue;
    Shape finer = value->operands[0]->shape;
    if (std::ssize(finer) <= chain.rank() || !std::equal(finer.end() - 2, finer.end(), value->shape.end() - 2) ||
        product(finer) == product(value->operands[0]->operands[0]->shape))
      continue;
    std::copy(chain.domain.end() - 2, chain.domain.end(), finer.end() - 2);
    return finer;
  }
  return std::nullopt;
}

}  // namespace

std::vector<const Node*> Chain::Pass::terms() const {
  std::vector<const Node*> all;
  all.reserve(sums.size());
  for (const Sum& sum : sums) all.push_back(sum.terms());
  return all;
}

const Chain::Mask* Chain::Pass::find_mask(const Node* node) const {
  const auto found = std::ranges::find(masks, node, &Mask::node);
  return found == masks.end() ? nullptr : &*found;
}

Expr Chain::rows() const { return product(extents_on(domain, row_axes)); }

std::vector<const Chain::Sum*> Chain::products() const {
  std::vector<const Sum*> found;
  for (const Pass& pass : passes) {
    for (const Sum& sum : pass.sums) {
      if (is_matmul(sum.node)) found.push_back(&sum);
    }
  }
  return found;
}

bool Chain::meets_terms(int operand) const { return std::ranges::count(products(), operand, &Sum::operand) > 0; }

bool Chain::varies_by_row(const Node* value) const {
  return !std::ranges::all_of(row_axes, [&](int axis) { return is_constant_over(value, axis, domain[axis]); });
}

bool Chain::varies_by_step(const Node* value) const { return !is_constant_over(value, rank() - 1, length()); }

bool has_interval_rule(const Node* map) {
  const auto is_countable = [](const Node* node) { return !is_float(node->type) && node->type != u64; };
  if (!is_countable(map) || !std::ranges::all_of(map->operands, is_countable)) return false;
  using enum Op;
  if (map->op == bit_and || map->op == bit_or || map->op == bit_not) return map->type == boolean;
  if (map->op == cast) return map->type != boolean;
  constexpr Op kOps[] = {where,   negate,  abs,   add,       subtract, multiply,  floor_divide,
                         maximum, minimum, equal, not_equal, less,     less_equal};
  return std::ranges::count(kOps, map->op) > 0;
}

FoundChain find_chain(Graph& graph, std::span<const Write> writes, const ChainOptions& options) {
  FoundChain found = find_in_domain(graph, writes, options, {});
  const std::optional<Shape> finer =
      found.chain && !found.chain->parts ? find_finer_domain(*found.chain) : std::nullopt;
  if (!finer) return found;
  FoundChain other = find_in_domain(graph, writes, options, *finer);
  const auto is_cut = [](const Chain::Operand& operand) { return needs_collective({&operand.value, 1}); };
  return other.chain && other.cuts.empty() && std::ranges::none_of(other.chain->operands, is_cut) ? other : found;
}

}  // namespace frit
