#pragma once

#include <functional>
#include <span>

#include "ir/autodiff/formula.h"
#include "ir/shape_env.h"

namespace frit::autodiff {

// The gradient with respect to one node: `value` where `mask` holds, and exactly 0 elsewhere.
//
// The mask marks the elements that the result was made from. It travels beside the value, in place of being multiplied
// in, because an unselected element's derivative may be NaN or infinite at any step further back.
struct Cotangent {
  Formula value;           // f32 or f64
  Formula mask;            // none means every element
  bool is_zeroed = false;  // `value` is already 0 outside the mask

  // The gradient as a plain tensor.
  Formula settled() const { return !mask || is_zeroed ? value : where_else_zero(mask, value); }
  Formula whole_mask() const { return mask ? mask : value.filled(1, boolean); }

  Cotangent with_value(Formula other) const { return {other, mask}; }
  Cotangent only(Formula selected) const;
  Cotangent negated() const { return {-value, mask, is_zeroed}; }
  Cotangent to(DType type) const { return {value.to(type), mask, is_zeroed}; }
  // Moves the elements of the value and of the mask alike.
  Cotangent moved(const std::function<Formula(Formula)>& move) const;
  Cotangent view(const Shape& shape, const std::vector<Subscript>& subscripts) const;
};

// f64 if any of them is, and else f32.
DType widest_type(std::span<const Cotangent> terms);

// The sum of one term or more. An element is selected if any term selects it.
Cotangent sum(std::span<const Cotangent> terms);

// Sums over ascending axes, which the result lacks.
Cotangent sum_over(const Cotangent& cotangent, const std::vector<int>& axes, const ShapeEnv& shape_env);

}  // namespace frit::autodiff
