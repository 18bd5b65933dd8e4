#include "frontend/advice.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace frit::frontend {
namespace {

constexpr int kMaxDepth = 8;  // keeps each look at a sum short
// A one-hot sum makes about min(places, reads) comparisons for each element that it must move anyway.
constexpr std::int64_t kMostComparisons = 32;

// What the node is a cast, a rearrangement or a broadcast of.
const Node* origin(const Node* node) {
  for (int depth = 0; depth < kMaxDepth && node->type != boolean; ++depth) {
    if (node->op != Op::cast && node->op != Op::view && node->op != Op::reshape) break;
    node = node->operands[0];
  }
  return node;
}

std::optional<double> constant_of(const Node* node) {
  node = origin(node);
  const std::optional<Number> value = node->op == Op::scalar ? node->value.constant() : std::nullopt;
  return value ? std::optional(value->as_real()) : std::nullopt;
}

// The m of 1 - m; null for any other node.
const Node* complemented(const Node* node) {
  node = origin(node);
  return node->op == Op::subtract && constant_of(node->operands[0]) == 1 ? origin(node->operands[1]) : nullptr;
}

bool is_zero_or_one(const Node* node) {
  const Node* source = complemented(node) ? complemented(node) : origin(node);
  const auto is_bit = [](const Node* side) { return constant_of(side) == 0 || constant_of(side) == 1; };
  return source->type == boolean ||
         (source->op == Op::where && is_bit(source->operands[1]) && is_bit(source->operands[2]));
}

// Whether the two are m and 1 - m for an input m, which may well hold only zeros and ones.
bool may_be_masks(const Node* mask, const Node* rest) {
  return origin(mask)->op == Op::input && complemented(rest) == origin(mask);
}

bool is_always_finite(const Node* node, int depth = 0) {
  if (!is_float(node->type) || node->type == e2m1) return true;
  if (const std::optional<double> value = constant_of(node)) return std::isfinite(*value);
  if (depth == kMaxDepth) return false;
  const auto is_finite = [&](const Node* operand) { return is_always_finite(operand, depth + 1); };
  switch (node->op) {
    case Op::cast: return (node->type == f32 || node->type == f64) && is_finite(node->operands[0]);
    case Op::view:
    case Op::reshape:
    case Op::where:
    case Op::negate:
    case Op::abs:
    case Op::maximum:
    case Op::minimum:
    case Op::sin:
    case Op::cos:
    case Op::tanh:
    case Op::sigmoid: return std::all_of(node->operands.begin(), node->operands.end(), is_finite);
    default: return false;
  }
}

}  // namespace

void advise_on_sum(Context& context, const Value& sum) {
  const auto* tensor = sum.get<Tensor>();
  if (!context.gives_advice || !tensor || !is_float(tensor->type)) return;
  const Node* left = origin(tensor->node->operands[0]);
  const Node* right = origin(tensor->node->operands[1]);
  if (left->op != Op::multiply || right->op != Op::multiply) return;
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) {
      const Node *first = left->operands[i], *second = right->operands[j];
      const bool are_masks = is_zero_or_one(first) && is_zero_or_one(second);
      if (!are_masks && !may_be_masks(first, second) && !may_be_masks(second, first)) continue;
      if (is_always_finite(left->operands[1 - i]) && is_always_finite(right->operands[1 - j])) continue;
      return context.warn(context.graph.position,
                          fmt::format("this blends by multiplication, so a NaN or an Inf on the side not chosen makes "
                                      "the result and its gradient NaN; {}use where(mask, a, b)",
                                      are_masks ? "" : "if the weight is a mask, "));
    }
  }
}

void advise_on_gather(Context& context, const autodiff::OneHotSum& sum) {
  const auto is_few = [&](const Expr& count) {
    const std::optional<Number> value = context.shape_env.example(context.shape_env.simplify(count));
    return value && value->integer <= kMostComparisons;
  };
  if (is_few(sum.places) || is_few(sum.reads)) return;
  context.warn(sum.position,
               fmt::format("the gradient of this gather is a one-hot sum, which compares each of {} indices with each "
                           "of {} places; that is costly for an embedding table, where a scatter-add outside frit is "
                           "faster",
                           context.show(sum.reads), context.show(sum.places)));
}

}  // namespace frit::frontend
