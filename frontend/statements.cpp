#include <algorithm>

#include "frontend/diagnostics.h"
#include "frontend/gradients.h"
#include "frontend/interpreter.h"
#include "frontend/limits.h"
#include "frontend/operators.h"
#include "frontend/pointwise.h"
#include "frontend/scalars.h"
#include "frontend/shapes.h"
#include "frontend/spellings.h"
#include "frontend/subscripts.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::frontend {
namespace {

using Kind = Expression::Kind;

// What `target op= value` leaves in a tensor. As in NumPy, the target keeps its type and shape.
Value keep_type_and_shape(Context& context, const Tensor& target, const Value& result) {
  const DType type = result.element_type();
  if ((is_float(type) && !is_float(target.type)) || (target.type == boolean && type != boolean)) {
    fail("the result is {}, which cannot update {} in place; cast it, or assign with '='", dtype_name(type),
         dtype_name(target.type));
  }
  return Tensor{broadcast_to(context, result.get<Tensor>()->node, target.shape()), type};
}

// The items that a tuple assignment or a loop takes from a value.
std::vector<Value> items_of(Context& context, const Value& value) {
  if (const auto* items = value.items()) return *items;
  if (const auto* text = value.get<std::string_view>()) {
    context.spend(text->size());
    std::vector<Value> characters;
    for (std::size_t i = 0; i < text->size(); ++i) characters.emplace_back(text->substr(i, 1));
    return characters;
  }
  const auto* tensor = value.get<Tensor>();
  fail("expected a tuple or a list, but got {}{}{}", value.describe(),
       tensor ? ", of shape " + context.show(tensor->shape()) : "",
       tensor && tensor->pair ? "; for PyTorch's values and indices, give the axis as dim=" : "");
}

}  // namespace

Interpreter::Interpreter(Context& context, std::vector<std::string_view> other_names)
    : context_(context), other_names_(std::move(other_names)), scopes_(1), scope_(&scopes_.front()) {}

Interpreter::Deeper::Deeper(Interpreter& interpreter) : depth_(interpreter.depth_) {
  interpreter.context_.spend();
  if (++depth_ > kMaxEvaluationDepth) {
    fail("calls and expressions are nested too deeply; the limit is {} levels in all", kMaxEvaluationDepth);
  }
}

Interpreter::Ending Interpreter::run(const Block& program) {
  execute(program);
  return ending_;
}

std::optional<Value> Interpreter::execute(const Block& block) {
  const Deeper deeper(*this);
  for (const Statement& statement : block) {
    if (std::optional<Value> returned = execute(statement)) return returned;
  }
  return std::nullopt;
}

std::optional<Value> Interpreter::execute(const Statement& statement) {
  const std::vector<Expression>& parts = statement.expressions;
  locate(statement.word.position);
  context_.spend();
  Value value;
  switch (statement.kind) {
    case Statement::Kind::pass: return std::nullopt;
    case Statement::Kind::branch: return execute_branch(statement);
    case Statement::Kind::loop: return execute_loop(statement);
    case Statement::Kind::define: define(statement); return std::nullopt;
    case Statement::Kind::check:
      if (parts.size() > 1 && parts[1].kind != Kind::string) fail("an assertion's message must be a plain string");
      check(parts[0], parts.size() > 1 ? parts[1].text : "an assertion in the program must hold");
      return std::nullopt;
    case Statement::Kind::update: update(statement); break;
    case Statement::Kind::assign:
    case Statement::Kind::expression:
    case Statement::Kind::give:
      value = evaluate(parts.back());
      if (parts.size() > 2 && !scope_->is_library) value = named(context_, value);  // a = b = v names one value
      for (std::size_t i = 0; i + 1 < parts.size(); ++i) assign(parts[i], value);
      if (statement.kind == Statement::Kind::expression && is_in_place_call(parts[0])) value = None{};  // as for +=
  }
  if (scope_ == &globals()) ending_ = {&statement, value};
  if (statement.kind == Statement::Kind::give) return value;
  return std::nullopt;
}

std::optional<Value> Interpreter::execute_branch(const Statement& statement) {
  std::size_t taken = 0;
  while (taken < statement.expressions.size() && !decide(statement.expressions[taken])) ++taken;
  return execute(statement.blocks[taken]);
}

std::optional<Value> Interpreter::execute_loop(const Statement& statement) {
  const Expression& source = statement.expressions[1];
  const auto run_body = [&](const Value& item) {
    assign(statement.expressions[0], item);
    return execute(statement.blocks[0]);
  };
  const bool is_range = source.kind == Kind::call && source.operands[0].kind == Kind::name &&
                        source.operands[0].text == "range" && !find_variable("range");
  if (!is_range) {
    const Value sequence = evaluate(source);
    locate(source.position);
    for (const Value& item : items_of(context_, sequence)) {
      if (std::optional<Value> returned = run_body(item)) return returned;
    }
    return std::nullopt;
  }

  std::vector<Value> bounds;
  for (const Expression& operand : std::span(source.operands).subspan(1)) append_item(operand, bounds);
  locate(source.position);
  if (bounds.empty() || bounds.size() > 3) fail("range takes 1 to 3 arguments, but got {}", bounds.size());
  const auto bound = [&](std::size_t i) { return context_.constant(bounds[i], "a loop's range"); };
  const std::int64_t stop = bound(bounds.size() > 1 ? 1 : 0);
  const std::int64_t step = bounds.size() > 2 ? bound(2) : 1;
  if (step == 0) fail("a range's step cannot be 0");
  for (std::int64_t i = bounds.size() > 1 ? bound(0) : 0; step > 0 ? i < stop : i > stop;) {
    if (std::optional<Value> returned = run_body(Scalar{i})) return returned;
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return std::nullopt;
}

void Interpreter::define(const Statement& statement) {
  Closure closure{&statement, scope_};
  for (const Expression& fallback : statement.expressions) closure.defaults.push_back(evaluate(fallback));
  scope_->is_captured = true;
  const Function function{.name = statement.word.text, .closure = &closures_.emplace_back(std::move(closure))};
  scope_->variables[function.name] = {function};
}

// An assertion about run-time values becomes a requirement of the plan, and fixes none of them.
void Interpreter::check(const Expression& condition, std::string_view message) {
  if (condition.kind == Kind::logical && condition.text == "and") {
    for (const Expression& part : condition.operands) check(part, message);
    return;
  }
  const Value value = evaluate(condition);
  locate(condition.position);
  if (value.is<Tensor>()) fail("an assertion can test sizes and scalars, but not a tensor's elements");
  const auto* scalar = value.get<Scalar>();
  if (scalar ? context_.require(convert_scalar(*scalar, boolean).expr, message) : context_.truth(value)) return;
  const std::string values = scalars_in(condition);
  fail("{}{}", message, values.empty() ? "" : fmt::format(" ({})", values));
}

// "k is 9, experts is 8": the numbers behind the names in a condition.
std::string Interpreter::scalars_in(const Expression& condition) {
  constexpr std::size_t kMostShown = 6;
  std::vector<std::string> notes;
  std::vector<const Expression*> pending = {&condition};
  while (!pending.empty() && notes.size() < kMostShown) {
    const Expression& next = *pending.back();
    pending.pop_back();
    // The arguments of a call say little about its result.
    if (next.kind == Kind::call) continue;
    for (auto operand = next.operands.rbegin(); operand != next.operands.rend(); ++operand)
      pending.push_back(&*operand);
    const Variable* variable = next.kind == Kind::name ? find_variable(next.text) : nullptr;
    if (!variable || !variable->value.is<Scalar>()) continue;
    std::string note = fmt::format("{} is {}", next.text, context_.show(variable->value.get<Scalar>()->expr));
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(std::move(note));
  }
  return join(notes);
}

void Interpreter::assign(const Expression& target, const Value& value) {
  context_.spend();
  if (target.kind == Kind::name) {
    Variable& variable = scope_->variables[target.text];
    variable.parameter = -1;
    variable.view_update = -1;
    replace_contents(variable, target.text, value);
  } else if (target.kind == Kind::subscript) {
    const Value index = evaluate(target.operands[1]);
    Variable& variable = stored_variable(target.operands[0]);
    locate(target.position);
    update_contents(variable, target.operands[0], store(context_, *variable.value.get<Tensor>(), index, value));
  } else {
    unpack(target, value);
  }
}

void Interpreter::unpack(const Expression& targets, const Value& value) {
  locate(targets.position);
  const auto* tensor = value.get<Tensor>();
  const bool is_pair = tensor && tensor->pair && tensor->pair->is_torch_spelling;
  const std::vector<Value> items = items_of(context_, is_pair ? as_pair(value) : value);
  context_.spend(items.size());
  const bool has_star = std::any_of(targets.operands.begin(), targets.operands.end(),
                                    [](const Expression& target) { return target.kind == Kind::starred; });
  const auto plain = std::ssize(targets.operands) - (has_star ? 1 : 0);
  const auto spare = std::ssize(items) - plain;
  if (has_star ? spare < 0 : spare != 0) fail("cannot unpack {} into {} names", value.describe(), plain);
  auto next = items.begin();
  for (const Expression& target : targets.operands) {
    if (target.kind == Kind::starred) {
      assign(target.operands[0], Sequence(std::vector<Value>(next, next + spare), Sequence::Kind::list));
      next += spare;
    } else {
      assign(target, *next++);
    }
  }
}

void Interpreter::update(const Statement& statement) {
  const Expression& target = statement.expressions[0];
  const bool is_subscript = target.kind == Kind::subscript;
  const Expression& name = is_subscript ? target.operands[0] : target;
  const Value index = is_subscript ? evaluate(target.operands[1]) : Ellipsis{};
  Value old = look_up(name);
  if (!is_subscript && !scope_->variables.contains(name.text) && find_variable(name.text)) {
    fail("{} belongs to the code around this function; return the new value, or store with [...]", quoted(name.text));
  }
  if (is_subscript) old = subscript(context_, old, index);
  const Value operand = evaluate(statement.expressions[1]);
  locate(statement.word.position);
  Value result = binary_operator(context_, statement.word.text, old, operand);
  if (!is_subscript && !old.is<Tensor>()) return assign(name, result);

  Variable& variable = stored_variable(name);
  const Tensor base = *variable.value.get<Tensor>();
  locate(statement.word.position);
  result = keep_type_and_shape(context_, *old.get<Tensor>(), result);
  // A whole local value is only rebound, so it is not rounded.
  const bool is_store = is_subscript || variable.parameter >= 0;
  update_contents(variable, name,
                  is_store ? store(context_, base, index, result) : to_operand(context_, result, base.type));
}

bool Interpreter::is_in_place_call(const Expression& expression) {
  return expression.kind == Kind::call && expression.operands[0].kind == Kind::attribute &&
         !in_place_method(expression.operands[0].text).empty();
}

// x.name_(...) is x = x.name(...), with the rules of +=. So is each link of a chain of such calls.
Value Interpreter::update_receiver(const Expression& call, const Value& old, const Value& result) {
  const Expression* receiver = &call;
  while (is_in_place_call(*receiver)) receiver = &receiver->operands[0].operands.front();
  if (!old.is<Tensor>() || !result.is<Tensor>() || old.get<Tensor>()->rank() != result.get<Tensor>()->rank() ||
      (receiver->kind != Kind::name && !makes_new_tensor(*receiver))) {
    fail("{} can only give new elements to a tensor that has a name; write x[...] = f(x), or x = f(x)",
         quoted(call.operands[0].text));
  }
  const Tensor base = *old.get<Tensor>();
  const Value kept = keep_type_and_shape(context_, base, result);
  if (receiver->kind != Kind::name) return to_operand(context_, kept, base.type);
  Variable& variable = stored_variable(*receiver);
  update_contents(
      variable, *receiver,
      variable.parameter >= 0 ? store(context_, base, Ellipsis{}, kept) : to_operand(context_, kept, base.type));
  return variable.value;
}

Variable& Interpreter::stored_variable(const Expression& name) {
  const Value value = look_up(name);
  if (!value.is<Tensor>()) fail("only a tensor takes a store, and {} is {}", quoted(name.text), value.describe());
  return *find_variable(name.text);
}

void Interpreter::update_contents(Variable& variable, const Expression& name, const Value& value) {
  if (variable.parameter < 0 && !scope_->is_library) {
    const Node* old = variable.value.get<Tensor>()->node;
    variable.view_update = lost_updates_.add(context_, {name.text, name.position}, old, variable.view_update);
  }
  replace_contents(variable, name.text, value);
}

void Interpreter::replace_contents(Variable& variable, std::string_view name, const Value& value) {
  variable.value = scope_->is_library ? value : named(context_, value);
  const auto* tensor = variable.value.get<Tensor>();
  if (!tensor) return;
  if (variable.parameter >= 0) {
    updates_[variable.parameter] = tensor->node;
    lost_updates_.add_contents(tensor->node, variable.parameter);
  }
  if (!scope_->is_library && name != "_") context_.graph.set_name(tensor->node, name);
}

}  // namespace frit::frontend
