#pragma once

#include "codegen/lower/points.h"
#include "codegen/lower/values.h"

// A reduction combines a vector, then a thread's vectors, then the lanes of a warp, and then warps.
namespace frit {

// The function of two values that a reduction by `op` applies.
kir::Term combiner(Op op, DType type);

// Combines each element of the array among the threads that share the stage's results. All get the same bits.
void combine_threads(LowerContext& context, const Schedule& schedule, const Stage& stage, Op op,
                     const kir::Variable* array);

// Combines the elements of an array that is too long for that among the threads that differ in `bits`. Only the first
// gets the result.
void combine_in_first_thread(LowerContext& context, std::uint32_t bits, Op op, const kir::Variable* array);

// Combines each element, which all of a block's threads have, among the blocks of a cluster. All get the same bits.
void combine_blocks(LowerContext& context, const Expr& rank, Op op, const kir::Variable* array);

// The running results of one reduction in one thread.
class Accumulators {
 public:
  // Declares one for each result that `points` have.
  Accumulators(LowerContext& context, const Node* reduce, std::span<const Point> points);

  // The nodes whose values add() needs: the operand, or what it is made of where one instruction does more.
  std::vector<const Node*> sources() const;
  // `vector` elements at a time are combined first, so that masked and unmasked code add in one order.
  void add(std::span<const Point> points, const std::vector<Value>& sources, int vector) const {
    add_to(variable_, points, sources, vector);
  }
  // The same, into another array with an element for each result. Of two sources, the products are added.
  void add_to(const kir::Variable* totals, std::span<const Point> points, const std::vector<Value>& sources,
              int vector) const;

  // Which result a term is part of.
  int number_of(const Point& term) const { return numbers_.at(without_axes(term, reduce_->axes).fingerprint()); }
  // For each result, the first of all its terms, whichever thread has that.
  std::vector<Point> first_terms() const;
  const std::vector<Point>& results() const { return results_; }
  const kir::Variable* variable() const { return variable_; }

 private:
  bool sums_products() const;
  bool compares_halves() const;
  kir::Term next_total(kir::Term total, std::span<const Value> sources, std::size_t first, std::size_t end) const;

  LowerContext& context_;
  const Node* reduce_;
  std::vector<Point> results_;
  std::map<Fingerprint, int> numbers_;  // of the results
  const kir::Variable* variable_;
};

}  // namespace frit
