#pragma once

#include "frontend/context.h"

// grad and vjp: the part of differentiation that knows of names, types and tuples.
namespace frit::frontend {

// For a value that is being bound to a name. Equal nodes are shared, so each float tensor gets a mark of its own here,
// and grad(y, a) then does not count the uses of an equal b.
Value named(Context& context, const Value& value);
// For the result of an operation. It counts as a new value, even if the operation changed nothing.
Value unnamed(const Value& value);

// `value`, whose gradient goes to `source` in place of its own operands, multiplied by `slope`. Either may be None.
Value rerouted(Context& context, const Value& value, const Value& source, const Value& slope);
// `x`, whose gradient is rounded to its type, if that has 16 bits, so that tensor cores can take it.
// Unless it `keeps_mask`, it is then a plain tensor, with zeros for the elements that were not selected.
Tensor with_rounded_gradient(Context& context, const Tensor& x, bool keeps_mask);

// Each argument may be a tuple. The result is a tuple if `x` is one.
Value vjp(Context& context, const Value& y, const Value& x, const Value& dy);
Value grad(Context& context, const Value& y, const Value& x);

}  // namespace frit::frontend
