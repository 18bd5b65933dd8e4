#include "frontend/builtins.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "frontend/diagnostics.h"
#include "frontend/parser.h"
#include "frontend/primitives.h"
#include "support/error.h"

namespace frit::embedded {
std::string_view library();
}

namespace frit::frontend {
namespace {

struct Builtins {
  Block library;
  std::map<std::string_view, Value> by_name;

  Builtins() : library(parse(embedded::library(), tokenise(embedded::library()))) {
    by_name = {{"inf", Scalar{Expr::real(INFINITY), f64}},
               {"nan", Scalar{Expr::real(NAN), f64}},
               {"pi", Scalar{Expr::real(std::numbers::pi), f64}},
               {"np", Module::numpy},
               {"numpy", Module::numpy},
               {"math", Module::numpy},
               {"torch", Module::torch},
               {"F", Module::torch}};
    for (const Primitive& primitive : primitives()) by_name[primitive.name] = Function{primitive.name, &primitive};
    for (const Statement& statement : library) {
      if (statement.kind == Statement::Kind::define) {
        by_name[statement.word.text] = Function{.name = statement.word.text, .library = &statement};
      } else {  // alias = name
        const std::string_view alias = statement.expressions[0].text;
        Function function = *by_name.at(statement.expressions[1].text).get<Function>();
        function.name = alias;
        by_name[alias] = function;
      }
    }
  }
};

// Never destroyed, so that a thread can still compile while the process exits.
const Builtins& builtins() {
  static const auto* const instance = new Builtins;
  return *instance;
}

// PyTorch's names for types, where the bare word means something else or nothing.
std::optional<DType> torch_type(std::string_view name) {
  if (name == "float") return f32;
  if (name == "int") return i32;
  if (name == "long") return i64;
  return std::nullopt;
}

[[noreturn]] void refuse_unknown(std::string_view what, std::string_view name) {
  fail("unknown {} {}{}", what, quoted(name), did_you_mean(name, public_builtin_names()));
}

}  // namespace

std::optional<Value> find_builtin(std::string_view name, bool for_library) {
  if (name.starts_with('_') && !for_library) return std::nullopt;
  if (const auto found = builtins().by_name.find(name); found != builtins().by_name.end()) return found->second;
  if (const std::optional<DType> type = parse_dtype(name)) return *type;
  return std::nullopt;
}

std::vector<std::string_view> public_builtin_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : builtins().by_name) {
    if (!name.starts_with('_')) names.push_back(name);
  }
  for (DType type : kAllTypes) names.push_back(dtype_name(type));
  return names;
}

Value module_member(Module module, std::string_view name) {
  if (name == "newaxis") return None{};
  if (module == Module::torch) {
    if (name == "nn" || name == "functional") return module;
    if (const std::optional<DType> type = torch_type(name)) return *type;
  }
  const std::optional<Value> member = find_builtin(name);
  if (!member) refuse_unknown("function", name);
  if (!member->is<Function>()) return *member;
  Function function = *member->get<Function>();
  function.module = module;
  return function;
}

Value method(std::string_view name) {
  if (name == "split") {
    fail("x.split takes a size in PyTorch and a count in NumPy; use split(x, count, axis) or x.chunk(count, dim)");
  }
  if (name == "where") fail("in PyTorch, x.where takes the condition second; use where(condition, x, other)");
  if (const std::optional<DType> type = torch_type(name)) return *type;
  if (const std::optional<Value> own = find_builtin(fmt::format("_method_{}", name), true)) {
    return Function{.name = name, .library = own->get<Function>()->library};
  }
  const std::optional<Value> function = find_builtin(name);
  if (!function) refuse_unknown("method", name);
  return *function;
}

std::string_view standard_keyword(std::string_view keyword) {
  constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"dim", "axis"}, {"keepdim", "keepdims"}, {"input", "x"}, {"a_min", "min"}, {"a_max", "max"}};
  for (const auto& [alias, standard] : kAliases) {
    if (alias == keyword) return standard;
  }
  return keyword;
}

void check_spelling(const Function& function, const Arguments& arguments) {
  const auto has_keyword = [&](std::string_view name) {
    return std::any_of(arguments.keywords.begin(), arguments.keywords.end(),
                       [&](const auto& keyword) { return keyword.first.text == name; });
  };
  if (function.module != Module::torch && !has_keyword("dim")) return;
  const std::string_view name = function.name;
  if (name == "max" || name == "min") {
    const bool second_is_axis = arguments.positional.size() > 1 && !arguments.positional[1].is<Tensor>();
    if (second_is_axis || has_keyword("dim") || has_keyword("axis")) {
      fail("in PyTorch, {0} over an axis also gives indices; use a{0} for the values, and arg{0} for the indices",
           name);
    }
  } else if (name == "var" || name == "std") {
    fail("in PyTorch, {0} divides by n - 1; use {0}(x, axis, ddof=1) for that, or {0}(x, axis) to divide by n", name);
  } else if (name == "split") {
    fail("in PyTorch, split takes the size of a part; use split(x, count, axis) or chunk(x, count, dim)");
  } else if (name == "rms_norm" || name == "layer_norm") {
    fail("in PyTorch, {0} takes a shape; use {0}(x, weight, {1}eps), with no prefix, which acts on the last axis", name,
         name == "layer_norm" ? "bias, " : "");
  }
}

}  // namespace frit::frontend
