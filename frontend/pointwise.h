#pragma once

#include <span>

#include "frontend/context.h"

// Maps and conversions.
namespace frit::frontend {

// Promotes and broadcasts the operands, and applies `op`. Scalars alone give a scalar.
Value map(Context& context, Op op, std::span<const Value> operands);
Value map(Context& context, Op op, std::initializer_list<Value> operands);

// A tensor as it is, and a scalar as a tensor with no axes.
Tensor to_tensor(Context& context, const Value& value);

// The value as an operand of an op that gives `type`: a narrow float is held as f32, and so is not rounded.
Tensor to_operand(Context& context, const Value& value, DType type);

// The values as nodes of one type, for an op that only moves them. They stay narrow if all of them are.
std::vector<const Node*> to_common_nodes(Context& context, std::span<const Value> values, DType type);

// A written cast, of a tensor, a scalar or nested lists of scalars.
Tensor cast(Context& context, const Value& value, DType type, Rounding rounding = {});

// What a store or an output makes of a value: a cast, but an integer scalar must fit.
Tensor to_stored(Context& context, const Value& value, DType type);

}  // namespace frit::frontend
