#include "symbolic/expr.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <unordered_map>

#include "support/error.h"
#include "symbolic/expr_node.h"

namespace frit {
namespace {

constexpr std::size_t kMaxTextLength = 300;

std::string_view infix(Fn fn) {
  switch (fn) {
    case Fn::add: return " + ";
    case Fn::multiply: return " * ";
    case Fn::floor_divide: return " // ";
    case Fn::modulo: return " % ";
    case Fn::divide: return " / ";
    case Fn::less: return " < ";
    case Fn::less_equal: return " <= ";
    case Fn::equal: return " == ";
    case Fn::bit_and: return " & ";
    case Fn::bit_or: return " | ";
    default: return "";
  }
}

struct Printer {
  std::span<const std::string> names;
  std::string text;

  std::string name(const Expr& leaf) const {
    return leaf.parameter() < std::ssize(names) ? names[leaf.parameter()] : fmt::format("arg{}", leaf.parameter());
  }

  void print_operand(const Expr& expr, bool bare) {
    bare |= infix(expr.fn()).empty();
    if (!bare) text += '(';
    print(expr);
    if (!bare) text += ')';
  }

  void print_sum(const Expr& sum) {
    std::vector<Expr::Term> terms = sum.terms();
    if (sum.offset() != 0) terms.push_back({sum.offset(), 1});
    std::stable_partition(terms.begin(), terms.end(), [](const Expr::Term& term) { return term.weight > 0; });
    for (const auto& [weight, value] : terms) {
      const bool first = &value == &terms[0].value;
      text += weight < 0 ? (first ? "-" : " - ") : (first ? "" : " + ");
      const std::uint64_t magnitude = weight < 0 ? 0 - static_cast<std::uint64_t>(weight) : weight;
      if (magnitude != 1 || value == 1) text += fmt::format("{}{}", magnitude, value == 1 ? "" : " * ");
      if (value != 1) print_operand(value, value.fn() == Fn::multiply);
    }
  }

  void print(const Expr& expr) {
    if (text.size() > kMaxTextLength) return;
    switch (expr.fn()) {
      case Fn::constant:
        text += expr.is_real() ? fmt::format("{}", expr.constant()->real) : fmt::format("{}", expr.offset());
        return;
      case Fn::size: text += fmt::format("{}.shape[{}]", name(expr), expr.axis()); return;
      case Fn::stride: text += fmt::format("{}.stride({})", name(expr), expr.axis()); return;
      case Fn::address: text += fmt::format("address({})", name(expr)); return;
      case Fn::scalar: text += name(expr); return;
      case Fn::workspace: text += "address(workspace)"; return;
      case Fn::multiprocessors: text += "multiprocessors"; return;
      case Fn::cluster_limit: text += "cluster_limit"; return;
      case Fn::variable: text += fmt::format("v{}", expr.parameter()); return;
      default: break;
    }
    if (expr.fn() == Fn::add && !expr.is_real()) return print_sum(expr);
    const std::string_view separator = infix(expr.fn());
    const bool compares = expr.fn() >= Fn::less && expr.fn() <= Fn::equal;
    if (separator.empty()) text += fmt::format("{}(", fn_name(expr.fn()));
    for (const Expr& operand : expr.operands()) {
      if (&operand != expr.operands().data()) text += separator.empty() ? ", " : separator;
      print_operand(operand, separator.empty() || (compares && operand.fn() < Fn::less));
    }
    if (separator.empty()) text += ')';
  }
};

struct Substitution {
  const std::function<Expr(const Expr&)>& replace;
  std::unordered_map<Fingerprint, Expr, Fingerprint::Hash> done;

  Expr run(const Expr& expr) {
    if (expr.fn() == Fn::constant) return expr;
    if (expr.operands().empty()) return replace(expr);
    if (auto found = done.find(expr.fingerprint()); found != done.end()) return found->second;
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back(run(operand));
    Expr result = expr;
    if (!std::equal(operands.begin(), operands.end(), expr.operands().begin())) {
      const std::vector<std::int64_t>& weights = ExprBuilder::node(expr).weights;
      std::vector<Expr::Term> terms;
      for (std::size_t i = 0; i < weights.size(); ++i) terms.push_back({weights[i], operands[i]});
      result = weights.empty() ? apply(expr.fn(), std::move(operands)) : sum(terms, expr.offset());
    }
    return done.emplace(expr.fingerprint(), result).first->second;
  }
};

Expr make_constant(Number value) {
  return ExprBuilder::make({.fn = Fn::constant,
                            .value = value,
                            .is_real = value.is_real,
                            .range = value.is_real ? Range{} : Range{value.integer, value.integer}});
}

// Default-constructed expressions are everywhere, so they share one node.
const Expr& zero() {
  static const Expr* const shared = new Expr(make_constant({}));
  return *shared;
}

}  // namespace

Expr ExprBuilder::make(Expr::Node made) {
  Fingerprint& print = made.fingerprint;
  print.add(static_cast<int>(made.fn) * 2 + (made.is_real ? 1 : 0));
  print.add(made.value.is_real ? std::bit_cast<std::uint64_t>(made.value.real) : made.value.integer);
  print.add(static_cast<std::uint64_t>(made.parameter) << 32 | static_cast<std::uint32_t>(made.axis));
  for (std::int64_t weight : made.weights) print.add(weight);
  made.has_scalar = made.fn == Fn::scalar && made.range.low < 0;
  for (const Expr& operand : made.operands) {
    print.add(operand.fingerprint());
    made.tags |= operand.tags();
    made.has_scalar |= node(operand).has_scalar;
    made.depth = std::max(made.depth, node(operand).depth + 1);
  }
  if (made.depth > kMaxExprDepth) fail("a calculation on scalars and sizes is nested over {} deep", kMaxExprDepth);
  return Expr(std::make_shared<const Expr::Node>(std::move(made)));
}

Expr::Expr(Number value) : Expr(!value.is_real && value.integer == 0 ? zero() : make_constant(value)) {}

Expr Expr::size(int parameter, int axis) {
  return ExprBuilder::make({.fn = Fn::size, .parameter = parameter, .axis = axis, .range = {0, INT64_MAX}});
}

Expr Expr::stride(int parameter, int axis) {
  return ExprBuilder::make({.fn = Fn::stride, .parameter = parameter, .axis = axis});
}

Expr Expr::address(int parameter) { return ExprBuilder::make({.fn = Fn::address, .parameter = parameter}); }

Expr Expr::scalar(int parameter, bool is_real) {
  return ExprBuilder::make({.fn = Fn::scalar, .parameter = parameter, .is_real = is_real});
}

// The axis only makes its fingerprint differ from the plain scalar's.
Expr Expr::scalar_size(int parameter) {
  return ExprBuilder::make({.fn = Fn::scalar, .parameter = parameter, .axis = 1, .range = {0, INT64_MAX}});
}

Expr Expr::workspace() { return ExprBuilder::make({.fn = Fn::workspace}); }

Expr Expr::multiprocessors() {
  return ExprBuilder::make({.fn = Fn::multiprocessors, .range = {1, kMaxMultiprocessors}});
}

Expr Expr::cluster_limit() { return ExprBuilder::make({.fn = Fn::cluster_limit, .range = {1, kMaxClusterBlocks}}); }

Expr Expr::variable(int id, Range range, std::uint32_t tags) {
  return ExprBuilder::make({.fn = Fn::variable, .parameter = id, .range = range, .tags = tags});
}

Fn Expr::fn() const { return node_->fn; }
bool Expr::is_real() const { return node_->is_real; }
bool Expr::is_size() const { return fn() == Fn::size || (fn() == Fn::scalar && range().low == 0); }
std::span<const Expr> Expr::operands() const { return node_->operands; }
int Expr::parameter() const { return node_->parameter; }
int Expr::axis() const { return node_->axis; }
Range Expr::range() const { return node_->range; }
std::uint32_t Expr::tags() const { return node_->tags; }
const Fingerprint& Expr::fingerprint() const { return node_->fingerprint; }
std::int64_t Expr::offset() const { return is_real() ? 0 : node_->value.integer; }

std::optional<Number> Expr::constant() const {
  return fn() == Fn::constant ? std::optional(node_->value) : std::nullopt;
}

std::optional<std::int64_t> Expr::as_int() const {
  return fn() == Fn::constant && !is_real() ? std::optional(offset()) : std::nullopt;
}

std::vector<Expr::Term> Expr::terms() const {
  if (fn() == Fn::constant) return {};
  if (node_->weights.empty()) return {{1, *this}};
  std::vector<Term> terms;
  terms.reserve(node_->weights.size());
  for (std::size_t i = 0; i < node_->weights.size(); ++i) terms.push_back({node_->weights[i], node_->operands[i]});
  return terms;
}

std::vector<Expr> Expr::factors() const {
  return fn() == Fn::multiply && !is_real() ? node_->operands : std::vector<Expr>{*this};
}

bool Expr::operator<(const Expr& other) const {
  const Node& a = *node_;
  const Node& b = *other.node_;
  return std::tie(a.fn, a.parameter, a.axis, a.fingerprint) < std::tie(b.fn, b.parameter, b.axis, b.fingerprint);
}

Expr substitute(const Expr& expr, const std::function<Expr(const Expr&)>& replace) {
  return Substitution{replace}.run(expr);
}

std::vector<Expr> leaves(const Expr& expr) {
  std::vector<Expr> found;
  substitute(expr, [&](const Expr& leaf) {
    if (std::find(found.begin(), found.end(), leaf) == found.end()) found.push_back(leaf);
    return leaf;
  });
  return found;
}

std::string to_string(const Expr& expr, std::span<const std::string> names) {
  Printer printer{names};
  printer.print(expr);
  return printer.text.size() > kMaxTextLength ? printer.text.substr(0, kMaxTextLength) + "..." : printer.text;
}

}  // namespace frit
