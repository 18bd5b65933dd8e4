#pragma once

#include <deque>
#include <map>
#include <set>

#include "codegen/term.h"
#include "plan/plan.h"

namespace frit::kir {

// Every expression that differs between threads has a tag. The low ten are the bits of the thread's number.
inline constexpr std::uint32_t kThreadTags = 1023;
inline constexpr std::uint32_t kVariableTag = 1 << 10;

// The variables of one kernel, its parameters among them. No two have the same name.
class Symbols {
 public:
  struct Parameter {
    const Variable* variable;
    KernelArgument argument;
    std::string comment;
  };

  // `names` are the program's parameters', as identifiers.
  explicit Symbols(std::shared_ptr<const std::vector<std::string>> names) : names_(std::move(names)) {}
  Symbols(Symbols&&) = default;

  // A new identifier: `prefix` and a number.
  std::string fresh(std::string_view prefix);
  // A new identifier made of a user's name for a value, if it has one. It ends in an underscore, or in an underscore
  // and a number, so it can be none of frit's or CUDA's.
  std::string fresh_for(std::string_view user_name);

  const Variable* add(Variable variable) { return &variables_.emplace_back(std::move(variable)); }
  const Variable* tensor(int parameter, const PlanParameter& tensor, const Expr& address);
  int parameter_of(const Variable* tensor) const;
  const Variable* argument(const Expr& value, DType type);

  // Notes that the code reads an argument. Those that are read together lie together, and so load as one.
  void use(const Variable* argument);

  // A leaf that stands for the scalar in index expressions, and the way back.
  Expr index_variable(const Variable* scalar, Range range);
  const Variable* variable_of(const Expr& leaf) const;

  // Pointers first, and then the widest values, so that none needs padding.
  std::vector<Parameter> parameters() const;
  std::vector<const Variable*> tables() const;

 private:
  std::shared_ptr<const std::vector<std::string>> names_;
  std::deque<Variable> variables_;
  std::vector<const Variable*> index_variables_;
  std::map<int, Parameter> tensors_;
  std::map<std::pair<Expr, DType>, Parameter> arguments_;
  std::map<std::string, int, std::less<>> counts_;
  std::set<std::string> taken_;
  std::map<const Variable*, int> first_uses_;
};

// The ASCII letters, digits and single underscores of a name, starting with a letter.
std::string identifier(std::string_view name);

}  // namespace frit::kir
