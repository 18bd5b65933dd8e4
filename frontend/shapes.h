#pragma once

#include <span>
#include <vector>

#include "frontend/context.h"

// Operations that move elements, and the conditions on sizes that they need.
namespace frit::frontend {

// A size, or a tuple of sizes.
Shape to_shape(Context& context, const Value& value);

// The shape that two broadcast to.
Shape broadcast_shapes(Context& context, const Shape& a, const Shape& b);
const Node* broadcast_to(Context& context, const Node* node, const Shape& shape);
void broadcast_together(Context& context, std::span<const Node*> nodes);

// One of `sizes` may be -1.
Tensor reshape(Context& context, const Tensor& x, const Value& sizes);

// `axes` count in the result of the one, and in the operand of the other.
Tensor expand_dims(Context& context, const Tensor& x, const std::vector<int>& axes);
Tensor squeeze(Context& context, const Tensor& x, const std::vector<int>& axes);

Tensor concatenate(Context& context, std::span<const Value> parts, int axis);

}  // namespace frit::frontend
