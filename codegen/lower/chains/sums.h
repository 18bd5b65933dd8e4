#pragma once

#include "codegen/lower/chains/block.h"

namespace frit {

// A thread's part of a chain's sums. It has two rows, and the four lanes of a quad share each.
class ChainSums {
 public:
  using Arrays = std::map<const Node*, const kir::Variable*>;

  explicit ChainSums(ChainBlock& block);

  void start(const Chain::Pass& pass);
  // Adds a step's terms to the reductions, and rescales the running sums. Returns, for each product, the words of its
  // terms, one piece after another.
  Arrays add_step(const Expr& step, const kir::Term& is_partial, const Arrays& scores);
  void finish();

  const kir::Variable* totals(const Node* sum) const { return totals_.at(sum); }
  void store_outputs();

 private:
  struct Slice {
    int first;  // register
    std::vector<Point> points;
  };

  // The thread's elements of `count` columns from `first`, in the order of accumulators.
  std::vector<Slice> slices(const Expr& first, int count, const std::optional<Expr>& end) const;
  std::vector<Point> row_points() const;
  void emit_row_values();
  Value terms_at(const Chain::Sum& sum, const Slice& slice, bool is_partial);
  Value unless_past_end(const Value& value, const Slice& slice, Bits otherwise);
  void add_to_reduction(const Chain::Sum& sum, const Value& terms, const kir::Variable* totals);
  void pack(const Chain::Sum& sum, const Slice& slice, Value terms);
  std::vector<Slice> start_step(const Expr& step, bool is_partial, const Arrays& scores);
  const kir::Variable* find_maximum(const Chain::Sum& pivot, const std::vector<Slice>& all,
                                    const std::function<Value(const Slice&)>& terms);
  void move_pivot(const Node* pivot, const kir::Variable* greatest);
  void add_other_terms(const Slice& slice, bool is_partial);
  void add_terms(const Expr& step, bool is_partial, const Arrays& scores);
  void add_terms_quickly(const Expr& step, const Arrays& scores, const kir::Term& is_undone);
  void store(const Chain::Output& output, const Value& value, std::vector<Point> points, int run);

  ChainBlock& block_;
  LowerContext& context_;
  std::array<Expr, 2> lines_;  // the rows, among the block's
  std::array<Point, 2> rows_;
  const Chain::Pass* pass_ = nullptr;
  const Node* end_mask_ = nullptr;  // it is made to fail past the end, so the terms need no test of their own
  Arrays totals_;
  Arrays factors_;  // of a step, by pivot
  Arrays words_;    // of a step
};

}  // namespace frit
