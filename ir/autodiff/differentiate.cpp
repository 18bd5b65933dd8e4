#include "ir/autodiff/differentiate.h"

#include <map>
#include <unordered_set>

#include "ir/autodiff/rules.h"

namespace frit::autodiff {
namespace {

// The operands from `first` up to `end` are those on which the node depends other than in steps.
struct OperandRange {
  int first = 0;
  int end = 0;
};

OperandRange smooth_operands(const Node& node) {
  if (node.type == boolean) return {};
  switch (node.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::floor_divide:
    case Op::assume_unique:
    case Op::search:
    case Op::cutoff:
    case Op::top_k: return {};
    case Op::scan: return {0, is_float(node.type) ? static_cast<int>(node.operands.size()) : 0};
    case Op::where: return {1, 3};
    case Op::copysign:
    case Op::view: return {0, 1};
    case Op::matmul:
    case Op::accumulate:
    case Op::store: return {0, 2};
    default: return {0, static_cast<int>(node.operands.size())};
  }
}

// For a step that only passes a gradient on, which therefore is never rounded.
Cotangent widened_for(const Node* node, const Cotangent& g) { return node->type == f64 ? g.to(f64) : g; }

class BackwardPass {
 public:
  BackwardPass(Graph& graph, ShapeEnv& shape_env, const Marks& marks)
      : graph_(graph), shape_env_(shape_env), marks_(marks) {}

  Gradients run(std::span<const Seed> seeds, std::span<const Node* const> targets) {
    find_active(seeds, targets);
    for (const Seed& seed : seeds) {
      if (active_.contains(seed.value)) send(seed.value, Cotangent{Formula(graph_, seed.gradient)});
    }
    std::unordered_map<const Node*, const Node*> found;
    for (const Node* target : targets) found[target] = nullptr;
    // Users have higher ids than their operands, so the last node has had all that it will get.
    while (!pending_.empty()) {
      const auto [node, pieces] = std::move(pending_.extract(std::prev(pending_.end())).mapped());
      const Cotangent g = assemble(node->shape, pieces, shape_env_);
      if (const auto target = found.find(node); target != found.end()) target->second = g.settled().node();
      pass_back(Formula(graph_, node), g);
    }
    for (const Node* target : targets) {
      result_.values.push_back(found[target] ? found[target] : Formula(graph_, target).filled(0, f32).node());
    }
    return std::move(result_);
  }

 private:
  struct Received {
    const Node* node;
    std::vector<Piece> pieces;
  };

  std::span<const Node* const> sources(const Node* node) const {
    if (const Marks::Route* route = marks_.route(node)) return {&route->source, route->source ? 1U : 0U};
    const auto [first, end] = smooth_operands(*node);
    return std::span(node->operands).subspan(first, end - first);
  }

  // The active nodes are those on a path from a target to a seed.
  void find_active(std::span<const Seed> seeds, std::span<const Node* const> targets) {
    int earliest = graph_.size();
    for (const Node* target : targets) earliest = std::min(earliest, target->id);
    std::map<int, const Node*> behind_seeds;
    std::vector<const Node*> stack;
    for (const Seed& seed : seeds) stack.push_back(seed.value);
    while (!stack.empty()) {
      const Node* node = stack.back();
      stack.pop_back();
      if (node->id < earliest || !behind_seeds.emplace(node->id, node).second) continue;
      for (const Node* source : sources(node)) stack.push_back(source);
    }
    result_.nodes_visited = behind_seeds.size();
    active_.insert(targets.begin(), targets.end());
    for (const auto& [id, node] : behind_seeds) {
      for (const Node* source : sources(node)) {
        if (active_.contains(source)) active_.insert(node);
      }
    }
  }

  void send(const Node* node, Piece piece) {
    piece.cotangent = widened_for(node, piece.cotangent);
    pending_.try_emplace(node->id, Received{node}).first->second.pieces.push_back(std::move(piece));
  }
  void send(const Node* node, const Cotangent& g) { send(node, Piece{g, {}}); }

  void pass_back(Formula node, const Cotangent& g) {
    if (const Marks::Route* route = marks_.route(node.node())) return follow(*route, g);
    const auto [first, end] = smooth_operands(*node.node());
    Expr start = 0;
    for (int i = first; i < end; ++i) {
      const Node* operand = node->operands[i];
      const bool is_square = node->op == Op::multiply && node->operands[0] == node->operands[1];
      if (active_.contains(operand) && !(is_square && i == 1)) {
        // Doubling a gradient costs nothing where it is a broadcast, as it is under a sum.
        send(operand, to_operand(node, i, start, is_square ? g.with_value(g.value * 2.0) : g));
      }
      if (node->op == Op::concatenate) start = start + operand->shape[node->axes[0]];
    }
  }

  void follow(const Marks::Route& route, const Cotangent& g) {
    if (!active_.contains(route.source)) return;
    if (route.rounded_to)
      return send(route.source,
                  Cotangent{g.settled().to(*route.rounded_to).to(f32), route.keeps_mask ? g.mask : Formula(), true});
    if (!route.slope) return send(route.source, g);
    const Formula slope(graph_, route.slope);
    send(route.source, g.with_value(g.value.to(slope->type) * slope));
  }

  Piece to_operand(Formula node, int operand, const Expr& start, const Cotangent& g) {
    const auto computed = [&] { return is_float(node->type) ? g.to(compute_type(node->type)) : g; };
    switch (node->op) {
      case Op::cast: return {g};
      case Op::where: return {g.only(operand == 1 ? node.operand(0) : ~node.operand(0))};
      case Op::view: return through_view(node, g, shape_env_);
      case Op::reshape:
        return {
            g.moved([&](Formula part) { return part.with(graph_.reshape(part.node(), node->operands[0]->shape)); })};
      case Op::concatenate: return {through_concatenate(node, operand, start, g)};
      case Op::store: return {through_store(node, operand, g, shape_env_)};
      case Op::accumulate: return {through_accumulate(node, operand, g, shape_env_)};
      case Op::scan: return {through_scan(node, operand, computed())};
      case Op::reduce: return {through_reduce(node, computed())};
      case Op::matmul: return {through_matmul(node, operand, computed())};
      default: return {through_map(node, operand, computed())};
    }
  }

  Graph& graph_;
  ShapeEnv& shape_env_;
  const Marks& marks_;
  std::unordered_set<const Node*> active_;
  std::map<int, Received> pending_;  // by node id
  Gradients result_;
};

}  // namespace

Gradients differentiate(Graph& graph, ShapeEnv& shape_env, const Marks& marks, std::span<const Seed> seeds,
                        std::span<const Node* const> targets) {
  return BackwardPass(graph, shape_env, marks).run(seeds, targets);
}

}  // namespace frit::autodiff
