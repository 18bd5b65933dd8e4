#pragma once

#include "frontend/context.h"

namespace frit::frontend {

// a @ b, with NumPy's vectors, batches and broadcasting.
Tensor matmul(Context& context, const Value& a, const Value& b, bool relaxed = false);

// Of (x, w, sizes), whose shapes and types the library has checked.
Value ragged_dot(Context& context, std::span<const Value> arguments);

}  // namespace frit::frontend
