#include "frontend/value.h"

#include <algorithm>

#include "frontend/diagnostics.h"
#include "frontend/limits.h"
#include "support/error.h"

namespace frit::frontend {

const Expr& Scalar::as_i64() const {
  if (wide) fail("the integer {} does not fit in i64", *wide);
  return expr;
}

Scalar Scalar::integer(Int128 value) {
  const auto low = static_cast<std::int64_t>(value);
  return {low, i64, low == value ? std::nullopt : std::optional(value)};
}

Sequence::Sequence(std::vector<Value> items, Kind kind) : kind_(kind) {
  for (const Value& item : items) {
    const auto* inner = item.get<Sequence>();
    weight_ += 1 + (inner ? inner->weight_ : 0);
    if (inner) depth_ = std::max(depth_, inner->depth_ + 1);
    if (weight_ > kMaxTupleItems) fail("a tuple or a list is limited to {} items", kMaxTupleItems);
  }
  if (depth_ > kMaxNesting) fail("tuples are nested too deeply; the limit is {} levels", kMaxNesting);
  items_ = std::make_shared<const std::vector<Value>>(std::move(items));
}

const std::vector<Value>* Value::items() const {
  const auto* sequence = get<Sequence>();
  return sequence && sequence->kind() != Sequence::Kind::slice ? &sequence->items() : nullptr;
}

std::span<const Value> Value::one_or_many() const {
  if (const auto* many = items()) return *many;
  return {this, 1};
}

void Value::expect_numeric() const {
  if (is_numeric()) return;
  const bool could_be_input = is<Function>() || is<DType>() || is<Module>();
  fail("expected a tensor or a number, but got {}{}", describe(),
       could_be_input ? "; if that is meant to be an input, its argument is missing" : "");
}

DType Value::element_type() const {
  expect_numeric();
  return is<Tensor>() ? get<Tensor>()->type : get<Scalar>()->type;
}

DType Value::as_type() const {
  if (const auto* type = get<DType>()) return *type;
  if (const auto* name = get<std::string_view>(); name && parse_dtype(*name)) return *parse_dtype(*name);
  if (const auto* function = get<Function>(); function && !function->closure) {
    if (function->name == "float") return f64;
    if (function->name == "int") return i64;
  }
  fail("expected a type such as f32, but got {}", describe());
}

const Expr& Value::as_integer(std::string_view what) const {
  const auto* scalar = get<Scalar>();
  if (!scalar || scalar->type == f64) fail("{} must be an integer, not {}", what, describe());
  return scalar->as_i64();
}

std::string Value::describe() const {
  if (const auto* tensor = get<Tensor>()) return fmt::format("a tensor of {}", dtype_name(tensor->type));
  if (const auto* scalar = get<Scalar>()) {
    return scalar->type == f64 ? "a float" : scalar->type == i64 ? "an integer" : "a bool";
  }
  if (const auto* sequence = get<Sequence>()) {
    if (!items()) return "a slice";
    return fmt::format("a {} of {}", sequence->kind() == Sequence::Kind::list ? "list" : "tuple", items()->size());
  }
  if (const auto* text = get<std::string_view>()) return "the string " + quoted(*text);
  if (const auto* type = get<DType>()) return fmt::format("the type {}", dtype_name(*type));
  if (const auto* function = get<Function>()) return "the function " + quoted(function->name);
  if (is<Module>()) return "a module";
  return is<None>() ? "None" : "'...'";
}

Value shape_tuple(const Shape& shape) {
  std::vector<Value> extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.emplace_back(Scalar{extent});
  return Sequence(std::move(extents));
}

}  // namespace frit::frontend
