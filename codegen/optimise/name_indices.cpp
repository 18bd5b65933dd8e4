#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/optimise/optimise.h"
#include "codegen/scoped_map.h"
#include "support/error.h"

namespace frit::kir {
namespace {

constexpr std::size_t kMaxKeptTests = 7;

bool is_thread_bit(const Expr& atom) { return atom.fn() == Fn::variable && (atom.tags() & kThreadTags) != 0; }
bool is_known_to_host(const Expr& expr) { return expr.tags() == 0; }

// total + weight * term. A null total is 0, and a null term is 1.
Term plus(Term total, std::int64_t weight, const Term& term) {
  if (weight == 0) return total;
  const std::int64_t magnitude = weight == INT64_MIN ? weight : std::abs(weight);
  const Term part = term ? scaled(term, magnitude) : number(magnitude);
  if (!total) return weight < 0 ? prefix("-", part) : part;
  return infix(std::move(total), weight < 0 ? "-" : "+", part);
}

class IndexNamer {
 public:
  explicit IndexNamer(Kernel& kernel) : kernel_(kernel), symbols_(kernel.symbols), type_(kernel.index_type) {}

  void count_tests(Block& block) {
    for (Statement& statement : block) {
      for (const Term* term : statement.terms()) {
        walk(*term, [&](const Term& part) {
          if (part->kind != Term::Kind::test || part->expr.fn() != Fn::less) return;
          const Expr gap = part->expr.operands()[0] - part->expr.operands()[1];
          bounds_[gap - gap.offset()].insert(gap.offset());
        });
      }
      if (statement.body() != nullptr) count_tests(*statement.body());
    }
  }

  void visit(Block& block) {
    const std::size_t outside = names_.size();
    for (auto statement = block.begin(); statement != block.end(); ++statement) {
      block_ = &block;
      before_ = statement;
      for (Term* term : statement->terms()) *term = spelt_out(*term);
      if (statement->body() != nullptr) visit(*statement->body());
    }
    names_.truncate(outside);
  }

 private:
  Term spelt_out(const Term& term) {
    if (term->kind == Term::Kind::index) return spell(term->expr);
    if (term->kind == Term::Kind::test) return spell_test(term->expr);
    if (term->variable != nullptr && term->variable->kind == Variable::Kind::argument) symbols_.use(term->variable);
    std::optional<Term::Node> changed;
    for (std::size_t i = 0; i < term->operands.size(); ++i) {
      Term operand = spelt_out(term->operands[i]);
      if (&*operand == &*term->operands[i]) continue;
      if (!changed) changed = *term;
      changed->operands[i] = std::move(operand);
    }
    return changed ? Term(std::move(*changed)) : term;
  }

  Term named(const Expr& expr, DType type, std::string_view prefix, const std::function<Term()>& make) {
    if (const Term* name = names_.find(expr)) return *name;
    Term value = make();
    if (value->operands.empty()) return value;
    const Variable* variable = symbols_.add({Variable::Kind::scalar, type, symbols_.fresh(prefix)});
    block_->insert(before_, Declare{variable, {std::move(value)}, true});
    return names_.add(expr, read(variable));
  }

  Term from_host(const Expr& value, DType type) { return spelt_out(read(symbols_.argument(value, type))); }

  Term spell(const Expr& expr) {
    if (expr.as_int()) return number(expr.offset());
    if (is_known_to_host(expr)) return from_host(expr, type_);
    const Expr varying = expr - expr.offset();
    const bool is_atom = varying.fn() != Fn::add && varying.fn() != Fn::multiply;
    return plus(is_atom ? spell_atom(varying) : named(varying, type_, "at", [&] { return spell_varying(varying); }),
                expr.offset(), {});
  }

  // The host adds up the factors of each value that varies. Values with the same factor, such as a stride, are then
  // summed first, so that it is multiplied once.
  Term spell_varying(const Expr& expr) {
    std::map<Expr, Expr> host_factors;
    for (const auto& [weight, term] : expr.terms()) {
      Expr host = weight, device = 1;
      for (const Expr& factor : term.factors()) {
        Expr& side = is_known_to_host(factor) ? host : device;
        side = side * factor;
      }
      host_factors[device] = host_factors[device] + host;
    }
    std::map<Expr, std::vector<Expr::Term>> by_host_factor;
    for (const auto& [device, host] : host_factors) {
      std::int64_t weight = host.offset();
      const std::vector<Expr::Term> terms = host.terms();
      for (const Expr::Term& term : terms) weight = std::gcd(weight, term.weight);
      const int sign = (terms.empty() ? host.offset() : terms[0].weight) < 0 ? -1 : 1;
      by_host_factor[floor_div(host * sign, weight)].push_back({weight * sign, device});
    }
    if (by_host_factor.size() == 1 && by_host_factor.begin()->first == 1) return spell_linear(expr);
    Term total;
    for (const auto& [host, terms] : by_host_factor) {
      const Expr part = sum(terms);
      if (part.as_int()) {
        total = plus(total, part.offset(), spell(host));
        continue;
      }
      const bool negative = std::ranges::all_of(terms, [](const Expr::Term& term) { return term.weight < 0; });
      const Term device = spell(negative ? -part : part);
      total = plus(total, negative ? -1 : 1, host == 1 ? device : infix(device, "*", spell(host)));
    }
    return total;
  }

  Term spell_linear(const Expr& expr) {
    const std::vector<Expr::Term> terms = expr.terms();
    Term total;
    for (const auto& [weight, term] : terms) {
      if (is_thread_bit(term)) continue;
      // A shift passes through XOR, and then costs nothing.
      if (term.fn() == Fn::bit_xor && weight > 1 && std::has_single_bit(static_cast<std::uint64_t>(weight))) {
        total = plus(total, 1, spell(apply(Fn::bit_xor, {term.operands()[0] * weight, term.operands()[1] * weight})));
        continue;
      }
      Term factors;
      for (const Expr& factor : term.factors())
        factors = factors ? infix(factors, "*", spell_atom(factor)) : spell_atom(factor);
      total = plus(total, weight, factors);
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
      Term field = first == 0 ? read(kernel_.thread) : infix(read(kernel_.thread), ">>", number(first));
      if (kernel_.threads + kernel_.producer_threads > 1 << (first + width))
        field = infix(field, "&", number((1 << width) - 1));
      total = plus(total, weight, field);
    }
    return total;
  }

  Term spell_atom(const Expr& atom) {
    if (is_thread_bit(atom)) return spell_linear(atom);
    const std::span<const Expr> operands = atom.operands();
    switch (atom.fn()) {
      case Fn::variable: return read(symbols_.variable_of(atom));
      case Fn::add: return spell(atom);
      case Fn::floor_divide: return named(atom, type_, "at", [&] { return spell_quotient(operands[0], operands[1]); });
      case Fn::bit_xor:
        return named(atom, type_, "at", [&] {
          const Term left = spell(operands[0]);
          return infix(left, "^", spell(operands[1]));
        });
      case Fn::minimum:
        return named(atom, type_, "at", [&] {
          return call("min", {convert(type_, spell(operands[0])), convert(type_, spell(operands[1]))});
        });
      default: fail_internal("cannot spell the index {}", to_string(atom));
    }
  }

  Term spell_quotient(const Expr& value, const Expr& divisor) {
    const Term dividend = spell(value);
    const auto fixed = static_cast<std::uint64_t>(divisor.as_int().value_or(0));
    if (std::has_single_bit(fixed)) return infix(dividend, ">>", number(std::countr_zero(fixed)));
    const bool may_be_negative = value.range().low < 0;
    if (fixed != 0 || type_ == i64) {
      return call(fmt::format("{}<{}>", may_be_negative ? "floor_divide" : "quotient", dtype_name(type_)),
                  {dividend, spell(divisor)});
    }
    // Granlund and Montgomery's multiplier, which the host works out.
    const Expr shift = apply(Fn::bit_width, std::vector{maximum(divisor, 1) - 1});
    const Expr excess = apply(Fn::shift_left, {1, shift}) - divisor;
    const Expr multiplier = apply(Fn::floor_divide, {apply(Fn::shift_left, {excess, 32}), divisor}) + 1;
    return call(may_be_negative ? "floor_by_multiplier" : "quotient_by_multiplier",
                {dividend, from_host(multiplier, u32), from_host(shift, u32)});
  }

  Term spell_test(const Expr& test) {
    if (test.as_int()) return literal(boolean, test != 0 ? 1 : 0);
    if (is_known_to_host(test)) return from_host(test, boolean);
    if (test.fn() == Fn::variable) return spell_atom(test);
    if (test.fn() != Fn::less && test.fn() != Fn::less_equal && test.fn() != Fn::equal)
      fail_internal("cannot spell the test {}", to_string(test));
    // Among many tests of one position, each is a comparison of one register with a constant. None is named, since
    // there are too few predicate registers to keep them all.
    const Expr gap = test.operands()[0] - test.operands()[1] - (test.fn() == Fn::less_equal ? 1 : 0);
    if (test.fn() == Fn::less && bounds_[gap - gap.offset()].size() > kMaxKeptTests)
      return infix(spell(gap.offset() - gap), ">", number(gap.offset()));
    return named(test, boolean, "valid", [&] {
      // What varies goes on the left, so that the right is a constant or a kernel parameter.
      std::vector<Expr::Term> device, host;
      for (const Expr::Term& term : gap.terms()) (is_known_to_host(term.value) ? host : device).push_back(term);
      const int sign = device[0].weight < 0 ? -1 : 1;
      const Term left = spell(sum(device, host.empty() ? 0 : gap.offset()) * sign);
      const Term right = spell(sum(host, host.empty() ? gap.offset() : 0) * -sign);
      return infix(left, test.fn() == Fn::equal ? "==" : sign < 0 ? ">" : "<", right);
    });
  }

  Kernel& kernel_;
  Symbols& symbols_;
  DType type_;
  ScopedMap<Expr, Term> names_;
  std::map<Expr, std::set<std::int64_t>> bounds_;  // for each difference that is tested, the constants
  Block* block_ = nullptr;
  Block::iterator before_;  // new names are declared here
};

}  // namespace

void name_indices(Kernel& kernel) {
  IndexNamer namer(kernel);
  namer.count_tests(kernel.body);
  namer.visit(kernel.body);
}

}  // namespace frit::kir
