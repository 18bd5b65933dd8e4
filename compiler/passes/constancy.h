#pragma once

#include "ir/graph.h"

// What the form of a value shows of elements that repeat.
namespace frit {

// n, if the node is `arange(length) // n` for a positive constant n; else 0.
std::int64_t repeat_count(const Node* node);

// Whether the value is the same all through each stretch of `length` places along the axis.
bool is_constant_over(const Node* value, int axis, const Expr& length);

}  // namespace frit
