#pragma once

#include "codegen/lower/elemental_emitter.h"
#include "codegen/lower/reductions.h"
#include "compiler/passes/running_sums.h"

namespace frit {

// A running sum in one thread. It shares a loop with the reduction that its terms depend on.
class RunningAccumulators {
 public:
  // `totals` are the sum's own, and `first` those of that reduction, with the same results in the same order.
  RunningAccumulators(LowerContext& context, RunningSum sum, const Accumulators& totals, const Accumulators& first);

  // Moves the pivots, and adds the terms at `points`. `first` must have had them already.
  void add(ElementalEmitter& emitter, const std::vector<Point>& points, int vector);
  // Once the centres are known, turns `totals` into the thread's part of the sum as it was written.
  void finish(ElementalEmitter& emitter);

 private:
  const kir::Variable* zeros(std::string_view name);
  Value differences(const Value& x, std::span<const Point> points, const Value& mask);
  void add_exponentials(const Value& x, std::span<const Point> points, int vector);
  void add_squares(const Value& x, const Value& mask, std::span<const Point> points, int vector);

  LowerContext& context_;
  Values values_;
  RunningSum sum_;
  const Accumulators& totals_;
  const Accumulators& first_;
  const kir::Variable* pivots_;
  const kir::Variable* offsets_ = nullptr;  // of squares: the sums of x less the pivot
  const kir::Variable* counts_ = nullptr;
};

}  // namespace frit
