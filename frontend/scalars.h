#pragma once

#include <span>

#include "frontend/context.h"

namespace frit::frontend {

// A map of scalars alone, on the host, by Python's rules over i64 and f64.
Scalar map_scalars(Context& context, Op op, std::span<const Value> operands);

// The value of a number in the text.
Scalar literal_scalar(Number number);

// Python's bool(), int() and float(), for `type` boolean, i64 and f64.
Scalar convert_scalar(const Scalar& scalar, DType type);

}  // namespace frit::frontend
