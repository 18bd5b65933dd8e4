#include "compiler/fusion/atomic_writes.h"

#include <algorithm>

#include "compiler/passes/cuts.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

// Enough blocks to fill the chip, and few enough that their atomics seldom meet.
constexpr int kBlocksPerMultiprocessor = 12;
constexpr int kLeastTermsPerBlock = 1024;

bool is_used_once(const Graph& graph, const Node* node) {
  std::int64_t uses = std::ranges::count(graph.results, node, &Result::value);
  for (const Node* user : graph.live_nodes()) uses += std::ranges::count(user->operands, node);
  return uses == 1;
}

// The value beneath views that nothing else uses, if that is used only there too.
const Node* own_source(const Graph& graph, const Node* node) {
  for (; is_used_once(graph, node); node = node->operands[0]) {
    if (under_views(node) == node) return node;
  }
  return nullptr;
}

}  // namespace

std::optional<Write> as_atomic_write(Graph& graph, const Write& whole) {
  const Node* update = under_views(whole.value);
  const bool is_exact =
      update->op == Op::maximum || update->op == Op::minimum || (update->op == Op::add && !is_float(update->type));
  if (!is_exact || dtype_bits(update->type) < 32 || own_source(graph, whole.value) == nullptr) return std::nullopt;
  const Node* old = own_source(graph, update->operands[0]);
  const Node* reduce = own_source(graph, update->operands[1]);
  if (old != nullptr && old->op == Op::reduce) std::swap(old, reduce);
  if (old == nullptr || old->op != Op::input || old->parameter != whole.parameter || reduce == nullptr ||
      reduce->op != Op::reduce || reduce->combine != update->op || reduce->rank() > 0 ||
      needs_collective(reduce->operands))
    return std::nullopt;
  const Node* terms = reduce->operands[0];
  const Expr blocks =
      minimum(ceil_div(product(terms->shape), kLeastTermsPerBlock), kBlocksPerMultiprocessor * Expr::multiprocessors());
  return Write{.parameter = whole.parameter,
               .value = terms,
               .partial = add_partial_reduce(graph, *reduce, blocks),
               .is_atomic = true};
}

}  // namespace frit
