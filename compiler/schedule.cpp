// Chooses the layout of a tiling's main domain. compiler/sites.cpp derives the others from it.

#include "compiler/schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/access.h"
#include "compiler/product.h"
#include "compiler/rules.h"
#include "compiler/shapes.h"
#include "compiler/sites.h"

namespace frit {
namespace {

using Factors = std::vector<const Factor*>;

int log2(std::int64_t power_of_two) { return std::countr_zero(static_cast<std::uint64_t>(power_of_two)); }

std::uint32_t bit_range(int first, int end) { return (1U << end) - (1U << first); }

Expr count(const Factors& factors) {
  Expr total = 1;
  for (const Factor* factor : factors) total = total * factor->extent;
  return total;
}

bool is_unknown(const Factor* factor) { return !factor->extent.as_int(); }

void make_fastest(Factors& factors, const Factor* factor) {
  std::stable_partition(factors.begin(), factors.end(), [&](const Factor* other) { return other != factor; });
}

SharedSpread spread_over(const Factors& factors, bool outer) {
  const Expr end = count(factors);
  return {{.outer = outer,
           .end = end,
           .capacity = outer ? 0 : end.as_int().value_or(0),
           .takes_threads = outer || !factors[0]->in_registers},
          factors};
}

class Scheduler {
 public:
  Scheduler(const Tiling& tiling, const ScheduleContext& context, int min_threads)
      : tiling_(tiling),
        context_(context),
        shape_env_(context.shape_env),
        revision_(shape_env_.revision()),
        min_threads_(min_threads) {
    for (const Factor& factor : tiling.factors) (factor.outer ? outer_ : inner_).push_back(&factor);
    for (const Write& write : tiling.writes) subtotals_ += write.subtotals != nullptr ? 1 : 0;
    selects_ = std::any_of(tiling.anchors.begin(), tiling.anchors.end(), [](auto* a) { return a->op != Op::reduce; });
  }

  Scheduled run() {
    Scheduled result = choose();
    return is_stale() ? Scheduled{} : result;
  }

 private:
  bool is_stale() const { return shape_env_.revision() != revision_; }

  Scheduled choose() {
    if (inner_.empty() && tiling_.anchors.empty()) return pointwise();
    const Factor* densest = densest_factor(tiling_);
    make_fastest(outer_, densest);
    make_fastest(inner_, densest);
    set_serial_aside(densest);
    if (!settle_inner_extents())
      return spill_smallest(tiling_, context_, "it is needed along two axes of unknown size");
    return !inner_.empty() && densest->outer && !selects_ ? columns() : rows();
  }

  // In a sum of a few rows that is then normalised, a thread adds up its own part of each row, in a loop.
  void set_serial_aside(const Factor* densest) {
    const auto is_kept = [&](const Factor* factor) { return factor->place(tiling_.main).has_value(); };
    if (outer_.empty() || inner_.empty() || tiling_.main->op != Op::reduce || !tiling_.main_is_anchor ||
        densest->outer || !is_kept(densest))
      return;
    const auto first = std::stable_partition(inner_.begin(), inner_.end(), [&](const Factor* factor) {
      return is_kept(factor) || shape_env_.has_token_count(factor->extent);
    });
    serial_.assign(first, inner_.end());
    inner_.erase(first, inner_.end());
  }

  // The widest vector that the factor's extent and seams are multiples of.
  int choose_vector(const Factor* factor) {
    if (factor == nullptr || !context_.memory.has_vectors()) return 1;
    std::vector<Expr> lengths = seams_along(tiling_, *factor);
    lengths.push_back(factor->extent);
    int vector = preferred_vector(tiling_);
    for (const Expr& length : lengths)
      vector = static_cast<int>(std::gcd<std::int64_t>(vector, length.as_int().value_or(0)));
    const auto is_multiple = [&](const Expr& length) { return shape_env_.choose_multiple(length, vector); };
    return std::all_of(lengths.begin(), lengths.end(), is_multiple) ? vector : 1;
  }

  int tuned(int Tuning::*setting, int by_rule) const {
    return context_.options.tuning.*setting != 0 ? context_.options.tuning.*setting : by_rule;
  }

  int block_threads(int wanted) const { return std::max(wanted, min_threads_); }

  Scheduled pointwise() {
    if (const Transposed found = find_transposed(tiling_); found.dense != nullptr && context_.memory.has_vectors()) {
      const Expr shorter = minimum(found.dense->extent, outer_.back()->extent);
      if (min_threads_ <= rules::kTransposeThreads &&
          shape_env_.prefer(less_equal(rules::kMinTransposeExtent, shorter))) {
        return transposed(found);
      }
    }
    // Contiguous tensors are walked as one line, so vectors may cross the ends of rows.
    const bool flat = context_.memory.kind == MemoryClass::contiguous && only_broadcasts(tiling_, context_.graph);
    int vector = choose_vector(outer_.empty() ? nullptr : outer_.back());
    if (is_stale()) return {};
    if (flat && !outer_.empty()) vector = preferred_vector(tiling_);
    const int threads = block_threads(tuned(&Tuning::block_threads, rules::kBlockThreads));
    SharedSpread all = spread_over(outer_, true);
    all.spread.thread_bits = threads - 1;
    SharedSpread tail = all;
    all.spread.vector = vector;
    all.spread.registers =
        tuned(&Tuning::vectors_per_thread, rules::vectors_per_thread(streamed_bytes(tiling_, vector)));
    tail.spread.begin = all.spread.end = vector * floor_div(all.spread.end, vector);
    Scheduled result = build({{all}, threads, 0, fmt::format("pointwise, vectors of {}", vector)});
    if (tail.spread.begin != tail.spread.end && !result.sections.empty()) {
      result.sections.push_back(build({{tail}, threads, 0, "the elements after the last vector"}).sections.at(0));
    }
    return result;
  }

  Scheduled transposed(const Transposed& found) {
    const Factor* written = outer_.back();
    Factors batch = outer_;
    std::erase_if(batch, [&](const Factor* factor) { return factor == written || factor == found.dense; });
    constexpr int kBits = std::countr_zero(unsigned{rules::kTransposeThreads});
    const auto dense_along = [&](const Factor* dense, const Factor* other) {
      SharedSpread fast = spread_over({dense}, true);
      SharedSpread slow = spread_over({other}, true);
      fast.spread.vector = choose_vector(dense);
      const int fast_bits = log2(rules::kTransposeTile / fast.spread.vector);
      fast.spread.thread_bits = bit_range(0, fast_bits);
      slow.spread.thread_bits = bit_range(fast_bits, kBits);
      slow.spread.registers = rules::kTransposeTile >> (kBits - fast_bits);
      return dense == written ? std::vector{spread_over(batch, true), slow, fast}
                              : std::vector{spread_over(batch, true), fast, slow};
    };
    Blueprint blueprint{dense_along(written, found.dense), rules::kTransposeThreads, bit_range(0, kBits),
                        fmt::format("transposes {0} x {0} tiles in shared memory", rules::kTransposeTile)};
    blueprint.transposed = found.views;
    blueprint.transposed_spreads = dense_along(found.dense, written);
    return build(blueprint);
  }

  // Row reductions under a reduction of the whole tensor take a launch each, unless one block does it all.
  bool is_small_nested_reduction() {
    const auto has_rows = [](const Node* anchor) { return anchor->rank() > 0; };
    const auto& anchors = tiling_.anchors;
    if (context_.options.batch_invariant || !outer_.empty()) return false;
    if (std::none_of(anchors.begin(), anchors.end(), has_rows) || !uses_result_on_tile()) return false;
    const Expr is_small = less_equal(count(inner_), rules::kSmallTensor);
    return shape_env_.example(is_small) && shape_env_.prefer(is_small);
  }

  // Leaves at most one inner factor of unknown extent, if it can. Extents that are strides of others are fixed too,
  // since index arithmetic with them would be division.
  bool settle_inner_extents() {
    const bool may_fix = !outer_.empty() || is_small_nested_reduction();
    for (std::size_t i = 1; i < inner_.size() && may_fix; ++i) {
      if (is_unknown(inner_[i]) && !shape_env_.has_token_count(inner_[i]->extent))
        shape_env_.specialise(inner_[i]->extent);
    }
    return is_stale() || std::count_if(inner_.begin(), inner_.end(), is_unknown) <= 1;
  }

  // A bound on the elements of a tile; 0 if it has none that registers could hold.
  std::int64_t choose_row_capacity(int vector) {
    const Expr length = count(inner_);
    if (length.as_int()) return *length.as_int();
    if (shape_env_.has_token_count(length) && !selects_ && !is_small_nested_reduction()) return 0;
    return rules::choose_capacity(length, vector > 1, shape_env_);
  }

  Scheduled rows() {
    const Expr length = count(inner_);
    if (!length.as_int() && !shape_env_.has_token_count(length)) {
      const std::optional<Number> example = shape_env_.example(length);
      if (example && rules::is_common_length(example->integer, selects_)) shape_env_.specialise(length);
      // These have a layout of their own, so an unknown length must get it too, or sums would differ in order.
      for (int own : rules::kLengthsWithOwnLayout) {
        if (!example && context_.memory.has_vectors() && shape_env_.prefer(equal(length, own))) break;
      }
    }
    if (is_stale()) return {};
    const bool dense_inside = !inner_.empty() && inner_.back() == densest_factor(tiling_);
    int vector = choose_vector(dense_inside ? inner_.back() : nullptr);
    if (is_stale()) return {};
    const std::int64_t capacity = choose_row_capacity(vector);
    if (capacity == 0 || capacity > rules::kMaxRowInRegisters) {
      const int limit = uses_result_on_tile() ? rules::kLongRowUsedAgain : rules::kLongRow;
      if (const auto shared = share_if_starved(1, limit, rules::kRowChunk)) return *shared;
    }
    int threads = rules::threads_per_row(capacity, vector, selects_);
    // Each subtotal takes a register for each element.
    if (subtotals_ > 0) {
      while (threads < rules::kSubtotalThreads && threads * rules::kMaxSubtotalledElements < capacity) threads *= 2;
      min_threads_ = rules::kSubtotalThreads;
    }
    if (capacity > 0) {
      const auto padded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(capacity)));
      vector = static_cast<int>(std::clamp<std::int64_t>(padded / threads, 1, vector));
      // Padding costs a sort more than a narrower load does. A sum must keep the order that an unknown length gives it.
      const bool fills = selects_ && !sums_row() && inner_.size() == 1 && capacity % threads == 0;
      if (fills) vector = static_cast<int>(std::gcd<std::int64_t>(vector, capacity / threads));
      const int most = static_cast<int>(std::min<std::int64_t>(padded / vector, rules::kMaxRowThreads));
      if (most > threads && vector > 1 && !selects_ && subtotals_ == 0 && !context_.options.batch_invariant &&
          has_few_tiles(1))
        threads = most;
    }
    std::int64_t fixed = 1;
    for (const Factor* factor : inner_) fixed *= factor->extent.as_int().value_or(1);
    std::vector<Spread> inner;
    for (const Factor* factor : inner_) {
      inner.push_back(spread_over({factor}, false).spread);
      if (is_unknown(factor)) inner.back().capacity = capacity / fixed;
    }
    if (!inner.empty()) inner.back().vector = vector;
    const std::uint32_t bits = deal(inner, tuned(&Tuning::threads_per_row, threads) - 1, 1);
    const int block =
        block_threads(std::max<int>(static_cast<int>(bits) + 1, tuned(&Tuning::block_threads, rules::kBlockThreads)));
    SharedSpread tiles = spread_over(outer_, true);
    tiles.spread.thread_bits = (block - 1) & ~bits;
    Scheduled result = build({with_inner(tiles, inner), block, bits});
    for (Section& section : result.sections) {
      const std::string_view kept = !has_loop(inner)            ? "in registers"
                                    : cache_row(section, inner) ? "in shared memory"
                                                                : "streamed";
      section.description = fmt::format("rows {}, {} threads a row, vectors of {}", kept, bits + 1, vector);
      if (subtotals_ > 0) section.description += ", and a subtotal of the rows for each block";
    }
    return result;
  }

  bool cache_row(Section& section, const Layout& inner) {
    const auto loops = [](const Site& site) { return has_loop(site.layout); };
    const auto is_loop = std::mem_fn(&Spread::is_loop);
    if (std::count_if(section.sites.begin(), section.sites.end(), loops) < 2 ||
        std::count_if(inner.begin(), inner.end(), is_loop) > 1)
      return false;
    const int vector = inner.back().vector;
    const std::int64_t per_trip =
        std::int64_t{section.threads} * elements_per_thread(inner) / vector * streamed_bytes(tiling_, vector);
    const Expr trips = std::find_if(inner.begin(), inner.end(), is_loop)->trips();
    if (per_trip == 0 || !serial_.empty() || shape_env_.has_token_count(trips) ||
        section.shared_bytes > rules::kSharedBesideRowCache)
      return false;
    if (!shape_env_.prefer(less_equal(trips, rules::row_cache_limit(context_.target) / per_trip))) return false;
    section.row_cache_bytes = per_trip;
    section.row_cache_trips = trips;
    return true;
  }

  Scheduled columns() {
    SharedSpread tiles = spread_over(outer_, true);
    tiles.spread.vector = choose_vector(outer_.back());
    if (is_stale()) return {};
    const bool is_long = !shape_env_.prefer(less_equal(count(inner_), rules::kShortColumn));
    const int block = block_threads(is_long ? rules::kColumnThreads : rules::kBlockThreads);
    std::vector<Spread> inner;
    for (const Factor* factor : inner_) inner.push_back(spread_over({factor}, false).spread);
    const std::uint32_t bits =
        deal(inner, is_long ? bit_range(rules::kColumnLaneBits, log2(rules::kColumnThreads)) : 0, tiles.spread.vector);
    tiles.spread.thread_bits = (block - 1) & ~bits;
    if (is_long) {
      const auto shared =
          share_if_starved(tiles.spread.vector << rules::kColumnLaneBits, rules::kLongColumn, rules::kColumnChunk);
      if (shared) return *shared;
    }
    return build(
        {with_inner(tiles, inner), block, bits,
         fmt::format("columns, {} threads a column, vectors of {}", 1 << std::popcount(bits), tiles.spread.vector)});
  }

  // Returns the bits that found a use.
  static std::uint32_t deal(std::vector<Spread>& inner, std::uint32_t bits, int held) {
    deal_out(inner, bits, held);
    std::uint32_t used = 0;
    for (const Spread& spread : inner) used |= spread.thread_bits;
    return used;
  }

  std::vector<SharedSpread> with_inner(const SharedSpread& tiles, const std::vector<Spread>& inner) const {
    std::vector<SharedSpread> spreads = {tiles};
    for (const Factor* factor : serial_) spreads.push_back(spread_over({factor}, false));
    for (std::size_t i = 0; i < inner.size(); ++i) spreads.push_back({inner[i], {inner_[i]}});
    return spreads;
  }

  bool sums_row() const {
    return std::any_of(tiling_.anchors.begin(), tiling_.anchors.end(), [&](const Node* anchor) {
      return anchor->op == Op::reduce && anchor->operands[0]->shape == tiling_.main_domain()->shape;
    });
  }

  bool has_few_tiles(std::int64_t tiles_per_block) {
    return !shape_env_.prefer(less_equal(context_.target.multiprocessors * tiles_per_block, count(outer_)));
  }

  // Whether a value as large as the main domain depends on an anchor.
  bool uses_result_on_tile() const {
    std::set<const Node*> dependent;
    for (const Node* node : tiling_.nodes) {
      const auto depends = [&](const Node* operand) { return is_anchor(operand) || dependent.contains(operand); };
      if (std::none_of(node->operands.begin(), node->operands.end(), depends)) continue;
      if (nominal_count(node->shape) * 2 >= nominal_count(tiling_.main_domain()->shape)) return true;
      dependent.insert(node);
    }
    return false;
  }

  // Edits that give the GPU more blocks, where a few long tiles would leave most of it idle.
  std::optional<Scheduled> share_if_starved(std::int64_t tiles_per_block, int limit, int chunk) {
    const Expr length = count(inner_);
    if (context_.options.batch_invariant && !shape_env_.has_token_count(length)) return {};
    if (!shape_env_.prefer(less(limit, length)) || !has_few_tiles(tiles_per_block)) return {};
    for (const Node* anchor : tiling_.anchors) {
      const Node* source = anchor->operands[0];
      const bool is_second_step = source->op == Op::input && context_.is_temporary(source->parameter);
      if (anchor->op != Op::reduce || is_second_step) continue;
      if (shape_env_.prefer(less(chunk, product(extents_on(source->shape, anchor->axes))))) {
        return Scheduled{.edits = {.splits = {{anchor->id, chunk}}}};
      }
    }
    if (tiling_.anchors.empty() && !tiling_.overwriting.empty()) return Scheduled{};
    if (!uses_result_on_tile()) return {};
    Scheduled spilled = spill_smallest(tiling_, context_, "it is needed by more elements than one block should take");
    return spilled.edits.empty() ? std::nullopt : std::optional(std::move(spilled));
  }

  Scheduled build(const Blueprint& blueprint) const {
    return is_stale() ? Scheduled{} : build_section(tiling_, blueprint, context_);
  }

  const Tiling& tiling_;
  const ScheduleContext& context_;
  ShapeEnv& shape_env_;
  int revision_;
  int min_threads_;
  Factors outer_;
  Factors inner_;
  Factors serial_;
  bool selects_;
  int subtotals_ = 0;
};

}  // namespace

Scheduled schedule(const Tiling& tiling, const ScheduleContext& context, int min_threads) {
  if (std::any_of(tiling.anchors.begin(), tiling.anchors.end(), is_product)) return schedule_product(tiling, context);
  return Scheduler(tiling, context, min_threads).run();
}

}  // namespace frit
