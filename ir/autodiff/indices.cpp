#include "ir/autodiff/indices.h"

#include <algorithm>

namespace frit::autodiff {
namespace {

bool fits_i32(const Expr& extent, ShapeEnv& shape_env) {
  const Expr condition = less_equal(extent, INT32_MAX);
  if (const std::optional<bool> known = shape_env.known(condition)) return *known;
  return shape_env.require_outcome(condition, "an indexed axis must be on the side of 2**31 that it was compiled for")
      .value_or(false);
}

// The axis along which the index counts 0, 1, 2...; -1 if it does anything else.
int counted_axis(const Node* index) {
  std::vector<const Node*> views;
  for (; index->op == Op::view && index->operands.size() == 1; index = index->operands[0]) views.push_back(index);
  int axis = index->op == Op::iota ? 0 : -1;
  for (auto view = views.rbegin(); view != views.rend() && axis >= 0; ++view) {
    const Subscript& subscript = (*view)->subscripts[axis];
    axis = subscript.start == 0 && subscript.step == 1 ? subscript.axis : -1;
  }
  return axis;
}

}  // namespace

Formula resolved_index(Formula index, const Expr& extent, ShapeEnv& shape_env) {
  if (index->op == Op::top_k) return index;
  const Formula wide = index.to(i64);  // a u64 that seems negative is out of range
  const Formula size = index.with(index.graph().full(index->shape, extent, i64));
  const Formula at = is_signed_integer(index->type) ? where(wide < 0.0, wide + size, wide) : wide;
  return where((at.filled(0) <= at) & (at < size), at, at.filled(-1)).to(fits_i32(extent, shape_env) ? i32 : i64);
}

std::vector<Subscript> without_counting_indices(const Node& view, const ShapeEnv& shape_env) {
  std::vector<Subscript> subscripts = view.subscripts;
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    const int counted = subscripts[axis].index < 0 ? -1 : counted_axis(view.operands[subscripts[axis].index]);
    const auto follows = [&](const Subscript& other) { return other.axis == counted; };
    if (counted < 0 || std::any_of(subscripts.begin(), subscripts.end(), follows)) continue;
    if (shape_env.simplify(view.shape[counted]) == shape_env.simplify(view.operands[0]->shape[axis])) {
      subscripts[axis] = Subscript::along(counted);
    }
  }
  return subscripts;
}

}  // namespace frit::autodiff
