#include "frontend/primitives.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/diagnostics.h"
#include "frontend/gradients.h"
#include "frontend/matmul.h"
#include "frontend/ordering.h"
#include "frontend/pointwise.h"
#include "frontend/promotion.h"
#include "frontend/scalars.h"
#include "frontend/shapes.h"
#include "frontend/subscripts.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::frontend {
namespace {

using Arguments = std::span<const Value>;

bool has_tensor(Arguments values) {
  return std::any_of(values.begin(), values.end(), [](const Value& value) { return value.is<Tensor>(); });
}

// The position of a string among the choices.
int choice(const Value& value, std::string_view what, std::initializer_list<std::string_view> choices) {
  const auto* text = value.get<std::string_view>();
  const auto* found = text ? std::find(choices.begin(), choices.end(), *text) : choices.end();
  if (found == choices.end()) fail("{} must be one of {}, not {}", what, join(choices, ", ", quoted), value.describe());
  return static_cast<int>(found - choices.begin());
}

std::vector<int> all_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int> reduced_axes(Context& context, const Value& axis, int rank) {
  return axis.is<None>() ? all_axes(rank) : context.axes(axis, rank);
}

// Python's own.

Value length(Context&, Arguments a) {
  if (const auto* items = a[0].items()) return Scalar{items->size()};
  const auto* tensor = a[0].get<Tensor>();
  if (!tensor || tensor->rank() == 0) fail("{} has no length, for it has no axes", a[0].describe());
  return Scalar{tensor->shape()[0]};
}

Value slice(Context&, Arguments a) {
  return Sequence({a.size() > 1 ? a[0] : Value(), a[a.size() > 1 ? 1 : 0], a.size() > 2 ? a[2] : Value()},
                  Sequence::Kind::slice);
}

Value range(Context&, Arguments) { fail("range is only for 'for' loops; arange makes a tensor"); }

Value python_number(const Value& value, DType type) {
  if (const auto* scalar = value.get<Scalar>()) return convert_scalar(*scalar, type);
  fail("int and float take a scalar, not {}; a tensor is cast by a type, such as f32(x)", value.describe());
}

Value python_int(Context&, Arguments a) { return python_number(a[0], i64); }

Value python_float(Context&, Arguments a) {
  if (!a[0].is<std::string_view>()) return python_number(a[0], f64);
  constexpr double kValues[] = {INFINITY, -INFINITY, NAN};
  return Scalar{Expr::real(kValues[choice(a[0], "the string", {"inf", "-inf", "nan"})]), f64};
}

// Questions that the library asks.

Value is_tensor(Context&, Arguments a) { return Scalar::truth(a[0].is<Tensor>()); }
Value is_tuple(Context&, Arguments a) { return Scalar::truth(a[0].items() != nullptr); }
Value is_number(Context&, Arguments a) { return Scalar::truth(a[0].is<Scalar>()); }
Value holds_floats(Context&, Arguments a) { return Scalar::truth(a[0].is_numeric() && is_float(a[0].element_type())); }
Value bits(Context&, Arguments a) { return Scalar{dtype_bits(a[0].as_type())}; }
Value integer_limits(Context&, Arguments a) {
  const DType type = a[0].as_type();
  return Sequence({Scalar{integer_min(type)}, Scalar::integer(integer_max(type))});
}
// f32 for a narrow float that has not been rounded.
Value held_type(Context& context, Arguments a) { return to_tensor(context, a[0]).node->type; }
Value named_type(Context&, Arguments a) { return a[0].as_type(); }
Value known(Context& context, Arguments a) { return Scalar::truth(context.is_known(a[0].as_integer("a condition"))); }
Value assume(Context& context, Arguments a) { return Scalar::truth(context.assume(a[0].as_integer("a condition"))); }

Value axis_of(Context& context, Arguments a) {
  return Scalar{context.axis(a[0], static_cast<int>(context.constant(a[1], "a rank")))};
}

Value constant(Context& context, Arguments a) { return Scalar{context.constant(a[0], *a[1].get<std::string_view>())}; }

// Types. Scalars alone stay as they are.

Value promoted(Context& context, Arguments a) {
  a[0].expect_numeric();
  return has_tensor(a) ? to_operand(context, a[0], common_type(a)) : a[0];
}

Value widened(Context& context, Arguments a) {
  a[0].expect_numeric();
  if (!has_tensor(a)) return convert_scalar(*a[0].get<Scalar>(), f64);
  return to_operand(context, a[0], compute_type(float_type(a)));
}

Value typed_like(Context& context, Arguments a) {
  return has_tensor(a.subspan(1)) ? to_operand(context, a[0], float_type(a.subspan(1))) : a[0];
}

// (x, type, saturate, underflow, round)
Value convert(Context& context, Arguments a) {
  const DType type = a[1].as_type();
  Rounding rounding;
  if (!a[2].is<None>()) rounding.overflow = context.truth(a[2]) ? Overflow::saturate : Overflow::non_finite;
  rounding.underflow = static_cast<Underflow>(choice(a[3], "underflow", {"gradual", "flush", "clamp"}));
  if (!a[4].is<None>()) {
    if (type != e8m0) fail("only a cast to e8m0 takes round=; the others round to nearest even");
    rounding.down = choice(a[4], "round", {"up", "down"}) == 1;
  }
  if (!is_float(type) && rounding != Rounding{}) fail("only a cast to a float type takes saturate= and underflow=");
  if (const auto* scalar = a[0].get<Scalar>(); scalar && type == boolean) return convert_scalar(*scalar, boolean);
  return cast(context, a[0], type, rounding);
}

Value stored(Context& context, Arguments a) { return to_stored(context, a[0], a[1].as_type()); }

Value same_width_bitcast(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  return Tensor{context.graph.bitcast(context.graph.cast(x.node, x.type), a[1].as_type()), a[1].as_type()};
}

// Shapes.

Value iota(Context& context, Arguments a) {
  const Expr count = to_shape(context, a[0])[0];
  return Tensor{context.graph.iota(count, a[1].as_type()), a[1].as_type()};
}

Value reshaped(Context& context, Arguments a) { return reshape(context, to_tensor(context, a[0]), a[1]); }

Value permuted(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  const std::vector<int> order = context.axes(a[1], x.rank());
  if (std::ssize(order) != x.rank()) fail("the order must list all {} axes, and it lists {}", x.rank(), order.size());
  return Tensor{context.graph.transpose(x.node, order), x.type};
}

Value expanded(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  return expand_dims(context, x, context.axes(a[1], x.rank() + static_cast<int>(a[1].one_or_many().size())));
}

Value squeezed(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  return squeeze(context, x, context.axes(a[1], x.rank()));
}

Value broadcast(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  return Tensor{broadcast_to(context, x.node, to_shape(context, a[1])), x.type};
}

// (tensors, axis, whether the axis is a new one)
Value joined(Context& context, Arguments a) {
  if (!a[0].items() || a[0].items()->empty()) fail("expected a list of tensors, but got {}", a[0].describe());
  const bool stacks = context.truth(a[2]);
  const int rank = to_tensor(context, a[0].items()->front()).rank();
  const int axis = context.axis(a[1], stacks ? rank + 1 : rank);
  std::vector<Value> parts;
  for (const Value& item : *a[0].items()) {
    const Tensor part = to_tensor(context, item);
    if (part.rank() != rank) fail("cannot join tensors of ranks {} and {}", rank, part.rank());
    parts.emplace_back(stacks ? expand_dims(context, part, {axis}) : part);
  }
  return concatenate(context, parts, axis);
}

// Reductions and selection.

// (op, x, axis, keepdims, may_be_empty=False). The result has the type of x.
Value reduce(Context& context, Arguments a) {
  Op op = *find_op(*a[0].get<std::string_view>());
  const Tensor x = to_operand(context, to_tensor(context, a[1]), a[1].element_type());
  const std::vector<int> axes = reduced_axes(context, a[2], x.rank());
  if (op == Op::maximum || op == Op::minimum) {
    const bool may_be_empty = a.size() > 4 && context.truth(a[4]);
    for (int axis : axes) {
      if (!may_be_empty &&
          !context.require(less(0, x.shape()[axis]), "the axis of a maximum or a minimum must not be empty")) {
        fail("axis {} of shape {} is empty, so it has no {}", axis, context.show(x.shape()), op_info(op).name);
      }
    }
    if (x.type == boolean) op = op == Op::maximum ? Op::bit_or : Op::bit_and;
  }
  const Tensor result{context.graph.reduce(op, x.node, axes), x.type};
  return context.truth(a[3]) ? expand_dims(context, result, axes) : result;
}

// (x, axis): how many elements a reduction combines.
Value count(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  Expr total = 1;
  for (int axis : reduced_axes(context, a[1], x.rank())) total = total * x.shape()[axis];
  return Scalar{total};
}

// (x, k, axis)
Value top_indices(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  const std::int64_t k = context.constant(a[1], "k");
  const int axis = context.axis(a[2], x.rank());
  Shape shape = x.shape();
  if (k < 0) fail("k must not be negative, and it is {}", k);
  if (!context.require(less_equal(k, shape[axis]),
                       fmt::format("the axis must be at least {} long to select from", k))) {
    fail("cannot take the top {} of an axis of size {}", k, context.show(shape[axis]));
  }
  if (!context.require(less_equal(shape[axis], INT32_MAX), "the axis must be short enough for i32 indices")) {
    fail("an axis of size {} is too long for i32 indices", context.show(shape[axis]));
  }
  shape[axis] = k;
  if (k == 0) return Tensor{context.graph.full(shape, 0, i32), i32};
  return Tensor{context.graph.top_k(to_operand(context, x, x.type == boolean ? i32 : x.type).node, axis, k), i32};
}

// (values, indices)
Value selection(Context&, Arguments a) {
  Sequence pair({unnamed(a[0]), a[1]});
  pair.is_selection = true;
  return pair;
}

Value take_along(Context& context, Arguments a) {
  const Tensor x = to_tensor(context, a[0]);
  return take_along_axis(context, x, to_tensor(context, a[1]), context.axis(a[2], x.rank()));
}

Value relaxed_matmul(Context& context, Arguments a) { return matmul(context, a[0], a[1], true); }

// Gradients.

Value gradient(Context& context, Arguments a) { return grad(context, a[0], a[1]); }
Value pulled_back(Context& context, Arguments a) { return vjp(context, a[0], a[1], a[2]); }
Value derived(Context& context, Arguments a) { return rerouted(context, a[0], a[1], a.size() > 2 ? a[2] : Value()); }
Value round_gradient(Context& context, Arguments a) {
  return with_rounded_gradient(context, *a[0].get<Tensor>(), context.truth(a[1]));
}

constexpr Primitive kFunctions[] = {
    {"len", 1, 1, length},
    {"slice", 1, 3, slice},
    {"range", 1, 3, range},
    {"int", 1, 1, python_int},
    {"float", 1, 1, python_float},
    {"_is_tensor", 1, 1, is_tensor},
    {"_is_tuple", 1, 1, is_tuple},
    {"_is_scalar", 1, 1, is_number},
    {"_is_float", 1, 1, holds_floats},
    {"_bits", 1, 1, bits},
    {"_integer_limits", 1, 1, integer_limits},
    {"_held_type", 1, 1, held_type},
    {"_type", 1, 1, named_type},
    {"_known", 1, 1, known},
    {"_assume", 1, 1, assume},
    {"_axis", 2, 2, axis_of},
    {"_constant", 2, 2, constant},
    {"_promote", 1, 3, promoted},
    {"_widen", 1, 3, widened},
    {"_like", 2, 4, typed_like},
    {"_grad", 2, 2, gradient},
    {"_vjp", 3, 3, pulled_back},
    {"_derive", 2, 3, derived},
    {"_round_gradient", 2, 2, round_gradient},
    {"_cast", 5, 5, convert},
    {"_stored", 2, 2, stored},
    {"_bitcast", 2, 2, same_width_bitcast},
    {"_iota", 2, 2, iota},
    {"_reshape", 2, 2, reshaped},
    {"_permute", 2, 2, permuted},
    {"_expand", 2, 2, expanded},
    {"_squeeze", 2, 2, squeezed},
    {"_broadcast", 2, 2, broadcast},
    {"_join", 3, 3, joined},
    {"_reduce", 4, 5, reduce},
    {"_selection", 2, 2, selection},
    {"_count", 2, 2, count},
    {"_top_indices", 3, 3, top_indices},
    {"_take_along", 3, 3, take_along},
    {"_ragged_dot", 3, 3, ragged_dot},
    {"_relaxed_matmul", 2, 2, relaxed_matmul},
};

// The maps that are functions under their own names.
constexpr Op kNamedMaps[] = {Op::where, Op::abs,      Op::power, Op::maximum, Op::minimum, Op::fma,   Op::fmax,
                             Op::fmin,  Op::copysign, Op::sqrt,  Op::floor,   Op::ceil,    Op::trunc, Op::rint,
                             Op::rsqrt, Op::exp,      Op::exp2,  Op::expm1,   Op::log,     Op::log2,  Op::log1p,
                             Op::sin,   Op::cos,      Op::tanh,  Op::erf,     Op::sigmoid, Op::silu};

}  // namespace

std::span<const Primitive> primitives() {
  static const auto* const all = [] {
    auto* list = new std::vector<Primitive>(std::begin(kFunctions), std::end(kFunctions));
    std::ranges::copy(ordering_primitives(), std::back_inserter(*list));
    for (Op op : kNamedMaps) list->push_back({op_info(op).name, op_info(op).arity, op_info(op).arity, nullptr, op});
    return list;
  }();
  return *all;
}

Value call_primitive(Context& context, const Primitive& primitive, std::span<const Value> arguments) {
  return primitive.body ? primitive.body(context, arguments) : map(context, primitive.op, arguments);
}

Value attribute(Context& context, const Value& base, std::string_view name) {
  if (base.items() && base.get<Sequence>()->is_selection && (name == "values" || name == "indices")) {
    return (*base.items())[name == "values" ? 0 : 1];
  }
  base.expect_numeric();
  const Shape shape = base.is<Tensor>() ? base.get<Tensor>()->shape() : Shape{};
  if (name == "shape") return shape_tuple(shape);
  if (name == "dtype") return base.element_type();
  if (name == "ndim") return Scalar{shape.size()};
  if (name == "size") return Scalar{product(shape)};
  if (name == "device") return None{};  // for pasted `device=x.device`
  if (name == "T") {
    const Tensor x = to_tensor(context, base);
    std::vector<int> order = all_axes(x.rank());
    std::reverse(order.begin(), order.end());
    return Tensor{context.graph.transpose(x.node, order), x.type};
  }
  constexpr std::string_view kAttributes[] = {"shape", "dtype", "ndim", "size", "T"};
  fail("{} has no attribute {}{}", base.describe(), quoted(name), did_you_mean(name, kAttributes));
}

}  // namespace frit::frontend
