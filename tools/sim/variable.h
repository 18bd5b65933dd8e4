// The declaration of a variable or a parameter in memory.
#pragma once

#include "tools/sim/kernel.h"
#include "tools/sim/lexer.h"

namespace frit::sim {

struct Variable {
  std::string_view name;
  Space space = Space::kGlobal;
  Type type;
  uint32_t alignment = 0;
  uint32_t bytes = 0;    // 0 for `name[]`
  uint64_t address = 0;  // within its space
};

std::optional<Space> find_space(std::string_view name);

// Reads `.space {.align N} .type name{[N]}`.
Variable parse_variable(Lexer& lexer);

// Reads `(variable, ...)` if it is there.
std::vector<Variable> parse_parameters(Lexer& lexer);

}  // namespace frit::sim
