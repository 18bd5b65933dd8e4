#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace frit {

// What is known of a launch's sizes, strides and scalars while a program is compiled, and what was assumed of them.
//
// Every size is a symbol. A call with real arguments also gives each symbol an example value. Code may depend on an
// example only through this class, which records the condition that the plan must check at launch in return.
class ShapeEnv {
 public:
  void set_example(const Expr& leaf, Number value) { examples_[leaf] = value; }
  // Says that a tensor parameter has this many axes: its last size is a row length, and the others are leading sizes.
  void set_rank(int parameter, int rank) { ranks_[parameter] = rank; }

  // The expression with known equalities and divisors put in.
  Expr simplify(const Expr& expr) const;
  // The condition's value, if it follows from what is known.
  std::optional<bool> known(const Expr& condition) const;
  // The value for the example arguments, if all that it needs have one. It records nothing, so it is for error
  // messages, and for picking which condition to require.
  std::optional<Number> example(const Expr& expr) const;

  // Makes `condition` a requirement of the plan, and learns from it. Returns false, and records nothing, if it is
  // known to be false or is false of the example.
  [[nodiscard]] bool require(const Expr& condition, std::string message);
  // The expression's value, which the plan then requires; nothing if it has neither a constant value nor an example.
  std::optional<Number> require_constant(const Expr& expr, const std::string& message);
  // The condition's value, likewise.
  std::optional<bool> require_outcome(const Expr& condition, const std::string& message);

  // Requires an integer scalar to be in the range of a size; simplify() then gives its scalar_size(). Returns false,
  // and records nothing, if its example is not in that range.
  [[nodiscard]] bool require_size(const Expr& scalar, const std::string& message);

  const std::vector<Requirement>& requirements() const { return requirements_; }

  // These take the caller's word, and record no requirement. The compiler guards what it says: see compiler/guards.h.
  // After assume(), known() answers more. The others also change the form that simplify() gives to sizes.
  void assume(const Expr& condition) { truths_.insert(condition); }
  void assume_and_solve(const Expr& condition);
  void assume_multiple(const Expr& leaf, std::int64_t n);
  void define(const Expr& leaf, const Expr& value);

  // A copy that simplifies alike, and knows nothing else.
  ShapeEnv forms_only() const;
  // Whether the leaf is a size of a tensor other than its last.
  bool is_leading(const Expr& leaf) const { return depth_from_row(leaf) > 0; }
  bool has_leading_size(const Expr& extent) const;
  // Whether it involves a size that changes from call to call: the first of a tensor with several axes, or a scalar.
  bool has_token_count(const Expr& extent) const;

 private:
  int depth_from_row(const Expr& leaf) const;
  std::int64_t divisor(const Expr& leaf) const;
  void solve_zero(const Expr& difference);
  void refresh_truths();

  std::map<Expr, Number> examples_;
  std::map<int, int> ranks_;
  std::map<Expr, Expr> definitions_;
  std::map<Expr, std::int64_t> divisors_;
  std::set<Expr> truths_;
  std::vector<Requirement> requirements_;
};

}  // namespace frit
