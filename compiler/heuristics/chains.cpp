// Which writes are chains, and what must be cut off a chain for it to be a group of its own.

#include <fmt/core.h>

#include <algorithm>

#include "compiler/chains/chain.h"
#include "compiler/heuristics/problem.h"
#include "compiler/heuristics/rules.h"
#include "compiler/schedule/warpgroups.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"
#include "support/error.h"

namespace frit::heuristics {
namespace {

class ChainFormer {
 public:
  ChainFormer(const Problem& problem, WorkGraph& work)
      : problem_(problem),
        space_(problem.space),
        work_(work),
        options_{problem.options.fast, problem.target.has(Feature::bf16_mma)} {}

  FormedChains run() {
    if (std::ranges::any_of(space_.writes, is_share)) return set_shares_apart();
    find_heads();
    if (!result_.cuts.empty() || problem_.specialiser->changed() || heads_.empty()) return std::move(result_);
    for (const Write& write : space_.writes) {
      const FoundChain found = attempt({write});
      if (found.chain) {
        result_.cuts.merge(found.cuts);
        if (found.cuts.empty()) add(*found.chain);
      } else {
        result_.rest.push_back(write);
        if (!cut_heads_under(write)) return {};
      }
    }
    return std::move(result_);
  }

 private:
  static Write write_of(const Node* value) { return {.value = value}; }

  static bool is_share(const Write& write) { return write.value->op == Op::share; }

  // The shares of one chain have the same operands, after the first.
  FormedChains set_shares_apart() {
    std::map<std::vector<int>, std::vector<Write>> shares;
    for (const Write& write : space_.writes) {
      std::vector<int> sums;
      for (std::size_t i = 1; i < write.value->operands.size(); ++i) sums.push_back(write.value->operands[i]->id);
      (is_share(write) ? shares[sums] : result_.rest).push_back(write);
    }
    for (const auto& [id, writes] : shares) {
      std::optional<Chain> chain = find_chain(work_.graph, writes, options_).chain;
      if (!chain) fail_internal("the shares of a chain are no chain");
      result_.chains.emplace_back(std::make_shared<const Chain>(std::move(*chain)), writes);
    }
    return std::move(result_);
  }

  // With no chain if it would not fit a block.
  FoundChain attempt(const std::vector<Write>& writes) {
    FoundChain found = find_chain(work_.graph, writes, options_);
    if (!found.chain) return found;
    if (std::string why = check_sizes(found); !why.empty()) return {.obstacle = std::move(why)};
    if (!found.cuts.empty() || problem_.specialiser->changed()) return found;
    const auto chain = std::make_shared<const Chain>(*found.chain);
    if (std::string why = why_not_worth_it(problem_, *chain); !why.empty()) return {.obstacle = std::move(why)};
    if (!chain_config(problem_, chain) && !problem_.specialiser->changed())
      return {.obstacle = "a step of its operands would not fit a block"};
    for (const Chain::Operand& operand : chain->operands) cut_operand(operand, found.cuts);
    if (problem_.specialiser->changed() || chain->passes.size() == 1 || found.products.empty() ||
        count_parts(problem_, chain) == 1)
      return found;
    for (const Node* node : found.collectives) {
      if (!is_matmul(node))
        found.cuts.materialised[node->id] = "blocks share a long loop with few rows, and each needs all of it";
    }
    return found;
  }

  // What is in the way, if anything is.
  std::string check_sizes(const FoundChain& found) const {
    const auto describe = [](const Node* matmul, std::string_view what, int most) {
      return fmt::format("the product on line {} is not known to be at most {} {}", matmul->position.line, most, what);
    };
    for (const Chain::Score& score : found.chain->scores) {
      if (problem_.has_leading_size(depth_of(score.node)) || !is_at_most(depth_of(score.node), rules::kMaxScoreDepth))
        return describe(score.node, "deep", rules::kMaxScoreDepth);
    }
    for (const Node* product : found.products) {
      if (!is_at_most(product->shape.back(), rules::kMaxChainWidth))
        return describe(product, "wide", rules::kMaxChainWidth);
    }
    return {};
  }

  // Makes the extent a constant, or else finds a bound on it.
  bool is_at_most(const Expr& extent, int most) const {
    const Expr fits = less_equal(extent, most);
    const ShapeEnv& shape_env = problem_.shape_env();
    if (!(shape_env.known(fits) || shape_env.example(fits)) || !problem_.prefer(fits)) return false;
    if (extent.as_int() || (!problem_.has_leading_size(extent) && problem_.specialiser->to_example(extent)))
      return true;
    return std::ranges::any_of(std::array{64, 128, 256, 512},
                               [&](int bound) { return problem_.prefer(less_equal(extent, bound)); });
  }

  void cut_operand(const Chain::Operand& operand, Cuts& cuts) const {
    const OperandCost cost = cost_of_operand(operand.value);
    const std::vector<const Node*> nodes = reachable({&operand.value, 1});
    const bool is_gathered = std::ranges::any_of(nodes, is_gather);
    if (cost.has_collective) {
      // A residual needs the value unrounded too, and would otherwise run the chain that made it again.
      const bool is_rounded = operand.source->op == Op::cast && uses_.at(under_views(operand.source->operands[0])) > 1;
      cut_off_collectives(is_rounded ? operand.source->operands[0] : operand.source, space_, cuts);
    } else if (operand.is_streamed && cost.maps > 0 &&
               (cost.maps > rules::kMaxStreamedMaps || (cost.bits > 8 && !is_gathered))) {
      cuts.materialised[operand.source->id] = "each tile of a matrix product would work it out again";
    }
    // The size of a page lets neighbouring lines share its index.
    for (const Node* node : nodes) {
      if (node->op != Op::reshape || !is_gathered) continue;
      for (const AxisGroup& group : reshape_groups(node->operands[0]->shape, node->shape)) {
        if (group.first.size() > 1) problem_.specialiser->to_example(node->operands[0]->shape[group.first.back()]);
      }
    }
  }

  // A *head* is a collective op that ends a chain. Later products choose first, so that scores are not taken for one.
  void find_heads() {
    std::set<const Node*> taken;
    for (auto it = space_.collectives.rbegin(); it != space_.collectives.rend(); ++it) {
      const Node* node = *it;
      const auto is_bound = [&](const Node* operand) { return space_.bound.contains(operand); };
      if (!is_matmul(node) || taken.contains(node) || std::ranges::none_of(node->operands, is_bound)) continue;
      FoundChain found = attempt({write_of(node)});
      if (!found.obstacle.empty()) {
        result_.obstacle = fmt::format("line {} does not fuse with the product before it, since {}",
                                       node->position.line, found.obstacle);
      }
      if (!found.chain) continue;
      heads_[node] = found.chain->length();
      taken.insert(found.collectives.begin(), found.collectives.end());
      result_.cuts.merge(std::move(found.cuts));
    }
    if (result_.cuts.empty()) find_reducing_heads();
  }

  // Reductions alone are not worth a product of their own, if something else needs all of that one.
  void find_reducing_heads() {
    std::vector<std::pair<const Node*, FoundChain>> candidates;
    std::set<const Node*> ends;
    for (const Node* node : space_.collectives) {
      FoundChain found = node->op == Op::reduce ? find_chain(work_.graph, {{write_of(node)}}, options_) : FoundChain{};
      if (found.chain || heads_.contains(node)) ends.insert(node);
      if (found.chain) candidates.emplace_back(node, std::move(found));
    }
    const std::vector<const Node*> needed =
        reachable(sources_of(space_.writes), [&](const Node* node) { return ends.contains(node); });
    const auto is_needed = [&](const Node* node) {
      return std::ranges::binary_search(needed, node->id, {}, &Node::id);
    };
    for (const auto& [node, found] : candidates) {
      const auto is_needed_product = [&](const Node* each) { return is_matmul(each) && is_needed(each); };
      if (is_needed(node) && std::ranges::none_of(found.collectives, is_needed_product) &&
          attempt({write_of(node)}).chain)
        heads_[node] = found.chain->length();
    }
  }

  // Joins it to a chain that has scores in common with it, if both fit a block.
  void add(const Chain& chain) {
    for (auto& [other, its_writes] : result_.chains) {
      if (std::ranges::find_first_of(other->scores, chain.scores, {}, &Chain::Score::node, &Chain::Score::node) ==
          other->scores.end())
        continue;
      std::vector<Write> writes = its_writes;
      writes.push_back(chain.outputs[0].write);
      if (FoundChain both = attempt(writes); both.chain && both.cuts.empty()) {
        other = std::make_shared<const Chain>(std::move(*both.chain));
        its_writes = std::move(writes);
        return;
      }
    }
    result_.chains.push_back({std::make_shared<const Chain>(chain), {chain.outputs[0].write}});
  }

  // The last of the narrowest values that the head's only users make, as far as its chain can.
  const Node* end_of_chain(const Node* head) {
    const Node *best = head, *last = head;
    for (const Node* node : space_.nodes) {
      if (std::ranges::count(node->operands, last) == 0) continue;
      if (uses_.at(last) != 1 || is_collective(node)) break;
      const FoundChain found = attempt({write_of(last = node)});
      if (!found.chain) break;
      if (is_map(node->op) && dtype_bits(node->type) <= dtype_bits(best->type) && node->type != e2m1) best = node;
    }
    return best;
  }

  // False if a tile of a plain product can do the reductions, with what follows them.
  bool cut_heads_under(const Write& write) {
    for (const Node* node : reachable(write.sources(), [&](const Node* each) { return heads_.contains(each); })) {
      if (!heads_.contains(node)) continue;
      if (std::ranges::none_of(heads_, [](const auto& head) { return is_matmul(head.first); }) &&
          problem_.prefer(less_equal(heads_.at(node), kMaxWarpgroupColumns)))
        return false;
      result_.cuts.materialised[(is_matmul(node) ? end_of_chain(node) : node)->id] =
          "only pointwise work follows a chain of products";
    }
    return true;
  }

  const Problem& problem_;
  const IterationSpace& space_;
  WorkGraph& work_;
  ChainOptions options_;
  std::unordered_map<const Node*, int> uses_ = space_.count_uses();
  std::map<const Node*, Expr> heads_;  // each with the length of its loop
  FormedChains result_;
};

}  // namespace

FormedChains form_chains(const Problem& problem, WorkGraph& work) { return ChainFormer(problem, work).run(); }

}  // namespace frit::heuristics
