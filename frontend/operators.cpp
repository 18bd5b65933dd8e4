#include "frontend/operators.h"

#include "frontend/advice.h"
#include "frontend/gradients.h"
#include "frontend/limits.h"
#include "frontend/matmul.h"
#include "frontend/pointwise.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

constexpr std::pair<std::string_view, Op> kOperators[] = {
    {"+", Op::add},           {"-", Op::subtract},   {"*", Op::multiply},    {"/", Op::divide},
    {"//", Op::floor_divide}, {"%", Op::modulo},     {"**", Op::power},      {"&", Op::bit_and},
    {"|", Op::bit_or},        {"^", Op::bit_xor},    {"<<", Op::shift_left}, {">>", Op::shift_right},
    {"==", Op::equal},        {"!=", Op::not_equal}, {"<", Op::less},        {"<=", Op::less_equal}};

Op op_of(std::string_view symbol) {
  for (const auto& [text, op] : kOperators) {
    if (text == symbol) return op;
  }
  fail_internal("there is no operator {}", symbol);
}

Value join_sequences(Context& context, const Sequence& a, const Sequence& b) {
  std::vector<Value> items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  context.spend(items.size() / 8);
  return Sequence(std::move(items), a.kind());
}

Value repeat_sequence(Context& context, const Sequence& sequence, const Value& times) {
  const std::int64_t count = context.constant(times, "the number of repeats");
  std::vector<Value> items;
  for (std::int64_t i = 0; i < count && !sequence.items().empty() && items.size() <= kMaxTupleItems; ++i) {
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  context.spend(items.size());
  return Sequence(std::move(items), sequence.kind());
}

// The condition that two values, which are not compared element by element, are equal.
Expr same_value(Context& context, const Value& a, const Value& b) {
  context.spend();
  if (!a.has_kind_of(b)) return 0;
  if (a.is<Tensor>()) fail("tensors can be compared only element by element, with == or !=");
  if (a.is<Scalar>()) return map(context, Op::equal, {a, b}).get<Scalar>()->expr;
  if (const auto* text = a.get<std::string_view>()) return *text == *b.get<std::string_view>();
  if (const auto* type = a.get<DType>()) return *type == *b.get<DType>();
  if (const auto* sequence = a.get<Sequence>()) {
    const std::vector<Value>& others = b.get<Sequence>()->items();
    Expr all = sequence->items().size() == others.size();
    for (std::size_t i = 0; i < others.size() && all != 0; ++i) {
      all = both(all, same_value(context, sequence->items()[i], others[i]));
    }
    return all;
  }
  if (a.is<None>() || a.is<Ellipsis>()) return 1;
  fail("{} cannot be compared", a.describe());
}

Expr is_among(Context& context, const Value& value, const Value& choices) {
  if (!choices.items() || value.is<Tensor>()) fail("'in' looks for a compile-time value in a tuple or a list");
  Expr any = 0;
  for (const Value& choice : *choices.items()) any = either(any, same_value(context, value, choice));
  return any;
}

}  // namespace

Value unary_operator(Context& context, std::string_view symbol, const Value& operand) {
  if (symbol == "not") return Scalar::truth(!context.truth(operand));
  if (symbol != "+") return map(context, symbol == "-" ? Op::negate : Op::bit_not, {operand});
  return operand.element_type() == boolean ? map(context, Op::add, {operand, Scalar{0}}) : unnamed(operand);
}

Value binary_operator(Context& context, std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "@") return matmul(context, a, b);
  if (symbol == "+" && a.items() && b.items()) return join_sequences(context, *a.get<Sequence>(), *b.get<Sequence>());
  if (symbol == "*" && a.items() && b.is<Scalar>()) return repeat_sequence(context, *a.get<Sequence>(), b);
  if (symbol == "*" && b.items() && a.is<Scalar>()) return repeat_sequence(context, *b.get<Sequence>(), a);
  Value result = map(context, op_of(symbol), {a, b});
  if (symbol == "+") advise_on_sum(context, result);
  return result;
}

Value comparison_operator(Context& context, std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == ">") return map(context, Op::less, {b, a});
  if (symbol == ">=") return map(context, Op::less_equal, {b, a});
  const bool is_elementwise =
      (a.is_numeric() && b.is_numeric()) || ((a.is<Tensor>() || b.is<Tensor>()) && !a.is<None>() && !b.is<None>());
  if (symbol[0] == '<' || (symbol.ends_with('=') && is_elementwise)) return map(context, op_of(symbol), {a, b});
  if (symbol.starts_with("is") && a.is<Scalar>() && b.is<Scalar>() && a.element_type() != b.element_type()) {
    return Scalar::truth(symbol == "is not");  // 0 is not False
  }
  const Expr holds = symbol.ends_with("in") ? is_among(context, a, b) : same_value(context, a, b);
  const bool is_negated = symbol == "!=" || symbol == "is not" || symbol == "not in";
  return Scalar::truth(is_negated ? negation(holds) : holds);
}

}  // namespace frit::frontend
