// Turns the body of an entry into a Kernel: resolves names and labels, and inlines calls.
#pragma once

#include <unordered_map>

#include "tools/sim/module.h"
#include "tools/sim/variable.h"

namespace frit::sim {

struct Routine {
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  size_t body = 0;  // the position of its opening brace
};

struct ModuleScope {
  Target target;
  std::unordered_map<std::string_view, Variable> variables;
  std::unordered_map<std::string_view, Routine> functions;
};

void assemble(Lexer& lexer, const ModuleScope& scope, const Routine& entry, Kernel& kernel);

}  // namespace frit::sim
