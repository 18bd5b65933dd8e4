#pragma once

#include "codegen/context.h"

namespace frit {

// The spreads of an anchor's layout that it combines, and those that its result keeps.
struct SplitLayout {
  Layout kept;  // with the result's axes
  std::uint32_t combined_bits = 0;
  std::uint32_t unused_bits = 0;  // of the tile's threads: those that differ only here hold the same
  std::uint64_t combined_axes = 0;
};

SplitLayout split_layout(const Section& section, const Site& site);

// Combines each of the `count` elements of the array `name` among the threads that differ in `split.combined_bits`.
// All of them get the result, with the same bits.
void combine_threads(KernelContext& context, const Section& section, const SplitLayout& split, Op op, DType type,
                     const std::string& name, std::size_t count);

// The running results of one reduction in one thread.
class Accumulators {
 public:
  // Declares one for each result that `points` have.
  Accumulators(KernelContext& context, const Node* reduce, std::span<const Point> points);

  // The nodes whose values add() needs: the operand, or what it is made of where one instruction does more.
  std::vector<const Node*> sources() const;
  // `vector` elements at a time are combined first, so that masked and unmasked code add in one order.
  void add(std::span<const Point> points, std::span<const Value> sources, int vector, std::uint64_t combined_axes);

  const std::vector<Point>& results() const { return results_; }
  const Variable* variable() const { return variable_; }

 private:
  std::size_t result_of(const Point& point) const;
  bool sums_products() const;
  bool compares_halves() const;
  std::string next_total(const std::string& total, std::span<const Value> sources, std::size_t first,
                         std::size_t end) const;

  KernelContext& context_;
  const Node* reduce_;
  std::vector<Point> results_;
  const Variable* variable_;
};

// Combines totals that are too many for combine_threads() among the threads that differ in `bits`. Only the first gets
// the result. Returns the bytes of dynamic shared memory that it takes.
std::int64_t combine_in_first_thread(KernelContext& context, const Section& section, std::uint32_t bits,
                                     const Node* reduce, const Accumulators& totals);

}  // namespace frit
