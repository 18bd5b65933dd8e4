#pragma once

#include <string_view>

#include "frontend/context.h"

// Python's operators, by their spelling.
namespace frit::frontend {

Value unary_operator(Context& context, std::string_view symbol, const Value& operand);
Value binary_operator(Context& context, std::string_view symbol, const Value& a, const Value& b);
Value comparison_operator(Context& context, std::string_view symbol, const Value& a, const Value& b);

}  // namespace frit::frontend
