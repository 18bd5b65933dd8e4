#include "codegen/lower/points.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace frit {
namespace {

// The point's conditions on a new set of axes. `image` gives, for each old axis, the new ones that depend on it.
Point moved(const Point& point, std::size_t rank, std::span<const std::uint64_t> image) {
  Point result{std::vector<Expr>(rank), {}, point.tile};
  for (const Condition& condition : point.conditions) {
    std::uint64_t axes = condition.axes & kNoAxis;
    for (int axis = 0; axis < std::ssize(image); ++axis)
      axes |= (condition.axes & axis_bit(axis)) != 0 ? image[axis] : 0;
    if (axes != 0) result.conditions.push_back({condition.test, axes});
  }
  return result;
}

bool restrict(Alternative& alternative, const Expr& test, std::uint64_t axes) {
  if (test != 1) alternative.tests.push_back(test);
  return alternative.point.require(test, axes);
}

// Taking a common factor out first drops the place in a vector, whatever form the extent has.
Expr divide_by_extent(const Expr& value, const Expr& extent) {
  std::int64_t common = extent.offset();
  for (const Expr::Term& term : extent.terms()) common = std::gcd(common, term.weight);
  if (extent.terms().size() + (extent.offset() != 0 ? 1 : 0) < 2) return floor_div(value, extent);
  return floor_div(floor_div(value, common), floor_div(extent, common));
}

Point reshaped(const Point& point, const Shape& shape, const Shape& source, std::span<const AxisGroup> groups) {
  std::vector<std::uint64_t> image(point.index.size());
  for (const AxisGroup& group : groups) {
    for (int from : group.first) {
      for (int to : group.second) image[from] |= axis_bit(to);
    }
  }
  Point result = moved(point, source.size(), image);
  for (const AxisGroup& group : groups) {
    Expr flat = 0;
    for (int axis : group.first) flat = flat * shape[axis] + point.index[axis];
    for (auto axis = group.second.rbegin(); axis != group.second.rend(); ++axis) {
      const Expr quotient = *axis == group.second[0] ? 0 : divide_at(result, flat, source[*axis]);
      result.index[*axis] = flat - quotient * source[*axis];
      flat = quotient;
    }
  }
  return result;
}

// What one axis of a layout adds to a point.
struct Contribution {
  std::vector<Expr> coordinates;  // one for each part
  Expr in_range;
  Expr position;
};

Contribution contribution(const LayoutAxis& axis, const Expr& trip, const Expr& position) {
  Expr rest = axis.begin + trip * axis.span() + position;
  const bool fills =
      axis.peel == 0 && exact_div(axis.end - axis.begin, axis.span()) && (axis.is_outer() || axis.is_loop());
  const bool is_inside = fills || rest.range().high < axis.least;
  Contribution result{std::vector<Expr>(axis.parts.size()), is_inside ? 1 : less(rest, axis.end), position};
  for (std::size_t part = axis.parts.size(); part-- > 0;) {
    const Expr quotient = part == 0 ? 0 : divide_by_extent(rest, axis.parts[part].extent);
    result.coordinates[part] = rest - quotient * axis.parts[part].extent;
    rest = quotient;
  }
  return result;
}

std::vector<Point> register_points(const Layout& layout, int rank, std::span<const Progress> progress,
                                   std::span<const Expr> assumed, bool padded) {
  std::vector<Expr> own;
  for (std::size_t i = 0; i < layout.size(); ++i) own.push_back(thread_position(layout[i], progress[i].turn));
  std::vector<std::map<std::int64_t, Contribution>> contributions(layout.size());
  std::vector<Point> points;
  for (const std::vector<std::int64_t>& offsets : register_positions(layout)) {
    Point point{std::vector<Expr>(rank)};
    bool exists = true;
    for (std::size_t i = 0; i < layout.size(); ++i) {
      const LayoutAxis& axis = layout[i];
      const auto [entry, is_new] = contributions[i].try_emplace(offsets[i]);
      if (is_new) entry->second = contribution(axis, progress[i].trip, own[i] + offsets[i]);
      const Contribution& added = entry->second;
      std::uint64_t axes = axis.parts.empty() ? kNoAxis : 0;
      for (std::size_t part = 0; part < axis.parts.size(); ++part) {
        const Place& place = axis.parts[part].place;
        point.index[place.axis] = point.index[place.axis] + added.coordinates[part] * place.stride;
        axes |= axis_bit(place.axis);
      }
      if (!padded && std::find(assumed.begin(), assumed.end(), added.in_range) == assumed.end())
        exists &= point.require(added.in_range, axes);
      if (axis.is_outer()) point.tile.at(i) = added.position;
    }
    if (exists) points.push_back(std::move(point));
  }
  return points;
}

// The second axis is the row, and the first numbers the rows.
std::vector<Point> peeled_points(Layout layout, int rank, std::vector<Progress> progress,
                                 std::span<const Expr> assumed) {
  LayoutAxis& row = layout[1];
  const Expr length = row.end;
  const int vector = row.vector();
  const Expr number = progress[0].trip * layout[0].span() + thread_position(layout[0]);
  Expr head = mod(-number * length, row.peel);
  const auto between = [&](const Expr& begin, const Expr& end) {
    std::tie(row.begin, row.end, row.capacity, row.least) = std::tuple(begin, end, 0, 0);
    return register_points(layout, rank, progress, assumed, false);
  };
  const auto tail = [&] { return head + vector * floor_div(length - head, vector); };
  if (!progress[1].at_ends) return between(head, tail());
  std::erase_if(row.digits, [](const Digit& digit) { return digit.axis == HardwareAxis::reg; });
  progress[1].trip = 0;
  head = minimum(head, length);
  std::vector<Point> points = between(0, head);
  std::ranges::move(between(tail(), length), std::back_inserter(points));
  return points;
}

}  // namespace

bool Point::require(const Expr& test, std::uint64_t axes) {
  if (test.constant()) return test != 0;
  const auto place =
      std::lower_bound(conditions.begin(), conditions.end(), test,
                       [](const Condition& condition, const Expr& other) { return condition.test < other; });
  if (place != conditions.end() && place->test == test) {
    place->axes |= axes;
  } else {
    conditions.insert(place, {test, axes});
  }
  return true;
}

bool Point::has(const Expr& test) const {
  return std::any_of(conditions.begin(), conditions.end(), [&](const Condition& c) { return c.test == test; });
}

std::vector<Expr> Point::tests(std::uint64_t axes) const {
  std::vector<Expr> found;
  for (const Condition& condition : conditions) {
    if ((condition.axes & axes) != 0) found.push_back(condition.test);
  }
  return found;
}

Fingerprint Point::fingerprint() const {
  Fingerprint print;
  for (const Expr& coordinate : index) print.add(coordinate.fingerprint());
  for (const Condition& condition : conditions) print.add(condition.test.fingerprint());
  return print;
}

std::vector<Point> points_of(const Layout& layout, int rank, std::span<const Progress> progress,
                             std::span<const Expr> assumed, bool padded) {
  if (layout.size() > 1 && layout[1].peel != 0)
    return peeled_points(layout, rank, {progress.begin(), progress.end()}, assumed);
  return register_points(layout, rank, progress, assumed, padded);
}

std::vector<Expr> positions_of(const Point& point, const Layout& layout, const Shape& shape) {
  std::vector<Expr> positions;
  for (const LayoutAxis& axis : layout) {
    Expr& position = positions.emplace_back(axis.is_outer() ? point.tile.at(positions.size()) : 0);
    for (const auto& [place, extent] : axis.is_outer() ? std::span<const LayoutAxis::Part>() : axis.parts) {
      Expr coordinate = divide_at(point, point.index[place.axis], place.stride);
      if (place.stride * extent != shape[place.axis])
        coordinate = coordinate - divide_at(point, coordinate, extent) * extent;
      position = position * extent + coordinate;
    }
  }
  return positions;
}

Expr divide_at(const Point& point, const Expr& value, const Expr& divisor) {
  Expr quotient = divide_by_extent(value, divisor);
  for (const auto& [weight, term] : quotient.terms()) {
    if (term.fn() != Fn::floor_divide || term.operands()[0].range().low < 0) continue;
    if (point.has(less(term.operands()[0], term.operands()[1]))) quotient = quotient - weight * term;
  }
  return quotient;
}

Point through_subscripts(const Point& point, std::span<const Subscript> subscripts) {
  std::vector<std::uint64_t> image(point.index.size());
  for (int axis = 0; axis < std::ssize(subscripts); ++axis) {
    if (subscripts[axis].axis >= 0) image[subscripts[axis].axis] = axis_bit(axis);
  }
  Point result = moved(point, subscripts.size(), image);
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Subscript& subscript = subscripts[axis];
    result.index[axis] =
        subscript.axis < 0 ? subscript.start : point.index[subscript.axis] * subscript.step + subscript.start;
  }
  return result;
}

Point through_reshape(const Point& point, const Node* reshape, std::span<const AxisGroup> groups) {
  return reshaped(point, reshape->shape, reshape->operands[0]->shape, groups);
}

Point through_move(const Point& point, const Node* move) {
  return move->op == Op::view ? through_subscripts(point, move->subscripts)
                              : through_reshape(point, move, reshape_groups(move->shape, move->operands[0]->shape));
}

Point through_moves(Point point, std::span<const Write::Move> moves) {
  for (const auto& [from, to, subscripts, cropped] : moves) {
    point = subscripts.empty() ? reshaped(point, from, to, reshape_groups(from, to))
                               : through_subscripts(point, subscripts);
    for (int axis : cropped) {
      const Expr& at = point.index[axis];
      if (!point.require(less(at, to[axis]), kNoAxis) ||
          (subscripts[axis].start != 0 && !point.require(less_equal(0, at), kNoAxis)))
        point.conditions = {{0, kNoAxis}};
    }
  }
  return point;
}

Point without_axes(const Point& point, std::span<const int> axes) {
  std::vector<Subscript> kept;
  for (int axis = 0; axis < std::ssize(point.index); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) kept.push_back(Subscript::along(axis));
  }
  return through_subscripts(point, kept);
}

std::optional<Alternative> in_part(const Point& point, const Node* concatenate, int part, const Expr& start) {
  const int axis = concatenate->axes[0];
  const Expr coordinate = point.index[axis] - start;
  const bool is_last = part + 1 == std::ssize(concatenate->operands);
  const Expr below = is_last ? 1 : less(coordinate, concatenate->operands[part]->shape[axis]);
  const Expr above = part == 0 ? 1 : less_equal(0, coordinate);
  if (below == 0 || above == 0) return std::nullopt;
  Alternative result{point};
  result.point.index[axis] = coordinate;
  // A part of a stack has no such axis beneath it, and yet must not be loaded where another part is wanted.
  const std::uint64_t axes = axis_bit(axis) | (concatenate->operands[part]->shape[axis] == 1 ? kNoAxis : 0);
  for (const Expr& test : {below, above}) restrict(result, test, axes);
  return result;
}

std::optional<Alternative> in_stored_value(const Point& point, const Node* store) {
  const Shape& shape = store->operands[1]->shape;
  std::vector<std::uint64_t> image;
  for (const Subscript& subscript : store->subscripts)
    image.push_back(subscript.axis < 0 ? 0 : axis_bit(subscript.axis));
  Alternative result{moved(point, shape.size(), image)};
  bool possible = true;
  for (std::size_t axis = 0; axis < image.size(); ++axis) {
    const Subscript& subscript = store->subscripts[axis];
    const Expr distance = (point.index[axis] - subscript.start) * (subscript.step < 0 ? -1 : 1);
    if (subscript.axis < 0) {
      const Expr test = equal(distance, 0);
      if (test != 1) result.tests.push_back(test);
      possible &= test != 0;
      continue;
    }
    const Expr coordinate = result.point.index[subscript.axis] = floor_div(distance, std::abs(subscript.step));
    if (follows_whole(subscript, store->shape[axis], shape)) continue;
    for (const Expr& test : {less_equal(0, coordinate), less(coordinate, shape[subscript.axis]),
                             equal(distance, coordinate * std::abs(subscript.step))}) {
      possible &= restrict(result, test, image[axis]);
    }
  }
  return possible ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace frit
