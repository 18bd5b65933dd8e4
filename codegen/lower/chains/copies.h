#pragma once

#include "codegen/lower/chains/steps.h"

namespace frit {

// The operands that a pass streams, by their places in the chain.
std::vector<int> streamed_by(const Chain& chain, const Chain::Pass& pass);

// How some threads bring a chain's operands to shared memory. Whatever lies past an operand's end becomes zeros, and so
// do the lines that a pass's strict masks hide. Each `start` is an offset in dynamic shared memory.
class ChainCopies {
 public:
  ChainCopies(ChainBlock& block, int threads) : block_(block), threads_(threads) {}

  void copy_resident(const kir::Term& start);

  // Starts the copies and the loads of a step. finish() stores what was loaded.
  void start(std::span<const int> operands, ChainSteps& steps, const Expr& step, const kir::Term& start);
  void finish();

  // A product would make NaN of 0 times an infinity. So in a partial step, such values are cleared from each line of
  // an operand that its sum's mask hides from all the block's rows.
  void clear_hidden(const Chain::Pass& pass, const Expr& step, const kir::Term& is_partial, const kir::Term& start);

 private:
  // Sixteen bytes of a line.
  struct Chunk {
    std::vector<Point> points;
    Expr counts;  // as for ChainSteps::may_count()
    Expr place;
  };

  int lines_at_once() const { return threads_ / (kPanelElements / kChunkElements); }
  std::vector<Chunk> chunks_of(int operand, const Expr& turn);
  std::vector<Chunk> all_chunks_of(int operand);
  bool copy_async(int operand, std::span<const Chunk> chunks);
  void load(const Node* value, std::vector<Point> points);
  void store(int operand, std::span<const Chunk> chunks);
  void copy_in_turns(int operand);
  void clear_hidden(const Chain::Sum& sum, const Expr& step);
  kir::Access access(const Expr& place) const;

  ChainBlock& block_;
  int threads_;
  kir::Term start_;
  Expr step_;
  ChainSteps* steps_ = nullptr;
  std::map<Expr, Expr> counts_;                // by position
  std::map<int, std::vector<Chunk>> waiting_;  // by operand; with no chunks, nothing has been loaded
};

}  // namespace frit
