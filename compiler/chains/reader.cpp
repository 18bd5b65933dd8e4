#include "compiler/chains/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/chains/sums.h"
#include "compiler/passes/constancy.h"
#include "compiler/passes/simplify_parts.h"
#include "compiler/region.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit::chains {
namespace {

// The walks here recurse, and a longer calculation on each score would not be bound by its products.
constexpr int kMaxSteps = 1000;

bool repeats_or_drops(const Node* value) {
  for (; is_move(value); value = value->operands[0]) {
    if (value->op == Op::view && product(value->shape) != product(value->operands[0]->shape)) return true;
  }
  return false;
}

bool is_plain_matmul(const Node* node) { return is_matmul(node) && node->operands.size() == 2 && node->type == f32; }

class Reader {
 public:
  Reader(Graph& graph, std::span<const Write> writes, const ChainOptions& options, Pivots& pivots, const Shape& domain)
      : graph_(graph), options_(options), pivots_(pivots), chain_{domain} {
    for (const Node* node : reachable(sources_of(writes))) {
      const auto any_in = [&](const auto& set) {
        return std::ranges::any_of(node->operands, [&](const Node* each) { return set.contains(each); });
      };
      if (is_collective(node) || any_in(bound_)) bound_.insert(node);
      if (is_matmul(node) || any_in(multiplied_)) multiplied_.insert(node);
    }
  }

  FoundChain run(std::span<const Write> writes) {
    for (const Write& write : writes) {
      if (!add_output(write)) return {.obstacle = std::move(found_.obstacle)};
    }
    if (chain_.scores.empty()) return {.obstacle = std::move(found_.obstacle)};
    found_.chain = std::move(chain_);
    return std::move(found_);
  }

 private:
  // A collective op that a value needs through maps and moves, and that value with those moves undone.
  struct Path {
    const Node* end = nullptr;
    const Node* placed = nullptr;
  };

  Path find_path(const Node* node, const Node* placed, Op wanted) {
    if (placed == nullptr || !multiplied_.contains(under_views(node)) || ++steps_ > kMaxSteps) return {};
    if (node->op == wanted) return {node, placed};
    if (is_move(node)) return find_path(node->operands[0], undone(graph_, node, placed), wanted);
    for (const Node* operand : is_map(node->op) ? node->operands : std::vector<const Node*>()) {
      if (const Path path = find_path(operand, placed, wanted); path.end != nullptr) return path;
    }
    return {};
  }

  // Which operand of a product of products has the terms.
  int side_of_terms(const Node* matmul) {
    const auto has_scores = [&](const Node* operand) {
      const Node* scores = find_path(operand, operand, Op::matmul).end;
      return scores != nullptr && std::ranges::is_permutation(scores->shape, operand->shape);
    };
    const auto [entry, is_new] = sides_.try_emplace(matmul);
    if (is_new) entry->second = !has_scores(matmul->operands[0]) && has_scores(matmul->operands[1]) ? 1 : 0;
    return entry->second;
  }

  // The terms, with the loop axis last.
  const Node* terms_of(const Node* sum) {
    if (is_matmul(sum)) return side_of_terms(sum) == 0 ? sum->operands[0] : transposed(graph_, sum->operands[1]);
    const Node* terms = with_axis_last(graph_, sum->operands[0], sum->axes[0]);
    // The front end makes one matrix of a batch that shares its second operand.
    const Node* scores = find_path(terms, terms, Op::matmul).end;
    const bool is_flat = scores != nullptr && scores->rank() == 2;
    return is_flat ? graph_.reshape(terms, {product(sum->shape), terms->shape.back()}) : terms;
  }

  bool add_output(const Write& write) {
    const Node* value = write.value;
    const auto is_bound = [&](const Node* index) { return bound_.contains(index); };
    if (write.partial != nullptr || !write.moves.empty() || std::ranges::any_of(write.indices, is_bound)) return false;
    if (value->op == Op::share) return add_share(write);
    Path path = find_path(value, value, Op::matmul);
    if (path.end == nullptr) path = find_path(value, value, Op::reduce);
    if (path.end == nullptr || !(is_plain_matmul(path.end) || path.end->axes.size() == 1)) return false;
    if (written_domain_.empty()) written_domain_ = terms_of(path.end)->shape;
    if (chain_.domain.empty()) chain_.domain = written_domain_;
    if (chain_.rank() < 2 || chain_.length() == 1 || terms_of(path.end)->shape != written_domain_) return false;
    Shape shape(chain_.domain.begin(), chain_.domain.end() - 1);
    if (is_matmul(path.end)) {
      if (side_of_terms(path.end) == 1) path.placed = with_axis_last(graph_, path.placed, path.end->rank() - 2);
      shape.push_back(path.placed->shape.back());
    }
    path.placed = graph_.reshape(path.placed, std::move(shape));
    const Node* own = read(rebased(graph_, path.placed, under_views(value)), true);
    chain_.outputs.push_back({write, own, path.placed});
    return own != nullptr;
  }

  // Its operands are a chain's own sums already.
  bool add_share(const Write& write) {
    const Node* sum = write.value->operands[0];
    chain_.domain = sum->operands[0]->shape;
    chain_.parts = write.value->shape[0];
    sides_[sum] = 0;
    chain_.outputs.push_back({write, read(sum, true), nullptr});
    return chain_.outputs.back().value != nullptr;
  }

  // `value` has the domain's shape, or with `is_output` that of a sum. Null if it is no part of a chain.
  const Node* read(const Node* value, bool is_output) {
    const Node* source = under_views(value);
    if (!bound_.contains(source)) return is_output ? value : with_open_conditions(graph_, value);
    if (const auto known = known_[is_output].find(value); known != known_[is_output].end()) return known->second;
    if (++steps_ > kMaxSteps) return nullptr;
    if (const Node* part = within_part(value)) return read(part, is_output);
    const bool has_columns = value->rank() == chain_.rank();
    const bool is_of_row = !has_columns || is_constant_over(value, value->rank() - 1, value->shape.back());
    const bool is_small = repeats_or_drops(value);
    const bool is_of_column = is_output || is_constant_over(value, chain_.rank() - 2, chain_.domain.end()[-2]);
    const Node* result = is_small && !is_of_row && is_of_column ? nullptr : read_source(value, is_output);
    if (result == nullptr && !is_output && (is_small || source->op == Op::reduce)) {
      found_.cuts.materialised[source->id] = "each step of a loop over a product needs another part of it";
      found_.cuts.together.insert(source->id);
      result = value;
    }
    return known_[is_output][value] = result;
  }

  const Node* read_source(const Node* value, bool is_output) {
    const Node* source = under_views(value);
    if (is_map(source->op)) return read_map(value, is_output);
    if (source->op == Op::reduce) return read_reduction(value);
    if (is_plain_matmul(source)) return is_output ? read_product(value) : read_scores(value);
    if (is_matmul(source) && source->type != f32) return refuse_types(source);
    return refuse(source, "needs more than a step of the scores at a time");
  }

  // A view of a concatenation as a view of one of its parts, if it is within that.
  const Node* within_part(const Node* value) {
    if (!simplifier::is_plain_view(value) || value->operands[0]->op != Op::concatenate) return nullptr;
    Node view = *value;
    const int axis = value->operands[0]->axes[0];
    Subscript& subscript = view.subscripts[axis];
    for (const Node* part : value->operands[0]->operands) {
      const auto [first, last] = reach(subscript, view.shape);
      if (less_equal(0, first) == 1 && less(last, part->shape[axis]) == 1) return moved_like(graph_, view, part);
      subscript.start = subscript.start - part->shape[axis];
    }
    return nullptr;
  }

  const Node* refuse(const Node* node, std::string_view why) {
    if (found_.obstacle.empty() && multiplied_.contains(node)) {
      found_.obstacle = fmt::format("the {} on line {} {}", is_matmul(node) ? "product" : op_info(node->op).name,
                                    node->position.line, why);
    }
    return nullptr;
  }

  const Node* read_map(const Node* value, bool is_output) {
    const Node* map = under_views(value);
    std::vector<const Node*> operands;
    for (const Node* operand : map->operands) {
      if (operands.emplace_back(read(rebased(graph_, value, operand), is_output)) == nullptr) return nullptr;
    }
    return add_map_like(graph_, map, std::move(operands));
  }

  // The axis of the product beneath the views that comes through whole as this one; else -1.
  static int axis_beneath(const Node* value, int axis) {
    for (; is_move(value) && axis >= 0; value = value->operands[0]) axis = source_axis(value, axis).value_or(-1);
    return axis;
  }

  // The same views of the operand that has its depth in place of that axis.
  const Node* operand_without(const Node* value, int axis) {
    if (!is_move(value)) return value->operands[value->rank() - 1 - axis];
    const int inner = source_axis(value, axis).value_or(0);
    const Node* operand = operand_without(value->operands[0], inner);
    Node move = *value;
    move.shape[axis] = operand->shape[inner];
    return moved_like(graph_, std::move(move), operand);
  }

  struct Operands {
    const Node* left;
    const Node* right;
    int side;  // of the product's own, the one that `left` comes from
  };

  // Those whose product is the views of a product. Nothing if the views mix its columns, or its rows with its batch.
  std::optional<Operands> operands_of(const Node* value) {
    const Node* matmul = under_views(value);
    const int last = value->rank() - 1;
    // An axis of one element leaves no trace.
    if (value == matmul) return Operands{matmul->operands[0], matmul->operands[1], 0};
    const int side = matmul->rank() - 1 - axis_beneath(value, last);
    if (side > 1) return std::nullopt;
    const Node* left = operand_without(value, last);
    if (axis_beneath(value, last - 1) == matmul->rank() - 2 + side)
      return Operands{left, operand_without(value, last - 1), side};
    const Node* right = side == 0 ? matmul->operands[1] : transposed(graph_, matmul->operands[0]);
    Node view{.op = Op::view, .shape = value->shape};
    view.shape[last - 1] = depth_of(matmul);
    // The rows may be in any order, if their batch only moves.
    view.subscripts.resize(matmul->rank() - 2);
    for (int axis = 0; axis < last - 1; ++axis) {
      const int own = axis_beneath(value, axis);
      if (own >= 0 && own < matmul->rank() - 2) view.subscripts[own].axis = axis;
    }
    for (int axis = 0; axis < matmul->rank() - 2; ++axis) {
      if (view.subscripts[axis].axis < 0 && matmul->shape[axis] != 1) return regrouped(value, left, right, side);
    }
    view.subscripts.insert(view.subscripts.end(), {Subscript::along(last - 1), Subscript::along(last)});
    return Operands{left, moved_like(graph_, std::move(view), right), side};
  }

  // For a product of one row, whose batch has been reshaped.
  std::optional<Operands> regrouped(const Node* value, const Node* left, const Node* right, int side) {
    Node reshape{.op = Op::reshape, .shape = value->shape};
    const Node* matmul = under_views(value);
    if (line_count(matmul, side) != 1 || value != moved_like(graph_, reshape, matmul)) return std::nullopt;
    if (std::exchange(reshape.shape.end()[-2], depth_of(matmul)) != 1) return std::nullopt;
    return Operands{left, moved_like(graph_, std::move(reshape), right), side};
  }

  const Node* refuse_types(const Node* matmul) {
    return refuse(matmul, fmt::format("multiplies {} by {}; cast both to f16 or both to bf16",
                                      dtype_name(matmul->operands[0]->type), dtype_name(matmul->operands[1]->type)));
  }

  const Node* read_scores(const Node* value) {
    const Node* matmul = under_views(value);
    const std::optional<Operands> operands = operands_of(value);
    if (!operands) return refuse(matmul, "is sliced or reshaped on its way");
    if (!half_type(matmul, options_.has_bf16)) return refuse_types(matmul);
    const Node* scores = graph_.matmul(operands->left, operands->right, f32);
    if (std::ranges::count(chain_.scores, scores, &Chain::Score::node) == 0) chain_.scores.push_back({scores});
    found_.collectives.push_back(matmul);
    return scores;
  }

  const Node* read_product(const Node* value) {
    const Node* matmul = under_views(value);
    const std::optional<Operands> operands = operands_of(value);
    if (!operands || operands->side != side_of_terms(matmul)) return nullptr;
    const auto [left, right, side] = *operands;
    const Node* terms =
        left->shape == chain_.domain && multiplied_.contains(under_views(left)) ? read(left, false) : nullptr;
    if (terms == nullptr) return nullptr;
    const bool in_pieces = left->type == f32 && options_.has_bf16 && holds_values_of(bf16, right);
    if (!in_pieces && !half_type(matmul, options_.has_bf16))
      return chain_.scores.empty() ? nullptr : refuse_types(matmul);
    const Factored factored = factor_terms(graph_, terms, options_.fast || matmul->relaxed, true);
    return finish_sum(matmul, found_.products.emplace_back(graph_.matmul(factored.terms, right, f32, matmul->relaxed)),
                      factored);
  }

  const Node* finish_sum(const Node* original, const Node* sum, const Factored& factored) {
    found_.collectives.push_back(original);
    if (factored.pivot != nullptr) pivots_[sum] = factored.pivot;
    return with_factor(graph_, sum, factored);
  }

  // The same views, of the terms of the reduction beneath them. They lose `axis`, along which they must repeat its
  // results, and gain the reduced axis at the end.
  const Node* terms_beneath(const Node* value, int axis) {
    if (!is_move(value)) return axis >= 0 ? nullptr : with_axis_last(graph_, value->operands[0], value->axes[0]);
    Node move = *value;
    int inner = -1;
    if (axis >= 0 && move.op == Op::reshape) {
      inner = source_axis(value, axis).value_or(-1);
      if (inner < 0) return nullptr;
    } else if (axis >= 0) {
      const auto follower = std::ranges::find(move.subscripts, axis, &Subscript::axis);
      if (follower != move.subscripts.end() && move.shape[axis] == 1) {
        *follower = Subscript::at(follower->start);
      } else if (follower != move.subscripts.end()) {
        inner = static_cast<int>(follower - move.subscripts.begin());
        move.subscripts.erase(follower);
      }
      for (Subscript& subscript : move.subscripts) subscript.axis -= subscript.axis > axis ? 1 : 0;
    }
    if (axis >= 0) move.shape.erase(move.shape.begin() + axis);
    const Node* terms = terms_beneath(value->operands[0], inner);
    if (terms == nullptr) return nullptr;
    if (move.op == Op::view) move.subscripts.push_back(Subscript::along(move.rank()));
    move.shape.push_back(terms->shape.back());
    return moved_like(graph_, std::move(move), terms);
  }

  const Node* read_reduction(const Node* value) {
    const Node* reduce = under_views(value);
    const bool has_columns = value->rank() == chain_.rank();
    // Any other that needs no product is cheaper in a kernel of its own.
    if (reduce->axes.size() != 1 || (!multiplied_.contains(reduce) && reduce->combine != Op::bit_or)) return nullptr;
    const Node* terms = terms_beneath(value, has_columns ? value->rank() - 1 : -1);
    if (terms == nullptr ||
        !std::equal(chain_.domain.begin(), chain_.domain.end() - 1, terms->shape.begin(), terms->shape.end() - 1))
      return nullptr;
    // One more term for each row, such as a sink, is combined afterwards.
    const Node* extra = nullptr;
    if (terms->shape.back() == chain_.length() + 1) {
      const auto starts_with_one = [](const Node* node) {
        return node->op == Op::concatenate && node->operands[0]->shape[node->axes[0]] == 1;
      };
      const bool is_first = std::ranges::any_of(maps_under({{under_views(terms)}}), starts_with_one);
      Node view{.op = Op::view, .shape = chain_.domain, .subscripts = whole_axes(chain_.rank())};
      view.subscripts.back().start = is_first ? 1 : 0;
      const Node* all = std::exchange(terms, moved_like(graph_, view, terms));
      view.subscripts.back() = Subscript::at(is_first ? 0 : chain_.length());
      if ((extra = read(moved_like(graph_, view, all), false)) == nullptr) return nullptr;
    }
    if (terms->shape != chain_.domain || (terms = read(terms, false)) == nullptr) return nullptr;
    const Factored factored = reduce->combine == Op::add && reduce->type == f32
                                  ? factor_terms(graph_, terms, options_.fast, false)
                                  : Factored{terms};
    const Node* sum = finish_sum(reduce, graph_.reduce(reduce->combine, factored.terms, {chain_.rank() - 1}), factored);
    if (extra != nullptr) sum = add_map(graph_, reduce->combine, {sum, first_column(graph_, extra)});
    return has_columns ? spread(graph_, sum, value->shape.back()) : sum;
  }

  Graph& graph_;
  const ChainOptions& options_;
  Pivots& pivots_;
  std::unordered_set<const Node*> bound_;       // those that need a collective op
  std::unordered_set<const Node*> multiplied_;  // those that need a product
  std::unordered_map<const Node*, int> sides_;
  std::array<Replacements, 2> known_;
  int steps_ = 0;
  Shape written_domain_;
  Chain chain_;
  FoundChain found_;
};

bool is_made_of_conditions(const Node* node) {
  if (!is_map(node->op)) return false;
  if (node->op == Op::cast && node->operands[0]->op == Op::where) node = node->operands[0];
  if (node->op != Op::where) return node->operands[0]->type == boolean;
  return simplifier::constant_bits(node->operands[1]) || simplifier::constant_bits(node->operands[2]);
}

const Node* opened(Graph& graph, const Node* value, int& budget) {
  const Node* source = under_views(value);
  const bool is_worth_it = source->type == boolean || !is_constant_over(value, value->rank() - 1, value->shape.back());
  if (!is_made_of_conditions(source) || !is_worth_it || --budget < 0) return rebased(graph, value, source);
  Node node = *source;
  node.shape = value->shape;
  for (const Node*& operand : node.operands) operand = opened(graph, rebased(graph, value, operand), budget);
  return graph.add(std::move(node));
}

}  // namespace

const Node* with_open_conditions(Graph& graph, const Node* value) {
  int budget = 32;
  return opened(graph, value, budget);
}

FoundChain read_chain(Graph& graph, std::span<const Write> writes, const ChainOptions& options, Pivots& pivots,
                      const Shape& domain) {
  return Reader(graph, writes, options, pivots, domain).run(writes);
}

}  // namespace frit::chains
