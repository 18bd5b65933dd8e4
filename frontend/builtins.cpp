#include "frontend/builtins.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <numbers>

#include "frontend/diagnostics.h"
#include "frontend/parser.h"
#include "frontend/primitives.h"
#include "support/error.h"

namespace frit::embedded {
std::string_view library();
std::string_view reductions_library();
std::string_view shapes_library();
std::string_view scaled_formats_library();
std::string_view products_library();
std::string_view attention_library();
std::string_view ordering_library();
std::string_view random_library();
std::string_view torch_library();
}  // namespace frit::embedded

namespace frit::frontend {
namespace {

struct Builtins {
  std::list<Block> libraries;
  std::map<std::string_view, Value> by_name;

  Builtins() {
    by_name = {{"inf", Scalar{Expr::real(INFINITY), f64}},
               {"nan", Scalar{Expr::real(NAN), f64}},
               {"pi", Scalar{Expr::real(std::numbers::pi), f64}},
               {"np", Module::numpy},
               {"numpy", Module::numpy},
               {"math", Module::numpy},
               {"torch", Module::torch},
               {"nn", Module::functional},
               {"F", Module::functional}};
    for (const Primitive& primitive : primitives()) by_name[primitive.name] = Function{primitive.name, &primitive};
    for (std::string_view text :
         {embedded::library(), embedded::reductions_library(), embedded::shapes_library(),
          embedded::scaled_formats_library(), embedded::products_library(), embedded::attention_library(),
          embedded::ordering_library(), embedded::random_library(), embedded::torch_library()}) {
      add(libraries.emplace_back(parse(text, tokenise(text))));
    }
  }

  void add(const Block& definitions) {
    for (const Statement& statement : definitions) {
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
  fail("unknown {} {}{}", what, quoted(name), hint_for_function(name, public_builtin_names()));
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
  if (module != Module::numpy) {
    if (name == "nn" || name == "functional") return Module::functional;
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
  if (const std::optional<DType> type = torch_type(name)) return *type;
  if (const std::optional<Value> own = find_builtin(fmt::format("_method_{}", name), true)) {
    return Function{.name = name, .library = own->get<Function>()->library};
  }
  const std::optional<Value> found = find_builtin(name);
  if (!found) refuse_unknown("method", name);
  if (!found->is<Function>()) return *found;
  Function function = *found->get<Function>();
  function.is_method = true;
  return function;
}

std::string hint_for_function(std::string_view name, std::span<const std::string_view> candidates) {
  // Functions of NumPy and PyTorch that look like slips for frit's own.
  constexpr std::string_view kOtherFunctions[] = {
      "cdouble",  "cfloat", "chalf",  "cov",    "div",   "dsplit", "dstack",    "erfc",     "fill",
      "flatiter", "fsum",   "hsplit", "hstack", "i1e",   "info",   "intc",      "intp",     "inv",
      "isin",     "isnat",  "isqrt",  "msort",  "short", "prelu",  "psi",       "quantile", "rrelu",
      "sinc",     "smm",    "sub",    "svd",    "uint",  "ulong",  "unflatten", "vsplit",   "vstack"};
  if (llvm::is_contained(kOtherFunctions, name)) return "; NumPy or PyTorch has it, but frit does not";
  if (name.size() > 1 && name.ends_with('_') && !name.starts_with('_')) {
    return "; no function works in place, so write x += v or x[...] = f(x)";
  }
  return did_you_mean(name, candidates);
}

}  // namespace frit::frontend
