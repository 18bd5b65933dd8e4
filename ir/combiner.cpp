#include "ir/combiner.h"

#include <fmt/format.h>

namespace frit {

std::shared_ptr<const Graph> make_combiner(std::span<const DType> types, const CombinerBody& body) {
  Graph graph;
  Nodes sides[2];
  for (Nodes& side : sides) {
    for (DType type : types) {
      graph.parameters.push_back({fmt::format("{}{}", &side == sides ? 'a' : 'b', side.size()), {}, type});
      side.push_back(graph.input(static_cast<int>(graph.parameters.size()) - 1));
    }
  }
  for (const Node* result : body(graph, sides[0], sides[1]))
    graph.results.push_back({static_cast<int>(graph.results.size()), result});
  return std::make_shared<const Graph>(std::move(graph));
}

std::shared_ptr<const Graph> plain_combiner(Op op, DType type) {
  return make_combiner({&type, 1}, [&](Graph& graph, const Nodes& earlier, const Nodes& later) {
    return Nodes{graph.map(op, {earlier[0], later[0]})};
  });
}

bool is_plain_sum(const Graph& combiner) {
  const Node* result = combiner.results[0].value;
  return combiner.results.size() == 1 && result->op == Op::add && result->operands[0]->op == Op::input &&
         result->operands[1]->op == Op::input && result->operands[0] != result->operands[1];
}

Nodes inline_function(Graph& graph, const Graph& function, std::span<const Node* const> arguments) {
  const Shape& shape = arguments[0]->shape;
  Nodes image(function.size());
  for (const Node* node : function.live_nodes()) {
    Node copy = *node;
    copy.shape = shape;
    copy.position = {};
    for (const Node*& operand : copy.operands) operand = image[operand->id];
    image[node->id] = node->op == Op::input    ? arguments[node->parameter]
                      : node->op == Op::scalar ? graph.full(shape, node->value, node->type)
                                               : graph.add(std::move(copy));
  }
  Nodes results;
  for (const Result& result : function.results) results.push_back(image[result.value->id]);
  return results;
}

Nodes scan_components(Graph& graph, const Node& scan) {
  return add_scan(graph, scan.combiner, scan.operands, scan.axes[0], scan.reverse);
}

Nodes add_scan(Graph& graph, std::shared_ptr<const Graph> combiner, Nodes operands, int axis, bool reverse) {
  Shape shape = operands[0]->shape;
  Node node{.op = Op::scan,
            .shape = std::move(shape),
            .operands = std::move(operands),
            .axes = {axis},
            .combiner = std::move(combiner),
            .reverse = reverse};
  Nodes components;
  for (; node.component < std::ssize(node.operands); ++node.component) {
    node.type = node.operands[node.component]->type;
    components.push_back(graph.add(node));
  }
  return components;
}

bool are_one_scan(const Node& a, const Node& b) {
  return a.operands == b.operands && a.axes == b.axes && a.reverse == b.reverse &&
         a.combiner->fingerprint() == b.combiner->fingerprint();
}

}  // namespace frit
