#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/chains/copies.h"
#include "codegen/lower/chains/lower.h"
#include "codegen/lower/chains/sums.h"
#include "codegen/lower/ring.h"
#include "compiler/schedule/matmul_layouts.h"
#include "support/error.h"

namespace frit {
namespace {

using namespace kir;

constexpr int kWarpsInGroup = kWarpgroupThreads / kWarpSize;

class WarpgroupLowering {
 public:
  explicit WarpgroupLowering(ChainBlock& block)
      : block_(block),
        context_(block.context),
        chain_(block.chain),
        layout_(block.layout),
        by_boxes_(std::ranges::count(layout_.tiles, ChainTile::Copy::boxes, &ChainTile::copy) > 0),
        rings_{make_ring(0), make_ring(1)} {}

  void run() {
    Ring& ring = rings_[0];
    ring.split_roles(
        block_.emitter, !by_boxes_,
        [&] { block_.only_if(by_boxes_ ? ring.is_first_producer() : Term(), [&] { produce(); }); }, [&] { consume(); });
  }

 private:
  Ring make_ring(int number) const {
    return {context_,
            {.stages = block_.config.stages,
             .first_byte = layout_.resident_bytes,
             .stage_bytes = layout_.stage_bytes,
             .consumer_threads = block_.threads,
             .arrivals = by_boxes_ ? 1 : kWarpgroupThreads,
             .earlier_rings = number}};
  }

  Ring& ring_of(int operand) { return rings_[chain_.meets_terms(operand) ? 1 : 0]; }

  std::vector<int> operands_in(const Ring& ring, const Chain::Pass& pass) {
    std::vector<int> operands = streamed_by(chain_, pass);
    std::erase_if(operands, [&](int operand) { return &ring_of(operand) != &ring; });
    return operands;
  }

  void produce() {
    ChainCopies copies(block_, kWarpgroupThreads);
    for (const Chain::Pass& pass : chain_.passes) {
      ChainSteps steps(block_, pass);
      steps.for_each(0, [&](const Expr& step, const Term&) {
        for (Ring& ring : rings_) {
          const std::vector<int> operands = operands_in(ring, pass);
          if (operands.empty()) continue;
          ring.wait_until_empty();
          if (by_boxes_) {
            block_.only_if(call("is_elected", {}), [&] { copy_boxes(ring, operands, step); });
          } else {
            copies.start(operands, steps, step, ring.as_offset(ring.stage()));
            context_.add_call("arrive_after_copies", {ring.full()});
          }
          ring.next_stage();
        }
      });
    }
  }

  void copy_boxes(const Ring& ring, std::span<const int> operands, const Expr& step) {
    int bytes = 0;
    for (int operand : operands) bytes += layout_.tiles[operand].bytes();
    context_.add_call("expect_bytes", {ring.full(), number(bytes)});
    for (int operand : operands) {
      const ChainTile& tile = layout_.tiles[operand];
      const Node* value = chain_.operands[operand].value;
      const int parameter = under_views(value)->parameter;
      const Buffer& buffer = context_.memory.buffers[parameter];
      std::optional<MappedOperand> mapped = map_tile(value, tile, buffer.strides);
      if (!mapped) fail_internal("an operand of a chain has no tensor map");
      mapped->map.address = mapped->map.address + buffer.address;
      auto& maps = context_.kernel.tensor_maps;
      if (maps_.try_emplace(operand, maps.size()).second) maps.emplace_back(parameter, mapped->map);
      Point corner = ChainBlock::along(block_.corner, step * block_.config.step, {}, -2);
      block_.emitter.memory.footprint.reads[parameter].points.insert(corner.fingerprint());
      for (int panel = 0; panel < tile.panels; ++panel) {
        const Term to = scaled(ring.stage(), 1, tile.offset + panel * tile.panel_bytes());
        CopyBox copy{maps_.at(operand), to, ring.full(), {}, 1};
        for (int axis : mapped->axes) copy.corner.push_back(index(corner.index[axis]));
        context_.add(std::move(copy));
        corner.index[mapped->axes[0]] = corner.index[mapped->axes[0]] + kPanelElements;
      }
    }
  }

  void consume() {
    ChainCopies copies(block_, block_.threads);
    copies.copy_resident(rings_[0].as_offset(rings_[0].start()));
    ChainSums sums(block_);
    context_.add(CommitCopies{});
    context_.add(WaitCopies{0});
    context_.add_call("show_copies_to_products");
    context_.add(Barrier{true});
    group_ = block_.constant("group", u32, infix(rings_[0].warp(), "/", number(kWarpsInGroup)));
    for (const Chain::Pass& pass : chain_.passes) consume(pass, copies, sums);
    sums.store_outputs();
  }

  // A step's last products are still running when the next step's first ones start.
  void consume(const Chain::Pass& pass, ChainCopies& copies, ChainSums& sums) {
    ChainSteps steps(block_, pass);
    sums.start(pass);
    std::vector<const Chain::Sum*> products;
    for (const Chain::Sum& sum : pass.sums) {
      if (is_matmul(sum.node)) products.push_back(&sum);
    }
    const auto turn = [&](const char* function) {
      if (block_.threads > kWarpgroupThreads) context_.add_call(function, {group_});
    };
    const auto pin_totals = [&] {
      for (const Chain::Sum* sum : products) pin(sums.totals(sum->node));
    };
    Ring &early = rings_[0], &late = rings_[1];
    const bool has_early = !operands_in(early, pass).empty(), has_late = !operands_in(late, pass).empty();
    const bool scores_need_late = std::ranges::any_of(
        pass.scores, [&](int score) { return chain_.meets_terms(chain_.scores[score].operands[1]); });
    const Term held = context_.declare_mutable(u32, "held", number(0));
    pin_totals();
    turn("start_turns");
    steps.for_each(0, [&](const Expr& step, const Term& is_partial) {
      if (has_early) early.wait_until_full(!by_boxes_);
      if (scores_need_late) late.wait_until_full(!by_boxes_);
      const ChainSums::Arrays scores = start_scores(pass);
      turn("end_turn");
      // If this waited for the earlier products apart, ptxas would run every wgmma alone.
      context_.add_call("wait_for_products<0>");
      if (has_early) early.give_back(early.empty());
      if (has_late) late.give_back(products.empty() ? late.empty() : held);
      for (int number : pass.scores) pin(scores.at(chain_.scores[number].node));
      pin_totals();
      const ChainSums::Arrays terms = sums.add_step(step, is_partial, scores);
      if (has_late && !scores_need_late) late.wait_until_full(!by_boxes_);
      copies.clear_hidden(pass, step, is_partial, late.as_offset(late.stage()));
      pin_totals();
      for (const Chain::Sum* sum : products) pin(terms.at(sum->node));
      turn("wait_for_turn");
      if (!products.empty()) {
        context_.add_call("fence_products");
        for (const Chain::Sum* sum : products) start_product(*sum, sums.totals(sum->node), terms.at(sum->node));
        context_.add_call("commit_products");
        context_.add(Assign{held, late.empty()});
      }
      if (has_early) early.next_stage();
      if (has_late) late.next_stage();
    });
    turn("finish_turns");
    context_.add_call("wait_for_products<0>");
    late.give_back(held);
    pin_totals();
    sums.finish();
  }

  void pin(const Variable* array) {
    context_.add_call(fmt::format("pin<{}>", array->size), {address(array, number(0))});
  }

  // Of the part of a tile from this line and this place along its dense axis.
  static Term descriptor(const Term& first, const ChainTile& tile, int line, int dense) {
    const int offset =
        dense / kPanelElements * tile.panel_bytes() + line * TensorMap::kRowBytes + dense % kPanelElements * 2;
    return scaled(first, 1, offset / kDescriptorUnit);
  }

  Term first_descriptor(const Term& start, const ChainTile& tile) {
    return block_.constant("matrix", u32,
                           call("matrix_descriptor", {scaled(start, 1, tile.offset), number(tile.panel_bytes())}));
  }

  ChainSums::Arrays start_scores(const Chain::Pass& pass) {
    ChainSums::Arrays arrays;
    for (int number : pass.scores)
      context_.add(Declare{arrays[chain_.scores[number].node] = block_.array("scores", f32, block_.config.step / 2)});
    context_.add_call("fence_products");
    for (int number : pass.scores) {
      const auto& [node, operands] = chain_.scores[number];
      const ChainTile &left = layout_.tiles[operands[0]], &right = layout_.tiles[operands[1]];
      const int own_rows = block_.config.rows() > kWarpgroupRows ? kWarpgroupRows * TensorMap::kRowBytes : 0;
      const Term rows = first_descriptor(infix(rings_[0].start(), "+", scaled(group_, own_rows)), left);
      const Term columns = first_descriptor(ring_of(operands[1]).stage(), right);
      const DType type = chain_.operands[operands[0]].value->type;
      for (int k = 0; k < left.features; k += kMmaHalves) {
        const Term own = right.along_loop ? descriptor(columns, right, k, 0) : descriptor(columns, right, 0, k);
        context_.add(WarpgroupMma{
            arrays.at(node), {type, type}, {false, right.along_loop}, {descriptor(rows, left, 0, k), own}, k > 0});
      }
    }
    context_.add_call("commit_products");
    return arrays;
  }

  void start_product(const Chain::Sum& sum, const Variable* totals, const Variable* terms) {
    const ChainTile& tile = layout_.tiles[sum.operand];
    const int columns = block_.config.column_warps > 1 ? layout_.columns.at(sum.node) : 0;
    const int own_columns =
        tile.along_loop ? columns * TensorMap::kRowBytes : columns / kPanelElements * tile.panel_bytes();
    const Term first = first_descriptor(infix(ring_of(sum.operand).stage(), "+", scaled(group_, own_columns)), tile);
    for (int k = 0; k < sum.pieces * block_.config.step; k += kMmaHalves) {
      const int position = k % block_.config.step;
      const Term right = tile.along_loop ? descriptor(first, tile, 0, position) : descriptor(first, tile, position, 0);
      context_.add(WarpgroupMma{totals,
                                {terms->type, terms->type},
                                {false, !tile.along_loop},
                                {address(terms, number(k / 4)), right},
                                true,
                                true});
    }
  }

  ChainBlock& block_;
  LowerContext& context_;
  const Chain& chain_;
  const ChainLayout& layout_;
  bool by_boxes_;
  // They have the same stages. The first has the operands that only scores need, which are free again sooner.
  std::array<Ring, 2> rings_;
  std::map<int, int> maps_;  // the kernel's, by operand
  Term group_;               // among the consumers
};

}  // namespace

void lower_chain_by_warpgroups(ChainBlock& block) { WarpgroupLowering(block).run(); }

}  // namespace frit
