#pragma once

#include "frontend/context.h"

// grad and vjp: the part of differentiation that knows of names, types and tuples.
namespace frit::frontend {

// The value as a name holds it. Each float tensor that no name has held before becomes one that a gradient can tell
// from every other, equal or not.
Value named(Context& context, const Value& value);
// The value as an operation gives it. That is a new one, even if the operation changed nothing.
Value unnamed(const Value& value);

// `value`, whose gradient goes to `source` in place of its own operands, multiplied by `slope`. Either may be None.
Value rerouted(Context& context, const Value& value, const Value& source, const Value& slope);

// Each argument may be a tuple. The result is a tuple if `x` is one.
Value vjp(Context& context, const Value& y, const Value& x, const Value& dy);
Value grad(Context& context, const Value& y, const Value& x);

}  // namespace frit::frontend
