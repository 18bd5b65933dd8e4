#include "compiler/passes/merges.h"

#include <numeric>

#include "ir/combiner.h"

namespace frit {
namespace {

// A block sorts this many pieces. Each run may have one at each end that the block's stretch needs only in part.
constexpr int kPieces = 256;
constexpr int kPiecesInStretch = kPieces - 2 * kMaxLastMergeWays;
static_assert(kMergeWays * kPieces % kPiecesInStretch == 0, "a merge must give whole stretches");

const Node* with_constant(Graph& g, Op op, const Node* node, const Expr& value) {
  return g.map(op, {node, g.full(node->shape, value, node->type)});
}

Shape with_last(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

// Takes along the source's last axis. The index has the source's other axes, and then any more.
const Node* taken(Graph& g, const Node* source, const Node* index) {
  std::vector<Subscript> subscripts = whole_axes(source->rank());
  subscripts.back() = Subscript::by_operand(1);
  return g.view(source, index->shape, subscripts, {&index, 1});
}

// Where every `step`th key goes when the runs along the last axis are merged.
const Node* merged_places(Graph& g, const Node* descending, std::int64_t run, int step) {
  const Node* keys = g.map(Op::bit_not, {descending});
  const int last = keys->rank() - 1;
  const Expr ways = floor_div(keys->shape[last], run);
  const Shape pairs = with_last(keys->shape, {ways, ways * (run / step)});
  std::vector<Subscript> subscripts = whole_axes(keys->rank());
  subscripts.back() = {last + 1, 0, step};
  const auto coordinate = [&](int axis) { return g.cast(g.coordinate(pairs, axis, i64), u32); };
  const Node *place = with_constant(g, Op::multiply, coordinate(last + 1), step), *other = coordinate(last);
  const Node* own = with_constant(g, Op::floor_divide, place, run);
  const Node* found = g.search(g.reshape(keys, with_last(keys->shape, {ways, run})), g.view(keys, pairs, subscripts),
                               g.map(Op::less, {other, own}), last + 1);
  const Node* before =
      g.map(Op::where, {g.map(Op::equal, {other, own}), with_constant(g, Op::modulo, place, run), g.cast(found, u32)});
  return g.reduce(Op::add, before, {last});
}

// What each stretch of a merge's result is sorted from. Both have an axis for the stretches.
struct Stretches {
  const Node* pieces;   // their numbers, in order; out of range after the last
  const Node* skipped;  // how many of their elements go before the stretch
};

// `places` are those of the pieces' first elements, and each run has `in_run` pieces.
Stretches find_stretches(Graph& g, const Node* places, std::int64_t in_run, int piece, const Expr& count) {
  const int last = places->rank();
  const int stretch = kPiecesInStretch * piece;
  const Node* by_run = in_chunks(g, places, last - 1, in_run, integer_max(u32), kMaxLastMergeWays);
  const Shape bounds = with_last(by_run->shape, {count});
  std::vector<int> swapped(last + 1);
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[last - 1], swapped[last]);
  const auto started_before = [&](const Node* place) {
    return g.transpose(g.search(by_run, place, g.full(bounds, 0, boolean), last), swapped);
  };
  const Node* begin = with_constant(g, Op::multiply, g.cast(g.coordinate(bounds, last, i32), u32), stretch);
  const Node* first = with_constant(g, Op::maximum, with_constant(g, Op::subtract, started_before(begin), 1), 0);
  const Node* end = started_before(with_constant(g, Op::add, begin, stretch));
  const Node* totals = add_scan(g, plain_combiner(Op::add, i32), {g.map(Op::subtract, {end, first})}, last)[0];

  const Shape table = with_last(totals->shape, {kPieces});
  const Node* slot = g.coordinate(table, last, i32);
  const Node* run = g.search(totals, slot, g.full(table, 1, boolean), last);
  const Node* within = g.map(Op::add, {slot, g.take_along(g.map(Op::subtract, {end, totals}), run, last)});
  const Node* passed = g.reduce(Op::add, first, {last});
  const Node* wanted = with_constant(g, Op::multiply, g.coordinate(passed->shape, last - 1, i32), kPiecesInStretch);
  return {g.map(Op::add, {with_constant(g, Op::multiply, run, in_run), within}),
          with_constant(g, Op::multiply, g.map(Op::subtract, {wanted, passed}), piece)};
}

// Merges each group of `ways` runs, and gives at least the first `length` of each. Keys are left out if no
// merge follows.
Runs merged_once(Rewriter& rewriter, const Runs& runs, const Expr& ways, const Expr& groups, const Expr& length,
                 int piece, bool is_last) {
  Graph& g = rewriter.graph();
  const int last = runs.keys->rank() - 1;
  const Expr lowest = integer_min(runs.keys->type), together = ways * runs.length;
  const Node* keys = in_chunks(g, runs.keys, last, together, lowest, groups);
  const int stretch = kPiecesInStretch * piece;
  const Expr count = ceil_div(length, stretch);
  const Node* places = rewriter.materialise(merged_places(g, keys, runs.length, piece), kMergedSort);
  const Stretches stretches = find_stretches(g, places, runs.length / piece, piece, count);
  const Node* pieces = rewriter.materialise(stretches.pieces, kMergedSort);
  const Node* skipped = rewriter.materialise(stretches.skipped, kMergedSort);

  const auto position_of = [&](const Node* slot) {
    const Node* number = g.cast(taken(g, pieces, with_constant(g, Op::floor_divide, slot, piece)), i64);
    return g.map(Op::add, {with_constant(g, Op::multiply, number, piece),
                           g.cast(with_constant(g, Op::modulo, slot, piece), i64)});
  };
  const Shape room = with_last(pieces->shape, {kPieces * piece}), part = with_last(room, {stretch});
  const Node* all = position_of(g.coordinate(room, last + 2, i32));
  const Node* candidates = g.map(
      Op::where, {with_constant(g, Op::less, all, together), taken(g, keys, all), g.full(room, lowest, keys->type)});
  const Node* ranks =
      g.map(Op::add, {g.coordinate(part, last + 2, i32), g.view(skipped, part, whole_axes(skipped->rank()))});
  const Node* chosen = position_of(taken(g, g.top_k(candidates, last + 2, room.back()), ranks));
  const auto in_order = [&](const Node* source) {
    return g.reshape(rewriter.materialise(taken(g, source, chosen), kMergedSort),
                     with_last(runs.keys->shape, {groups * count * stretch}));
  };
  return {is_last ? nullptr : in_order(keys), in_order(in_chunks(g, runs.indices, last, together, 0, groups)),
          kMergeWays * runs.length};
}

}  // namespace

const Node* merge_by_search(Rewriter& rewriter, const Runs& runs, const Expr& k) {
  std::vector<Subscript> subscripts = whole_axes(runs.keys->rank());
  subscripts.back() = Subscript::by_operand(2);
  // Padding goes past the end, and so do the elements after the first k.
  return rewriter.scatter(with_last(runs.keys->shape, {k}), runs.indices, subscripts,
                          merged_places(rewriter.graph(), runs.keys, runs.length, 1), kMergedSort);
}

const Node* merge_by_sorting(Rewriter& rewriter, Runs runs, const Expr& row_length, int merges, const Expr& k) {
  const auto piece = static_cast<int>(runs.length / kPieces);
  for (; merges > 1; --merges) {
    const std::int64_t together = kMergeWays * runs.length;
    runs = merged_once(rewriter, runs, kMergeWays, ceil_div(row_length, together), together, piece, false);
  }
  // The bound holds anyway, and spares later stages from asking.
  const Expr ways = minimum(ceil_div(row_length, runs.length), kMaxLastMergeWays);
  const Node* indices = merged_once(rewriter, runs, ways, 1, k, piece, true).indices;
  return rewriter.graph().view(indices, with_last(indices->shape, {k}), whole_axes(indices->rank()));
}

}  // namespace frit
