#include "frontend/diagnostics.h"
#include "frontend/interpreter.h"
#include "frontend/operators.h"
#include "frontend/primitives.h"
#include "frontend/scalars.h"
#include "frontend/spellings.h"
#include "frontend/subscripts.h"
#include "support/error.h"

namespace frit::frontend {

namespace {

using Kind = Expression::Kind;

bool is_place_in_pair(const Value& index) {
  const auto* scalar = index.get<Scalar>();
  const std::optional<std::int64_t> place = scalar ? scalar->expr.as_int() : std::nullopt;
  return place && *place >= -2 && *place < 2;
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression) {
  const Deeper deeper(*this);
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Kind::name: return look_up(expression);
    case Kind::number: return literal_scalar(expression.number);
    case Kind::boolean: return Scalar::truth(expression.text == "True");
    case Kind::string: return expression.text;
    case Kind::none: return None{};
    case Kind::ellipsis: return Ellipsis{};
    case Kind::tuple: return evaluate_sequence(expression, Sequence::Kind::tuple);
    case Kind::list: return evaluate_sequence(expression, Sequence::Kind::list);
    case Kind::slice: return evaluate_sequence(expression, Sequence::Kind::slice);
    case Kind::arithmetic: return evaluate_arithmetic(expression);
    case Kind::comparison: return evaluate_comparison(expression);
    case Kind::logical: return evaluate_logical(expression);
    case Kind::conditional: return evaluate(operands[decide(operands[1]) ? 0 : 2]);
    case Kind::attribute: return evaluate_attribute(expression);
    case Kind::call: return evaluate_call(expression);
    case Kind::subscript: return evaluate_subscript(expression);
    case Kind::unary: {
      const Value operand = evaluate(operands[0]);
      locate(expression.position);
      return unary_operator(context_, expression.text, operand);
    }
    case Kind::starred:
    case Kind::keyword: break;
  }
  locate(expression.position);
  fail("only a plain value can stand here");
}

Value Interpreter::evaluate_arithmetic(const Expression& expression) {
  Value result = evaluate(expression.operands[0]);
  for (std::size_t i = 0; i < expression.operators.size(); ++i) {
    const Value operand = evaluate(expression.operands[i + 1]);
    locate(expression.operators[i].position);
    result = binary_operator(context_, expression.operators[i].text, result, operand);
  }
  return result;
}

Value Interpreter::evaluate_comparison(const Expression& expression) {
  Value left = evaluate(expression.operands[0]);
  Expr all = 1;
  for (std::size_t i = 0; i < expression.operators.size() && all != 0; ++i) {
    Value right = evaluate(expression.operands[i + 1]);
    locate(expression.operators[i].position);
    Value result = comparison_operator(context_, expression.operators[i].text, left, right);
    if (expression.operators.size() == 1) return result;
    if (result.is<Tensor>()) fail("comparisons of tensors do not chain; write (a < b) & (b < c)");
    all = both(all, result.get<Scalar>()->expr);
    left = std::move(right);
  }
  return Scalar::truth(all);
}

Value Interpreter::evaluate_logical(const Expression& expression) {
  for (std::size_t i = 0; i + 1 < expression.operands.size(); ++i) {
    Value value = evaluate(expression.operands[i]);
    locate(expression.position);
    if (context_.truth(value) == (expression.text == "or")) return value;
  }
  return evaluate(expression.operands.back());
}

Value Interpreter::evaluate_attribute(const Expression& expression) {
  const Value base = evaluate(expression.operands[0]);
  locate(expression.position);
  if (const auto* module = base.get<Module>()) return member_of(*module, expression.text);
  if (const std::optional<Value> getter = library_attribute(base, expression.text)) return call(*getter, {{base}});
  if (find_builtin(expression.text)) {
    fail("{0} is a method; call it: x.{0}(...)", expression.text);
  }
  const bool is_item = expression.text == "values" || expression.text == "indices";
  return attribute(context_, is_item ? as_pair(base) : base, expression.text);
}

Value Interpreter::evaluate_subscript(const Expression& expression) {
  const Value base = evaluate(expression.operands[0]);
  const Value index = evaluate(expression.operands[1]);
  locate(expression.position);
  const auto* tensor = base.get<Tensor>();
  if (!tensor || !tensor->pair || scope_->is_library || !is_place_in_pair(index)) {
    return subscript(context_, base, index);
  }
  if (tensor->pair->is_torch_spelling) return subscript(context_, as_pair(base), index);
  context_.warn(expression.position,
                fmt::format("this subscript takes a row of the result, as in NumPy; for PyTorch's pair write .values "
                            "or .indices, and to keep the row with no warning write {}(x, axis)[i]",
                            tensor->pair->function.name));
  return subscript(context_, base, index);
}

Value Interpreter::evaluate_sequence(const Expression& expression, Sequence::Kind kind) {
  std::vector<Value> items;
  for (const Expression& item : expression.operands) append_item(item, items);
  locate(expression.position);
  return Sequence(std::move(items), kind);
}

void Interpreter::append_item(const Expression& item, std::vector<Value>& items) {
  if (item.kind != Kind::starred) return items.push_back(evaluate(item));
  const Value many = evaluate(item.operands[0]);
  locate(item.position);
  if (!many.items()) fail("'*' unpacks a tuple or a list, not {}", many.describe());
  context_.spend(many.items()->size());
  items.insert(items.end(), many.items()->begin(), many.items()->end());
}

bool Interpreter::decide(const Expression& condition) {
  const Value value = evaluate(condition);
  locate(condition.position);
  return context_.truth(value);
}

Variable* Interpreter::find_variable(std::string_view name) {
  for (Scope* scope = scope_; scope; scope = scope->outer) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return &found->second;
  }
  return nullptr;
}

const Value& Interpreter::read(const Variable& variable) {
  if (variable.view_update >= 0) lost_updates_.mark_read(variable.view_update);
  return variable.value;
}

Value Interpreter::look_up(const Expression& name, bool is_called) {
  locate(name.position);
  if (const Variable* variable = find_variable(name.text)) return read(*variable);
  if (std::optional<Value> builtin = find_builtin(name.text, scope_->is_library)) return *builtin;

  std::vector<std::string_view> candidates = is_called ? std::vector<std::string_view>{} : other_names_;
  for (const Scope* scope = scope_; scope; scope = scope->outer) {
    for (const auto& [other, variable] : scope->variables) {
      if (variable.value.is<Function>() == is_called) candidates.push_back(other);
    }
  }
  for (std::string_view other : public_builtin_names()) {
    if (is_called || !find_builtin(other)->is<Function>()) candidates.push_back(other);
  }
  if (is_called) fail("unknown function {}{}", quoted(name.text), hint_for_function(name.text, candidates));
  fail("missing input {}: no argument has this name, and nothing has been assigned to it{}", quoted(name.text),
       did_you_mean(name.text, candidates));
}

}  // namespace frit::frontend
