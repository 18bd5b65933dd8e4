#include "codegen/indices.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

bool is_thread_bit(const Expr& atom) { return atom.fn() == Fn::variable && atom.parameter() < kThreadVariables; }

std::string grouped(const std::string& text) { return text.find(' ') == std::string::npos ? text : "(" + text + ")"; }

// Appends `weight * text`; an empty text is 1.
void add_term(std::string& total, std::int64_t weight, const std::string& text) {
  if (weight == 0) return;
  total += total.empty() ? (weight < 0 ? "-" : "") : (weight < 0 ? " - " : " + ");
  const std::uint64_t magnitude = weight < 0 ? 0 - static_cast<std::uint64_t>(weight) : weight;
  total += text.empty() ? std::to_string(magnitude) : magnitude == 1 ? text : fmt::format("{} * {}", text, magnitude);
}

}  // namespace

Expr Indices::variable(std::string name, Range range, std::uint32_t tags) {
  variables_.push_back(std::move(name));
  return Expr::variable(kThreadVariables + static_cast<int>(variables_.size()) - 1, range, tags);
}

void Indices::add_line(bool needs_data, std::string_view line) {
  needs_data ? writer_.line("{}", line) : Writer::add(scope.top, line);
}

std::string Indices::named(const Expr& expr, std::string_view type, std::string_view prefix,
                           const std::function<std::string()>& text) {
  if (const auto found = scope.names.find(expr); found != scope.names.end()) return found->second;
  const std::string value = text();
  if (scope.top.text == nullptr || value.find(' ') == std::string::npos) return grouped(value);
  const std::string name = writer_.fresh(prefix);
  add_line((expr.tags() & kDataTag) != 0, fmt::format("const {} {} = {};", type, name, value));
  return scope.names[expr] = name;
}

std::string Indices::spell(const Expr& expr) {
  if (expr.as_int()) return std::to_string(expr.offset());
  if (expr.tags() == 0) return signature_.host_value(expr, type_);
  const Expr varying = expr - expr.offset();
  std::string text = varying.operands().empty() || varying.fn() == Fn::floor_divide
                         ? spell_atom(varying)
                         : named(varying, type(), "at", [&] { return spell_varying(varying); });
  add_term(text, expr.offset(), "");
  return text;
}

// Terms with the same host factor, such as a stride, are summed first, so that it is multiplied once.
std::string Indices::spell_varying(const Expr& expr) {
  std::map<Expr, std::vector<Expr::Term>> by_host_factor;
  for (const auto& [weight, term] : expr.terms()) {
    Expr parts[2] = {1, 1};
    for (const Expr& factor : term.factors()) parts[factor.tags() == 0] = parts[factor.tags() == 0] * factor;
    by_host_factor[parts[1]].push_back({weight, parts[0]});
  }
  if (by_host_factor.size() == 1 && by_host_factor.begin()->first == 1) return spell_linear(expr);
  std::string text;
  for (const auto& [host, terms] : by_host_factor) {
    const Expr part = sum(terms);
    if (part.as_int()) {
      add_term(text, part.offset(), spell(host));
    } else {
      const bool negative = std::all_of(terms.begin(), terms.end(), [](const Expr::Term& t) { return t.weight < 0; });
      const std::string device = grouped(spell(negative ? -part : part));
      add_term(text, negative ? -1 : 1, host == 1 ? device : fmt::format("{} * {}", device, spell(host)));
    }
  }
  return text;
}

std::string Indices::spell_linear(const Expr& expr) {
  const std::vector<Expr::Term> terms = expr.terms();
  std::string text;
  for (const auto& [weight, term] : terms) {
    if (!is_thread_bit(term))
      add_term(text, weight, join(term.factors(), " * ", [&](const Expr& e) { return spell_atom(e); }));
  }
  // Neighbouring bits of the thread's number with doubling weights are one field of it.
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    if (!is_thread_bit(term->value)) continue;
    const std::int64_t weight = term->weight;
    const int first = term->value.parameter();
    int width = 1;
    while (term + 1 != terms.end() && is_thread_bit(term[1].value) && term[1].value.parameter() == first + width &&
           term[1].weight == weight * (std::int64_t{1} << width)) {
      ++term;
      ++width;
    }
    std::string field = first == 0 ? "thread" : fmt::format("thread >> {}", first);
    if (thread_mask_ >> (first + width) != 0) field = fmt::format("{} & {}", field, (1 << width) - 1);
    add_term(text, weight, grouped(field));
  }
  return text;
}

std::string Indices::spell_atom(const Expr& atom) {
  if (is_thread_bit(atom)) return spell_linear(atom);
  if (atom.fn() == Fn::variable) return variables_[atom.parameter() - kThreadVariables];
  if (atom.fn() == Fn::add) return grouped(spell(atom));
  if (atom.fn() != Fn::floor_divide) fail_internal("cannot spell the index {}", to_string(atom));
  return named(atom, type(), "at", [&] { return spell_quotient(atom.operands()[0], atom.operands()[1]); });
}

std::string Indices::spell_quotient(const Expr& value, const Expr& divisor) {
  const std::string text = spell(value);
  const auto fixed = static_cast<std::uint64_t>(divisor.as_int().value_or(0));
  if (std::has_single_bit(fixed)) return fmt::format("{} >> {}", grouped(text), std::countr_zero(fixed));
  const bool may_be_negative = value.range().low < 0;
  if (fixed != 0 || type_ == i64) {
    return fmt::format("{}<{}>({}, {})", may_be_negative ? "floor_divide" : "quotient", type(), text, spell(divisor));
  }
  // Granlund and Montgomery's multiplier, which the host works out.
  const Expr shift = apply(Fn::bit_width, std::vector{maximum(divisor, 1) - 1});
  const Expr excess = apply(Fn::shift_left, {1, shift}) - divisor;
  const Expr multiplier = apply(Fn::floor_divide, {apply(Fn::shift_left, {excess, 32}), divisor}) + 1;
  const std::string multiplier_name = signature_.host_value(multiplier, u32);
  return fmt::format("{}({}, {}, {})", may_be_negative ? "floor_by_multiplier" : "quotient_by_multiplier", text,
                     multiplier_name, signature_.host_value(shift, u32));
}

std::string Indices::spell_test(const Expr& test) {
  if (test.tags() == 0) return signature_.host_value(test, boolean);
  if (test.fn() == Fn::variable) return spell_atom(test);
  return named(test, "bool", "valid", [&] {
    // What varies goes on the left, so that the right is a constant or a kernel parameter.
    std::vector<Expr::Term> sides[2];
    const Expr gap = test.operands()[0] - test.operands()[1];
    for (const Expr::Term& term : gap.terms()) sides[term.value.tags() == 0].push_back(term);
    const bool flip = sides[0][0].weight < 0;
    const int sign = flip ? -1 : 1;
    const bool keeps_offset = sides[1].empty();
    const std::string left = spell(sum(sides[0], keeps_offset ? 0 : gap.offset()) * sign);
    const std::string right = spell(sum(sides[1], keeps_offset ? gap.offset() : 0) * -sign);
    return fmt::format("{} {} {}", left, test.fn() == Fn::equal ? "==" : flip ? ">" : "<", right);
  });
}

std::string Indices::spell_all(std::span<const Expr> tests) {
  return join(tests, " && ", [&](const Expr& test) { return test == 0 ? "false" : spell_test(test); });
}

}  // namespace frit
