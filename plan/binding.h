#pragma once

#include <cstdint>
#include <span>

#include "symbolic/expr.h"

namespace frit {

// One argument of a launch. It owns nothing.
struct Binding {
  DType type = f32;  // of a scalar: boolean, i64 or f64
  bool is_tensor = false;
  bool is_writable = false;
  Number scalar;
  void* data = nullptr;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;  // in elements; one for each axis

  // The stride of an axis of size 1 means nothing, and frameworks leave anything there. This gives it the value that
  // it has in a contiguous tensor, so that guards see through it.
  std::int64_t stride(int axis) const {
    if (shape[axis] != 1) return strides[axis];
    std::uint64_t dense = 1;
    for (std::int64_t size : shape.subspan(axis + 1)) dense *= size;
    return static_cast<std::int64_t>(dense);
  }
};

// The value of a size, stride, address or scalar leaf. Bindings are in the order of the parameters.
inline Number leaf_value(Fn leaf, const Binding& binding, int axis) {
  switch (leaf) {
    case Fn::size: return Number::of_integer(binding.shape[axis]);
    case Fn::stride: return Number::of_integer(binding.stride(axis));
    case Fn::address: return Number::of_integer(reinterpret_cast<std::intptr_t>(binding.data));
    default: return binding.scalar;
  }
}

// For use off the launch path: it walks the expression. There is no device, so it has one multiprocessor.
inline Number evaluate(const Expr& expr, std::span<const Binding> bindings) {
  return *substitute(expr, [&](const Expr& leaf) -> Expr {
            if (leaf.fn() == Fn::workspace) return 0;
            if (leaf.fn() == Fn::multiprocessors || leaf.fn() == Fn::cluster_limit) return 1;
            return Expr(leaf_value(leaf.fn(), bindings[leaf.parameter()], leaf.axis()));
          }).constant();
}

}  // namespace frit
