#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/hash.h"
#include "symbolic/number.h"

namespace frit {

// The least and greatest value of an integer expression. The ends of i64 mean "no bound".
struct Range {
  std::int64_t low = INT64_MIN;
  std::int64_t high = INT64_MAX;
};

// An immutable expression over a launch's arguments: an extent, a guard, a grid size, a scalar. The code generator
// adds variables to it and uses it for index arithmetic too.
//
// An integer expression is kept as a polynomial in normal form, so == decides most equalities: a sum (Fn::add) of a
// constant and weighted terms, each an atom or a product (Fn::multiply) of atoms. x % n is held as x - n * (x // n),
// which makes (x // n) * n + x % n cancel to x. Real expressions are never rearranged.
class Expr {
 public:
  Expr() : Expr(0) {}
  template <std::integral T>
  Expr(T value) : Expr(Number::of_integer(static_cast<std::int64_t>(value))) {}
  explicit Expr(Number value);

  static Expr real(double value) { return Expr(Number::of_real(value)); }
  static Expr size(int parameter, int axis);
  static Expr stride(int parameter, int axis);  // in elements
  static Expr address(int parameter);
  static Expr scalar(int parameter, bool is_real);
  // An integer scalar that the plan requires to be in the range of a size, and that the algebra then treats as one.
  static Expr scalar_size(int parameter);
  static Expr workspace();  // its address
  // How many the GPU that runs the plan has. Chips of one architecture differ in this.
  static Expr multiprocessors();
  // The most blocks in a cluster that it has room for, whatever their size: a power of two, and 1 if it has no
  // clusters.
  static Expr cluster_limit();
  // A value that differs between threads. `tags` are bits that every expression over it inherits.
  static Expr variable(int id, Range range, std::uint32_t tags);

  Fn fn() const;
  bool is_real() const;
  bool is_size() const;  // a size() or a scalar_size()
  std::span<const Expr> operands() const;
  int parameter() const;  // of a leaf; a variable's id
  int axis() const;
  Range range() const;
  std::uint32_t tags() const;
  const Fingerprint& fingerprint() const;

  std::optional<Number> constant() const;
  std::optional<std::int64_t> as_int() const;  // if it is an integer constant

  // Any integer expression is offset() plus the sum of its terms.
  struct Term;
  std::int64_t offset() const;
  std::vector<Term> terms() const;
  // A term's atoms: a product's operands, or else the expression itself.
  std::vector<Expr> factors() const;

  // Whether the two have the same normal form. For a condition to test at launch, see equal().
  bool operator==(const Expr& other) const { return fingerprint() == other.fingerprint(); }
  bool operator<(const Expr& other) const;  // an arbitrary, repeatable order, for maps

  struct Node;

 private:
  friend struct ExprBuilder;
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  std::shared_ptr<const Node> node_;
};

struct Expr::Term {
  std::int64_t weight;
  Expr value;
};

// The most that Expr::multiprocessors() can be.
inline constexpr int kMaxMultiprocessors = 1024;
// Likewise for Expr::cluster_limit(). A larger cluster is not portable between chips.
inline constexpr int kMaxClusterBlocks = 8;

// No expression is deeper than this, so walks may recurse. Building a deeper one is an input error.
inline constexpr int kMaxExprDepth = 1000;

// `fn` of the operands, folded and normalised.
Expr apply(Fn fn, std::vector<Expr> operands);

// `offset` plus the weighted values, which may be any integer expressions.
Expr sum(std::span<const Expr::Term> parts, std::int64_t offset = 0);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);  // for b > 0
Expr mod(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr product(std::span<const Expr> values);

// Conditions, which are 0 or 1.
Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr both(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr negation(const Expr& condition);

// a / b, if the form of the two shows that it is whole.
std::optional<Expr> exact_div(const Expr& a, const Expr& b);

// The expression with each leaf replaced by what `replace` gives for it.
Expr substitute(const Expr& expr, const std::function<Expr(const Expr& leaf)>& replace);

// The distinct leaves, constants aside.
std::vector<Expr> leaves(const Expr& expr);

// Python-like text, such as "x.shape[1] // 2", cut short if it is very long. `names` are the parameters' names.
std::string to_string(const Expr& expr, std::span<const std::string> names = {});

}  // namespace frit
