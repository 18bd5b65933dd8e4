#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/syntax.h"
#include "frontend/value.h"

// The names that a program has without defining them.
namespace frit::frontend {

struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<Word, Value>> keywords;
};

// A type, a constant, a module, a primitive or a function of the library. Only the library sees names that start
// with '_'.
std::optional<Value> find_builtin(std::string_view name, bool for_library = false);

std::vector<std::string_view> public_builtin_names();

// module.name, and the function that x.name(...) calls with x. Both fail if there is none.
Value module_member(Module module, std::string_view name);
Value method(std::string_view name);

// The end of the message for a function that does not exist: the candidate that was meant, or why there is none.
std::string hint_for_function(std::string_view name, std::span<const std::string_view> candidates);

}  // namespace frit::frontend
