#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frit/argument.h"
#include "frontend/frontend.h"

// Signatures as text: see NamedType.
namespace frit {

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

}  // namespace frit
