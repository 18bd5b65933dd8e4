#include "frontend/shapes.h"

#include <algorithm>

#include "frontend/pointwise.h"
#include "frontend/promotion.h"
#include "support/error.h"

namespace frit::frontend {
namespace {

bool contains(const std::vector<int>& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

void require_not_negative(Context& context, const Expr& extent) {
  constexpr std::string_view kMessage = "a size must not be negative";
  if (!context.require(less_equal(0, extent), kMessage)) fail("{}, and this one is {}", kMessage, context.show(extent));
}

bool require_equal(Context& context, const Expr& a, const Expr& b, std::string_view purpose) {
  if (context.same(a, b)) return true;
  return context.require(equal(a, b), fmt::format("{} must equal {} {}", context.spell(a), context.spell(b), purpose));
}

bool require_multiple(Context& context, const Expr& a, const Expr& b) {
  const Expr condition = equal(mod(a, b), 0);
  if (context.is_known(condition)) return true;
  return context.require(condition,
                         fmt::format("{} must be a multiple of {} to reshape", context.spell(a), context.spell(b)));
}

// Whether `from` is to be repeated along `to`. Two sizes that merely happen to be 1 are taken to be equal instead, so
// that a plan made for one token serves for many.
bool stretches(Context& context, const Expr& from, const Expr& to) {
  if (context.same(from, to)) return false;
  if (context.same(from, 1)) return true;
  return context.looks_like_one(from) && !context.looks_like_one(to) && require_equal(context, from, 1, "to broadcast");
}

Shape simplified(const Context& context, Shape shape) {
  for (Expr& extent : shape) extent = context.shape_env.simplify(extent);
  return shape;
}

// Drops the extents that both have, so that what is required of the rest does not involve them.
void cancel_common(const Context& context, Shape& a, Shape& b) {
  a = simplified(context, std::move(a));
  b = simplified(context, std::move(b));
  std::erase_if(a, [&](const Expr& extent) {
    const auto twin = std::find(b.begin(), b.end(), extent);
    if (twin == b.end() || extent == 0) return false;
    b.erase(twin);
    return true;
  });
}

// Where a size n becomes n // c, requires n % c == 0: from that form the compiler learns the divisor.
void require_whole_splits(Context& context, const Shape& before, const Shape& after) {
  for (const Expr& part : after) {
    if (part.constant()) continue;
    Shape divisors = after;
    if (part.fn() == Fn::floor_divide) divisors.push_back(part.operands()[1]);
    for (const Expr& divisor : divisors) {
      if (divisor.as_int().value_or(0) < 2) continue;
      for (const Expr& whole : before) {
        // If this fails, the element counts decide.
        if (context.same(floor_div(whole, divisor), part)) require_multiple(context, whole, divisor);
      }
    }
  }
}

// The size that -1 stands for, if there is one.
std::optional<Expr> missing_extent(Context& context, Shape before, Shape given) {
  cancel_common(context, before, given);
  const Expr divisor = product(given);
  if (divisor == 0) return std::nullopt;
  if (std::optional<Expr> quotient = exact_div(product(before), divisor)) return quotient;
  if (!context.require(less(0, divisor), "the sizes beside -1 in a reshape must not be 0")) return std::nullopt;
  // Where the rows divide evenly, nothing need be asked of the number of rows.
  if (!before.empty()) {
    const std::optional<Number> remainder = context.shape_env.example(mod(before.back(), divisor));
    if (remainder && !remainder->is_true() && require_multiple(context, before.back(), divisor)) {
      before.back() = floor_div(before.back(), divisor);
      return product(before);
    }
  }
  if (!require_multiple(context, product(before), divisor)) return std::nullopt;
  return floor_div(product(before), divisor);
}

bool require_equal_counts(Context& context, const Shape& before, const Shape& after) {
  if (context.same(product(before), product(after))) return true;
  Shape old_part = before;
  Shape new_part = after;
  cancel_common(context, old_part, new_part);
  require_whole_splits(context, old_part, new_part);
  cancel_common(context, old_part, new_part);
  return require_equal(context, product(old_part), product(new_part), "to reshape") ||
         require_equal(context, product(before), product(after), "to reshape");
}

}  // namespace

Shape to_shape(Context& context, const Value& value) {
  Shape shape;
  for (const Value& item : value.one_or_many()) {
    shape.push_back(context.as_extent(item.as_integer("a size"), "a size"));
    require_not_negative(context, shape.back());
  }
  context.check_shape(shape);
  return shape;
}

Shape broadcast_shapes(Context& context, const Shape& a, const Shape& b) {
  if (a == b || b.empty()) return a;
  if (a.empty()) return b;
  Shape shape = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Expr& left = a[a.size() - back];
    const Expr& right = b[b.size() - back];
    Expr& extent = shape[shape.size() - back];
    if (stretches(context, left, right)) {
      extent = right;
    } else if (stretches(context, right, left) || require_equal(context, left, right, "to broadcast")) {
      extent = left;
    } else {
      fail("cannot broadcast shapes {} and {}: sizes {} and {} differ", context.show(a), context.show(b),
           context.show(left), context.show(right));
    }
  }
  context.check_shape(shape);
  return shape;
}

const Node* broadcast_to(Context& context, const Node* node, const Shape& shape) {
  const auto refuse = [&] { fail("cannot broadcast shape {} to {}", context.show(node->shape), context.show(shape)); };
  const int added = static_cast<int>(shape.size()) - node->rank();
  if (added < 0) refuse();
  bool changes = added > 0;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < node->rank(); ++axis) {
    const bool repeats = stretches(context, node->shape[axis], shape[added + axis]);
    if (!repeats && !require_equal(context, node->shape[axis], shape[added + axis], "to broadcast")) refuse();
    subscripts.push_back(repeats ? Subscript::at(0) : Subscript::along(added + axis));
    changes = changes || repeats;
  }
  return changes ? context.graph.view(node, shape, std::move(subscripts)) : node;
}

void broadcast_together(Context& context, std::span<const Node*> nodes) {
  Shape shape;
  for (const Node* node : nodes) shape = broadcast_shapes(context, shape, node->shape);
  for (const Node*& node : nodes) node = broadcast_to(context, node, shape);
}

Tensor reshape(Context& context, const Tensor& x, const Value& sizes) {
  Shape wanted;
  Shape given;
  for (const Value& item : sizes.one_or_many()) {
    // Scalars are compiled in, since a kernel would otherwise divide by them at each element.
    wanted.push_back(context.without_scalars(item.as_integer("a size"), "a size"));
    if (wanted.back() == -1) continue;
    require_not_negative(context, wanted.back());
    given.push_back(wanted.back());
  }
  if (wanted.size() > given.size() + 1) fail("only one size in a reshape can be -1");
  context.check_shape(wanted);
  const auto refuse = [&] { fail("cannot reshape {} to {}", context.show(x.shape()), context.show(wanted)); };
  if (const auto hole = std::find(wanted.begin(), wanted.end(), Expr(-1)); hole != wanted.end()) {
    const std::optional<Expr> extent = missing_extent(context, x.shape(), given);
    if (!extent) refuse();
    *hole = *extent;
  } else if (!require_equal_counts(context, x.shape(), wanted)) {
    refuse();
  }
  wanted = simplified(context, std::move(wanted));
  if (wanted == simplified(context, x.shape())) return x;
  return {context.graph.reshape(x.node, std::move(wanted)), x.type};
}

Tensor expand_dims(Context& context, const Tensor& x, const std::vector<int>& axes) {
  Shape shape;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < x.rank() + std::ssize(axes); ++axis) {
    const bool is_new = contains(axes, axis);
    shape.push_back(is_new ? Expr(1) : x.shape()[subscripts.size()]);
    if (!is_new) subscripts.push_back(Subscript::along(axis));
  }
  context.check_shape(shape);
  return {context.graph.view(x.node, std::move(shape), std::move(subscripts)), x.type};
}

Tensor squeeze(Context& context, const Tensor& x, const std::vector<int>& axes) {
  Shape shape;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis)) {
      subscripts.push_back(Subscript::along(static_cast<int>(shape.size())));
      shape.push_back(x.shape()[axis]);
    } else if (require_equal(context, x.shape()[axis], 1, "to be squeezed")) {
      subscripts.push_back(Subscript::at(0));
    } else {
      fail("cannot squeeze axis {} of shape {}: its size is not 1", axis, context.show(x.shape()));
    }
  }
  return {context.graph.view(x.node, std::move(shape), std::move(subscripts)), x.type};
}

Tensor concatenate(Context& context, std::span<const Value> parts, int axis) {
  context.spend(parts.size());
  const DType type = common_type(parts);
  std::vector<const Node*> nodes = to_common_nodes(context, parts, type);
  const Shape& first = nodes[0]->shape;
  Shape joined_shape = first;
  joined_shape[axis] = 0;
  for (const Node* part : nodes) {
    bool agrees = part->shape.size() == first.size();
    for (int other = 0; agrees && other < part->rank(); ++other) {
      agrees = other == axis || require_equal(context, first[other], part->shape[other], "to concatenate");
    }
    if (!agrees)
      fail("cannot join shapes {} and {} along axis {}", context.show(first), context.show(part->shape), axis);
    joined_shape[axis] = joined_shape[axis] + part->shape[axis];
    context.check_shape(joined_shape);
  }
  return {context.graph.concatenate(std::move(nodes), axis), type};
}

}  // namespace frit::frontend
