#include "compiler/split.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/product.h"
#include "compiler/shapes.h"
#include "compiler/small_scatter.h"
#include "compiler/subtotals.h"

namespace frit {
namespace {

// A pass over chunks must drop at least half of the candidates.
constexpr int kMaxChunkedK = kMaxTopKLength / 2;
// Up to here one block finds a row's greatest element sooner than two kernels do.
constexpr int kMaxSearchedRow = 65536;

Expr lowest(DType type) { return is_float(type) ? Expr::real(-HUGE_VAL) : Expr(integer_min(type)); }

// Builds one rewritten graph, and collects the temporaries that it gains.
class Splitter {
 public:
  explicit Splitter(SpillReasons& reasons) : reasons_(reasons) {}

  Graph run(const Graph& source, const std::function<const Node*(Node)>& rule) {
    Graph result = rewrite(source, [&](Graph& graph, Node node) {
      graph_ = &graph;
      name_ = source.name(&node);
      return rule(std::move(node));
    });
    result.results.insert(result.results.begin(), temporaries_.begin(), temporaries_.end());
    return result;
  }

  Graph& graph() { return *graph_; }

  const Node* spill(const Node* value, const std::string& reason) {
    const int parameter = static_cast<int>(graph_->parameters.size());
    graph_->set_name(value, name_);
    graph_->parameters.push_back(
        {name_.empty() ? "temporary" : name_, PlanParameter::Role::updated, value->type, value->shape});
    temporaries_.push_back({parameter, value});
    reasons_[parameter] = reason;
    return graph_->input(parameter);
  }

  // The same reduction, over one axis.
  Node with_one_axis(Node reduce) {
    if (reduce.axes.size() == 1) return reduce;
    const Node* source = reduce.operands[0];
    std::vector<int> order;
    Shape merged;
    for (int axis = 0; axis < source->rank(); ++axis) {
      if (axis == reduce.axes.back()) {
        order.insert(order.end(), reduce.axes.begin(), reduce.axes.end());
        merged.push_back(product(extents_on(source->shape, reduce.axes)));
      } else if (!std::binary_search(reduce.axes.begin(), reduce.axes.end(), axis)) {
        order.push_back(axis);
        merged.push_back(source->shape[axis]);
      }
    }
    reduce.operands = {graph_->reshape(graph_->transpose(source, order), merged)};
    reduce.axes = {reduce.axes.back() + 1 - static_cast<int>(reduce.axes.size())};
    return reduce;
  }

  // The chunks of the depth become a batch.
  const Node* multiply_in_two_steps(const Node& product, int length) {
    const int axis = product.rank() - 2;
    std::vector<int> order(product.rank() + 1);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order[axis + 1]);
    const Node* left = graph_->transpose(in_chunks(product.operands[0], axis + 1, length, 0), order);
    const Node* right = in_chunks(product.operands[1], axis, length, 0);
    const Node* partial = spill(graph_->matmul(left, right, product.type),
                                "a deep product with few results is shared among blocks, and finished later");
    return graph_->reduce(Op::add, partial, {axis});
  }

  const Node* reduce_in_two_steps(const Node& original, int length) {
    if (is_product(&original)) return multiply_in_two_steps(original, length);
    const Node reduce = with_one_axis(original);
    const int axis = reduce.axes[0];
    const Node* chunks = in_chunks(reduce.operands[0], axis, length, identity_of(reduce.combine, reduce.type));
    const Node* partial = spill(graph_->reduce(reduce.combine, chunks, {axis + 1}),
                                "a long reduction with few results is shared among blocks, and finished later");
    return graph_->reduce(reduce.combine, partial, {axis});
  }

  // Candidates stay in the order of their indices among equals, and padding comes last, so ties come out right.
  const Node* top_k_by_chunks(const Node* source, int axis, std::int64_t k, ShapeEnv& shape_env) {
    const int length = k <= kMaxTopKLength / 8 ? kMaxTopKLength / 2 : kMaxTopKLength;
    const Node* chunks = in_chunks(source, axis, length, lowest(source->type));
    const Node* local = graph_->top_k(chunks, axis + 1, k);
    const Node* first = graph_->map(
        Op::multiply, {graph_->coordinate(local->shape, axis, i32), graph_->full(local->shape, length, i32)});
    Shape flat = source->shape;
    flat[axis] = local->shape[axis] * k;
    // ShapeEnv cannot work this out from the row's length, and would list a variant for a row with no chunks.
    shape_env.expect(less(1, local->shape[axis]));
    const std::string reason = "a row is too long for one block, so each chunk first gives its own top k";
    const Node* values = graph_->reshape(spill(graph_->take_along(chunks, local, axis + 1), reason), flat);
    const Node* indices = graph_->reshape(spill(graph_->map(Op::add, {first, local}), reason), flat);
    return graph_->take_along(indices, graph_->top_k(values, axis, k), axis);
  }

  // The lowest index at which the maximum is, as two reductions, which take a row of any length.
  const Node* top_one_by_search(const Node* source, int axis, const Shape& result) {
    Graph& g = *graph_;
    std::vector<Subscript> kept;
    for (int i = 0; i < source->rank(); ++i) {
      if (i != axis) kept.push_back(Subscript::along(i));
    }
    const Node* greatest = g.view(g.reduce(Op::maximum, source, {axis}), source->shape, kept);
    const Node* is_best =
        g.map(Op::bit_or, {g.map(Op::equal, {source, greatest}), g.map(Op::not_equal, {source, source})});
    const Node* places =
        g.map(Op::where, {is_best, g.coordinate(source->shape, axis, i32), g.full(source->shape, INT32_MAX, i32)});
    return g.reshape(g.reduce(Op::minimum, places, {axis}), result);
  }

  // Counts the elements that come before each one, and stores its index there. Quadratic, but it has no size limit.
  const Node* top_k_by_rank(const Node* source, int axis, const Shape& result) {
    Graph& g = *graph_;
    Shape pairs = source->shape;
    pairs.push_back(pairs[axis]);
    const int other_axis = source->rank();
    std::vector<Subscript> subscripts(source->rank());
    for (int i = 0; i < source->rank(); ++i) subscripts[i].axis = i;
    const Node* self = g.view(source, pairs, subscripts);
    subscripts[axis].axis = other_axis;
    const Node* other = g.view(source, pairs, subscripts);
    const auto at_least = [&](const Node* a, const Node* b) {
      return g.map(Op::bit_or, {g.map(Op::less_equal, {b, a}), g.map(Op::not_equal, {a, a})});
    };
    const Node* earlier = g.map(Op::less, {g.coordinate(pairs, other_axis, i32), g.coordinate(pairs, axis, i32)});
    const Node* before =
        g.map(Op::where, {earlier, at_least(other, self), g.map(Op::bit_not, {at_least(self, other)})});
    const Node* rank = g.reduce(Op::add, g.cast(before, i32), {other_axis});
    subscripts[axis] = Subscript::by_operand(2);
    return g.store(g.full(result, 0, i32), g.coordinate(source->shape, axis, i32), subscripts, {&rank, 1});
  }

 private:
  // `axis` padded with `fill` and cut into two: the chunks, and the `length` elements of each.
  const Node* in_chunks(const Node* source, int axis, int length, const Expr& fill) {
    const Expr count = ceil_div(source->shape[axis], length);
    Shape shape = source->shape;
    shape[axis] = count * length - shape[axis];
    if (shape[axis] != 0) source = graph_->concatenate({source, graph_->full(shape, fill, source->type)}, axis);
    shape[axis] = length;
    shape.insert(shape.begin() + axis, count);
    return graph_->reshape(source, shape);
  }

  SpillReasons& reasons_;
  Graph* graph_ = nullptr;
  std::string name_;
  std::vector<Result> temporaries_;
};

bool has_zero(const Shape& shape) { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

bool is_full(const Node& node) { return node.op == Op::view && node.operands[0]->op == Op::scalar; }

bool has_several_unknowns(const Node& reduce) {
  const Shape extents = extents_on(reduce.operands[0]->shape, reduce.axes);
  return std::count_if(extents.begin(), extents.end(), [](const Expr& extent) { return !extent.as_int(); }) > 1;
}

bool is_long_top_k(const Node& node, ShapeEnv& shape_env) {
  if (node.op != Op::top_k && node.op != Op::top_values) return false;
  const Expr length = node.operands[0]->shape[node.axes[0]];
  const Expr fits = less_equal(length, kMaxTopKLength);
  // Indices are i32, so after a few passes over chunks there is no longer case left to list.
  const Expr at_most = substitute(length, [](const Expr&) { return Expr(INT32_MAX); });
  const bool always = length.fn() != Fn::constant && less_equal(at_most, kMaxTopKLength) == 1 && at_most.offset() > 0;
  return !(always ? shape_env.expect(fits) : shape_env.choose(fits));
}

bool is_legal(const Graph& graph, const Node& node, const CompilerOptions& options, ShapeEnv& shape_env) {
  if (has_zero(node.shape)) return is_full(node) || node.op == Op::input;
  if (node.op == Op::reduce) return !has_zero(node.operands[0]->shape) && !has_several_unknowns(node);
  if (is_product(&node)) return !is_better_as_sum(node, options, shape_env);
  return !is_long_top_k(node, shape_env) && !is_small_scatter(graph, node, shape_env);
}

}  // namespace

Graph apply_edits(const Graph& graph, const Edits& edits, SpillReasons& reasons) {
  Splitter splitter(reasons);
  std::vector<const Node*> original(graph.size());
  for (const Node* node : graph.live_nodes()) original[node->id] = node;
  // A row's sum takes the row's maximum from registers, though both are spilled: they stay in one kernel. So each node
  // also has a form in which no anchor of a row is spilled.
  std::vector<const Node*> fused(graph.size());
  return splitter.run(graph, [&](const Node& node) {
    Node local = node;
    for (std::size_t i = 0; i < local.operands.size(); ++i)
      local.operands[i] = fused[original[node.id]->operands[i]->id];
    const bool is_spilled = edits.spills.contains(node.id);
    if (edits.subtotalled.contains(node.id)) {
      const Node* subtotals =
          splitter.spill(add_subtotals(splitter.graph(), node), "each block has added up only its own rows");
      return fused[node.id] = splitter.graph().reduce(node.combine, subtotals, {0});
    }
    if (edits.splits.contains(node.id))
      return fused[node.id] = splitter.reduce_in_two_steps(node, edits.splits.at(node.id));
    if (is_spilled && (!is_anchor(&node) || is_product(&node) || nominal_count(node.shape) == 1)) {
      return fused[node.id] = splitter.spill(splitter.graph().add(node), edits.spills.at(node.id));
    }
    fused[node.id] = splitter.graph().add(local);
    return is_spilled ? splitter.spill(fused[node.id], edits.spills.at(node.id)) : splitter.graph().add(node);
  });
}

std::optional<Graph> legalise(const Graph& graph, const CompilerOptions& options, ShapeEnv& shape_env,
                              SpillReasons& reasons) {
  const std::vector<const Node*> nodes = graph.live_nodes();
  if (std::all_of(nodes.begin(), nodes.end(),
                  [&](const Node* node) { return is_legal(graph, *node, options, shape_env); }))
    return {};
  Splitter splitter(reasons);
  return splitter.run(graph, [&](Node node) {
    Graph& g = splitter.graph();
    if (is_legal(g, node, options, shape_env)) return g.add(std::move(node));
    if (has_zero(node.shape)) return g.full(node.shape, 0, node.type);
    if (node.op == Op::store) return scatter_by_selection(g, node, shape_env);
    if (is_product(&node)) return as_sum_of_terms(g, node);
    const Node* source = node.operands[0];
    if (node.op == Op::reduce) {
      return has_zero(source->shape) ? g.full(node.shape, identity_of(node.combine, node.type), node.type)
                                     : g.add(splitter.with_one_axis(node));
    }
    const int axis = node.axes[0];
    const std::int64_t k = node.shape[axis].offset();
    const bool searches = k == 1 && shape_env.prefer(less_equal(source->shape[axis], kMaxSearchedRow));
    const Node* indices = searches            ? splitter.top_one_by_search(source, axis, node.shape)
                          : k <= kMaxChunkedK ? splitter.top_k_by_chunks(source, axis, k, shape_env)
                                              : splitter.top_k_by_rank(source, axis, node.shape);
    return node.op == Op::top_k ? indices : g.take_along(source, indices, axis);
  });
}

Expr identity_of(Op combine, DType type) {
  if (combine == Op::maximum) return lowest(type);
  if (combine == Op::minimum) return is_float(type) ? Expr::real(HUGE_VAL) : Expr(integer_max(type));
  return combine == Op::multiply || combine == Op::bit_and ? 1 : 0;
}

}  // namespace frit
