#pragma once

#include "frontend/context.h"

namespace frit::frontend {

// a @ b, with NumPy's vectors, batches and broadcasting.
Tensor matmul(Context& context, const Value& a, const Value& b);

}  // namespace frit::frontend
