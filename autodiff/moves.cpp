#include <algorithm>

#include "autodiff/indices.h"
#include "autodiff/rules.h"

namespace frit::autodiff {
namespace {

// A view, read backwards.
struct Inverse {
  Inverse(const Node& view, const std::vector<Subscript>& subscripts) : followed(view.rank()) {
    for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
      const Subscript& subscript = subscripts[axis];
      if (subscript.axis < 0) {
        shape.push_back(subscript.index < 0 ? Expr(1) : view.operands[0]->shape[axis]);
        places.push_back({subscript.start});
        continue;
      }
      const Expr last = shape.emplace_back(view.shape[subscript.axis]) - 1;
      const bool is_reversed = subscript.step < 0;
      places.push_back(
          {is_reversed ? subscript.start + last * subscript.step : subscript.start, std::abs(subscript.step)});
      followed[subscript.axis] = is_reversed ? Subscript{axis, last, -1} : Subscript::along(axis);
    }
  }

  Shape shape;  // of the piece of the source that the view can reach
  std::vector<Place> places;
  // For each axis of the view, its coordinate in terms of the piece's. None if the view repeats or gathers along it.
  std::vector<std::optional<Subscript>> followed;
};

Cotangent through_broadcast(const Inverse& inverse, const Cotangent& g, const Facts& facts) {
  std::vector<int> repeated;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < std::ssize(inverse.followed); ++axis) {
    if (inverse.followed[axis]) {
      subscripts.push_back(*inverse.followed[axis]);
    } else {
      repeated.push_back(axis);
    }
  }
  return sum_over(g, repeated, facts).view(inverse.shape, subscripts);
}

// Each place of the source sums the gradients of the reads that name it. That needs no atomics, so it repeats bit for
// bit, but every read is compared with every place.
Cotangent through_gather(Formula node, const std::vector<Subscript>& subscripts, const Inverse& inverse,
                         const Cotangent& g, Facts& facts, OneHotSum& cost) {
  Shape pairs = inverse.shape;
  std::vector<Subscript> spread;
  std::vector<int> reads;
  for (int axis = 0; axis < node->rank(); ++axis) {
    if (inverse.followed[axis] || facts.simplify(node->shape[axis]) == 1) {
      spread.push_back(inverse.followed[axis].value_or(Subscript::at(0)));
      continue;
    }
    spread.push_back(Subscript::along(reads.emplace_back(static_cast<int>(pairs.size()))));
    pairs.push_back(node->shape[axis]);
    cost.reads = cost.reads * node->shape[axis];
  }
  Cotangent hits = g.view(pairs, spread);
  for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
    if (subscripts[axis].index < 0) continue;
    const Formula index = resolved_index(node.operand(subscripts[axis].index), pairs[axis], facts);
    hits = hits.only(equals(index.view(pairs, spread), node.with(node.graph().coordinate(pairs, axis, index->type))));
    cost.places = cost.places * pairs[axis];
  }
  return sum_over(hits, reads, facts);
}

}  // namespace

Piece through_view(Formula node, const Cotangent& g, Facts& facts, std::vector<OneHotSum>& one_hot_sums) {
  const std::vector<Subscript> subscripts = without_counting_indices(*node.node(), facts);
  const Inverse inverse(*node.node(), subscripts);
  if (std::none_of(subscripts.begin(), subscripts.end(), [](const Subscript& s) { return s.index >= 0; })) {
    return {through_broadcast(inverse, g, facts), inverse.places};
  }
  OneHotSum& cost = one_hot_sums.emplace_back(OneHotSum{node->position, 1, 1});
  return {through_gather(node, subscripts, inverse, g, facts, cost), inverse.places};
}

Cotangent through_store(Formula node, int operand, const Cotangent& g, Facts& facts) {
  Graph& graph = node.graph();
  const Formula stored = node.operand(1);
  const auto indices = std::span(node->operands).subspan(2);
  if (operand == 0) {
    const Node* kept = graph.store(g.whole_mask().node(), stored.filled(0, boolean).node(), node->subscripts, indices);
    return {g.value, node.with(kept)};
  }
  // A view has one operand fewer before its index tensors.
  std::vector<Subscript> subscripts = node->subscripts;
  for (Subscript& subscript : subscripts) subscript.index -= subscript.index < 0 ? 0 : 1;
  Cotangent read =
      g.moved([&](Formula whole) { return whole.with(graph.view(whole.node(), stored->shape, subscripts, indices)); });
  // A dropped store reads 0, and false from a mask.
  if (read.mask) return read;
  for (int axis = 0; axis < node->rank(); ++axis) {
    if (node->subscripts[axis].index < 0) continue;
    read = read.only(~(resolved_index(node.operand(node->subscripts[axis].index), node->shape[axis], facts) < 0.0));
  }
  read.is_zeroed = true;
  return read;
}

Cotangent through_concatenate(Formula node, int operand, const Expr& start, const Cotangent& g) {
  std::vector<Subscript> subscripts(node->rank());
  for (int axis = 0; axis < node->rank(); ++axis) subscripts[axis].axis = axis;
  subscripts[node->axes[0]].start = start;
  return g.view(node->operands[operand]->shape, subscripts);
}

}  // namespace frit::autodiff
