#include "api/signature.h"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

std::string_view trimmed(std::string_view text) { return llvm::StringRef(text).trim(); }

template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

bool is_name(std::string_view text) {
  return !text.empty() && !llvm::isDigit(text[0]) &&
         std::all_of(text.begin(), text.end(), [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

std::optional<ArgumentSpec> parse_scalar(std::string_view text) {
  const auto scalar = [](DType type, std::optional<Number> value = {}) {
    return ArgumentSpec{.is_tensor = false, .type = type, .example = value, .is_fixed = value.has_value()};
  };
  if (text == "bool") return scalar(boolean);
  if (text == "int") return scalar(i64);
  if (text == "float") return scalar(f64);
  if (text == "true" || text == "True") return scalar(boolean, Number::of_integer(1));
  if (text == "false" || text == "False") return scalar(boolean, Number::of_integer(0));
  if (const auto integer = parse_number<std::int64_t>(text)) return scalar(i64, Number::of_integer(*integer));
  const bool is_whole = text.find_first_not_of("+-0123456789") == std::string_view::npos;
  if (const auto real = parse_number<double>(text); real && !is_whole) return scalar(f64, Number::of_real(*real));
  return std::nullopt;
}

std::string scalar_text(const ArgumentSpec& spec) {
  if (!spec.example) return spec.type == boolean ? "bool" : spec.type == f64 ? "float" : "int";
  if (spec.type == boolean) return spec.example->is_true() ? "true" : "false";
  return number_literal(*spec.example, spec.type);
}

std::string size_text(const SizeSpec& size) {
  if (size.fixed || size.example) return fmt::format("{}", size.fixed ? *size.fixed : *size.example);
  return size.name.empty() ? "?" : size.name;
}

}  // namespace

bool is_constant_literal(std::string_view text) {
  return text == "None" || text.starts_with("dtype(") || text.find_first_of("('\"") == 0;
}

ArgumentSpec parse_spec(std::string_view name, std::string_view type) {
  type = trimmed(type);
  if (is_constant_literal(type)) {
    try {
      return {.name = std::string(trimmed(name)), .is_tensor = false, .constant = normalised_constant(type)};
    } catch (const Error& error) {
      fail("'{}' is a compile-time argument: {}", trimmed(name), error.what());
    }
  }
  ArgumentSpec spec = parse_scalar(type).value_or(ArgumentSpec{});
  spec.name = trimmed(name);
  if (!spec.is_tensor) return spec;

  const std::size_t bracket = std::min(type.find('['), type.size());
  const std::optional<DType> element = parse_dtype(trimmed(type.substr(0, bracket)));
  if (!element || (bracket != type.size() && !type.ends_with(']'))) {
    fail("'{}' has the type '{}'; write a tensor like bf16[?,4096], or a scalar as int, float, bool or a value",
         spec.name, type);
  }
  spec.type = *element;
  const std::string_view sizes =
      bracket == type.size() ? "" : trimmed(type.substr(bracket + 1, type.size() - bracket - 2));
  llvm::SmallVector<llvm::StringRef> words;
  if (!sizes.empty()) llvm::StringRef(sizes).split(words, ',');
  for (const llvm::StringRef untrimmed : words) {
    const std::string_view word = untrimmed.trim();
    const std::optional<std::int64_t> fixed = parse_number<std::int64_t>(word);
    if (fixed ? *fixed < 0 : word != "?" && !is_name(word)) {
      fail("'{}' has the size '{}' in {}; write a number from 0 up, ? or a name", spec.name, word, type);
    }
    spec.shape.push_back({.fixed = fixed, .name = std::string(is_name(word) ? word : "")});
  }
  return spec;
}

std::vector<ArgumentSpec> parse_signature(std::span<const NamedType> signature) {
  std::vector<ArgumentSpec> specs;
  for (const auto& [name, type] : signature) specs.push_back(parse_spec(name, type));
  return specs;
}

NamedType split_named_type(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) fail("'{}' is not of the form NAME=TYPE, such as x=bf16[?,4096]", text);
  return {std::string(trimmed(text.substr(0, equals))), std::string(trimmed(text.substr(equals + 1)))};
}

std::string to_string(const ArgumentSpec& spec) {
  if (!spec.constant.empty()) return fmt::format("{}={}", spec.name, spec.constant);
  if (!spec.is_tensor) return fmt::format("{}={}", spec.name, scalar_text(spec));
  return fmt::format("{}={}[{}]", spec.name, dtype_name(spec.type), join(spec.shape, ",", size_text));
}

std::string to_string(std::span<const ArgumentSpec> signature) {
  return join(signature, " ", [](const ArgumentSpec& spec) { return to_string(spec); });
}

std::vector<ArgumentSpec> specs_of(std::span<const NamedArgument> arguments) {
  std::vector<ArgumentSpec> specs;
  for (const auto& [name, value] : arguments) {
    if (const auto* constant = std::get_if<Argument::Constant>(&value.value())) {
      normalised_constant(constant->text);  // only to check it: a plan is matched by the text as given
      specs.push_back({.name = std::string(name), .is_tensor = false, .constant = constant->text});
      continue;
    }
    const Binding binding = binding_of(value);
    ArgumentSpec& spec = specs.emplace_back(ArgumentSpec{std::string(name), binding.is_tensor, binding.type});
    for (const std::int64_t size : binding.shape) spec.shape.push_back({.example = size});
    if (!binding.is_tensor) spec.example = binding.scalar;
  }
  return specs;
}

std::vector<ArgumentSpec> constants_of(std::span<const ArgumentSpec> signature) {
  std::vector<ArgumentSpec> constants;
  std::copy_if(signature.begin(), signature.end(), std::back_inserter(constants),
               [](const ArgumentSpec& spec) { return !spec.constant.empty(); });
  std::stable_sort(constants.begin(), constants.end(),
                   [](const ArgumentSpec& a, const ArgumentSpec& b) { return a.name < b.name; });
  return constants;
}

}  // namespace frit
