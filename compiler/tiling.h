#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/writes.h"

// Finds how a group of writes falls into tiles that need nothing of each other.
namespace frit {

// A node that threads compute together, once for a tile: a reduction, a top-k or a matrix product. All other values are
// worked out where they are needed, from their index alone.
inline bool is_anchor(const Node* node) { return node->op >= Op::reduce; }

// For each written parameter, the parameters whose memory it overwrites: itself, and any that it is aliased with.
using Overwrites = std::map<int, std::set<int>>;

// Where a factor lies in a shape: its coordinate is (the index on `axis`) // stride % extent.
struct Place {
  int axis;
  Expr stride;

  bool operator==(const Place&) const = default;
};

// A part of an axis, followed through the graph.
struct Factor {
  Expr extent;
  bool outer = false;         // tiles divide it: it is in every value that threads share, and nothing mixes along it
  bool in_registers = false;  // it picks a part of a concatenation, which costs nothing if one thread does them all
  std::unordered_map<const Node*, Place> places;

  // Its place in `node`; for an anchor with `in_domain`, in the anchor's operand.
  std::optional<Place> place(const Node* node, bool in_domain = false) const;
};

struct Tiling {
  std::vector<Write> writes;
  std::vector<const Node*> nodes;  // all that the writes need, operands first
  std::vector<const Node*> anchors;
  std::set<int> overwritten;              // the parameters that are both read and overwritten here
  std::set<int> overwriting;              // the written parameters that do so
  std::unordered_set<const Node*> bound;  // the values that belong to one tile: anchors, those inputs, and their users
  const Node* main = nullptr;             // the anchor or written value with the most elements to visit
  bool main_is_anchor = false;            // then those are its operand's, but a product's are its own
  std::vector<Factor> factors;            // of those elements, slowest first

  const Node* main_domain() const { return main_is_anchor ? main->operands[0] : main; }
  double nominal_tiles() const;
  // By nodes and by writes.
  std::unordered_map<const Node*, int> count_uses() const;
  // Whether each write has one element for each of the main domain's, and needs no other.
  bool is_one_pass() const;
};

// It adds views to `graph`, and asks nothing of the sizes but their form.
Tiling find_tiling(Graph& graph, std::vector<Write> writes, const Overwrites& overwrites);

// Where a factor at `place` in `node` comes from in the node's first operand.
std::optional<Place> place_in_source(const Node* node, const Place& place, const Expr& extent);

}  // namespace frit
