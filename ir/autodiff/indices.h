#pragma once

#include "ir/autodiff/formula.h"
#include "ir/shape_env.h"

// What the gradients of gathers and indexed stores need to know of index tensors.
namespace frit::autodiff {

// The coordinate that each index means on an axis of this extent, or -1 if it is out of range. It is i32 where the
// axis is known to be short enough.
Formula resolved_index(Formula index, const Expr& extent, ShapeEnv& shape_env);

// A view's subscripts, in which an index tensor that only counts along an axis, as in x[arange(len(x)), t], has become
// a plain subscript.
std::vector<Subscript> without_counting_indices(const Node& view, const ShapeEnv& shape_env);

}  // namespace frit::autodiff
