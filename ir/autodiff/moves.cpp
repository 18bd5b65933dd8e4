#include <algorithm>

#include "ir/autodiff/indices.h"
#include "ir/autodiff/rules.h"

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

Cotangent through_broadcast(const Inverse& inverse, const Cotangent& g, const ShapeEnv& shape_env) {
  std::vector<int> repeated;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < std::ssize(inverse.followed); ++axis) {
    if (inverse.followed[axis]) {
      subscripts.push_back(*inverse.followed[axis]);
    } else {
      repeated.push_back(axis);
    }
  }
  return sum_over(g, repeated, shape_env).view(inverse.shape, subscripts);
}

// Each place of the source sums the gradients of the reads that name it.
class Gather {
 public:
  Gather(Formula node, const std::vector<Subscript>& subscripts, const Inverse& inverse, ShapeEnv& shape_env)
      : inverse_(inverse), shape_env_(shape_env) {
    for (int axis = 0; axis < node->rank(); ++axis) {
      if (inverse.followed[axis]) continue;
      read_axes_.push_back({axis, shape_env.simplify(node->shape[axis])});
      reads_ = reads_ * read_axes_.back().extent;
    }
    for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
      if (subscripts[axis].index < 0) continue;
      indices_.push_back({axis, node.operand(subscripts[axis].index)});
    }
  }

  Cotangent gradient(const Cotangent& g) const {
    const std::int64_t reads = reads_.as_int().value_or(0);
    return reads >= 1 && reads <= kMostUnrolled ? unrolled(g, reads) : accumulated(g);
  }

 private:
  // A few reads, such as a top-k's, are summed by the thread that has the place.
  static constexpr std::int64_t kMostUnrolled = 16;

  struct ReadAxis {
    int axis;  // of the view
    Expr extent;
  };
  struct Index {
    int axis;  // of the source
    Formula given;
  };

  std::vector<Subscript> followed() const {
    std::vector<Subscript> subscripts;
    subscripts.reserve(inverse_.followed.size());
    for (const std::optional<Subscript>& subscript : inverse_.followed)
      subscripts.push_back(subscript.value_or(Subscript()));
    return subscripts;
  }

  // The gradients of the reads that `reads` picks, at the places that they name.
  Cotangent hits(const Cotangent& g, const Shape& shape, const std::vector<Subscript>& reads) const {
    Cotangent result = g.view(shape, reads);
    for (const Index& index : indices_) {
      const Formula named = resolved_index(index.given, inverse_.shape[index.axis], shape_env_).view(shape, reads);
      result = result.only(equals(named, named.with(named.graph().coordinate(shape, index.axis, named->type))));
    }
    return result;
  }

  Cotangent unrolled(const Cotangent& g, std::int64_t count) const {
    std::vector<Subscript> read = followed();
    Cotangent total;
    for (std::int64_t number = 0; number < count; ++number) {
      std::int64_t rest = number;
      for (const ReadAxis& along : read_axes_) {
        read[along.axis] = Subscript::at(rest % along.extent.offset());
        rest /= along.extent.offset();
      }
      const Cotangent next = hits(g, inverse_.shape, read);
      const auto added = [&] { return where(next.mask, total.settled() + next.value, total.settled()); };
      total = number == 0 ? next : Cotangent{added(), total.mask | next.mask, true};
    }
    return total;
  }

  Cotangent accumulated(const Cotangent& g) const {
    // The gradients, with each axis that the view follows in the piece's direction.
    const Shape& shape = g.value->shape;
    std::vector<Subscript> forwards(shape.size()), subscripts(inverse_.shape.size());
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      forwards[axis] = inverse_.followed[axis].value_or(Subscript());
      if (forwards[axis].axis >= 0) subscripts[forwards[axis].axis].axis = axis;
      forwards[axis].axis = axis;
    }
    std::vector<const Node*> indices;
    for (const Index& index : indices_) {
      subscripts[index.axis] = Subscript::by_operand(2 + static_cast<int>(indices.size()));
      indices.push_back(index.given.view(shape, forwards).node());
    }
    const auto by_place = [&](Op op, Formula part) {
      Graph& graph = part.graph();
      const Node* nothing = graph.full(inverse_.shape, 0, part->type);
      return part.with(graph.accumulate(op, nothing, part.view(shape, forwards).node(), subscripts, indices));
    };
    return {by_place(Op::add, g.settled()), by_place(Op::bit_or, g.whole_mask()), true};
  }

  const Inverse& inverse_;
  ShapeEnv& shape_env_;
  Expr reads_ = 1;
  std::vector<ReadAxis> read_axes_;
  std::vector<Index> indices_;
};

}  // namespace

Piece through_view(Formula node, const Cotangent& g, ShapeEnv& shape_env) {
  const std::vector<Subscript> subscripts = without_counting_indices(*node.node(), shape_env);
  const Inverse inverse(*node.node(), subscripts);
  if (std::none_of(subscripts.begin(), subscripts.end(), [](const Subscript& s) { return s.index >= 0; })) {
    return {through_broadcast(inverse, g, shape_env), inverse.places};
  }
  const Gather gather(node, subscripts, inverse, shape_env);
  return {gather.gradient(g), inverse.places};
}

Cotangent through_store(Formula node, int operand, const Cotangent& g, ShapeEnv& shape_env) {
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
    read = read.only(~(resolved_index(node.operand(node->subscripts[axis].index), node->shape[axis], shape_env) < 0.0));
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
