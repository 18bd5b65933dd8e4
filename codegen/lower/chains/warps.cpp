#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/chains/copies.h"
#include "codegen/lower/chains/lower.h"
#include "codegen/lower/chains/sums.h"
#include "codegen/lower/shared_memory.h"
#include "compiler/schedule/matmul_layouts.h"

namespace frit {
namespace {

using namespace kir;

class WarpLowering {
 public:
  explicit WarpLowering(ChainBlock& block)
      : block_(block), context_(block.context), chain_(block.chain), copies_(block, block.threads), sums_(block) {}

  void run() {
    copies_.copy_resident({});
    for (const Chain::Pass& pass : chain_.passes) run(pass);
    sums_.store_outputs();
  }

 private:
  void wait(int pending) {
    if (context_.target.has(Feature::async_copy)) context_.add(WaitCopies{pending});
    context_.add(Barrier{true});
  }

  // A step waits in a queue from when its copies start. Each entry is twice its number, plus 1 if it is partial.
  void run(const Chain::Pass& pass) {
    const ChainLayout& layout = block_.layout;
    const int ahead = block_.config.stages - 1;
    const DType type = context_.kernel.index_type;
    ChainSteps steps(block_, pass);
    sums_.start(pass);
    std::vector<Term> queue(ahead);
    for (Term& entry : queue) entry = context_.declare_mutable(type, "queued", number(-1));
    const Term next = context_.declare_mutable(i32, "next", number(layout.resident_bytes));
    steps.for_each(ahead, [&](const Expr& step, const Term& is_partial) {
      const Term is_last = infix(next, "==", number(layout.resident_bytes + ahead * layout.stage_bytes));
      const Term current = block_.constant(
          "current", i32, select(is_last, number(layout.resident_bytes), scaled(next, 1, layout.stage_bytes)));
      wait(ahead - 1);
      copies_.start(streamed_by(chain_, pass), steps, step, next);
      if (context_.target.has(Feature::async_copy)) context_.add(CommitCopies{});
      block_.only_if(infix(queue[0], ">=", number(0)), [&] {
        const Expr own =
            context_.index_variable(context_.kernel.symbols.fresh("step"), infix(queue[0], ">>", number(1)));
        multiply(pass, own, is_partial ? call("has_bit", {queue[0], number(0)}) : Term(), current);
      });
      copies_.finish();
      for (int i = 1; i < ahead; ++i) context_.add(Assign{queue[i - 1], queue[i]});
      context_.add(Assign{queue.back(), is_partial ? infix(index(2 * step), "+", is_partial) : index(2 * step)});
      context_.add(Assign{next, current});
    });
    wait(0);
    sums_.finish();
  }

  Term offset(const Term& start, const Expr& place) const {
    return SharedArray{context_.kernel.dynamic_shared, u8, 1, start}.offset(place);
  }

  // The second operand of an instruction for each 8 of `columns`. Its depth runs along the loop axis, or the features.
  const Variable* load_right(int operand, bool sums_steps, const Expr& first, int columns, int k, const Term& stage) {
    const ChainTile& tile = block_.layout.tiles[operand];
    const Variable* words =
        block_.array("right", chain_.operands[operand].value->type, columns / 4, Variable::Kind::words);
    context_.add(Declare{words});
    const bool is_dense_along_k = tile.along_loop == sums_steps;
    const Expr depth = k + 8 * thread_field(kMatrixBits[0]) + (is_dense_along_k ? 0 : thread_field(kMatrixRowBits));
    for (int n = 0; n < columns; n += 2 * kMmaColumns) {
      const Expr column =
          first + n + 8 * thread_field(kMatrixBits[1]) + (is_dense_along_k ? thread_field(kMatrixRowBits) : 0);
      const Expr place = sums_steps ? tile.locate(depth, column) : tile.locate(column, depth);
      context_.add(LoadMatrix{words, n / 4, offset(stage, place), !is_dense_along_k});
    }
    return words;
  }

  void add_mma(const Variable* totals, const Variable* left, const Variable* right) {
    context_.add(Mma{fmt::format("mma_{}", dtype_name(right->type)), totals, left, right, 1, totals->size / 4});
  }

  const Variable* score(const Chain::Score& score, const Term& stage) {
    const auto [resident, streamed] = score.operands;
    const Variable* scores = block_.array("scores", f32, block_.config.step / 2);
    context_.add(ForEach{scores, literal(f32, 0)});
    const Expr row = kMmaRows * thread_field(block_.row_warp_bits()) + thread_field(kMatrixRowBits | kMatrixBits[0]);
    for (int k = 0; k < block_.layout.tiles[resident].features; k += kMmaHalves) {
      const Variable* left = block_.array("left", chain_.operands[resident].value->type, 4, Variable::Kind::words);
      context_.add(Declare{left});
      const Expr place = block_.layout.tiles[resident].locate(row, k + 8 * thread_field(kMatrixBits[1]));
      context_.add(LoadMatrix{left, 0, index(place), false});
      add_mma(scores, left, load_right(streamed, false, 0, block_.config.step, k, stage));
    }
    return scores;
  }

  void add_product(const Chain::Sum& sum, const Variable* terms, const Term& stage) {
    const int columns = block_.layout.columns.at(sum.node);
    for (int k = 0; k < block_.config.step; k += kMmaHalves) {
      const Variable* right =
          load_right(sum.operand, true, columns * thread_field(block_.column_warp_bits()), columns, k, stage);
      for (int piece = 0; piece < sum.pieces; ++piece) {
        const Variable* left = block_.array("left", terms->type, 4, Variable::Kind::words);
        context_.add(ForEach{left, word(terms, scaled(each(), 1, (piece * block_.config.step + k) / 4))});
        add_mma(sums_.totals(sum.node), left, right);
      }
    }
  }

  void multiply(const Chain::Pass& pass, const Expr& step, const Term& is_partial, const Term& stage) {
    ChainSums::Arrays scores;
    for (int number : pass.scores) scores[chain_.scores[number].node] = score(chain_.scores[number], stage);
    const ChainSums::Arrays terms = sums_.add_step(step, is_partial, scores);
    copies_.clear_hidden(pass, step, is_partial, stage);
    for (const Chain::Sum& sum : pass.sums) {
      if (is_matmul(sum.node)) add_product(sum, terms.at(sum.node), stage);
    }
  }

  ChainBlock& block_;
  LowerContext& context_;
  const Chain& chain_;
  ChainCopies copies_;
  ChainSums sums_;
};

}  // namespace

void lower_chain_by_warps(ChainBlock& block) { WarpLowering(block).run(); }

}  // namespace frit
