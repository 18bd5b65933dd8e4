#include "frontend/pointwise.h"

#include <algorithm>
#include <cmath>

#include "frontend/gradients.h"
#include "frontend/promotion.h"
#include "frontend/scalars.h"
#include "frontend/shapes.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

bool holds_u64(const Scalar& scalar, DType type) { return type == u64 && scalar.wide && *scalar.wide >> 64 == 0; }

void require_fit(Context& context, const Scalar& scalar, DType type) {
  if (scalar.type != i64 || !is_integer(type)) return;
  if (scalar.wide && !holds_u64(scalar, type))
    fail("the integer {} does not fit in {}", *scalar.wide, dtype_name(type));
  if (scalar.wide || type == i64) return;
  const auto highest = static_cast<std::int64_t>(std::min<std::uint64_t>(integer_max(type), INT64_MAX));
  for (const Expr& bound : {less_equal(integer_min(type), scalar.expr), less_equal(scalar.expr, highest)}) {
    if (context.is_known(bound)) continue;
    if (!context.require(bound, fmt::format("{} must fit in {}", context.spell(scalar.expr), dtype_name(type)))) {
      fail("the integer {} does not fit in {}", context.show(scalar.expr), dtype_name(type));
    }
  }
}

const Node* cast_scalar(Graph& graph, const Scalar& scalar, DType type, Rounding rounding) {
  if (type == boolean) return graph.scalar(convert_scalar(scalar, boolean).expr, boolean);
  if (scalar.wide && is_float(type)) {
    // From u64 there is only one rounding.
    const Node* exact =
        holds_u64(scalar, u64) ? graph.scalar(scalar.expr, u64) : graph.scalar(convert_scalar(scalar, f64).expr, f64);
    return graph.cast(exact, type, rounding);
  }
  const bool host_can_convert = is_float(type)
                                    ? rounding == Rounding{} && (!is_narrow_float(type) || scalar.expr.constant())
                                    : scalar.type != f64;
  if (host_can_convert) return graph.scalar(scalar.expr, type);
  return graph.cast(graph.scalar(scalar.expr, scalar.type), type, rounding);
}

Tensor cast_list(Context& context, const std::vector<Value>& items, DType type, Rounding rounding) {
  if (items.empty()) return {context.graph.full({0}, 0, type), type};
  context.spend(items.size());
  std::vector<Value> parts;
  parts.reserve(items.size());
  for (const Value& item : items) parts.emplace_back(expand_dims(context, cast(context, item, type, rounding), {0}));
  return concatenate(context, parts, 0);
}

// The op that `op` comes to on operands none of which is a float.
std::optional<Op> on_integers(Op op) {
  switch (op) {
    case Op::fmax: return Op::maximum;
    case Op::fmin: return Op::minimum;
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint: return std::nullopt;
    default: return op;
  }
}

// Integers are compared by value, even if one is in a tensor with no axes that is wider than the other.
DType comparison_type(std::span<const Value> operands) {
  const DType type = common_type(operands);
  if (!is_integer(type) || !operands[0].is<Tensor>() || !operands[1].is<Tensor>()) return type;
  return promote(std::array{operands[0].element_type(), operands[1].element_type()});
}

DType operand_type(Op op, std::span<const Value> operands) {
  switch (op_info(op).takes) {
    case Takes::floats: return float_type(operands);
    case Takes::integers_and_bool: return common_type(operands);
    case Takes::numbers_and_bool: return comparison_type(operands);
    default: return arithmetic_type(operands);
  }
}

// Cheap forms of common powers, each within the bound of the general one. As in NumPy, ** 0.5 is the square root.
const Node* constant_power(Graph& graph, const Node* x, double exponent) {
  const auto times = [&](const Node* a, const Node* b) { return graph.map(Op::multiply, {a, b}); };
  const auto number = [&](double value) { return graph.full(x->shape, Expr::real(value), x->type); };
  if (exponent == 1) return x;
  if (exponent == 2) return times(x, x);
  if (exponent == 3) return times(times(x, x), x);
  if (exponent == 4) return times(times(x, x), times(x, x));
  if (exponent == 0.5) return graph.map(Op::sqrt, {x});
  if (exponent == -1) return graph.map(Op::divide, {number(1), x});
  if (exponent != -0.5) return nullptr;
  // A power takes -0 for +0 and -inf for +inf, and rsqrt does not.
  const Node* root = graph.map(Op::rsqrt, {graph.map(Op::add, {x, number(0)})});
  return graph.map(Op::where, {graph.map(Op::equal, {x, number(-INFINITY)}), number(0), root});
}

Tensor where(Context& context, std::span<const Value> operands) {
  const DType type = common_type(operands.subspan(1));
  std::vector<const Node*> nodes = to_common_nodes(context, operands.subspan(1), type);
  nodes.insert(nodes.begin(), cast(context, operands[0], boolean).node);
  broadcast_together(context, nodes);
  return {context.graph.map(Op::where, std::move(nodes)), type};
}

Tensor map_tensors(Context& context, Op op, std::span<const Value> operands) {
  if (op == Op::where) return where(context, operands);
  if ((op == Op::maximum || op == Op::minimum) && common_type(operands) == boolean) {
    op = op == Op::maximum ? Op::bit_or : Op::bit_and;
  }
  const DType type = operand_type(op, operands);
  std::vector<const Node*> nodes;
  for (const Value& operand : operands) nodes.push_back(to_operand(context, operand, type).node);

  const auto* exponent = op == Op::power ? operands[1].get<Scalar>() : nullptr;
  if (const std::optional<Number> number = exponent && !exponent->wide ? exponent->expr.constant() : std::nullopt) {
    if (!is_float(type) && number->integer < 0) fail("an integer has no negative power; write the exponent as a float");
    if (const Node* power = constant_power(context.graph, nodes[0], number->as_real())) return {power, type};
  }
  broadcast_together(context, nodes);
  return {context.graph.map(op, std::move(nodes)), op_info(op).gives_bool ? boolean : type};
}

}  // namespace

Value map(Context& context, Op op, std::span<const Value> operands) {
  bool has_float = false;
  bool has_tensor = false;
  for (const Value& operand : operands) {
    has_float = is_float(operand.element_type()) || has_float;
    has_tensor = has_tensor || operand.is<Tensor>();
  }
  if (has_float && !accepts(op, f32)) {
    fail("bitwise operators take integers and bools, not floats; put comparisons in brackets, or use bitcast");
  }
  const std::optional<Op> chosen = has_float ? op : on_integers(op);
  if (!chosen) return unnamed(operands[0]);
  if (has_tensor) return map_tensors(context, *chosen, operands);
  return map_scalars(context, *chosen, operands);
}

Value map(Context& context, Op op, std::initializer_list<Value> operands) {
  return map(context, op, std::span(operands.begin(), operands.size()));
}

Tensor to_tensor(Context& context, const Value& value) {
  if (const auto* tensor = value.get<Tensor>()) return *tensor;
  return cast(context, value, value.element_type());
}

Tensor to_operand(Context& context, const Value& value, DType type) {
  return {to_stored(context, value, compute_type(type)).node, type};
}

std::vector<const Node*> to_common_nodes(Context& context, std::span<const Value> values, DType type) {
  const bool all_held_so = std::all_of(values.begin(), values.end(), [&](const Value& value) {
    return value.is<Tensor>() && value.get<Tensor>()->node->type == type;
  });
  std::vector<const Node*> nodes;
  for (const Value& value : values) {
    nodes.push_back(all_held_so ? value.get<Tensor>()->node : to_operand(context, value, type).node);
  }
  return nodes;
}

Tensor cast(Context& context, const Value& value, DType type, Rounding rounding) {
  if (const auto* items = value.items()) return cast_list(context, *items, type, rounding);
  if (const auto* tensor = value.get<Tensor>()) return {context.graph.cast(tensor->node, type, rounding), type};
  value.expect_numeric();
  return {cast_scalar(context.graph, *value.get<Scalar>(), type, rounding), type};
}

Tensor to_stored(Context& context, const Value& value, DType type) {
  if (const auto* scalar = value.get<Scalar>()) require_fit(context, *scalar, type);
  return cast(context, value, type);
}

}  // namespace frit::frontend
