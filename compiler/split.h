#pragma once

#include <map>
#include <set>
#include <string>

#include "compiler/target.h"
#include "ir/graph.h"
#include "ir/shape_env.h"

// Rewrites that make a graph fit the hardware. Some pass values through the workspace: they add a parameter for each,
// with a result that writes it, and an input node that reads it in a later kernel.
namespace frit {

// The longest axis whose top k one block finds.
inline constexpr int kMaxTopKLength = 8192;

struct Edits {
  std::map<int, std::string> spills;  // the ids of nodes to pass through the workspace, each with the reason
  std::map<int, int>
      splits;  // the ids of reductions and products to do in two steps, each with the first step's length
  std::set<int> subtotalled;  // the ids of reductions that a row kernel is to start on

  bool empty() const { return spills.empty() && splits.empty() && subtotalled.empty(); }
};

// Why each temporary exists, by parameter.
using SpillReasons = std::map<int, std::string>;

Graph apply_edits(const Graph& graph, const Edits& edits, SpillReasons& reasons);

// Leaves only what a schedule can always do: no empty value, at most one unknown extent in a reduction, and no top-k
// over an axis longer than kMaxTopKLength. It also removes small scatters and thin products. It returns nothing if that
// is so already; otherwise call it again.
std::optional<Graph> legalise(const Graph& graph, const CompilerOptions& options, ShapeEnv& shape_env,
                              SpillReasons& reasons);

// The value that a reduction starts from.
Expr identity_of(Op combine, DType type);

}  // namespace frit
