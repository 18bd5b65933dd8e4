#pragma once

#include "ir/autodiff/differentiate.h"
#include "ir/autodiff/pieces.h"

// The derivative of each op. A rule takes a node and the gradient `g` with respect to it, and gives what one operand
// gets of that.
namespace frit::autodiff {

// maps.cpp. `g` has the type in which the derivative is computed.
Cotangent through_map(Formula node, int operand, const Cotangent& g);

// moves.cpp
Piece through_view(Formula node, const Cotangent& g, ShapeEnv& shape_env);
Cotangent through_store(Formula node, int operand, const Cotangent& g, ShapeEnv& shape_env);
// `start` is where the part lies along the joined axis.
Cotangent through_concatenate(Formula node, int operand, const Expr& start, const Cotangent& g);

// accumulate.cpp
Cotangent through_accumulate(Formula node, int operand, const Cotangent& g, ShapeEnv& shape_env);

// scans.cpp
Cotangent through_scan(Formula node, int operand, const Cotangent& g);

// reductions.cpp
Cotangent through_reduce(Formula node, const Cotangent& g);
Cotangent through_matmul(Formula node, int operand, const Cotangent& g);

}  // namespace frit::autodiff
