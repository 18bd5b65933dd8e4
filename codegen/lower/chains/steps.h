#pragma once

#include "codegen/lower/chains/block.h"

namespace frit {

// Finds the steps of a pass that its masks do not rule out for all of the block's rows, and those in which they hold
// everywhere. It works each mask out on *spans*: the least and the greatest that each integer is in the step. A value
// that varies only by row, or only along the loop axis, has its span found by looking at it. Each lane does one step.
class ChainSteps {
 public:
  // Every lane of a warp must come here, and to for_each().
  ChainSteps(ChainBlock& block, const Chain::Pass& pass);

  // Whether any step can be *partial*: an element of it may be masked, or past the end.
  bool has_partial() const { return !pass_.masks.empty() || !block_.has_whole_steps(); }

  // Runs `body` for each step, and then for `extra` more, which are past the end. The test may be null.
  void for_each(int extra, const std::function<void(const Expr& step, const kir::Term& is_partial)>& body);

  // A condition that fails only where the strict masks hide this place on the loop axis from all the block's rows.
  Expr may_count(const Expr& position);

 private:
  using Spans = std::map<const Node*, kir::Term>;

  kir::Term span_over_rows(const Node* value);
  kir::Term span_along_loop(const Node* value, const Expr& first, int count);
  kir::Term span_of(const Node* value, const Expr& first, int count, Spans& known);
  kir::Term span_of_masks(const Expr& first, int count, bool only_strict = false);
  kir::Term span_of_points(const Node* value, std::vector<Point> points);

  ChainBlock& block_;
  const Chain::Pass& pass_;
  Spans of_rows_;
};

}  // namespace frit
