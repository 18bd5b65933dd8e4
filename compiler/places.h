#pragma once

#include <optional>

#include "ir/graph.h"

// Follows an axis, or a part of one, from a node to its operands and back.
namespace frit {

// A concatenation divides an iteration axis if it has this many equal parts at most, each a multiple of the quantum.
inline constexpr int kMaxEqualParts = 4;
inline constexpr int kEqualPartQuantum = 8;

// Where an iteration axis lies in a shape: its coordinate is (the index on `axis`) // stride % extent.
struct Place {
  int axis;
  Expr stride;

  bool operator==(const Place&) const = default;
};

// What becomes of an iteration axis across one edge.
struct PlaceStep {
  std::optional<Place> place;
  std::optional<Expr> split;  // it straddles two axes there, and the faster part has this extent
  bool picks_part = false;    // of a concatenation; with `split`, the slower part does
};

// From `node` down to an operand, or from that operand up.
PlaceStep across(const Node* node, int operand, bool down, const Place& place, const Expr& extent);

// Where an iteration axis at `place` in `node` comes from in the node's first operand.
std::optional<Place> place_in_source(const Node* node, const Place& place, const Expr& extent);

}  // namespace frit
