#include "codegen/term.h"

namespace frit::kir {

Term number(std::int64_t value) { return Term({.kind = Term::Kind::number, .bits = static_cast<Bits>(value)}); }

Term literal(DType type, Bits bits) { return Term({.kind = Term::Kind::literal, .type = type, .bits = bits}); }

Term symbol(std::string text) { return Term({.kind = Term::Kind::symbol, .text = std::move(text)}); }

Term read(const Variable* variable, Term position) {
  if (variable->kind == Variable::Kind::constant) return literal(variable->type, variable->elements[0]);
  if (variable->kind == Variable::Kind::scalar || variable->kind == Variable::Kind::argument)
    return Term({.kind = Term::Kind::read, .variable = variable});
  return Term({.kind = Term::Kind::read, .operands = {std::move(position)}, .variable = variable});
}

Term word(const Variable* variable, Term position) {
  return Term({.kind = Term::Kind::word, .operands = {std::move(position)}, .variable = variable});
}

Term address(const Variable* variable, Term position) {
  return Term({.kind = Term::Kind::address, .operands = {std::move(position)}, .variable = variable});
}

Term index(Expr expr) { return Term({.kind = Term::Kind::index, .expr = std::move(expr)}); }

Term all_of(std::span<const Expr> tests) {
  Term all;
  for (const Expr& test : tests) {
    Term next({.kind = Term::Kind::test, .expr = test});
    all = all ? infix(all, "&&", next) : next;
  }
  return all;
}

Term prefix(std::string op, Term operand) { return Term({Term::Kind::prefix, {std::move(operand)}, std::move(op)}); }

Term infix(Term left, std::string op, Term right) {
  return Term({Term::Kind::infix, {std::move(left), std::move(right)}, std::move(op)});
}

Term select(Term test, Term if_true, Term if_false) {
  if (!test) return if_true;
  return Term({Term::Kind::select, {std::move(test), std::move(if_true), std::move(if_false)}});
}

Term convert(DType type, Term operand) {
  return Term({.kind = Term::Kind::convert, .operands = {std::move(operand)}, .type = type});
}

Term call(std::string function, std::vector<Term> arguments) {
  return Term({Term::Kind::call, std::move(arguments), std::move(function)});
}

Term lambda(DType type, Term body) {
  return Term({.kind = Term::Kind::lambda, .operands = {std::move(body)}, .type = type});
}

Term scaled(Term value, std::int64_t factor, std::int64_t offset) {
  if (factor != 1) value = infix(std::move(value), "*", number(factor));
  return offset == 0 ? value : infix(std::move(value), offset < 0 ? "-" : "+", number(std::abs(offset)));
}

void walk(const Term& term, const std::function<void(const Term&)>& visit) {
  if (!term) return;
  visit(term);
  for (const Term& operand : term->operands) walk(operand, visit);
}

}  // namespace frit::kir
