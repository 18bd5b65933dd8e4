#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/value.h"
#include "ir/autodiff/marks.h"
#include "ir/shape_env.h"

namespace frit::frontend {

// A remark on a valid program.
struct Remark {
  Position position;
  std::string message;
};

// The graph being built, and the questions that operations ask about sizes and scalars.
//
// Operations report a fault with fail(). elaborate() adds the place, which is graph.position.
class Context {
 public:
  Context(Graph& graph, ShapeEnv& shape_env) : graph(graph), shape_env(shape_env) {}

  Graph& graph;
  ShapeEnv& shape_env;
  bool differentiates = false;  // a program that cannot ask for a gradient needs no marks
  autodiff::Marks marks;
  std::set<int> fixed_scalars;  // the parameters whose values a signature gives
  bool gives_advice = false;    // beside warnings, suggestions about code that may well be as its author meant
  std::vector<Remark> remarks;

  // Adds a remark, unless that place has one.
  void warn(Position position, std::string message);

  // Counts work towards the limits on the unrolled program.
  void spend(std::size_t steps = 1);

  bool is_known(const Expr& condition) const { return shape_env.known(condition).value_or(false); }
  bool same(const Expr& a, const Expr& b) const { return a == b || shape_env.simplify(a) == shape_env.simplify(b); }
  // Whether the extent is 1 in the call at hand, as far as is known.
  bool looks_like_one(const Expr& extent) const;

  // As ShapeEnv::require.
  [[nodiscard]] bool require(const Expr& condition, std::string_view message);
  // The condition's value, which the plan then requires; nothing if it has no example.
  std::optional<bool> outcome(const Expr& condition);
  // Likewise, but with no example the plan requires that it hold.
  bool assume(const Expr& condition);

  // These fix a value for the plan. `what` names its use: "an axis".
  bool truth(const Value& value);
  std::int64_t constant(const Value& value, std::string_view what);
  // The expression over sizes alone, with its scalars compiled in.
  Expr without_scalars(const Expr& expr, std::string_view what);
  // Likewise, but an integer scalar that is not negative becomes a run-time size.
  Expr as_extent(const Expr& expr, std::string_view what);

  // An axis or several, counted from the front.
  int axis(const Value& value, int rank);
  std::vector<int> axes(const Value& value, int rank);

  // Fails if no tensor can have this shape.
  void check_shape(const Shape& shape) const;

  std::string spell(const Expr& expr) const;  // "x.shape[1] // 2"
  std::string show(const Expr& expr) const;   // its value in the call at hand, if it has one
  std::string show(const Shape& shape) const;

 private:
  // ShapeEnv compares a condition with each one before it.
  void spend_on_facts() { spend(1 + shape_env.requirements().size()); }
  Number fix(const Expr& expr, std::string_view what);

  std::size_t steps_ = 0;
  std::set<std::pair<int, int>> remarked_places_;
};

}  // namespace frit::frontend
