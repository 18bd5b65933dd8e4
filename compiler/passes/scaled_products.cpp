#include "compiler/passes/scaled_products.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "compiler/passes/constancy.h"
#include "compiler/passes/simplify_parts.h"
#include "compiler/shapes.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using Factors = std::vector<const Node*>;

constexpr int kLongestStretch = 128;
constexpr int kShortestStretch = 16;  // the depth of one matrix instruction
constexpr int kMaxNesting = 3;        // of multiplications

bool is_product(const Node* value) { return under_views(value)->op == Op::multiply && value->type == f32; }

// Each has the value's shape, and the narrowest type that it is seen to come in.
void list_factors(Graph& graph, const Node* value, Factors& factors, int nesting = 0) {
  const Node* source = under_views(value);
  const auto viewed_alike = [&](const Node* part) {
    std::vector<const Node*> views;
    for (const Node* view = value; view != source; view = view->operands[0]) views.push_back(view);
    for (auto view = views.rbegin(); view != views.rend(); ++view)
      part =
          (*view)->op == Op::view ? simplifier::view_again(graph, **view, part) : graph.reshape(part, (*view)->shape);
    return part;
  };
  if (is_product(value) && nesting < kMaxNesting) {
    for (const Node* part : source->operands) list_factors(graph, viewed_alike(part), factors, nesting + 1);
  } else {
    factors.push_back(simplifier::is_exact_cast(*source) ? viewed_alike(source->operands[0]) : value);
  }
}

// The value at 0 on `axis`, which it loses.
const Node* first_along(Graph& graph, const Node* value, int axis) {
  Shape shape = value->shape;
  shape.erase(shape.begin() + axis);
  std::vector<Subscript> subscripts = whole_axes(value->rank() - 1);
  subscripts.insert(subscripts.begin() + axis, Subscript::at(0));
  return graph.view(value, shape, subscripts);
}

const Node* multiplied(Graph& graph, const Factors& factors, const Shape& shape) {
  const Node* total = graph.full(shape, Expr::real(1), f32);
  for (const Node* factor : factors) total = graph.map(Op::multiply, {total, graph.cast(factor, f32)});
  return total;
}

// The value with the axis `from` taken out, and put back in so that it is the axis `to`.
const Node* with_axis_moved(Graph& graph, const Node* value, int from, int to) {
  std::vector<int> order(value->rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return graph.transpose(value, order);
}

// Each of these two gives null where it does not apply.

const Node* merge_batch_into_depth(Graph& graph, const Node& sum, bool fast) {
  const int batch = sum.axes[0], rank = sum.operands[0]->rank();
  Factors factors;
  list_factors(graph, sum.operands[0], factors);
  const auto found = std::ranges::find_if(factors, is_matmul);
  if (found == factors.end() || (*found)->operands.size() != 2 || (*found)->type != f32 || batch >= rank - 2)
    return nullptr;
  const Node* parts = *found;
  factors.erase(found);
  const std::int64_t stretch = depth_of(parts).as_int().value_or(0);
  if (stretch == 0 || stretch % kShortestStretch != 0 || stretch > INT32_MAX) return nullptr;
  std::array<Factors, 2> by_side;
  for (const Node* factor : factors) {
    const int side = is_constant_over(factor, rank - 1, parts->shape[rank - 1]) ? 0 : 1;
    if (side == 1 && !is_constant_over(factor, rank - 2, parts->shape[rank - 2])) return nullptr;
    by_side[side].push_back(factor);
  }
  // Multiplying two factors together first could overflow.
  if (!fast && (by_side[0].size() > 1 || by_side[1].size() > 1)) return nullptr;
  Node merged{.op = Op::matmul, .type = f32, .shape = sum.shape, .operands = Factors(4), .value = stretch};
  for (int side = 0; side < 2; ++side) {
    const int k = rank - 2 - side;  // of the merged operand
    const Node* stretches = with_axis_moved(graph, parts->operands[side], batch, k);
    Shape shape = stretches->shape;
    shape.erase(shape.begin() + k + 1);
    shape[k] = shape[k] * stretch;
    merged.operands[side] = graph.reshape(stretches, shape);
    const Node* scales = first_along(graph, multiplied(graph, by_side[side], parts->shape), rank - 1 - side);
    merged.operands[2 + side] = with_axis_moved(graph, scales, batch, k);
  }
  return graph.add(std::move(merged));
}

// An operand as a narrow matrix and its scales.
struct Unscaled {
  const Node* matrix = nullptr;
  Factors of_stretches;
  Factors of_lines;  // constant over all of K
};

// It shortens `stretch` until each scale is constant over it.
std::optional<Unscaled> unscaled(Graph& graph, const Node& matmul, int side, int& stretch) {
  const int k = k_axis(&matmul, side);
  Factors factors;
  list_factors(graph, matmul.operands[side], factors);
  // Those of a ragged product's groups have no place in its result.
  const bool may_scale_result = side == 0 || ragged_axis(&matmul) == Ragged::no;
  Unscaled result;
  for (const Node* factor : factors) {
    const auto is_constant = [&](int length) {
      return exact_div(depth_of(&matmul), length) && is_constant_over(factor, k, length);
    };
    int own = stretch;
    while (own >= kShortestStretch && !is_constant(own)) own /= 2;
    if (may_scale_result && is_constant_over(factor, k, depth_of(&matmul))) {
      result.of_lines.push_back(factor);
    } else if (own >= kShortestStretch) {
      result.of_stretches.push_back(factor);
      stretch = own;
    } else if (std::exchange(result.matrix, factor) != nullptr) {
      return std::nullopt;
    }
  }
  return result.matrix != nullptr && dtype_bits(result.matrix->type) <= 16 ? std::optional(result) : std::nullopt;
}

const Node* move_operand_scales(Graph& graph, Node matmul) {
  int stretch = kLongestStretch;
  std::array<Unscaled, 2> sides;
  for (int side = 0; side < 2; ++side) {
    const std::optional<Unscaled> own = unscaled(graph, matmul, side, stretch);
    if (!own) return nullptr;
    sides[side] = *own;
  }
  Factors scales, of_result;
  for (int side = 0; side < 2; ++side) {
    const int k = k_axis(&matmul, side);
    Shape shape = sides[side].matrix->shape;
    matmul.operands[side] = sides[side].matrix;
    for (const Node* factor : sides[side].of_lines) {
      std::vector<Subscript> subscripts = whole_axes(matmul.rank());
      subscripts[k] = Subscript::at(0);
      of_result.push_back(graph.view(factor, matmul.shape, subscripts));
    }
    if (sides[0].of_stretches.empty() && sides[1].of_stretches.empty()) continue;
    const Node* each_term = multiplied(graph, sides[side].of_stretches, shape);
    shape[k] = floor_div(shape[k], stretch);
    shape.insert(shape.begin() + k + 1, stretch);
    scales.push_back(first_along(graph, graph.reshape(each_term, shape), k + 1));
    matmul.value = stretch;
  }
  matmul.operands.insert(matmul.operands.begin() + 2, scales.begin(), scales.end());
  of_result.insert(of_result.begin(), graph.add(matmul));
  return multiplied(graph, of_result, matmul.shape);
}

}  // namespace

std::optional<WorkGraph> move_scales(const WorkGraph& source, const CompilerOptions& options) {
  const auto is_candidate = [&](const Node* node) {
    if (node->op == Op::reduce)
      return node->combine == Op::add && node->axes.size() == 1 && node->rank() >= 2 && is_product(node->operands[0]);
    return options.fast && is_matmul(node) && node->type == f32 && !is_scaled(node) &&
           ragged_axis(node) != Ragged::depth && std::ranges::any_of(matrices_of(node), is_product);
  };
  const std::vector<const Node*> nodes = source.graph.live_nodes();
  if (std::ranges::none_of(nodes, is_matmul) || std::ranges::none_of(nodes, is_candidate)) return std::nullopt;
  bool changed = false;
  WorkGraph result = Rewriter::run(source, [&](Rewriter& rewriter, Node node) {
    Graph& graph = rewriter.graph();
    const Node* better = !is_candidate(&node) ? nullptr
                         : is_matmul(&node)   ? move_operand_scales(graph, node)
                                              : merge_batch_into_depth(graph, node, options.fast);
    changed |= better != nullptr;
    return better != nullptr ? better : graph.add(std::move(node));
  });
  return changed ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace frit
