#include "ir/autodiff/pieces.h"

#include <algorithm>
#include <map>

namespace frit::autodiff {
namespace {

Cotangent concatenate(std::span<const Cotangent> parts, int axis) {
  Graph& graph = parts[0].value.graph();
  const DType type = widest_type(parts);
  const bool is_masked = std::any_of(parts.begin(), parts.end(), [](const Cotangent& part) { return !!part.mask; });
  std::vector<const Node*> values, masks;
  for (const Cotangent& part : parts) {
    values.push_back(part.to(type).settled().node());
    if (is_masked) masks.push_back(part.whole_mask().node());
  }
  return {Formula(graph, graph.concatenate(values, axis)),
          is_masked ? Formula(graph, graph.concatenate(masks, axis)) : Formula(), true};
}

Cotangent reshaped(const Cotangent& cotangent, const Shape& shape) {
  return cotangent.moved([&](Formula part) { return part.with(part.graph().reshape(part.node(), shape)); });
}

class Assembly {
 public:
  Assembly(const Shape& shape, ShapeEnv& shape_env) : shape_(shape), shape_env_(shape_env) {}

  Cotangent run(std::vector<Piece> pieces) const {
    for (Piece& piece : pieces) piece.places.resize(shape_.size());
    for (int axis = rank(); axis-- > 0;) {
      std::vector<Piece> joined;
      for (std::vector<Piece>& line : group(merged(pieces), axis)) {
        if (!join_neighbours(line, axis)) interleave(line, axis);
        joined.insert(joined.end(), line.begin(), line.end());
      }
      pieces = std::move(joined);
    }
    std::vector<Cotangent> terms;
    for (const Piece& piece : merged(pieces)) terms.push_back(padded(piece));
    return sum(terms);
  }

 private:
  int rank() const { return static_cast<int>(shape_.size()); }
  Expr start(const Piece& piece, int axis) const { return shape_env_.simplify(piece.places[axis].start); }
  Expr length(const Piece& piece, int axis) const { return shape_env_.simplify(piece.cotangent.value->shape[axis]); }

  bool fills(const Piece& piece, int axis) const {
    return start(piece, axis) == 0 && length(piece, axis) == shape_env_.simplify(shape_[axis]);
  }

  // Groups the pieces that lie alike on every axis but `free_axis`, in the order in which they came.
  std::vector<std::vector<Piece>> group(const std::vector<Piece>& pieces, int free_axis) const {
    std::vector<std::vector<Piece>> groups;
    std::map<std::vector<Expr>, std::size_t> numbers;
    for (const Piece& piece : pieces) {
      std::vector<Expr> key;
      for (int axis = 0; axis < rank(); ++axis) {
        if (axis != free_axis)
          key.insert(key.end(), {start(piece, axis), piece.places[axis].step, length(piece, axis)});
      }
      const auto [number, is_new] = numbers.try_emplace(std::move(key), groups.size());
      if (is_new) groups.emplace_back();
      groups[number->second].push_back(piece);
    }
    return groups;
  }

  // Adds up the pieces that cover the same elements.
  std::vector<Piece> merged(const std::vector<Piece>& pieces) const {
    std::vector<Piece> result;
    for (const std::vector<Piece>& alike : group(pieces, -1)) {
      std::vector<Cotangent> terms;
      terms.reserve(alike.size());
      for (const Piece& piece : alike) terms.push_back(piece.cotangent);
      result.push_back({sum(terms), alike[0].places});
    }
    return result;
  }

  // The positions in `line` of the pieces with this step that do not fill the axis, by their starts.
  std::map<Expr, std::size_t> by_start(const std::vector<Piece>& line, int axis, std::int64_t step) const {
    std::map<Expr, std::size_t> found;
    for (std::size_t i = 0; i < line.size(); ++i) {
      if (line[i].places[axis].step == step && !fills(line[i], axis)) found.emplace(start(line[i], axis), i);
    }
    return found;
  }

  static void replace(std::vector<Piece>& line, std::vector<std::size_t> used, int axis, const Cotangent& whole) {
    Piece piece{whole, line[0].places};
    piece.places[axis] = {};
    std::sort(used.rbegin(), used.rend());
    for (std::size_t i : used) line.erase(line.begin() + static_cast<std::ptrdiff_t>(i));
    line.push_back(std::move(piece));
  }

  bool join_neighbours(std::vector<Piece>& line, int axis) const {
    std::map<Expr, std::size_t> candidates = by_start(line, axis, 1);
    std::vector<std::size_t> used;
    std::vector<Cotangent> parts;
    for (Expr reached = 0; reached != shape_env_.simplify(shape_[axis]);) {
      const auto next = candidates.extract(reached);
      if (!next) return false;
      used.push_back(next.mapped());
      parts.push_back(line[next.mapped()].cotangent);
      reached = shape_env_.simplify(reached + length(line[next.mapped()], axis));
    }
    if (parts.empty()) return false;
    replace(line, used, axis, concatenate(parts, axis));
    return true;
  }

  // x[0::n], x[1::n] and so on to x[n-1::n].
  void interleave(std::vector<Piece>& line, int axis) const {
    std::int64_t step = 1;
    for (const Piece& piece : line) step = std::max(step, piece.places[axis].step);
    const std::map<Expr, std::size_t> phases = by_start(line, axis, step);
    if (step == 1 || std::ssize(phases) < step || !is_multiple(shape_[axis], step)) return;
    Shape whole = line[0].cotangent.value->shape;
    whole[axis] = shape_env_.simplify(shape_[axis]);
    Shape column = whole;
    column[axis] = shape_env_.simplify(floor_div(shape_[axis], step));
    column.insert(column.begin() + axis + 1, 1);
    std::vector<std::size_t> used;
    std::vector<Cotangent> columns;
    for (std::int64_t phase = 0; phase < step; ++phase) {
      const auto found = phases.find(phase);
      if (found == phases.end() || length(line[found->second], axis) != column[axis]) return;
      used.push_back(found->second);
      columns.push_back(reshaped(line[found->second].cotangent, column));
    }
    replace(line, used, axis, reshaped(concatenate(columns, axis + 1), whole));
  }

  // It follows the call at hand for a row length, but never for a token count, which must not cause a compile.
  bool is_multiple(const Expr& extent, std::int64_t n) const {
    const Expr condition = equal(mod(extent, n), 0);
    if (const std::optional<bool> known = shape_env_.known(condition)) return *known;
    if (shape_env_.has_token_count(extent)) return false;
    return shape_env_.require_outcome(condition, "a sliced axis must divide by its step as in the call compiled for")
        .value_or(false);
  }

  Cotangent padded(const Piece& piece) const {
    std::vector<Subscript> subscripts;
    bool is_whole = true;
    for (int axis = 0; axis < rank(); ++axis) {
      subscripts.push_back({axis, piece.places[axis].start, piece.places[axis].step});
      is_whole = is_whole && fills(piece, axis);
    }
    if (is_whole) return piece.cotangent;
    const auto pad = [&](Formula part) {
      Graph& graph = part.graph();
      return part.with(graph.store(graph.full(shape_, 0, part->type), part.node(), subscripts));
    };
    return {pad(piece.cotangent.settled()), pad(piece.cotangent.whole_mask()), true};
  }

  const Shape& shape_;
  ShapeEnv& shape_env_;
};

}  // namespace

Cotangent assemble(const Shape& shape, std::vector<Piece> pieces, ShapeEnv& shape_env) {
  if (std::any_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return !piece.places.empty(); })) {
    return Assembly(shape, shape_env).run(std::move(pieces));
  }
  std::vector<Cotangent> terms;
  terms.reserve(pieces.size());
  for (const Piece& piece : pieces) terms.push_back(piece.cotangent);
  return sum(terms);
}

}  // namespace frit::autodiff
