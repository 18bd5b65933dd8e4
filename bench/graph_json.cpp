#include "bench/graph_json.h"

#include "support/error.h"

namespace frit {

Json graph_json(const Elaboration& elaboration) {
  const Graph& graph = elaboration.graph;
  const auto integer = [&](const Expr& size) {
    const std::optional<Number> example = elaboration.shape_env.example(size);
    if (!example) fail("every size must be a number");
    return Expr(*example).as_int().value();
  };
  // A tensor's place among the tensors, which is also its place in memory.
  std::vector<int> places;
  int tensors = 0;
  for (const PlanParameter& parameter : graph.parameters) places.push_back(parameter.is_tensor() ? tensors++ : -1);

  Json::Array nodes, results;
  for (const Node* node : graph.live_nodes()) {
    Json::Array shape, operands, subscripts;
    for (const Expr& size : node->shape) shape.emplace_back(integer(size));
    for (const Node* operand : node->operands) operands.emplace_back(operand->id);
    for (const Subscript& each : node->subscripts) {
      subscripts.emplace_back(Json::Array{each.axis, integer(each.start), each.step, each.index});
    }
    nodes.emplace_back(Json::Object{{"id", node->id},
                                    {"op", op_info(node->op).name},
                                    {"is_map", is_map(node->op)},
                                    {"type", dtype_name(node->type)},
                                    {"bits", dtype_bits(node->type)},
                                    {"shape", shape},
                                    {"operands", operands},
                                    {"subscripts", subscripts},
                                    {"axes", Json::Array(node->axes.begin(), node->axes.end())},
                                    {"tensor", node->op == Op::input ? places[node->parameter] : -1}});
  }
  for (const Result& result : graph.results) {
    results.emplace_back(Json::Array{places[result.parameter], result.value->id});
  }
  return Json::Object{{"nodes", nodes}, {"results", results}};
}

}  // namespace frit
