#include "api/warnings.h"

#include <llvm/ADT/STLExtras.h>

#include "api/signature.h"
#include "support/error.h"

namespace frit {
namespace {

constexpr std::size_t kManyValues = 16;

}  // namespace

void Warnings::add(const Elaboration& elaboration) {
  const std::lock_guard lock(mutex_);
  for (const std::string& text : elaboration.warnings) add_once(text);
}

void Warnings::count_values(const Elaboration& elaboration, std::span<const ArgumentSpec> signature) {
  const std::lock_guard lock(mutex_);
  for (const ArgumentSpec& spec : constants_of(signature)) count_value(spec.name, spec.constant);
  const std::vector<std::string> names = elaboration.graph.parameter_names();
  const auto count_if_fixed = [&](const Expr& leaf) {
    const Expr value = elaboration.shape_env.simplify(leaf);
    if (value.constant()) count_value(to_string(leaf, names), to_string(value));
  };
  for (int i = 0; i < std::ssize(names); ++i) {
    const PlanParameter& parameter = elaboration.graph.parameters[i];
    if (!parameter.is_tensor()) count_if_fixed(Expr::scalar(i, parameter.type == f64));
    for (int axis = 0; axis < std::ssize(parameter.shape); ++axis) count_if_fixed(Expr::size(i, axis));
  }
}

std::vector<std::string> Warnings::list() const {
  const std::lock_guard lock(mutex_);
  return texts_;
}

void Warnings::add_once(const std::string& text) {
  if (llvm::is_contained(texts_, text)) return;
  texts_.push_back(text);
  size_.store(texts_.size(), std::memory_order_release);
}

void Warnings::count_value(const std::string& name, std::string value) {
  std::set<std::string>& seen = values_[name];
  if (seen.size() == kManyValues) return;
  seen.insert(std::move(value));
  if (seen.size() < kManyValues) return;
  add_once(
      fmt::format("the program has been compiled for {} values of '{}', and each new value compiles it again, "
                  "because the program needs a constant there",
                  kManyValues, name));
}

}  // namespace frit
