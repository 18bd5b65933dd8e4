#include "ir/print.h"

#include "support/text.h"

namespace frit {
namespace {

class Printer {
 public:
  explicit Printer(const Graph& graph) : graph_(graph), parameters_(graph.parameter_names()), label_(graph) {}

  std::string print() {
    std::string text;
    for (const Node* node : graph_.live_nodes()) {
      text += fmt::format("{}: {}[{}] = {}", label_(node), dtype_name(node->type),
                          join(node->shape, ", ", [&](const Expr& extent) { return spell(extent); }), body(*node));
      text += graph_.name(node).empty() || node->op == Op::input ? "\n" : fmt::format("  # {}\n", graph_.name(node));
    }
    for (const Result& result : graph_.results) {
      text += fmt::format("{} <- {}\n", parameters_[result.parameter], label_(result.value));
    }
    return text;
  }

 private:
  std::string spell(const Expr& expr) const { return to_string(expr, parameters_); }

  // The coordinate on axis n of a view's result, or of a store's value, is `in`.
  std::string subscripted(const Node& node) const {
    const auto spell_subscript = [&](const Subscript& subscript) {
      if (subscript.index >= 0) return label_(node.operands[subscript.index]);
      if (subscript.axis < 0) return spell(subscript.start);
      return fmt::format("{}{}i{}", subscript.start == 0 ? "" : spell(subscript.start) + " + ",
                         subscript.step == 1 ? "" : fmt::format("{} * ", subscript.step), subscript.axis);
    };
    return fmt::format("{}[{}]", label_(node.operands[0]), join(node.subscripts, ", ", spell_subscript));
  }

  static std::string options(const Node& node) {
    std::string text;
    if (node.op == Op::reduce || node.op == Op::accumulate) text += fmt::format(", by {}", op_info(node.combine).name);
    if (!node.axes.empty())
      text += fmt::format(", {} {}", node.axes.size() == 1 ? "axis" : "axes", join(node.axes, " "));
    if (node.rounding.overflow == Overflow::saturate) text += ", saturate";
    if (node.rounding.overflow == Overflow::non_finite) text += ", do not saturate";
    if (node.rounding.underflow == Underflow::flush) text += ", flush";
    if (node.rounding.underflow == Underflow::clamp) text += ", clamp";
    if (node.rounding.down) text += ", round down";
    if (node.reverse) text += ", reverse";
    if (node.relaxed) text += ", relaxed";
    if (is_matmul(&node) && node.value != 0) text += ", in stretches of " + to_string(node.value);
    if (node.combiner) {
      std::vector<const Node*> steps = node.combiner->live_nodes();
      std::erase_if(steps, [](const Node* step) { return !is_map(step->op); });
      text += fmt::format(", component {}, by {}", node.component,
                          join(steps, " ", [](const Node* step) { return op_info(step->op).name; }));
    }
    return text;
  }

  std::string body(const Node& node) const {
    switch (node.op) {
      case Op::input: return "input " + parameters_[node.parameter];
      case Op::scalar: return "scalar " + spell(node.value);
      case Op::iota: return "iota";
      case Op::table: return "table";
      case Op::view: return "view " + subscripted(node);
      case Op::store:
      case Op::accumulate:
        return fmt::format("{} {} <- {}{}", op_info(node.op).name, subscripted(node), label_(node.operands[1]),
                           options(node));
      default:
        return fmt::format("{} {}{}", op_info(node.op).name,
                           join(node.operands, ", ", [&](const Node* operand) { return label_(operand); }),
                           options(node));
    }
  }

  const Graph& graph_;
  std::vector<std::string> parameters_;
  NodeLabels label_;
};

}  // namespace

NodeLabels::NodeLabels(const Graph& graph) : numbers_(graph.size()) {
  int count = 0;
  for (const Node* node : graph.live_nodes()) numbers_[node->id] = count++;
}

std::string NodeLabels::operator()(const Node* node) const { return fmt::format("%{}", numbers_[node->id]); }

std::string to_string(const Graph& graph) { return Printer(graph).print(); }

}  // namespace frit
