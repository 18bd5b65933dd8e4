#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "frontend/syntax.h"
#include "frontend/value.h"

// The names that a program has without defining them, and the spellings that it may borrow from NumPy and PyTorch.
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

// The library's name for a keyword of PyTorch or NumPy: "axis" for "dim".
std::string_view standard_keyword(std::string_view keyword);

// Fails if the call is written as for PyTorch, where it means something else.
void check_spelling(const Function& function, const Arguments& arguments);

}  // namespace frit::frontend
