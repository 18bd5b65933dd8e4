#include "frontend/context.h"

#include <algorithm>

#include "frontend/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace frit::frontend {

void Context::spend(std::size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) fail("the unrolled program is too large; the limit is {} steps", kMaxSteps);
  if (graph.size() > kMaxNodes) fail("the unrolled program is too large; the limit is {} tensor operations", kMaxNodes);
  if (shape_env.requirements().size() > kMaxRequirements) {
    fail(
        "the program puts too many conditions on its sizes and scalars; the limit is {}. To do the same to many "
        "tensors, write it for one and use for_each",
        kMaxRequirements);
  }
}

void Context::warn(Position position, std::string message) {
  if (remarks.size() == kMaxRemarks || !remarked_places_.emplace(position.line, position.column).second) return;
  remarks.push_back({position, std::move(message)});
}

bool Context::looks_like_one(const Expr& extent) const {
  const std::optional<Number> value = shape_env.example(shape_env.simplify(extent));
  return value && value->integer == 1;
}

bool Context::require(const Expr& condition, std::string_view message) {
  if (const std::optional<Number> value = condition.constant()) return value->is_true();
  spend_on_facts();
  return shape_env.require(condition, std::string(message));
}

std::optional<bool> Context::outcome(const Expr& condition) {
  if (const std::optional<Number> value = condition.constant()) return value->is_true();
  spend_on_facts();
  if (const std::optional<bool> known = shape_env.known(condition)) return known;
  return shape_env.require_outcome(
      condition, fmt::format("{} must have the outcome that the program was compiled for", spell(condition)));
}

bool Context::assume(const Expr& condition) {
  if (const std::optional<bool> result = outcome(condition)) return *result;
  return require(condition, fmt::format("the program was compiled for {}", spell(condition)));
}

bool Context::truth(const Value& value) {
  if (value.is<Tensor>()) {
    fail("a tensor cannot decide 'if', 'and', 'or' or 'not', which act at compile time; use where(c, a, b), &, | or ~");
  }
  if (const auto* scalar = value.get<Scalar>()) {
    if (scalar->wide) return true;
    if (const std::optional<Number> number = scalar->expr.constant()) return number->is_true();
    const bool is_condition = scalar->type == boolean && scalar->expr.fn() != Fn::scalar;
    const Expr zero = scalar->type == f64 ? Expr::real(0) : Expr(0);
    if (const auto result = outcome(is_condition ? scalar->expr : negation(equal(scalar->expr, zero)))) return *result;
    fail("a condition must be known at compile time, but {} has no value until launch", spell(scalar->expr));
  }
  if (const auto* items = value.items()) return !items->empty();
  if (const auto* text = value.get<std::string_view>()) return !text->empty();
  if (value.is<None>()) return false;
  fail("{} is neither true nor false; if that is meant to be an input, its argument is missing", value.describe());
}

Number Context::fix(const Expr& expr, std::string_view what) {
  if (const std::optional<Number> number = shape_env.simplify(expr).constant()) return *number;
  const std::string text = spell(expr);
  const std::optional<Number> number = shape_env.require_constant(
      expr, fmt::format("{} sets {}, so it must have the value that the program was compiled for", text, what));
  if (!number) fail("{} must be known at compile time, but {} has no value until launch", what, text);
  return *number;
}

std::int64_t Context::constant(const Value& value, std::string_view what) {
  return fix(value.as_integer(what), what).integer;
}

Expr Context::without_scalars(const Expr& expr, std::string_view what) {
  for (const Expr& leaf : leaves(shape_env.simplify(expr))) {
    if (!leaf.is_size()) fix(leaf, what);
  }
  return shape_env.simplify(expr);
}

Expr Context::as_extent(const Expr& expr, std::string_view what) {
  for (const Expr& leaf : leaves(shape_env.simplify(expr))) {
    if (leaf.is_size() || graph.parameters[leaf.parameter()].type != i64) continue;
    if (fixed_scalars.contains(leaf.parameter())) continue;
    const std::string message = fmt::format("{} sets {}, so it must be from 0 to 2**56", spell(leaf), what);
    if (!shape_env.require_size(leaf, message)) fix(leaf, what);
  }
  return without_scalars(expr, what);
}

int Context::axis(const Value& value, int rank) {
  if (const auto* scalar = value.get<Scalar>(); scalar && scalar->type == boolean) {
    fail("an axis must be an integer, not a bool");
  }
  const std::int64_t axis = constant(value, "an axis");
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> Context::axes(const Value& value, int rank) {
  std::vector<int> result;
  for (const Value& item : value.one_or_many()) {
    const int next = axis(item, rank);
    if (std::find(result.begin(), result.end(), next) != result.end()) fail("axis {} is given twice", next);
    result.push_back(next);
  }
  return result;
}

void Context::check_shape(const Shape& shape) const {
  if (shape.size() > kMaxRank) fail("a tensor is limited to {} axes, and this one has {}", kMaxRank, shape.size());
  double count = 1;
  for (const Expr& extent : shape) {
    if (const std::optional<Number> value = shape_env.example(extent)) count *= std::max(1.0, value->as_real());
  }
  if (count > 0x1p56) fail("shape {} is too large; a tensor is limited to 2**56 elements", show(shape));
}

std::string Context::spell(const Expr& expr) const { return to_string(expr, graph.parameter_names()); }

std::string Context::show(const Expr& expr) const {
  const Expr simple = shape_env.simplify(expr);
  const std::optional<Number> value = shape_env.example(simple);
  return spell(value ? Expr(*value) : simple);
}

std::string Context::show(const Shape& shape) const {
  return fmt::format("[{}]", join(shape, ", ", [&](const Expr& extent) { return show(extent); }));
}

}  // namespace frit::frontend
