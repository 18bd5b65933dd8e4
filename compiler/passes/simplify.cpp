#include "compiler/passes/simplify.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/simplify_parts.h"

namespace frit {
namespace {

// The axis along which an index tensor counts 0, 1, 2...; -1 if it does anything else.
int counted_axis(const Node* index) {
  if (index->op == Op::iota) return 0;
  if (index->op != Op::view || index->operands[0]->op != Op::iota) return -1;
  const Subscript& subscript = index->subscripts[0];
  return subscript.start == 0 && subscript.step == 1 ? subscript.axis : -1;
}

// In x[arange(len(x)), t] the first index is only the row's own number, so the work stays within the row.
void drop_counting_indices(Node& node, std::size_t first_index) {
  const Shape& walked = node.op == Op::view ? node.shape : node.operands[1]->shape;
  std::vector<const Node*> operands(node.operands.begin(), node.operands.begin() + static_cast<int>(first_index));
  for (std::size_t axis = 0; axis < node.subscripts.size(); ++axis) {
    Subscript& subscript = node.subscripts[axis];
    if (subscript.index < 0) continue;
    const Node* index = node.operands[subscript.index];
    const int counted = counted_axis(index);
    const auto follows = [&](const Subscript& other) { return other.axis == counted; };
    if (counted >= 0 && walked[counted] == node.operands[0]->shape[axis] &&
        std::none_of(node.subscripts.begin(), node.subscripts.end(), follows)) {
      subscript = Subscript::along(counted);
    } else {
      subscript.index = static_cast<int>(operands.size());
      operands.push_back(index);
    }
  }
  node.operands = std::move(operands);
}

// Marks, by id, each cast that is the only user of an indexed store. Casting the base and the value instead lets the
// store go straight to an output.
std::vector<bool> find_casts_of_scatters(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.live_nodes();
  std::vector<int> uses(graph.size());
  for (const Result& result : graph.results) ++uses[result.value->id];
  for (const Node* node : nodes) {
    for (const Node* operand : node->operands) ++uses[operand->id];
  }
  std::vector<bool> found(graph.size());
  for (const Node* node : nodes)
    found[node->id] = node->op == Op::cast && is_scatter(node->operands[0]) && uses[node->operands[0]->id] == 1;
  return found;
}

const Node* cast_before_store(Graph& graph, const Node& cast, bool fast) {
  Node store = *cast.operands[0];
  store.type = cast.type;
  for (const Node*& part : std::span(store.operands).first(2)) {
    Node own = cast;
    own.shape = part->shape;
    own.operands = {part};
    part = simplifier::add_map(graph, std::move(own), fast);
  }
  return graph.add(std::move(store));
}

}  // namespace

Graph simplify(const Graph& graph, const ShapeEnv& shape_env, const CompilerOptions& options) {
  std::unordered_map<Fingerprint, Expr, Fingerprint::Hash> simplified;
  const auto put_in_sizes = [&](Expr& expr) {
    if (expr.fn() == Fn::constant) return;
    auto [entry, is_new] = simplified.try_emplace(expr.fingerprint(), expr);
    if (is_new) entry->second = shape_env.simplify(expr);
    expr = entry->second;
  };
  simplifier::StoreChains stores;
  const std::vector<bool> is_inner_part = simplifier::find_nested_concatenations(graph);
  const std::vector<bool> casts_scatter = find_casts_of_scatters(graph);
  Graph simple = rewrite(graph, [&](Graph& into, Node node) {
    for (Expr& extent : node.shape) {
      put_in_sizes(extent);
      if (extent.range().high <= 0) extent = 0;  // such as (2 - n) // 3, of a slice that starts past the end
    }
    for (Subscript& subscript : node.subscripts) put_in_sizes(subscript.start);
    put_in_sizes(node.value);
    if (!node.subscripts.empty()) drop_counting_indices(node, node.op == Op::view ? 1 : 2);
    if (casts_scatter[node.id] && is_scatter(node.operands[0])) return cast_before_store(into, node, options.fast);
    if (is_map(node.op)) return simplifier::add_map(into, std::move(node), options.fast);
    switch (node.op) {
      case Op::scalar: return simplifier::add_scalar(into, std::move(node));
      case Op::view:
        node.operands[0] = stores.last_that_matters(node);
        return simplifier::add_view(into, std::move(node));
      case Op::reshape: return simplifier::add_reshape(into, std::move(node));
      case Op::reduce: return simplifier::add_reduce(into, std::move(node));
      case Op::scan: return node.shape[node.axes[0]] == 1 ? node.operands[node.component] : into.add(std::move(node));
      case Op::matmul: return simplifier::add_matmul(into, std::move(node));
      case Op::concatenate:
        return is_inner_part[node.id] ? into.add(std::move(node)) : simplifier::add_concatenate(into, std::move(node));
      case Op::store:
        return into.store(node.operands[0], node.operands[1], node.subscripts, std::span(node.operands).subspan(2));
      default: return into.add(std::move(node));
    }
  });
  for (PlanParameter& parameter : simple.parameters) {
    for (Expr& extent : parameter.shape) put_in_sizes(extent);
  }
  return simplifier::use_top_values(std::move(simple));
}

}  // namespace frit
