#pragma once

#include "frontend/context.h"

namespace frit::frontend {

// base[index], of a tensor, a tuple or a list.
Value subscript(Context& context, const Value& base, const Value& index);

// The base after base[index] = value.
Tensor store(Context& context, const Tensor& base, const Value& index, const Value& value);

Tensor take_along_axis(Context& context, const Tensor& x, const Tensor& indices, int axis);

}  // namespace frit::frontend
