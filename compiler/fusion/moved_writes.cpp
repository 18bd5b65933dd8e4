#include "compiler/fusion/moved_writes.h"

#include <algorithm>

#include "compiler/shapes.h"

namespace frit {
namespace {

// Beyond this, a result is stored as a whole.
constexpr std::size_t kMaxParts = 8;
// A value is small if it has at most this share of the elements that the largest collective op combines.
constexpr double kSmallShare = 0.25;

// Nothing if the view repeats elements, or leaves gaps between those that it takes.
std::optional<Write::Move> move_of_view(const Node* view) {
  const Shape& source = view->operands[0]->shape;
  Write::Move move{source, view->shape, std::vector<Subscript>(view->rank())};
  for (int axis = 0; axis < std::ssize(source); ++axis) {
    const Subscript& subscript = view->subscripts[axis];
    if (subscript.index >= 0 || subscript.step != 1 || (subscript.axis < 0 && source[axis] != 1)) return std::nullopt;
    if (subscript.axis < 0) continue;
    move.subscripts[subscript.axis] = {axis, -subscript.start};
    if (!follows_whole(subscript, source[axis], view->shape)) move.cropped.push_back(subscript.axis);
  }
  for (int axis = 0; axis < view->rank(); ++axis) {
    if (move.subscripts[axis].axis < 0 && view->shape[axis] != 1) return std::nullopt;
  }
  return move;
}

bool transposes(const Write::Move& move) {
  std::vector<int> order;
  for (const Subscript& subscript : move.subscripts) {
    if (subscript.axis >= 0) order.push_back(subscript.axis);
  }
  return !std::ranges::is_sorted(order);
}

class Mover {
 public:
  Mover(Graph& graph, const Write& whole) : graph_(graph), parameter_(whole.parameter) {
    double largest = 0;
    for (const Node* node : reachable({&whole.value, 1})) {
      if (is_collective(node)) largest = std::max(largest, nominal_count(node->operands[0]->shape));
    }
    is_small_ = nominal_count(whole.value->shape) <= kSmallShare * largest;
  }

  // `moves` and `casts` lead from the value to the result, and are listed from the result down.
  void add(const Node* value, std::vector<Write::Move> moves, std::vector<const Node*> casts) {
    if (product(value->shape) == 0 || writes.size() > kMaxParts) return;
    for (;; value = value->operands[0]) {
      const std::optional<Write::Move> move =
          value->op == Op::view && value->rank() > 0 ? move_of_view(value) : std::nullopt;
      if (value->op == Op::cast || value->op == Op::bitcast) {
        casts.push_back(value);
      } else if (value->op == Op::reshape) {
        moves.push_back({value->operands[0]->shape, value->shape});
      } else if (move && (is_small_ || !transposes(*move))) {
        moves.push_back(*move);
      } else {
        break;
      }
    }
    if (value->op == Op::concatenate) return add_parts(value, moves, casts);
    for (auto cast = casts.rbegin(); cast != casts.rend(); ++cast) {
      Node copy = **cast;
      copy.shape = value->shape;
      copy.operands = {value};
      value = graph_.add(std::move(copy));
    }
    writes.push_back({.parameter = parameter_, .value = value, .moves = {moves.rbegin(), moves.rend()}});
  }

  std::vector<Write> writes;

 private:
  void add_parts(const Node* whole, std::vector<Write::Move> moves, const std::vector<const Node*>& casts) {
    moves.push_back({{}, whole->shape});
    for (int axis = 0; axis < whole->rank(); ++axis) moves.back().subscripts.push_back(Subscript::along(axis));
    for (const Node* part : whole->operands) {
      moves.back().from = part->shape;
      add(part, moves, casts);
      Expr& start = moves.back().subscripts[whole->axes[0]].start;
      start = start + part->shape[whole->axes[0]];
    }
  }

  Graph& graph_;
  int parameter_;
  bool is_small_;
};

}  // namespace

std::vector<Write> as_moved_writes(Graph& graph, const Write& whole) {
  Mover mover(graph, whole);
  mover.add(whole.value, {}, {});
  const bool is_moved = !mover.writes.empty() && !mover.writes[0].moves.empty() && mover.writes.size() <= kMaxParts;
  return is_moved ? mover.writes : std::vector<Write>();
}

}  // namespace frit
