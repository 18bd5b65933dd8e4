#pragma once

#include "symbolic/expr.h"

// The inside of an Expr, for the files that implement it.
namespace frit {

struct Expr::Node {
  Fn fn;
  Number value;  // a constant's; a sum's offset
  int parameter = 0;
  int axis = 0;
  std::vector<Expr> operands;
  std::vector<std::int64_t> weights;  // a sum's
  bool is_real = false;
  Range range;
  std::uint32_t tags = 0;

  bool has_scalar = false;  // scalars, unlike sizes, may be large enough to wrap
  int depth = 1;
  Fingerprint fingerprint;
};

struct ExprBuilder {
  // Fills in what follows from the operands, and normalises nothing.
  static Expr make(Expr::Node node);
  static const Expr::Node& node(const Expr& expr) { return *expr.node_; }
};

}  // namespace frit
