#pragma once

#include <span>

#include "frontend/value.h"

// The types of results. Operands are scalars and tensors; a None among them is skipped.
namespace frit::frontend {

// The type that tensors of these types give together. The order does not matter.
DType promote(std::span<const DType> types);

// The type of a result that picks among its operands. As in PyTorch, tensors with no axes, and after them scalars,
// count only if they are of a higher kind (bool, integer, float) than the rest.
DType common_type(std::span<const Value> operands);

// The type of a result that is computed: as above, but neither bool nor e8m0.
DType arithmetic_type(std::span<const Value> operands);

// The type of a float function's result.
DType float_type(std::span<const Value> operands);

}  // namespace frit::frontend
