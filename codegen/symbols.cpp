#include "codegen/symbols.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <bit>

namespace frit::kir {
namespace {

// The variables below this are the bits of the thread's number.
constexpr int kFirstIndexVariable = std::popcount(kThreadTags);

}  // namespace

std::string Symbols::fresh(std::string_view prefix) {
  return fmt::format("{}{}", prefix, counts_[std::string(prefix)]++);
}

std::string Symbols::fresh_for(std::string_view user_name) {
  if (user_name.empty()) return fresh("t");
  const std::string stem = identifier(user_name) + '_';
  for (int& count = counts_[stem];;) {
    std::string name = count++ == 0 ? stem : stem + std::to_string(count);
    if (taken_.insert(name).second) return name;
  }
}

const Variable* Symbols::tensor(int parameter, const PlanParameter& tensor, const Expr& address) {
  Parameter& entry = tensors_[parameter];
  if (entry.variable == nullptr)
    entry = {add({Variable::Kind::tensor, tensor.type, fresh_for(tensor.name), 1, tensor.is_written()}),
             {u64, address}};
  return entry.variable;
}

int Symbols::parameter_of(const Variable* tensor) const {
  return std::ranges::find(tensors_, tensor, [](const auto& entry) { return entry.second.variable; })->first;
}

const Variable* Symbols::argument(const Expr& value, DType type) {
  Parameter& entry = arguments_[{value, type}];
  if (entry.variable == nullptr) {
    const bool is_users = value.fn() == Fn::scalar;
    entry = {add({Variable::Kind::argument, type, is_users ? fresh_for((*names_)[value.parameter()]) : fresh("n")}),
             {type, value},
             is_users ? "" : to_string(value, *names_)};
  }
  return entry.variable;
}

void Symbols::use(const Variable* argument) { first_uses_.emplace(argument, first_uses_.size()); }

Expr Symbols::index_variable(const Variable* scalar, Range range) {
  index_variables_.push_back(scalar);
  return Expr::variable(kFirstIndexVariable + static_cast<int>(index_variables_.size()) - 1, range, kVariableTag);
}

const Variable* Symbols::variable_of(const Expr& leaf) const {
  return index_variables_.at(leaf.parameter() - kFirstIndexVariable);
}

std::vector<Symbols::Parameter> Symbols::parameters() const {
  std::vector<Parameter> all;
  all.reserve(tensors_.size() + arguments_.size());
  for (const auto& [number, parameter] : tensors_) all.push_back(parameter);
  for (const auto& [key, parameter] : arguments_) all.push_back(parameter);
  std::ranges::stable_sort(std::span(all).subspan(tensors_.size()), {}, [&](const Parameter& each) {
    const auto use = first_uses_.find(each.variable);
    return std::pair(-dtype_bits(each.argument.type), use == first_uses_.end() ? 0 : use->second);
  });
  return all;
}

std::vector<const Variable*> Symbols::tables() const {
  std::vector<const Variable*> found;
  for (const Variable& variable : variables_) {
    if (variable.kind == Variable::Kind::table) found.push_back(&variable);
  }
  return found;
}

std::string identifier(std::string_view name) {
  constexpr std::size_t kMaxLength = 32;
  std::string result;
  for (char c : name.substr(0, kMaxLength)) {
    if (llvm::isAlpha(c) || (!result.empty() && (llvm::isDigit(c) || (c == '_' && result.back() != '_')))) result += c;
  }
  if (result.ends_with('_')) result.pop_back();
  return result.empty() ? "value" : result;
}

}  // namespace frit::kir
