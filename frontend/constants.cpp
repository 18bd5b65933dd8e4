#include "frontend/constants.h"

#include <algorithm>
#include <cmath>

#include "frontend/builtins.h"
#include "frontend/diagnostics.h"
#include "frontend/frontend.h"
#include "frontend/parser.h"
#include "frontend/scalars.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace frontend {
namespace {

using Kind = Expression::Kind;

// The language has no escapes, so such characters could not be written back.
void check_string(std::string_view text) {
  const auto is_special = [](unsigned char c) { return c < ' ' || c == '\'' || c == '"' || c == '\\'; };
  if (std::any_of(text.begin(), text.end(), is_special)) {
    fail("a string argument cannot hold quotes, backslashes or control characters, as {} does", quoted(text));
  }
}

std::optional<Value> literal_value(const Expression& literal) {
  const std::vector<Expression>& operands = literal.operands;
  switch (literal.kind) {
    case Kind::none: return None{};
    case Kind::number: return literal_scalar(literal.number);
    case Kind::boolean: return Scalar::truth(literal.text == "True");
    case Kind::string: check_string(literal.text); return literal.text;
    case Kind::name: {
      const std::optional<Value> builtin = find_builtin(literal.text);
      return builtin && (builtin->is<DType>() || builtin->is<Scalar>()) ? builtin : std::nullopt;
    }
    case Kind::call: {
      if (operands.size() != 2 || operands[0].kind != Kind::name || operands[0].text != "dtype") return std::nullopt;
      const std::optional<Value> type = literal_value(operands[1]);
      return type && type->is<DType>() ? type : std::nullopt;
    }
    case Kind::unary: {
      const std::optional<Value> operand = literal.text == "-" ? literal_value(operands[0]) : std::nullopt;
      const Scalar* number = operand ? operand->get<Scalar>() : nullptr;
      if (!number) return std::nullopt;
      if (number->type == f64) return Scalar{-number->expr, f64};
      return Scalar::integer(-number->wide.value_or(*number->expr.as_int()));
    }
    case Kind::tuple: {
      std::vector<Value> items;
      for (const Expression& operand : operands) {
        std::optional<Value> item = literal_value(operand);
        if (!item) return std::nullopt;
        items.push_back(std::move(*item));
      }
      return Sequence(std::move(items));
    }
    default: return std::nullopt;
  }
}

std::optional<Value> parse_literal(std::string_view text) {
  Block statements;
  try {
    statements = parse(text, tokenise(text));
  } catch (const Error&) {
    return std::nullopt;
  }
  // A lone string is parsed as a docstring, which is a `pass` that keeps its text.
  if (statements.size() != 1 || statements[0].expressions.size() != 1) return std::nullopt;
  if (statements[0].kind != Statement::Kind::expression && statements[0].kind != Statement::Kind::pass) {
    return std::nullopt;
  }
  return literal_value(statements[0].expressions[0]);
}

std::string literal_of(const Value& value) {
  if (const auto* type = value.get<DType>()) return type_literal(*type);
  if (const auto* text = value.get<std::string_view>()) return string_literal(*text);
  if (const auto* scalar = value.get<Scalar>()) {
    return scalar->wide ? fmt::format("{}", *scalar->wide) : number_literal(*scalar->expr.constant(), scalar->type);
  }
  if (!value.items()) return "None";
  std::vector<std::string> items;
  for (const Value& item : *value.items()) items.push_back(literal_of(item));
  return tuple_literal(items);
}

}  // namespace

Value constant_value(std::string_view text) {
  const std::optional<Value> value = parse_literal(text);
  if (!value || value->is<Scalar>()) {
    fail("expected None, a type such as dtype(f16), a string in quotes, or a tuple of those and numbers, not {}",
         quoted(text));
  }
  return *value;
}

}  // namespace frontend

std::string normalised_constant(std::string_view text) { return frontend::literal_of(frontend::constant_value(text)); }

std::string type_literal(DType type) { return fmt::format("dtype({})", dtype_name(type)); }

std::string string_literal(std::string_view text) {
  frontend::check_string(text);
  return fmt::format("'{}'", text);
}

std::string number_literal(Number number, DType type) {
  if (type == boolean) return number.is_true() ? "True" : "False";
  if (type != f64) return fmt::format("{}", number.integer);
  if (std::isnan(number.as_real())) return "nan";
  const std::string text = fmt::format("{}", number.as_real());
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string tuple_literal(std::span<const std::string> items) {
  return fmt::format("({}{})", join(items, ","), items.size() == 1 ? "," : "");
}

}  // namespace frit
