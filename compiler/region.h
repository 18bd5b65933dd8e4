#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace frit {

// The elements of a tensor that a view reads or a store writes, as far as constants describe them. A long program
// compares many pairs of these, so they hold plain numbers.
class Region {
 public:
  // `walked` is the shape whose axes the subscripts follow.
  Region(std::span<const Subscript> subscripts, const Shape& walked);

  // Whether the two surely have no element in common.
  bool is_apart_from(const Region& other) const;

 private:
  // Coordinates from `low` to `high` that leave `phase` when divided by `period`.
  struct Interval {
    std::int64_t low = 0;
    std::int64_t high = INT64_MAX;
    std::int64_t period = 1;  // 0 for a single coordinate
    std::int64_t phase = 0;
  };

  std::vector<Interval> axes_;
};

// The least and the greatest coordinate that a subscript with no index tensor reaches.
std::pair<Expr, Expr> reach(const Subscript& subscript, const Shape& walked);

}  // namespace frit
