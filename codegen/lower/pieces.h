#pragma once

#include <functional>
#include <span>
#include <vector>

#include "symbolic/expr.h"

// Groups the elements that a thread loads or stores into the widest accesses that their offsets' form shows to be
// aligned.
namespace frit {

// One element of a buffer, which is touched only where the tests hold.
struct Location {
  Expr offset;  // in elements
  std::vector<Expr> tests;

  Fingerprint fingerprint() const;
};

// One instruction's elements.
struct Piece {
  Location first;
  std::vector<int> members;  // for each element, its number among the locations; -1 if none wants it
};

// `widest` elements are aligned where their offset is a multiple of that. A piece that is at least a quarter wanted
// takes the gaps with it if `may_bridge` its width.
std::vector<Piece> plan_pieces(std::span<const Location> locations, int widest,
                               const std::function<bool(int width)>& may_bridge = {});

}  // namespace frit
