#include "codegen/lower/stages.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/lower/accumulator_stores.h"
#include "codegen/lower/in_scratch.h"
#include "codegen/lower/masked_tiles.h"
#include "codegen/lower/matmul.h"
#include "codegen/lower/reductions.h"
#include "codegen/lower/running_sums.h"
#include "codegen/lower/scan.h"
#include "codegen/lower/top_k.h"
#include "compiler/schedule/ordering.h"
#include "compiler/schedule/warpgroups.h"
#include "ir/combiner.h"
#include "ir/matmul.h"

namespace frit {
namespace {

using namespace kir;
using Stores = std::vector<GlobalMemory::Store>;

class StageLowering {
 public:
  StageLowering(LowerContext& context, const Schedule& schedule)
      : context_(context), schedule_(schedule), emitter_(context, schedule), memory_(emitter_.memory) {
    // Every stage has the same outer axes. The last stage is a write, so its digits are the main layout's.
    std::ranges::copy_if(schedule.stages.back().layout, std::back_inserter(outer_), &LayoutAxis::is_outer);
  }

  Footprint run(const Expr& block) {
    context_.add(Fence{});
    if (schedule_.turns) {
      take_turns(block);
    } else if (const int blocks = schedule_.config.cluster; blocks > 1) {
      rank_ = mod(block, blocks);
      find_tiles(floor_div(block, blocks));
      context_.add(Call{call("cluster_started", {})});
      lower_all(schedule_.stages);
      wait_for_cluster();
    } else if (schedule_.config.kind == ScheduleConfig::Kind::matmul) {
      lower_products(context_, schedule_, emitter_, block, [&](const MatmulTile& tile, std::span<const Value> results) {
        const auto body = [&] { finish_product(tile, results); };
        tile.exists.empty() ? body() : emitter_.nest(If{all_of(tile.exists)}, body);
      });
    } else {
      find_tiles(block);
      leave_if_idle();
      leave_if_masked_off(context_, schedule_, emitter_, [&](const Stage& stage) { return points(stage); });
      lower_all(schedule_.stages);
    }
    return std::move(memory_.footprint);
  }

 private:
  void wait_for_cluster() {
    if (!std::exchange(cluster_runs_, true)) context_.add(Call{call("wait_for_cluster_start", {})});
  }

  // Makes all the threads of a tile wait for each other, in whichever blocks they are.
  void add_tile_barrier() {
    if (schedule_.config.cluster == 1) return context_.add_barrier(schedule_);
    wait_for_cluster();
    context_.add(Call{call("sync_cluster", {})});
  }

  // Splits the block's number into a trip on each outer axis.
  void find_tiles(Expr block) {
    tiles_.assign(outer_.size(), {});
    const auto first = std::ranges::find_if(outer_, [](const LayoutAxis& axis) { return axis.trips() != 1; });
    for (auto axis = outer_.end(); axis != first;) {
      const Expr trips = (--axis)->trips();
      const Expr quotient = axis == first ? 0 : floor_div(block, trips);
      tiles_[axis - outer_.begin()].trip = block - quotient * trips;
      block = quotient;
    }
  }

  std::vector<Progress> progress(const Layout& layout) {
    std::vector<Progress> result = tiles_;
    for (std::size_t i = tiles_.size(); i < layout.size(); ++i) {
      if (result.emplace_back(); !layout[i].is_loop()) continue;
      // Loops over one axis share a counter, so that their points compare equal.
      const auto [counter, is_new] = counters_.try_emplace(layout[i].id >= 0 ? layout[i].id : -1 - static_cast<int>(i));
      if (is_new) counter->second = context_.counter(context_.kernel.symbols.fresh("trip"));
      result.back() = {.trip = counter->second, .turn = rank_, .at_ends = at_ends_};
    }
    return result;
  }

  std::vector<Point> points(const Stage& stage, bool padded = false) { return points(stage, stage.layout, padded); }

  std::vector<Point> points(const Stage& stage, Layout layout, bool padded = false) {
    if (has_ragged_rows_) std::tie(layout[1].begin, layout[1].end) = std::tie(outer_[1].begin, outer_[1].end);
    return points_of(layout, stage.domain()->rank(), progress(layout), assumed_, padded);
  }

  // Threads past the last tile leave at once, unless others would wait for them.
  void leave_if_idle() {
    const std::vector<Point> all = points_of(outer_, schedule_.stages.back().domain()->rank(), tiles_, {});
    const std::uint32_t bits = schedule_.tile_bits;
    const std::uint32_t together = bits == 0 ? 0 : bits <= kLaneBits ? kLaneBits : kThreadTags;
    for (const Expr& test : all.empty() ? std::vector<Expr>{} : all[0].tests()) {
      if ((test.tags() & together) != 0 ||
          !std::ranges::all_of(all, [&](const Point& point) { return point.has(test); }))
        continue;
      assumed_.push_back(test);
      context_.nest(If{prefix("!", all_of({&test, 1}))}, [&] { context_.add(Return{}); });
    }
    context_.add(Fence{});
  }

  // The stages after the matmuls. A result may go to the shared memory that the operands were in, so none is handed on
  // until all are done.
  void finish_product(const MatmulTile& tile, std::span<const Value> results) {
    tiles_ = {{tile.number[0]}, {tile.number[1]}, {tile.number[2]}};
    has_ragged_rows_ = ragged_axis(schedule_.stages[0].node) == Ragged::rows;
    if (has_ragged_rows_) std::tie(outer_[1].begin, outer_[1].end) = std::tie(tile.begin, tile.end);
    std::int64_t offset = schedule_.config.matmul.warpgroups ? ring_bytes(schedule_.config.matmul) : 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Stage& stage = schedule_.stages[i];
      context_.add(Fence{});
      emitter_.provide(stage, {context_, schedule_, stage, points(stage, true), results[i], offset});
      offset += bytes_of(stage.shared) << std::popcount(stage.combined_bits);
    }
    in_slices([&] { lower_all(std::span(schedule_.stages).subspan(results.size())); });
  }

  // If an outer axis has a digit on a loop, each turn of it does a slice of the block's tiles.
  void in_slices(const std::function<void()>& body) {
    const auto axis =
        std::ranges::find_if(outer_, [](const LayoutAxis& each) { return each.count(HardwareAxis::loop) > 1; });
    if (axis == outer_.end()) return body();
    const int slices = axis->count(HardwareAxis::loop);
    Progress& own = tiles_[axis - outer_.begin()];
    own.turn = context_.counter("slice", {0, slices - 1});
    const Expr end = minimum(slices, ceil_div(axis->end - axis->begin, axis->span() / slices) - own.trip * slices);
    in_turns(Loop{context_.variable_of(own.turn), number(0), index(end)}, body);
  }

  // A loop in which each turn does whole tiles.
  void in_turns(Loop loop, const std::function<void()>& body) {
    emitter_.nest(std::move(loop), [&] {
      body();
      // The next turn uses the same shared memory.
      const auto shares = [](const Stage& stage) { return stage.writes.empty() && !is_matmul(stage.node); };
      if (std::ranges::any_of(schedule_.stages, shares)) context_.add_barrier(schedule_);
    });
  }

  // Each block goes through many blocks' work, and stores its partial sums at the end.
  void take_turns(const Expr& block) {
    const Expr turn = context_.counter("turn");
    find_tiles(turn);
    for (const Stage& stage : schedule_.stages) {
      if (stage.kind == Stage::Kind::partial) partials_.try_emplace(&stage, context_, stage.node, points(stage));
    }
    in_turns(Loop{context_.variable_of(turn), index(block), index(*schedule_.turns), index(schedule_.blocks)},
             [&] { lower_all(schedule_.stages); });
    context_.add(Fence{});
    const std::uint32_t tile_number_bits = (schedule_.config.threads - 1) & ~schedule_.tile_bits;
    for (const auto& [stage, totals] : partials_) {
      combine_in_first_thread(context_, tile_number_bits, stage->node->combine, totals.variable());
      if (const Write& write = stage->writes[0]; write.is_atomic) {
        memory_.combine_atomically(write.parameter, {totals.variable(), 0},
                                   combiner(stage->node->combine, stage->node->type),
                                   is_first_thread(schedule_.config.threads - 1));
        continue;
      }
      Stores stores;
      for (Point point : totals.results()) {
        point.index.insert(point.index.begin(), block);
        stores.push_back(
            {stage->writes[0].parameter, point, {totals.variable(), static_cast<int>(stores.size())}, false});
      }
      memory_.store(stores, tile_number_bits | replicas(*stage));
    }
  }

  void lower_all(std::span<const Stage> stages) {
    for (const Stage& stage : stages) {
      if (stage.joins_loop) continue;
      if (!schedule_.config.early_loads) context_.add(Fence{});
      if (spans_cluster(stage.layout) && (stage.scratch || !stage.scans.empty())) wait_for_cluster();
      if (!stage.scans.empty() && !has_loop(stage.layout)) in_loops(stage, [] {});
      switch (stage.kind) {
        case Stage::Kind::collective: collective(stage); break;
        case Stage::Kind::exchange: exchange(stage); break;
        case Stage::Kind::partial: add_terms(stage, partials_.at(&stage)); break;
        case Stage::Kind::store: store(stage); break;
      }
      if (schedule_.config.reload && stage.kind == Stage::Kind::collective) {
        emitter_.forget();
        context_.add(Fence{});
      }
    }
    overwrite();
  }

  void collective(const Stage& stage) {
    if (stage.node->op == Op::reduce) return reduce(stage);
    if (is_scan(stage.node)) {
      Scanner scanner(context_, schedule_, stage.node, stage.layout, rank_);
      const Value value = scan(scanner, stage.node, stage)[stage.node->component];
      return emitter_.provide(stage, {context_, schedule_, stage, points(stage), value});
    }
    if (!stage.scratch) return top_k(stage);
    const RowWalk walk_row = [&](const auto& body) { in_loops(stage, [&] { body(points(stage)); }); };
    emitter_.provide(stage, lower_in_scratch(context_, schedule_, stage, emitter_, points(stage)[0], walk_row));
  }

  std::vector<Value> scan(Scanner& scanner, const Node* node, const Stage& stage) {
    const std::vector<Point> own = points(stage);
    std::vector<Value> operands;
    for (const Node* operand : node->operands) operands.push_back(emitter_.emit(operand, own));
    return scanner.run(own, points(stage, true), operands);
  }

  // Runs `body` in the stage's loops, where its streamed scans are known.
  void in_loops(const Stage& stage, const std::function<void()>& body) {
    std::vector<std::pair<const Node*, Scanner>> scanners;
    bool backwards = false;
    for (const Node* node : stage.scans) {
      if (std::ranges::any_of(scanners, [&](const auto& other) { return are_one_scan(*node, *other.first); })) continue;
      scanners.emplace_back(node, Scanner(context_, schedule_, node, stage.layout, rank_));
      backwards |= node->reverse && scanned_axis(node, stage.layout)->is_loop();
    }
    const auto turn = [&] {
      for (auto& [first, scanner] : scanners) {
        std::vector<Value> components;
        for (const Node* node : stage.scans) {
          if (!are_one_scan(*node, *first) || emitter_.is_defined(node, points(stage))) continue;
          if (components.empty()) components = scan(scanner, node, stage);
          emitter_.define(node, points(stage), components[node->component]);
        }
      }
      body();
    };
    backwards ? in_loop_from_end(stage.layout, turn) : in_loops(stage.layout, turn);
  }

  // For a layout with one loop.
  void in_loop_from_end(const Layout& layout, const std::function<void()>& body) {
    const auto axis = std::ranges::find_if(layout, &LayoutAxis::is_loop);
    const Variable* trip = context_.variable_of(progress(layout)[axis - layout.begin()].trip);
    const Expr turn = context_.counter(context_.kernel.symbols.fresh("turn"));
    emitter_.nest(Loop{context_.variable_of(turn), number(0), index(axis->trips())}, [&] {
      context_.add(Declare{trip, {index(axis->trips() - 1 - turn)}});
      context_.add(Fence{});
      body();
    });
  }

  // Runs `body` in a loop for each axis of the layout, from `first` on, that has several trips.
  void in_loops(const Layout& layout, const std::function<void()>& body, std::size_t first = 0) {
    while (first < layout.size() && !layout[first].is_loop()) ++first;
    if (first == layout.size()) return body();
    const Expr counter = progress(layout)[first].trip;
    Loop loop{context_.variable_of(counter), number(0), index(layout[first].trips())};
    const std::optional<RowCache>& cache = schedule_.row_cache;
    if (cache && layout[first].id >= 0 && std::ranges::count_if(layout, &LayoutAxis::is_loop) == 1)
      loop.row_cache = {counter, cache->trips, cache->bytes_per_trip};
    emitter_.nest(std::move(loop), [&] { in_loops(layout, body, first + 1); });
    if (layout[first].peel == 0) return;
    at_ends_ = true;
    in_loops(layout, body, first + 1);
    at_ends_ = false;
  }

  void add_terms(const Stage& stage, const Accumulators& totals) {
    const std::vector<Point> own = points(stage);
    std::vector<Value> sources;
    for (const Node* source : totals.sources()) sources.push_back(emitter_.emit(source, own));
    totals.add(own, sources, vector_of(stage.layout));
  }

  // With the stages that join its loop.
  void reduce(const Stage& first) {
    const Stage* end =
        std::find_if_not(&first + 1, std::to_address(schedule_.stages.end()), std::mem_fn(&Stage::joins_loop));
    const std::span<const Stage> stages(&first, end);
    std::map<const Node*, Accumulators> totals;
    std::map<const Node*, RunningAccumulators> running;
    for (const Stage& stage : stages) {
      if (stage.kind == Stage::Kind::store) break;
      const Accumulators& own = totals.try_emplace(stage.node, context_, stage.node, points(stage)).first->second;
      if (const std::optional<RunningSum> sum = stage.is_running ? find_running_sum(stage.node) : std::nullopt)
        running.try_emplace(stage.node, context_, *sum, own, totals.at(sum->first));
    }
    in_loops(first, [&] {
      for (const Stage& stage : stages) {
        if (stage.kind == Stage::Kind::store) {
          store_now(stage);
        } else if (stage.is_running) {
          running.at(stage.node).add(emitter_, points(stage), vector_of(stage.layout));
        } else {
          add_terms(stage, totals.at(stage.node));
        }
      }
    });
    for (const Stage& stage : stages.first(totals.size())) {
      if (stage.is_running) running.at(stage.node).finish(emitter_);
      const Accumulators& own = totals.at(stage.node);
      combine_threads(context_, schedule_, stage, stage.node->combine, own.variable());
      if (spans_cluster(stage.layout)) {
        wait_for_cluster();
        combine_blocks(context_, rank_, stage.node->combine, own.variable());
      }
      emitter_.provide(stage,
                       {context_, schedule_, stage, own.results(), elements_of(own.variable(), own.results().size())});
    }
  }

  void top_k(const Stage& stage) {
    const std::vector<Point> own = points(stage);
    emitter_.provide(stage, lower_top_k(context_, schedule_, stage, own, emitter_.emit(stage.domain(), own)));
  }

  void exchange(const Stage& stage) {
    const std::vector<Point> own = points(stage);
    const Value value = emitter_.emit(stage.node, own);
    emitter_.provide(stage, {context_, schedule_, stage, own, value});
  }

  // Threads that differ only in these bits hold the same elements.
  std::uint32_t replicas(const Stage& stage) const { return schedule_.tile_bits & ~thread_bits_of(stage.layout); }

  bool is_in_every_block(const Stage& stage) const {
    return schedule_.config.cluster > 1 && !spans_cluster(stage.layout);
  }

  Stores prepare_stores(const Stage& stage) {
    const bool is_replicated = is_in_every_block(stage);
    const std::vector<Point> own = points(stage);
    Stores stores;
    for (const Write& write : own.empty() ? std::span<const Write>() : stage.writes) {
      const Value value = emitter_.emit(write.value, own);
      std::vector<Point> targets = emitter_.targets(write, own);
      for (std::size_t i = 0; i < own.size(); ++i) {
        if (is_replicated) targets[i].require(less(rank_, 1), kNoAxis);
        stores.push_back({write.parameter, std::move(targets[i]), value[i], !write.indices.empty(), is_replicated});
      }
    }
    return stores;
  }

  void store_now(const Stage& stage, const Stores& stores) {
    memory_.announce(stores, replicas(stage));
    memory_.store(stores, replicas(stage));
  }
  void store_now(const Stage& stage) { store_now(stage, prepare_stores(stage)); }

  void store(const Stage& stage) {
    if (schedule_.config.matmul.result_in_registers && stores_accumulators(schedule_, stage, points(stage).size())) {
      const auto take = [&](Stores stores) {
        stage.overwrites ? void(postponed_.emplace_back(std::move(stores), replicas(stage))) : store_now(stage, stores);
      };
      return prepare_accumulator_stores(
          context_, schedule_, stage, emitter_, [&](const Layout& layout) { return points(stage, layout); }, take);
    }
    if (stage.overwrites && !has_loop(stage.layout)) {
      postponed_.emplace_back(prepare_stores(stage), replicas(stage));
      return;
    }
    if (stage.overwrites) add_tile_barrier();
    const auto body = [&] { store_now(stage); };
    if (has_loop(stage.layout) && is_in_every_block(stage)) {
      // The other blocks store nothing, and would read what the first is overwriting.
      const Expr is_first = less(rank_, 1);
      return emitter_.nest(If{all_of({&is_first, 1})}, [&] { in_loops(stage, body); });
    }
    // Warps that would store nothing need not work it out.
    const std::uint32_t idle_warps = replicas(stage) & ~kLaneBits;
    if (idle_warps == 0 || has_loop(stage.layout)) return in_loops(stage, body);
    const Expr works = is_first_thread(idle_warps);
    emitter_.nest(If{all_of({&works, 1})}, body);
  }

  // Stores to memory that the tile reads come after all its loads, in every thread.
  void overwrite() {
    for (const auto& [stores, bits] : postponed_) memory_.announce(stores, bits);
    const auto is_private = [&](int parameter) { return memory_.footprint.is_private(parameter, parameter); };
    if (!postponed_.empty() && !std::ranges::all_of(schedule_.overwritten, is_private)) add_tile_barrier();
    for (const auto& [stores, bits] : postponed_) memory_.store(stores, bits);
  }

  LowerContext& context_;
  const Schedule& schedule_;
  ElementalEmitter emitter_;
  GlobalMemory& memory_;
  Layout outer_;
  std::vector<Progress> tiles_;  // on the outer axes
  std::vector<Expr> assumed_;    // what holds for every thread that has not left
  std::map<int, Expr> counters_;
  Expr rank_;                     // of the block in its cluster
  bool cluster_runs_ = false;     // its blocks are known to have started
  bool has_ragged_rows_ = false;  // they begin and end where `outer_` says
  bool at_ends_ = false;          // of a peeled row
  std::map<const Stage*, Accumulators> partials_;
  std::vector<std::pair<Stores, std::uint32_t>> postponed_;
};

}  // namespace

Footprint lower_stages(LowerContext& context, const Schedule& schedule, const Expr& block) {
  return StageLowering(context, schedule).run(block);
}

}  // namespace frit
