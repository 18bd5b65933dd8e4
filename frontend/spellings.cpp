#include "frontend/spellings.h"

#include <algorithm>

#include "support/error.h"

namespace frit::frontend {
namespace {

bool has_keyword(const Arguments& arguments, std::string_view name) {
  return std::any_of(arguments.keywords.begin(), arguments.keywords.end(),
                     [&](const auto& keyword) { return keyword.first.text == name; });
}

bool is_torch_spelling(const Function& function, const Arguments& arguments) {
  constexpr std::string_view kKeywords[] = {"dim", "keepdim", "unbiased", "correction"};
  return function.module != Module::numpy ||
         std::any_of(std::begin(kKeywords), std::end(kKeywords),
                     [&](std::string_view keyword) { return has_keyword(arguments, keyword); });
}

// The library's _PREFIX_name, under the name that the user wrote.
std::optional<Function> variant(const Function& function, std::string_view prefix) {
  const std::optional<Value> found = find_builtin(fmt::format("_{}_{}", prefix, function.name), /*for_library=*/true);
  if (!found) return std::nullopt;
  return Function{.name = function.name, .library = found->get<Function>()->library};
}

}  // namespace

std::string_view standard_keyword(std::string_view keyword) {
  constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"dim", "axis"},  {"dims", "axis"},    {"keepdim", "keepdims"}, {"input", "x"},  {"a_min", "min"},
      {"a_max", "max"}, {"shifts", "shift"}, {"diagonal", "k"},       {"value", "src"}};
  for (const auto& [alias, standard] : kAliases) {
    if (alias == keyword) return standard;
  }
  return keyword;
}

std::string_view in_place_method(std::string_view name) {
  return name.ends_with('_') && !name.starts_with('_') ? name.substr(0, name.size() - 1) : std::string_view();
}

bool makes_new_tensor(const Expression& call) {
  constexpr std::string_view kMakers[] = {"clone", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"};
  return call.kind == Expression::Kind::call && std::ranges::count(kMakers, call.operands[0].text) != 0;
}

Value member_of(Module module, std::string_view name) {
  return module == Module::numpy && name == "linalg" ? module : module_member(module, name);
}

std::optional<Value> library_attribute(const Value& base, std::string_view name) {
  return find_builtin(fmt::format("_{}attribute_{}", base.is<DType>() ? "type_" : "", name), /*for_library=*/true);
}

Function resolve_spelling(const Function& function, const Arguments& arguments) {
  if (!is_torch_spelling(function, arguments) || pair_call(function, arguments)) return function;
  if (function.module == Module::functional) {
    if (const std::optional<Function> own = variant(function, "functional")) return *own;
  }
  return variant(function, "torch").value_or(function);
}

std::optional<PairCall> pair_call(const Function& function, const Arguments& arguments) {
  if (function.name != "max" && function.name != "min") return std::nullopt;
  // These spellings are never a tensor.
  if (function.module != Module::numpy || has_keyword(arguments, "dim")) return std::nullopt;
  const bool is_torch = is_torch_spelling(function, arguments);
  if (!is_torch && !function.is_method) return std::nullopt;
  if (has_keyword(arguments, "keepdims")) return std::nullopt;
  const bool has_one_axis = (arguments.positional.size() > 1 && arguments.positional[1].is<Scalar>()) ||
                            std::any_of(arguments.keywords.begin(), arguments.keywords.end(), [](const auto& keyword) {
                              return keyword.first.text == "axis" && keyword.second.template is<Scalar>();
                            });
  if (!has_one_axis) return std::nullopt;
  return PairCall{variant(function, "torch").value(), arguments, is_torch};
}

}  // namespace frit::frontend
