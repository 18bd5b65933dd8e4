#pragma once

#include "ir/autodiff/cotangent.h"

namespace frit::autodiff {

// Where a piece lies along one axis: from `start`, by a positive `step`.
struct Place {
  Expr start = 0;
  std::int64_t step = 1;
};

// The gradient with respect to a slice of a node. It has the node's axes, in their order.
struct Piece {
  Cotangent cotangent;
  std::vector<Place> places;  // one for each axis, or none if the piece is the whole
};

// The sum of the pieces, as a gradient of the whole shape. Pieces that together fill an axis are concatenated or
// interleaved, as the halves of a gated activation or of a rotation would be by hand; others are padded.
Cotangent assemble(const Shape& shape, std::vector<Piece> pieces, ShapeEnv& shape_env);

}  // namespace frit::autodiff
