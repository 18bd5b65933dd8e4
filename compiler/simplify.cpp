#include "compiler/simplify.h"

#include <unordered_map>

#include "compiler/simplify_parts.h"

namespace frit {

Graph simplify(const Graph& graph, const Facts& facts, const CompilerOptions& options) {
  std::unordered_map<Fingerprint, Expr, Fingerprint::Hash> simplified;
  const auto put_in_facts = [&](Expr& expr) {
    if (expr.fn() == Fn::constant) return;
    auto [entry, is_new] = simplified.try_emplace(expr.fingerprint(), expr);
    if (is_new) entry->second = facts.simplify(expr);
    expr = entry->second;
  };
  return simplifier::use_top_values(rewrite(graph, [&](Graph& into, Node node) {
    for (Expr& extent : node.shape) put_in_facts(extent);
    for (Subscript& subscript : node.subscripts) put_in_facts(subscript.start);
    put_in_facts(node.value);
    if (is_map(node.op)) return simplifier::add_map(into, std::move(node), options.fast);
    switch (node.op) {
      case Op::scalar: return simplifier::add_scalar(into, std::move(node));
      case Op::view: return simplifier::add_view(into, std::move(node));
      case Op::reshape: return simplifier::add_reshape(into, std::move(node));
      case Op::reduce: return simplifier::add_reduce(into, std::move(node));
      case Op::concatenate: return simplifier::add_concatenate(into, std::move(node));
      case Op::store:
        return into.store(node.operands[0], node.operands[1], node.subscripts, std::span(node.operands).subspan(2));
      default: return into.add(std::move(node));
    }
  }));
}

}  // namespace frit
