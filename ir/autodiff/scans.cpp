// The derivative of y[t] = f(y[t - 1], x[t]) is a linear recurrence that runs the other way, and so is a scan too.

#include "ir/autodiff/rules.h"
#include "ir/combiner.h"

namespace frit::autodiff {
namespace {

// The function of the combiner's arguments whose results are the slopes of its `outputs` by its `inputs`, row by row.
Graph jacobian(const Graph& combiner, std::span<const int> outputs, std::span<const int> inputs, DType type) {
  Graph graph;
  graph.parameters = combiner.parameters;
  Nodes arguments, targets;
  for (int p = 0; p < std::ssize(graph.parameters); ++p) arguments.push_back(graph.input(p));
  for (int input : inputs) targets.push_back(arguments[input]);
  const Nodes results = inline_function(graph, combiner, arguments);
  ShapeEnv no_sizes;
  for (int output : outputs) {
    const Seed seed{results[output], graph.scalar(Expr::real(1), type)};
    for (const Node* slope : differentiate(graph, no_sizes, {}, {&seed, 1}, targets).values)
      graph.results.push_back({static_cast<int>(graph.results.size()), graph.cast(slope, type)});
  }
  return graph;
}

// Combines steps of v -> transpose(M) v + c. The components are M row by row, then c, and then, if `is_masked`, whether
// any gradient has come so far. Until one has, M may be NaN and must not count.
std::shared_ptr<const Graph> linear_steps(int size, DType type, bool is_masked) {
  std::vector<DType> types(static_cast<std::size_t>(size) * (size + 1), type);
  if (is_masked) types.push_back(boolean);
  return make_combiner(types, [&](Graph& graph, const Nodes& earlier, const Nodes& later) {
    Nodes results;
    // With c as one more row of M, both follow one rule.
    for (int row = 0; row <= size; ++row) {
      for (int column = 0; column < size; ++column) {
        const auto term = [&](int i) {
          return Formula(graph, earlier[row * size + i]) * Formula(graph, later[i * size + column]);
        };
        Formula total = term(0);
        for (int i = 1; i < size; ++i) total = total + term(i);
        if (row == size && is_masked) total = where_else_zero(total.with(earlier.back()), total);
        results.push_back((row == size ? total + total.with(later[row * size + column]) : total).node());
      }
    }
    if (is_masked) results.push_back(graph.map(Op::bit_or, {earlier.back(), later.back()}));
    return results;
  });
}

Formula running(Op op, Formula value, const Node& scan) {
  return value.with(
      add_scan(value.graph(), plain_combiner(op, value->type), {value.node()}, scan.axes[0], !scan.reverse)[0]);
}

}  // namespace

Cotangent through_scan(Formula node, int operand, const Cotangent& g) {
  const Node& scan = *node.node();
  if (!is_float(scan.operands[operand]->type)) return g.with_value(g.value.filled(0));
  if (is_plain_sum(*scan.combiner))
    return {running(Op::add, g.settled(), scan), g.mask ? running(Op::bit_or, g.mask, scan) : g.mask, true};

  Graph& graph = node.graph();
  const int axis = scan.axes[0];
  const DType type = g.value->type;
  std::vector<int> floats;
  for (int i = 0; i < std::ssize(scan.operands); ++i) {
    if (is_float(scan.operands[i]->type)) floats.push_back(i);
  }
  const int size = static_cast<int>(floats.size());
  const Formula position = node.with(graph.coordinate(scan.shape, axis, i64));
  const double forward = scan.reverse ? -1 : 1;
  const auto append_shifted = [&](Nodes& to, const Nodes& values, double steps) {
    for (const Node* value : values)
      to.push_back(steps == 0 ? value : graph.take_along(value, (position + steps * forward).node(), axis));
  };

  // The gradient with respect to each y[t], which takes from that of y[t + 1].
  const Nodes results = scan_components(graph, scan);
  Nodes arguments = results;
  append_shifted(arguments, scan.operands, 1);
  Nodes steps = inline_function(graph, jacobian(*scan.combiner, floats, floats, type), arguments);
  for (int i : floats) steps.push_back((i == scan.component ? g.settled() : g.value.filled(0)).node());
  if (g.mask) steps.push_back(g.mask.node());
  const Nodes totals = add_scan(graph, linear_steps(size, type, static_cast<bool>(g.mask)), steps, axis, !scan.reverse);

  arguments.clear();
  append_shifted(arguments, results, -1);
  append_shifted(arguments, scan.operands, 0);
  const int later = static_cast<int>(scan.operands.size()) + operand;
  const Nodes slopes = inline_function(graph, jacobian(*scan.combiner, floats, {&later, 1}, type), arguments);
  Formula through_step, at_start = g.value.filled(0);
  for (int i = 0; i < size; ++i) {
    const Formula total = node.with(totals[size * size + i]);
    const Formula term = total * node.with(slopes[i]);
    through_step = through_step ? through_step + term : term;
    if (floats[i] == operand) at_start = total;
  }
  const Formula start = node.with(graph.full(scan.shape, scan.reverse ? scan.shape[axis] - 1 : 0, i64));
  return {where(equals(position, start), at_start, through_step), g.mask ? node.with(totals.back()) : g.mask};
}

}  // namespace frit::autodiff
