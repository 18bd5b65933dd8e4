#include <fmt/core.h>

#include <cmath>

#include "codegen/term.h"

namespace frit::kir {
namespace {

std::string float_literal(DType type, Bits bits) {
  const double value = decode_float(type, bits);
  // Tiny values are given by their bits too, so that nothing rests on how a compiler reads them.
  if (!std::isfinite(value) || (value != 0 && std::fabs(value) < float_format(type).min_normal())) {
    return type == f32 ? fmt::format("__uint_as_float({:#x})", bits) : fmt::format("__longlong_as_double({:#x})", bits);
  }
  // The shortest digits that read back as the same bits.
  std::string text = type == f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (type == f32) text += 'f';
  return std::signbit(value) ? "(" + text + ")" : text;
}

std::string literal_text(DType type, Bits bits) {
  if (type == f32 || type == f64) return float_literal(type, bits);
  if (type == boolean) return bits != 0 ? "true" : "false";
  const std::int64_t value = decode_integer(type, bits);
  if (is_narrow_float(type) || type == u64 || value == INT64_MIN)
    return fmt::format("{}({:#x})", dtype_name(type), bits);
  return type == i32 && value >= 0 ? std::to_string(value) : fmt::format("{}({})", dtype_name(type), value);
}

// How tightly a term binds. Shifts and bitwise operators share a level, and get brackets wherever they meet.
enum Precedence : std::uint8_t { conditional, logical, bitwise, comparison, additive, multiplicative, unary, primary };

Precedence precedence_of(const Term& term) {
  if (term->kind == Term::Kind::select) return conditional;
  if (term->kind == Term::Kind::prefix) return unary;
  if (term->kind == Term::Kind::address) return additive;
  if (term->kind != Term::Kind::infix) return primary;
  const std::string& op = term->text;
  if (op == "*" || op == "/" || op == "%") return multiplicative;
  if (op == "+" || op == "-") return additive;
  if (op == "&" || op == "|" || op == "^" || op == "<<" || op == ">>") return bitwise;
  return op == "&&" ? logical : comparison;
}

class TermPrinter {
 public:
  std::string text;

  void print(const Term& term, Precedence least = conditional) {
    const bool bracketed = precedence_of(term) < least;
    if (bracketed) text += '(';
    print_bare(term);
    if (bracketed) text += ')';
  }

  void print_pointer(const Variable* buffer, const Term& offset) {
    text += buffer->name;
    if (offset->kind == Term::Kind::number && offset->bits == 0) return;
    text += " + ";
    print(offset, additive);
  }

 private:
  void print_subscript(const Term& term) {
    text += term->variable->name + '[';
    print(term->operands[0]);
    text += ']';
  }

  void print_read(const Term& term) {
    const Variable& variable = *term->variable;
    if (term->operands.empty()) {
      text += variable.name;
    } else if (variable.kind != Variable::Kind::words) {
      print_subscript(term);
    } else {
      text += variable.type == e2m1 ? fmt::format("nibble({}, ", variable.name)
                                    : fmt::format("element<{}>({}, ", dtype_name(variable.type), variable.name);
      print(term->operands[0]);
      text += ')';
    }
  }

  void print_infix(const Term& term) {
    const Precedence own = precedence_of(term);
    const Term& left = term->operands[0];
    const bool chains =
        own != comparison && (own != bitwise || (left->kind == Term::Kind::infix && left->text == term->text));
    const auto tighter = own == bitwise ? unary : own == logical ? comparison : static_cast<Precedence>(own + 1);
    print(left, chains && precedence_of(left) == own ? own : tighter);
    text += ' ' + term->text + ' ';
    print(term->operands[1], tighter);
  }

  void print_call(std::string_view function, const Term& term) {
    text.append(function).push_back('(');
    for (const Term& argument : term->operands) {
      if (&argument != term->operands.data()) text += ", ";
      print(argument);
    }
    text += ')';
  }

  void print_bare(const Term& term) {
    switch (term->kind) {
      case Term::Kind::number: text += std::to_string(static_cast<std::int64_t>(term->bits)); return;
      case Term::Kind::literal: text += literal_text(term->type, term->bits); return;
      case Term::Kind::symbol: text += term->text; return;
      case Term::Kind::read: return print_read(term);
      case Term::Kind::word: return print_subscript(term);
      case Term::Kind::address: return print_pointer(term->variable, term->operands[0]);
      case Term::Kind::index:
      case Term::Kind::test: text += '{' + to_string(term->expr) + '}'; return;
      case Term::Kind::prefix: text += term->text; return print(term->operands[0], primary);
      case Term::Kind::infix: return print_infix(term);
      case Term::Kind::select:
        print(term->operands[0], logical);
        text += " ? ";
        print(term->operands[1], logical);
        text += " : ";
        return print(term->operands[2], logical);
      case Term::Kind::convert: return print_call(dtype_name(term->type), term);
      case Term::Kind::call: return print_call(term->text, term);
      case Term::Kind::lambda:
        text += fmt::format("[]({0} a, {0} b) -> {0} {{ return ", dtype_name(term->type));
        print(term->operands[0]);
        text += "; }";
    }
  }
};

}  // namespace

std::string to_string(const Term& term) {
  TermPrinter printer;
  printer.print(term);
  return std::move(printer.text);
}

std::string pointer_to(const Variable* buffer, const Term& offset) {
  TermPrinter printer;
  printer.print_pointer(buffer, offset);
  return std::move(printer.text);
}

}  // namespace frit::kir
