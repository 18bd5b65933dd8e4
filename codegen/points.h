#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/layout.h"
#include "compiler/shapes.h"

// The elements of a value that one thread works on, as expressions over its number and its block's, and what becomes
// of them through views. No code is written here.
namespace frit {

// Tags of variables in index expressions. The low ten are the bits of a thread's number.
inline constexpr std::uint32_t kThreadTags = 1023;
inline constexpr std::uint32_t kPositionTag = 1 << 10;  // a block's number, or a loop's counter
inline constexpr std::uint32_t kDataTag = 1 << 11;      // a value from an index tensor
inline constexpr int kThreadVariables = 10;

// The number made of these bits of a thread's number, packed together.
Expr thread_digit(std::uint32_t bits);
// Whether all of these bits are 0.
Expr is_first_thread(std::uint32_t bits);

// A coordinate is in range if all the conditions that protect its axis hold.
struct Condition {
  Expr test;
  std::uint64_t axes;
};

struct Point {
  std::vector<Expr> index;
  std::vector<Condition> conditions;
  Expr slot;  // which of its block's tiles it is in. Where that matters the index implies it.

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

// A thread's points in one trip of a layout, vector by vector. `trips` has each spread's trip number. Points that no
// thread has are left out, and so are the conditions in `assumed`.
std::vector<Point> points_of(const Layout& layout, int rank, std::span<const Expr> trips,
                             std::span<const Expr> assumed);

// The number of distinct slots in a layout.
std::int64_t slot_count(const Layout& layout);

// value // divisor, simpler where the point's conditions show that a part of the value is under the divisor.
Expr divide_at(const Point& point, const Expr& value, const Expr& divisor);

// The point that subscripts lead to. Axes that an index tensor sets get 0.
Point through_subscripts(const Point& point, std::span<const Subscript> subscripts);
Point through_reshape(const Point& point, const Node* reshape, std::span<const AxisGroup> groups);
// The point in the result of a reduction over `axes`.
Point without_axes(const Point& point, std::span<const int> axes);

// A point in an operand that supplies only part of a value, and what must hold for it to be the one that does.
struct Alternative {
  Point point;
  std::vector<Expr> tests;
};

std::optional<Alternative> in_part(const Point& point, const Node* concatenate, int part);
std::optional<Alternative> in_stored_value(const Point& point, const Node* store);

}  // namespace frit
