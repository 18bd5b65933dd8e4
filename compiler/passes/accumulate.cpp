#include "compiler/passes/accumulate.h"

#include <algorithm>
#include <numeric>

#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"
#include "compiler/unique_indices.h"
#include "ir/combiner.h"

namespace frit {
namespace {

constexpr int kMaxComparedPlaces = 16;
constexpr int kMaxComparedIndices = 32;
// The sizes of histogram that there is code for.
constexpr int kHistogramBins[] = {256, 2048};

bool varies_along(const Node* index, int axis) {
  return !simplifier::is_plain_view(index) ||
         std::ranges::any_of(index->subscripts, [&](const Subscript& subscript) { return subscript.axis == axis; });
}

// The axes of the stored value play three parts. Along a *batch* axis, each row has places and indices of its own.
// Along the *read* axes, indices may repeat. Along a *feature* axis, the elements share an index, as those of an
// embedding do. A *key* numbers the place that the indices name, from 1, and is 0 where they are out of range.
class Accumulation {
 public:
  Accumulation(Rewriter& rewriter, const Node& node, Guards& guards)
      : rewriter_(rewriter),
        g_(rewriter.graph()),
        node_(node),
        guards_(guards),
        base_(node.operands[0]),
        value_(node.operands[1]),
        indices_(std::span(node.operands).subspan(2)) {
    for (int axis = 0; axis < value_->rank(); ++axis) {
      const bool is_followed = std::ranges::count(node.subscripts, axis, &Subscript::axis) > 0;
      const bool varies = std::ranges::any_of(indices_, [&](const Node* index) { return varies_along(index, axis); });
      (!is_followed ? reads_ : varies ? batch_ : features_).push_back(axis);
    }
    for (int axis = 0; axis < node.rank(); ++axis) {
      if (node.subscripts[axis].axis < 0) named_.push_back(axis);
    }
    read_count_ = product(extents_on(value_->shape, reads_));
    place_count_ = product(extents_on(node.shape, named_));
  }

  const Node* run() {
    if (product(value_->shape) == 0) return base_;
    // In place, only the elements that are named need be touched.
    const bool has_few_indices = !is_in_place() && !guards_.shape_env().has_token_count(read_count_) &&
                                 guards_.prefer(less_equal(read_count_, kMaxComparedIndices));
    if (!has_few_indices && names_each_place_once(node_.subscripts, node_.operands, value_->shape))
      return stored(value_, node_.subscripts, indices_);
    key_type_ = guards_.expect(less(place_count_, INT32_MAX)) ? u32 : u64;
    if (has_few_indices) return by_comparison();
    if (node_.combine == Op::add && (node_.type == i32 || node_.type == u32) && features_.empty()) {
      for (int bins : kHistogramBins) {
        if (guards_.prefer(less_equal(place_count_, bins))) return by_histogram(bins);
      }
    }
    if (guards_.prefer(less_equal(place_count_, kMaxComparedPlaces))) return by_comparison();
    return node_.combine == Op::bit_or ? by_storing_true() : by_sorting();
  }

 private:
  bool is_in_place() const {
    const Node* root = base_;
    while (root->op == Op::store || root->op == Op::accumulate || root->op == Op::cast) root = root->operands[0];
    return root->op == Op::input && g_.parameters[root->parameter].is_written();
  }

  const Node* like(const Node* other, const Expr& value) { return g_.full(other->shape, value, other->type); }

  // The key of each place, on the axes that are named.
  const Node* place_keys() {
    const Node* numbers = g_.cast(g_.iota(place_count_, key_type_ == u32 ? i32 : i64), key_type_);
    return g_.reshape(g_.map(Op::add, {numbers, like(numbers, 1)}), extents_on(node_.shape, named_));
  }

  // The node, which has the value's shape, with its read axes as one after the batch. Its features come last, or are
  // dropped.
  const Node* in_rows(const Node* node, bool with_features) {
    std::vector<int> order = batch_;
    order.insert(order.end(), reads_.begin(), reads_.end());
    if (with_features) order.insert(order.end(), features_.begin(), features_.end());
    std::vector<Subscript> subscripts(node->rank());
    for (int axis = 0; axis < std::ssize(order); ++axis) subscripts[order[axis]].axis = axis;
    return g_.reshape(g_.view(node, extents_on(node->shape, order), subscripts), row_shape(with_features));
  }

  Shape row_shape(bool with_features) const {
    Shape shape = extents_on(value_->shape, batch_);
    shape.push_back(read_count_);
    for (int axis : with_features ? features_ : std::vector<int>()) shape.push_back(value_->shape[axis]);
    return shape;
  }

  // With the batch axes and the read axis.
  const Node* keys() {
    std::vector<Subscript> subscripts;
    Nodes indices;
    for (int axis : named_) {
      Subscript& subscript = subscripts.emplace_back(node_.subscripts[axis]);
      if (subscript.index < 0) continue;
      indices.push_back(in_rows(node_.operands[subscript.index], false));
      subscript.index = static_cast<int>(indices.size());
    }
    return g_.view(place_keys(), row_shape(false), subscripts, indices);
  }

  // The axis of in_rows() that has this axis of the value.
  int row_axis(int axis) const {
    const auto in_batch = std::ranges::find(batch_, axis);
    if (in_batch != batch_.end()) return static_cast<int>(in_batch - batch_.begin());
    return static_cast<int>(batch_.size() + 1 + (std::ranges::find(features_, axis) - features_.begin()));
  }

  const Node* with_features(const Node* node) { return g_.view(node, row_shape(true), whole_axes(node->rank())); }

  // A plain store of the values combined with what is there, for indices that never repeat.
  const Node* stored(const Node* values, const std::vector<Subscript>& subscripts,
                     std::span<const Node* const> indices) {
    std::vector<Subscript> of_view = subscripts;
    for (Subscript& subscript : of_view) subscript.index -= subscript.index < 0 ? 0 : 1;
    // Reading the caller's tensor itself, and not its widened copy, shows that each element is read where it is stored.
    const Node* held = simplifier::is_exact_cast(*base_) ? base_->operands[0] : base_;
    const Node* old = simplifier::constant_bits(held) ? g_.view(under_views(held), values->shape, {})
                                                      : g_.view(held, values->shape, std::move(of_view), indices);
    return g_.store(base_, g_.map(node_.combine, {g_.cast(old, node_.type), values}), subscripts, indices);
  }

  // `totals` has the base's shape.
  const Node* combined_with_base(const Node* totals) {
    if (node_.combine == Op::add && simplifier::constant_bits(base_) == Bits{0}) return totals;
    const Node* both = g_.map(node_.combine, {base_, totals});
    if (node_.combine != Op::add || !is_float(node_.type)) return both;
    // A place that no index names keeps even its -0.
    return g_.map(Op::where, {g_.map(Op::equal, {totals, like(totals, 0)}), base_, both});
  }

  const Node* by_comparison() {
    Shape pairs = node_.shape;
    pairs.push_back(read_count_);
    std::vector<Subscript> of_rows(row_shape(true).size()), of_places;
    of_rows[batch_.size()].axis = node_.rank();
    for (int axis = 0; axis < node_.rank(); ++axis) {
      const int followed = node_.subscripts[axis].axis;
      (followed < 0 ? of_places.emplace_back() : of_rows[row_axis(followed)]).axis = axis;
    }
    const Node* hits =
        g_.map(Op::equal, {g_.view(with_features(keys()), pairs, of_rows), g_.view(place_keys(), pairs, of_places)});
    const Node* terms = g_.view(in_rows(value_, true), pairs, of_rows);
    terms = g_.map(Op::where, {hits, terms, like(terms, identity_of(node_.combine, node_.type))});
    return combined_with_base(g_.reduce(node_.combine, terms, {node_.rank()}));
  }

  const Node* by_histogram(int bins) {
    const Node* own = keys();
    const int axis = static_cast<int>(batch_.size());
    Node histogram{.op = Op::histogram,
                   .type = node_.type,
                   .shape = own->shape,
                   .operands = {g_.map(Op::subtract, {own, like(own, 1)}), in_rows(value_, false)},
                   .axes = {axis}};
    Shape used = histogram.shape;
    histogram.shape[axis] = bins;
    used[axis] = place_count_;
    const Node* totals = g_.view(g_.add(std::move(histogram)), used, whole_axes(axis + 1));
    Shape shape = extents_on(value_->shape, batch_);
    std::vector<Subscript> subscripts(batch_.size());
    for (int own_axis = 0; own_axis < node_.rank(); ++own_axis) {
      const int followed = node_.subscripts[own_axis].axis;
      if (followed < 0) shape.push_back(node_.shape[own_axis]);
      (followed < 0 ? subscripts.emplace_back() : subscripts[row_axis(followed)]).axis = own_axis;
    }
    return combined_with_base(g_.view(g_.reshape(totals, shape), node_.shape, subscripts));
  }

  // Subscripts for a store of rows to the places of these keys. A key of 0 wraps to a
  // coordinate that is out of range.
  std::pair<std::vector<Subscript>, Nodes> places_of(const Node* own, bool are_unique) {
    std::vector<Subscript> subscripts = node_.subscripts;
    for (Subscript& subscript : subscripts) subscript.axis = subscript.axis < 0 ? -1 : row_axis(subscript.axis);
    Nodes indices;
    const Node* rest = g_.map(Op::subtract, {own, like(own, 1)});
    for (auto axis = named_.rbegin(); axis != named_.rend(); ++axis) {
      const Node* extent = like(own, node_.shape[*axis]);
      const Node* index = *axis != named_[0] ? g_.map(Op::modulo, {rest, extent})
                          : are_unique       ? g_.map(Op::assume_unique, {rest})
                                             : rest;
      indices.push_back(own->rank() == std::ssize(row_shape(true)) ? index : with_features(index));
      subscripts[*axis] = Subscript::by_operand(1 + static_cast<int>(indices.size()));
      rest = g_.map(Op::floor_divide, {rest, extent});
    }
    return {subscripts, indices};
  }

  // Stores that meet all store the same.
  const Node* by_storing_true() {
    const Node* own = with_features(keys());
    const Node* values = in_rows(value_, true);
    const auto [subscripts, indices] = places_of(g_.map(Op::where, {values, own, like(own, 0)}), false);
    return g_.store(base_, like(values, 1), subscripts, indices);
  }

  const Node* by_sorting() {
    const int axis = static_cast<int>(batch_.size());
    const Node* own = keys();
    const Node* order = g_.top_k(own, axis, read_count_);
    own = g_.take_along(own, order, axis);
    const std::string reason = "the indices of a store that accumulates are sorted first";
    if (!features_.empty()) order = rewriter_.materialise(order, reason);
    if (!features_.empty()) own = rewriter_.materialise(own, reason);

    // Among sorted keys, a stretch whose last key is not the later one's has nothing for its run.
    const DType types[] = {node_.type, key_type_};
    const auto in_runs = make_combiner(types, [&](Graph& graph, const Nodes& earlier, const Nodes& later) {
      const Node* continues = graph.map(Op::equal, {earlier[1], later[1]});
      return Nodes{graph.map(Op::where, {continues, graph.map(node_.combine, {earlier[0], later[0]}), later[0]}),
                   later[1]};
    });
    const Node* values = g_.take_along(in_rows(value_, true), with_features(order), axis);
    const Node* totals = add_scan(g_, in_runs, {values, with_features(own)}, axis)[0];

    const Node* position = g_.coordinate(own->shape, axis, i32);
    const Node* next = g_.take_along(own, g_.map(Op::add, {position, like(position, 1)}), axis);
    const Node* last_keys = g_.map(Op::where, {g_.map(Op::equal, {own, next}), like(own, 0), own});
    const auto [subscripts, indices] = places_of(last_keys, true);
    return stored(totals, subscripts, indices);
  }

  Rewriter& rewriter_;
  Graph& g_;
  const Node& node_;
  Guards& guards_;
  const Node* base_;
  const Node* value_;
  std::span<const Node* const> indices_;
  std::vector<int> batch_, reads_, features_;  // axes of the value
  std::vector<int> named_;                     // the axes of the base that follow none of those
  Expr read_count_, place_count_;
  DType key_type_ = u32;
};

}  // namespace

const Node* lower_accumulate(Rewriter& rewriter, const Node& node, Guards& guards) {
  return Accumulation(rewriter, node, guards).run();
}

}  // namespace frit
