#pragma once

#include "codegen/lower/points.h"
#include "codegen/lower/values.h"
#include "compiler/schedule/schedule.h"

namespace frit {

// Makes the code of a scan, for all its components at once.
//
// It goes through the digits of the scanned axis from the fastest: registers, lanes, warps, the blocks of a cluster,
// and last the turns of a loop. Each digit scans its own stretches and hands their totals to the next, which hands back
// what comes before each. The order of the combinations thus follows from the layout alone.
class Scanner {
 public:
  // A thread's stretches of the row.
  struct Stretches {
    std::vector<Value> components;
    Value exist;  // a combiner has no identity, so an empty stretch is marked; with no marks, all exist
  };

  // If the scanned axis is a loop, this declares what its turns carry, and so must come before it. `block` is the
  // block's rank in its cluster.
  Scanner(LowerContext& context, const Schedule& schedule, const Node* scan, const Layout& layout, Expr block);

  // The components at `points`, given the operands there. `padded` has a point for each register.
  std::vector<Value> run(std::span<const Point> points, std::span<const Point> padded, std::span<const Value> operands);

 private:
  // What one digit makes of its stretches.
  struct Step {
    Stretches own;     // for each stretch, what comes before it along the digit; with `inclusive`, itself too
    Stretches totals;  // one for each of the next digit's stretches
  };

  std::optional<Stretches> from_digit(std::size_t level, const Stretches& items, bool inclusive);
  Step across_registers(int extent, const Stretches& items, bool inclusive);
  Step across_lanes(const Digit& digit, const Stretches& items, bool inclusive, bool needs_totals);
  Step across_warps_or_blocks(std::size_t level, const Stretches& items, bool inclusive);
  Stretches across_turns(const Stretches& items);
  Stretches running_in_lanes(const Digit& digit, Stretches items);

  Stretches combine(const Stretches& earlier, const Stretches& later);
  std::vector<Value> apply_combiner(const Stretches& earlier, const Stretches& later);
  Value choose(const Value& tests, const Value& if_true, const Value& if_false);
  Stretches only_if(Stretches items, const Expr& test);
  Stretches from_lane(Stretches items, const Digit& digit, const Expr& rank);
  Value marks(const Stretches& items);
  // A thread's place along a digit, in the order of the scan.
  Expr rank_on(const Digit& digit) const;

  LowerContext& context_;
  Values values_;
  const Schedule& schedule_;
  const Node* scan_;
  const Layout& layout_;
  const LayoutAxis& axis_;
  Expr block_;
  std::vector<const kir::Variable*> carry_;  // the components, and then their marks
};

}  // namespace frit
