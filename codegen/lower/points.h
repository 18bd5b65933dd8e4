#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/schedule/layout.h"
#include "compiler/shapes.h"

// A *point* is one element of a value that a thread works on. Its coordinates are expressions over the thread's number,
// the block's, and loop counters. This file lists a layout's points and follows them through views; it makes no code.
namespace frit {

// A coordinate is in range if all the conditions that protect its axis hold.
struct Condition {
  Expr test;
  std::uint64_t axes;
};

struct Point {
  std::vector<Expr> index;
  std::vector<Condition> conditions;
  // Which of its block's tiles it is in: its position on each outer axis of the layout. Views leave that alone.
  std::array<Expr, 3> tile;

  // Adds a condition, and returns false if it can never hold.
  bool require(const Expr& test, std::uint64_t axes);
  bool has(const Expr& test) const;
  // The tests of the conditions that protect any of `axes`.
  std::vector<Expr> tests(std::uint64_t axes = ~std::uint64_t{0}) const;
  Fingerprint fingerprint() const;
};

inline std::uint64_t axis_bit(int axis) { return std::uint64_t{1} << axis; }
// In place of an axis, for a condition that no view may drop.
inline constexpr std::uint64_t kNoAxis = std::uint64_t{1} << 63;

// How far a thread has come along an axis of a layout.
struct Progress {
  Expr trip;             // a part of the block's number, a loop's counter, or 0
  Expr turn;             // as for thread_position()
  bool at_ends = false;  // of a peeled row: it is at the elements that the vectors leave
};

// A thread's points, in the order of its registers. Points that no thread has are left out, and so are the conditions
// in `assumed`. With `padded`, all are listed and none has a condition.
std::vector<Point> points_of(const Layout& layout, int rank, std::span<const Progress> progress,
                             std::span<const Expr> assumed, bool padded = false);

// The point's position within a trip, on each axis of a layout of a value with this shape.
std::vector<Expr> positions_of(const Point& point, const Layout& layout, const Shape& shape);

// value // divisor, simpler where the point's conditions show that a part of the value is under the divisor.
Expr divide_at(const Point& point, const Expr& value, const Expr& divisor);

// The point that subscripts lead to. Axes that an index tensor sets get 0.
Point through_subscripts(const Point& point, std::span<const Subscript> subscripts);
Point through_reshape(const Point& point, const Node* reshape, std::span<const AxisGroup> groups);
// Either of those, for a plain view or a reshape.
Point through_move(const Point& point, const Node* move);
// Where a moved write puts the point. If it drops the point, a condition fails.
Point through_moves(Point point, std::span<const Write::Move> moves);
// The point in the result of a reduction over `axes`.
Point without_axes(const Point& point, std::span<const int> axes);

// A point in an operand that supplies only part of a value, and what must hold for it to be the one that does.
struct Alternative {
  Point point;
  std::vector<Expr> tests;
};

std::optional<Alternative> in_part(const Point& point, const Node* concatenate, int part, const Expr& start);
std::optional<Alternative> in_stored_value(const Point& point, const Node* store);

}  // namespace frit
