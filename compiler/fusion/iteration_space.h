#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/fusion/writes.h"
#include "compiler/places.h"

// The loop nest that a group of writes would have on a CPU, and which of its loops are parallel.
//
// The largest value of the group is its *main domain*. Each of that value's axes is followed through the graph, and is
// cut in two wherever a reshape cuts it. The pieces are the *iteration axes*. One that reaches every collective op and
// every write, and along which nothing is combined, is *outer*; the rest are *inner*. The outer axes number the
// *tiles*, which need nothing of each other. A pointwise kernel has only outer axes, a softmax has one inner axis, and
// quantising in blocks of 128 x 128 has two of each kind.
namespace frit {

// For each written parameter, the parameters whose memory it overwrites: itself, and any that it is aliased with.
using Overwrites = std::map<int, std::set<int>>;

struct Chain;

struct IterationAxis {
  Expr extent;
  bool outer = false;
  bool in_registers = false;  // it picks a part of a concatenation, which costs nothing if one thread does them all
  std::unordered_map<const Node*, Place> places;

  // Its place in `node`; for a collective op with `in_operand`, in that op's operand.
  std::optional<Place> place(const Node* node, bool in_operand = false) const;
};

using Axes = std::vector<const IterationAxis*>;

struct IterationSpace {
  std::vector<Write> writes;
  std::vector<const Node*> nodes;  // all that the writes need, operands first
  std::vector<const Node*> collectives;
  std::set<int> reads;        // parameters
  std::set<int> overwritten;  // the parameters that are both read and overwritten here
  std::set<int> overwriting;  // the written parameters that do so
  // The values that only their own tile can work out: collective ops, overwritten inputs, and whatever uses those.
  std::unordered_set<const Node*> bound;
  const Node* main = nullptr;          // a matmul if there is one; else the op or written value with the most elements
  bool main_is_reduced = false;        // the elements to visit are those of its operand
  std::vector<IterationAxis> axes;     // slowest first
  std::shared_ptr<const Chain> chain;  // if set, it says how the writes are done, and the axes do not

  const Node* main_domain() const { return main_is_reduced ? main->operands[0] : main; }
  bool multiplies() const { return is_matmul(main); }
  bool only_reduces() const;  // every collective op is a reduction
  bool has_partial_write() const;
  double nominal_tiles() const;
  // By nodes and by writes.
  std::unordered_map<const Node*, int> count_uses() const;
  // Whether each write has one element for each of the main domain's, and needs no other.
  bool is_one_pass() const;
};

// It may add views to `graph` that no result needs. It looks only at the form of sizes, so it needs no guard.
IterationSpace find_iteration_space(Graph& graph, std::vector<Write> writes, const Overwrites& overwrites);

// The nodes that `roots` need, up to and including the nearest collective ops.
std::vector<const Node*> reachable_within_stage(std::span<const Node* const> roots);

}  // namespace frit
