#include <algorithm>
#include <utility>

#include "frontend/diagnostics.h"
#include "frontend/gradients.h"
#include "frontend/interpreter.h"
#include "frontend/limits.h"
#include "frontend/primitives.h"
#include "frontend/spellings.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

using Kind = Expression::Kind;

const Statement& definition_of(const Function& function) {
  return function.closure ? *function.closure->definition : *function.library;
}

std::string count_arguments(std::size_t count) { return fmt::format("{} argument{}", count, count == 1 ? "" : "s"); }

void check_primitive_call(const Function& function, const Arguments& arguments) {
  const Primitive& primitive = *function.primitive;
  if (!arguments.keywords.empty()) {
    fail("{} takes no keyword arguments, but got {}", function.name, quoted(arguments.keywords[0].first.text));
  }
  const auto count = std::ssize(arguments.positional);
  if (count >= primitive.fewest_arguments && count <= primitive.most_arguments) return;
  const bool is_exact = primitive.fewest_arguments == primitive.most_arguments;
  fail("{} takes {}{}, but got {}", function.name, is_exact ? "" : fmt::format("{} to ", primitive.fewest_arguments),
       count_arguments(primitive.most_arguments), count);
}

std::string_view parameter_for(const Function& function, std::string_view keyword) {
  const std::vector<Parameter>& parameters = definition_of(function).parameters;
  const bool is_own = std::ranges::count(parameters, keyword, &Parameter::name) != 0;
  const std::string_view wanted = function.library && !is_own ? standard_keyword(keyword) : keyword;
  std::vector<std::string_view> names;
  for (const Parameter& parameter : parameters) {
    if (parameter.is_variadic) continue;
    if (parameter.name == wanted) return wanted;
    names.push_back(parameter.name);
  }
  fail("{} has no parameter {}{}", function.name, quoted(keyword), did_you_mean(keyword, names));
}

}  // namespace

Value Interpreter::evaluate_call(const Expression& expression) {
  Arguments arguments;
  const Value callee = evaluate_callee(expression.operands[0], arguments);
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    if (argument.kind == Kind::keyword) {
      arguments.keywords.emplace_back(Word{argument.text, argument.position}, evaluate(argument.operands[0]));
    } else {
      append_item(argument, arguments.positional);
    }
  }
  locate(expression.position);
  if (!is_in_place_call(expression)) return call(callee, std::move(arguments));
  const Value old = arguments.positional.at(0);
  return update_receiver(expression, old, call(callee, std::move(arguments)));
}

// A method's receiver becomes the first argument.
Value Interpreter::evaluate_callee(const Expression& callee, Arguments& arguments) {
  if (callee.kind == Kind::name) return look_up(callee, true);
  if (callee.kind != Kind::attribute) return evaluate(callee);
  Value base = evaluate(callee.operands[0]);
  locate(callee.position);
  if (const auto* module = base.get<Module>()) return member_of(*module, callee.text);
  if (base.items()) fail("{} has no methods; to add an item, write items += [item]", base.describe());
  base.expect_numeric();
  arguments.positional.push_back(std::move(base));
  const std::string_view in_place = in_place_method(callee.text);
  return method(in_place.empty() ? callee.text : in_place);
}

Value Interpreter::call(const Value& callee, Arguments arguments) {
  if (const auto* type = callee.get<DType>()) {
    Function cast = *find_builtin("astype")->get<Function>();
    cast.name = dtype_name(*type);
    const std::size_t count = arguments.positional.size();
    if (count != 1) fail("a cast to {} takes 1 argument, but got {}", cast.name, count);
    arguments.positional.emplace_back(*type);
    return call_definition(cast, std::move(arguments));
  }
  const auto* function = callee.get<Function>();
  if (!function) {
    fail("{} cannot be called{}", callee.describe(),
         callee.is_numeric() ? "; an argument or a variable hides the function of the same name, if there is one" : "");
  }
  if (function->primitive) {
    check_primitive_call(*function, arguments);
    return call_primitive(context_, *function->primitive, arguments.positional);
  }
  if (function->library) return call_library(*function, std::move(arguments));
  const Statement* definition = function->closure->definition;
  if (std::find(calls_.begin(), calls_.end(), definition) != calls_.end()) {
    fail("{} calls itself; functions are inlined, so there is no recursion", quoted(function->name));
  }
  if (calls_.size() == kMaxCallDepth) fail("calls are nested too deeply; the limit is {}", kMaxCallDepth);
  calls_.push_back(definition);
  Value result = call_definition(*function, std::move(arguments));
  calls_.pop_back();
  return result;
}

Value Interpreter::call_library(const Function& function, Arguments arguments) {
  if (scope_->is_library) return unnamed(call_definition(function, std::move(arguments)));
  std::optional<PairCall> pair = pair_call(function, arguments);
  const Function meant = resolve_spelling(function, arguments);
  Value result = unnamed(call_definition(meant, std::move(arguments)));
  if (!pair || !result.is<Tensor>()) return result;
  Tensor tensor = *result.get<Tensor>();
  tensor.pair = std::make_shared<const PairCall>(std::move(*pair));
  return tensor;
}

// The pair that a tensor such as x.max(1) is in PyTorch; any other value as it is.
Value Interpreter::as_pair(const Value& value) {
  const auto* tensor = value.get<Tensor>();
  return tensor && tensor->pair ? call_definition(tensor->pair->function, tensor->pair->arguments) : value;
}

Value Interpreter::call_definition(const Function& function, Arguments arguments) {
  Scope& scope = scopes_.emplace_back();
  scope.outer = function.closure ? function.closure->scope : nullptr;
  scope.is_library = function.library != nullptr;
  bind(function, std::move(arguments), scope);

  Scope* const caller = std::exchange(scope_, &scope);
  const Statement& definition = definition_of(function);
  for (const Parameter& parameter : definition.parameters) {
    if (scope.variables.contains(parameter.name)) continue;
    if (parameter.default_index < 0) fail("{} needs the argument {}", function.name, quoted(parameter.name));
    // The library's defaults are constants, so it does not matter when they are evaluated.
    scope.variables[parameter.name] = {function.closure ? function.closure->defaults[parameter.default_index]
                                                        : evaluate(definition.expressions[parameter.default_index])};
  }
  if (!scope.is_library) {
    for (auto& [name, variable] : scope.variables) variable.value = named(context_, variable.value);
  }
  Value result = execute(definition.blocks[0]).value_or(None{});
  scope_ = caller;
  if (&scope == &scopes_.back() && !scope.is_captured) scopes_.pop_back();
  return result;
}

void Interpreter::bind(const Function& function, Arguments arguments, Scope& scope) {
  const std::vector<Parameter>& parameters = definition_of(function).parameters;
  context_.spend(parameters.size() * (1 + arguments.keywords.size()));
  std::vector<Value>& positional = arguments.positional;
  auto next = positional.begin();
  for (const Parameter& parameter : parameters) {
    if (parameter.is_variadic) {
      scope.variables[parameter.name] = {Sequence(std::vector<Value>(next, positional.end()))};
      next = positional.end();
    } else if (!parameter.is_keyword_only && next != positional.end()) {
      scope.variables[parameter.name] = {std::move(*next++)};
    }
  }
  if (next != positional.end()) {
    fail("{} takes at most {} by position, but got {}", function.name, count_arguments(next - positional.begin()),
         positional.size());
  }
  const Position call_position = context_.graph.position;
  for (auto& [keyword, value] : arguments.keywords) {
    locate(keyword.position);
    if (!scope.variables.emplace(parameter_for(function, keyword.text), Variable{std::move(value)}).second) {
      fail("{} got {} twice", function.name, quoted(keyword.text));
    }
  }
  locate(call_position);
}

}  // namespace frit::frontend
