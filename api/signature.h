#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frit/argument.h"
#include "frontend/frontend.h"
#include "plan/binding.h"

// Signatures as text: see NamedType.
namespace frit {

// Whether the text starts as a compile-time argument does.
bool is_constant_literal(std::string_view text);

// A number in a shape becomes a fixed size, and a scalar's value its example.
ArgumentSpec parse_spec(std::string_view name, std::string_view type);
std::vector<ArgumentSpec> parse_signature(std::span<const NamedType> signature);

// Splits "x=bf16[?,4096]".
NamedType split_named_type(std::string_view text);

// "x=bf16[?,4096]", which parses back to the same spec. A size with an example is written as that number.
std::string to_string(const ArgumentSpec& spec);
std::string to_string(std::span<const ArgumentSpec> signature);

// The specs of a call: every size is a symbol, with the argument's size as its example.
std::vector<ArgumentSpec> specs_of(std::span<const NamedArgument> arguments);

// A compile-time argument's literal; empty for any other argument.
inline std::string_view constant_of(const ArgumentSpec& spec) { return spec.constant; }
inline std::string_view constant_of(const NamedArgument& argument) {
  const auto* constant = std::get_if<Argument::Constant>(&argument.value.value());
  return constant == nullptr ? std::string_view() : constant->text;
}

// The compile-time arguments, ordered by name.
std::vector<ArgumentSpec> constants_of(std::span<const ArgumentSpec> signature);

// Whether each of those is among the arguments, with the same value.
inline bool has_constants(std::span<const NamedArgument> arguments, std::span<const ArgumentSpec> constants) {
  return std::all_of(constants.begin(), constants.end(), [&](const ArgumentSpec& constant) {
    return std::any_of(arguments.begin(), arguments.end(), [&](const NamedArgument& argument) {
      return argument.name == constant.name && constant_of(argument) == constant.constant;
    });
  });
}

// Of a tensor or a scalar. It points into the argument.
inline Binding binding_of(const Argument& argument) {
  const Argument::Value& value = argument.value();
  if (const auto* tensor = std::get_if<TensorView>(&value)) {
    return {tensor->type(),   true, tensor->is_writable(), {}, const_cast<void*>(tensor->data()), tensor->shape(),
            tensor->strides()};
  }
  if (const auto* real = std::get_if<double>(&value)) return {.type = f64, .scalar = Number::of_real(*real)};
  if (const auto* truth = std::get_if<bool>(&value))
    return {.type = boolean, .scalar = Number::of_integer(*truth ? 1 : 0)};
  return {.type = i64, .scalar = Number::of_integer(std::get<std::int64_t>(value))};
}

// The place in `named` of the one for this parameter, or -1. An output that has an input's name is the second with it.
template <class Named>
int place_of(std::span<const Named> named, std::span<const PlanParameter> parameters, int parameter) {
  const std::string& name = parameters[parameter].name;
  int to_skip = 0;
  if (parameters[parameter].role == PlanParameter::Role::output) {
    for (const PlanParameter& earlier : parameters.first(parameter)) to_skip += earlier.name == name ? 1 : 0;
  }
  for (int place = 0; place < std::ssize(named); ++place) {
    if (named[place].name == name && constant_of(named[place]).empty() && to_skip-- == 0) return place;
  }
  return -1;
}

}  // namespace frit
