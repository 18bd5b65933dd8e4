#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/passes/simplify_parts.h"
#include "ir/evaluate.h"

namespace frit::simplifier {
namespace {

bool is_constant(const Node* node, double value) {
  return constant_bits(node) == convert(f64, node->type, std::bit_cast<Bits>(value));
}

// The number that stands for these bits. Some NaNs have none.
std::optional<Expr> constant_with(DType type, Bits bits) {
  const Number number =
      is_float(type) ? Number::of_real(decode_float(type, bits)) : Number::of_integer(decode_integer(type, bits));
  return to_bits(number, type) == bits ? std::optional(Expr(number)) : std::nullopt;
}

bool holds_every_value(DType wide, DType narrow) {
  if (wide == narrow) return true;
  if (wide == e8m0) return false;
  if (narrow == boolean) return true;
  if (!is_float(wide)) {
    return !is_float(narrow) && integer_min(wide) <= integer_min(narrow) && integer_max(wide) >= integer_max(narrow);
  }
  const FloatFormat& to = float_format(wide);
  if (!is_float(narrow)) return dtype_bits(narrow) <= to.mantissa_bits + 1;
  const FloatFormat& from = float_format(narrow);
  return to.has_infinity && to.mantissa_bits >= from.mantissa_bits && to.max >= from.max &&
         to.min_subnormal() <= (narrow == e8m0 ? 0x1p-127 : from.min_subnormal());
}

// Each rule gives null where it does not apply.

const Node* fold(Graph& graph, const Node& node) {
  std::vector<Bits> operands;
  for (const Node* operand : node.operands) {
    const std::optional<Bits> bits = constant_bits(operand);
    if (!bits) return nullptr;
    operands.push_back(*bits);
  }
  const std::optional<Expr> value = constant_with(node.type, evaluate_map(node, operands));
  return value ? graph.full(node.shape, *value, node.type) : nullptr;
}

// Computes the map without the axes along which every operand is broadcast, and broadcasts the result.
const Node* map_before_broadcast(Graph& graph, const Node& node, bool fast) {
  if (!std::all_of(node.operands.begin(), node.operands.end(), is_plain_view)) return nullptr;
  std::vector<bool> varies(node.rank());
  for (const Node* operand : node.operands) {
    for (const Subscript& subscript : operand->subscripts) {
      if (subscript.axis >= 0) varies[subscript.axis] = true;
    }
  }
  Node small = node;
  small.shape.clear();
  Node broadcast{Op::view, node.type, node.shape};
  std::vector<int> new_axis(node.rank());
  for (int axis = 0; axis < node.rank(); ++axis) {
    if (!varies[axis]) continue;
    new_axis[axis] = small.rank();
    small.shape.push_back(node.shape[axis]);
    broadcast.subscripts.push_back(Subscript::along(axis));
  }
  if (small.rank() == node.rank()) return nullptr;
  for (const Node*& operand : small.operands) {
    Node view = *operand;
    view.shape = small.shape;
    for (Subscript& subscript : view.subscripts) {
      if (subscript.axis >= 0) subscript.axis = new_axis[subscript.axis];
    }
    operand = add_view(graph, std::move(view));
  }
  return view_again(graph, broadcast, add_map(graph, std::move(small), fast));
}

const Node* merge_casts(Graph& graph, const Node& node) {
  const Node& inner = *node.operands[0];
  if (inner.type == node.type && node.rounding == Rounding{}) return &inner;
  if (!is_exact_cast(inner)) return nullptr;
  const DType original = inner.operands[0]->type;
  // An integer wraps into another, but saturates by way of a float.
  if (is_integer(original) && is_float(inner.type) && is_integer(node.type) &&
      !holds_every_value(node.type, original)) {
    return nullptr;
  }
  return graph.cast(inner.operands[0], node.type, node.rounding);
}

const Node* multiply_by_reciprocal(Graph& graph, const Node& node) {
  const std::optional<Bits> bits = constant_bits(node.operands[1]);
  if (!bits) return nullptr;
  const double divisor = decode_float(node.type, *bits);
  int exponent = 0;
  if (std::fabs(std::frexp(divisor, &exponent)) != 0.5) return nullptr;
  if (std::fabs(1 / divisor) > float_format(node.type).max) return nullptr;
  if (divisor == 1) return node.operands[0];
  return graph.map(Op::multiply, {node.operands[0], graph.full(node.shape, Expr::real(1 / divisor), node.type)});
}

const Node* apply_identity(Graph& graph, const Node& node) {
  const Node* a = node.operands.front();
  const Node* b = node.operands.back();
  const auto beside = [&](double neutral) {
    return is_constant(b, neutral) ? a : is_constant(a, neutral) ? b : nullptr;
  };
  // Kernels have one way to negate an integer: see codegen/device/arithmetic.cuh.
  if (is_integer(node.type)) {
    const auto is_minus_one = [&](const Node* each) {
      return constant_bits(each) == convert(i64, node.type, ~Bits{0});
    };
    if (node.op == Op::subtract && is_constant(a, 0)) return graph.map(Op::negate, {b});
    if (node.op == Op::multiply && (is_minus_one(a) || is_minus_one(b)))
      return graph.map(Op::negate, {is_minus_one(a) ? b : a});
  }
  switch (node.op) {
    case Op::cast: return merge_casts(graph, node);
    case Op::bitcast: return a->op == Op::bitcast ? graph.bitcast(a->operands[0], node.type) : nullptr;
    case Op::where:
      return is_constant(a, 1) || node.operands[1] == b ? node.operands[1] : is_constant(a, 0) ? b : nullptr;
    case Op::negate:
    case Op::bit_not: return a->op == node.op ? a->operands[0] : nullptr;
    case Op::add: return beside(-0.0);  // adding +0 would turn -0 into +0
    case Op::multiply: return beside(1);
    case Op::divide: return multiply_by_reciprocal(graph, node);
    case Op::bit_and: return node.type == boolean ? beside(1) : nullptr;
    case Op::bit_or:
    case Op::bit_xor: return beside(0);
    case Op::subtract:
    case Op::shift_left:
    case Op::shift_right: return is_constant(b, 0) ? a : nullptr;
    default: return nullptr;
  }
}

// A value that is 1 where `mask` is `when`, and 0 elsewhere.
struct Indicator {
  const Node* mask = nullptr;
  bool when = true;
};

Indicator as_indicator(Graph& graph, const Node* node, int depth = 0) {
  constexpr int kMaxDepth = 8;  // keeps the pass linear
  const bool is_complement =
      node->type == boolean ? node->op == Op::bit_not : node->op == Op::subtract && is_constant(node->operands[0], 1);
  const bool is_same = is_plain_view(node) || (node->op == Op::cast && node->type != boolean && node->type != e8m0);
  if (depth == kMaxDepth || !(is_complement || is_same)) return {node->type == boolean ? node : nullptr};
  Indicator inner = as_indicator(graph, node->operands.back(), depth + 1);
  if (inner.mask != nullptr && node->op == Op::view) inner.mask = view_again(graph, *node, inner.mask);
  return {inner.mask, inner.when != is_complement};
}

// a * m + b * (1 - m) as where(m, a, b), which differs in NaNs and in the sign of a zero.
const Node* blend_to_select(Graph& graph, const Node& node) {
  if (node.op != Op::add || node.operands[0]->op != Op::multiply || node.operands[1]->op != Op::multiply)
    return nullptr;
  const std::vector<const Node*>&left = node.operands[0]->operands, &right = node.operands[1]->operands;
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      const Indicator first = as_indicator(graph, left[i]), second = as_indicator(graph, right[j]);
      if (first.mask == nullptr || first.mask != second.mask || first.when == second.when) continue;
      const Node *a = left[1 - i], *b = right[1 - j];
      return graph.map(Op::where, {first.mask, first.when ? a : b, first.when ? b : a});
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Bits> constant_bits(const Node* node) {
  if (is_plain_view(node)) node = node->operands[0];
  const std::optional<Number> value = node->op == Op::scalar ? node->value.constant() : std::nullopt;
  return value ? std::optional(to_bits(*value, node->type)) : std::nullopt;
}

bool is_exact_cast(const Node& node) {
  return node.op == Op::cast && node.rounding == Rounding{} && holds_every_value(node.type, node.operands[0]->type);
}

// Equal constants become one node, however they were written.
const Node* add_scalar(Graph& graph, Node node) {
  if (const std::optional<Bits> bits = constant_bits(&node)) {
    node.value = constant_with(node.type, *bits).value_or(node.value);
  }
  return graph.add(std::move(node));
}

const Node* add_map(Graph& graph, Node node, bool fast) {
  const Node* simpler = fold(graph, node);
  if (simpler == nullptr) simpler = map_before_broadcast(graph, node, fast);
  if (simpler == nullptr) simpler = apply_identity(graph, node);
  if (simpler == nullptr && fast) simpler = blend_to_select(graph, node);
  return simpler != nullptr ? simpler : graph.add(std::move(node));
}

}  // namespace frit::simplifier
