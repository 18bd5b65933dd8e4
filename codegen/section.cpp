#include "codegen/section.h"

#include <algorithm>
#include <utility>

#include "codegen/product.h"
#include "codegen/reductions.h"
#include "codegen/top_k.h"

namespace frit {
namespace {

class SectionEmitter {
 public:
  SectionEmitter(KernelContext& context, const Section& section, Expr block)
      : context_(context),
        writer_(context.writer),
        section_(section),
        block_(std::move(block)),
        puller_(context, section) {}

  Footprint run() {
    context_.indices.scope = {writer_.mark()};
    if (section_.product) {
      products_.emplace(context_, section_, puller_, block_);
      products_->for_each_slice([&](std::span<const Expr> trips) {
        slice_.assign(trips.begin(), trips.end());
        emit_sites();
      });
    } else if (section_.turns) {
      take_turns();
    } else {
      leave_if_idle();
      emit_sites();
    }
    return std::move(puller_.accesses.footprint);
  }

 private:
  void emit_sites() {
    for (const Site& site : section_.sites) {
      // With one block on a multiprocessor, nothing else hides a wait, so all of a turn's loads start together.
      if (!section_.turns) context_.indices.scope.top = writer_.mark();
      switch (site.kind) {
        case Site::Kind::anchor: site.node->op == Op::reduce ? reduce(site) : top_k(site); break;
        case Site::Kind::product:
        case Site::Kind::stage: stage(site); break;
        case Site::Kind::subtotal: add_terms(site, subtotals_.at(&site)); break;
        case Site::Kind::store: store(site); break;
      }
    }
    overwrite();
  }

  // Each spread's trip: a digit of the block's number, a loop's counter, or 0.
  std::vector<Expr> trips(const Layout& layout) {
    if (!slice_.empty()) return slice_;
    std::vector<Expr> result(layout.size());
    Expr rest = block_;
    for (std::size_t s = layout.size(); s-- > 0;) {
      const Spread& spread = layout[s];
      if (spread.outer) {
        const Expr quotient = s == 0 ? 0 : floor_div(rest, spread.trips());
        result[s] = rest - quotient * spread.trips();
        rest = quotient;
      } else if (spread.is_loop()) {
        // Loops over one factor share a counter, so that their points compare equal.
        const auto [counter, is_new] = counters_.try_emplace(spread.id >= 0 ? spread.id : -1 - static_cast<int>(s));
        if (is_new) counter->second = context_.indices.variable(writer_.fresh("trip"), {0, INT64_MAX}, kPositionTag);
        result[s] = counter->second;
      }
    }
    return result;
  }

  std::vector<Point> points(const Site& site) {
    return points_of(site.layout, site.domain()->rank(), trips(site.layout), assumed_);
  }

  // Threads past the last tile leave at once, unless others would wait for them.
  void leave_if_idle() {
    Layout outer = section_.sites[0].layout;
    std::erase_if(outer, [](const Spread& spread) { return !spread.outer; });
    const std::vector<Point> all = points_of(outer, section_.sites[0].domain()->rank(), trips(outer), {});
    const std::uint32_t together = section_.tile_bits == 0           ? 0
                                   : section_.tile_bits <= kLaneBits ? kLaneBits
                                                                     : kThreadTags;
    for (const Expr& test : all.empty() ? std::vector<Expr>{} : all[0].tests()) {
      const bool common = std::all_of(all.begin(), all.end(), [&](const Point& point) { return point.has(test); });
      if (common && (test.tags() & together) == 0) assumed_.push_back(test);
    }
    for (const Expr& test : assumed_) writer_.line("if (!{}) return;", context_.indices.spell_all({&test, 1}));
  }

  void in_loops(const Layout& layout, const std::function<void()>& body) {
    if (!has_loop(layout)) return body();
    const std::vector<Expr> counters = trips(layout);
    int depth = 0;
    for (std::size_t s = 0; s < layout.size(); ++s) {
      if (!layout[s].is_loop()) continue;
      Indices& indices = context_.indices;
      const std::string count = indices.spell(layout[s].trips());
      writer_.line("#pragma unroll 1");
      writer_.open(
          fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", indices.type(), indices.spell(counters[s]), count));
      ++depth;
    }
    const auto loop = std::find_if(layout.begin(), layout.end(), std::mem_fn(&Spread::is_loop));
    if (depth == 1 && loop->id >= 0 && section_.row_cache_bytes != 0)
      puller_.accesses.trip = counters[loop - layout.begin()];
    puller_.in_scope(body);
    puller_.accesses.trip.reset();
    while (depth-- > 0) writer_.close();
  }

  void add_terms(const Site& site, Accumulators& totals) {
    const std::vector<Point> own = points(site);
    int vector = 1;
    for (const Spread& spread : site.layout) vector *= spread.vector;
    std::vector<Value> sources;
    for (const Node* source : totals.sources()) sources.push_back(puller_.pull(source, own));
    totals.add(own, sources, vector, split_layout(section_, site).combined_axes);
  }

  void take_turns() {
    Indices& indices = context_.indices;
    const Expr real_block = std::exchange(block_, indices.variable("turn", {0, INT64_MAX}, kPositionTag));
    for (const Site& site : section_.sites) {
      if (site.kind == Site::Kind::subtotal) subtotals_.try_emplace(&site, context_, site.node, points(site));
    }
    const std::string turns = indices.spell(*section_.turns);
    writer_.line("#pragma unroll 1");
    writer_.open(fmt::format("for ({} turn = {}; turn < {}; turn += {})", indices.type(), indices.spell(real_block),
                             turns, indices.spell(section_.blocks)));
    puller_.in_scope([&] { emit_sites(); });
    wait_for_tile();  // the next turn uses shared memory again
    writer_.close();
    indices.scope.top = writer_.mark();
    for (const auto& [site, totals] : subtotals_) store_subtotal(*site, totals, real_block);
  }

  void store_subtotal(const Site& site, const Accumulators& totals, const Expr& block) {
    const std::uint32_t tile_number_bits = (section_.threads - 1) & ~section_.tile_bits;
    Expr& bytes = puller_.accesses.footprint.dynamic_shared_bytes;
    bytes = maximum(bytes, combine_in_first_thread(context_, section_, tile_number_bits, site.node, totals));
    std::vector<Accesses::Store> stores;
    for (Point point : totals.results()) {
      point.index.insert(point.index.begin(), block);
      stores.push_back({site.writes[0].parameter, point, {totals.variable(), static_cast<int>(stores.size())}, false});
    }
    puller_.accesses.store(stores, tile_number_bits | replicas(site));
  }

  void reduce(const Site& site) {
    const SplitLayout split = split_layout(section_, site);
    Accumulators totals(context_, site.node, points(site));
    in_loops(site.layout, [&] { add_terms(site, totals); });
    const std::size_t count = totals.results().size();
    combine_threads(context_, section_, split, site.node->combine, site.node->type, totals.variable()->name, count);
    Held held(context_, section_, site.node, split.kept);
    held.keep(totals.results(), context_.values.all_of(totals.variable(), count));
    puller_.hold(site, std::move(held));
  }

  void top_k(const Site& site) {
    const std::vector<Point> own = points(site);
    puller_.hold(site, emit_top_k(context_, section_, site, own, puller_.pull(site.domain(), own)));
  }

  void stage(const Site& site) {
    const std::vector<Point> own = points(site);
    Value value = site.kind == Site::Kind::product ? products_->read(site, own.size()) : puller_.pull(site.node, own);
    Held held(context_, section_, site.node, site.layout);
    held.keep(own, std::move(value));
    puller_.hold(site, std::move(held));
  }

  std::uint32_t replicas(const Site& site) const {
    std::uint32_t bits = section_.tile_bits;
    for (const Spread& spread : site.layout) bits &= ~spread.thread_bits;
    return bits;
  }

  std::vector<Accesses::Store> prepare_stores(const Site& site) {
    const std::vector<Point> own = points(site);
    std::vector<Accesses::Store> stores;
    for (const Write& write : own.empty() ? std::span<const Write>() : site.writes) {
      const Value value = puller_.pull(write.value, own);
      std::vector<Point> targets = puller_.targets(write, own);
      for (std::size_t i = 0; i < own.size(); ++i)
        stores.push_back({write.parameter, std::move(targets[i]), value[i], !write.indices.empty()});
    }
    return stores;
  }

  void wait_for_tile() {
    if (!barrier(section_).empty()) writer_.line("{}", barrier(section_));
  }

  void store(const Site& site) {
    if (site.overwrites && !has_loop(site.layout)) {
      postponed_.emplace_back(prepare_stores(site), replicas(site));
      return;
    }
    if (site.overwrites) wait_for_tile();
    const auto body = [&] {
      const std::vector<Accesses::Store> stores = prepare_stores(site);
      puller_.accesses.announce(stores, replicas(site));
      puller_.accesses.store(stores, replicas(site));
    };
    // Warps that would store nothing need not work it out.
    const std::uint32_t idle_warps = replicas(site) & ~kLaneBits;
    if (idle_warps == 0 || has_loop(site.layout)) return in_loops(site.layout, body);
    const Expr works = is_first_thread(idle_warps);
    writer_.open(fmt::format("if ({})", context_.indices.spell_all({&works, 1})));
    puller_.in_scope(body);
    writer_.close();
  }

  // Stores to memory that the tile reads come after all its loads, in every thread.
  void overwrite() {
    Accesses& accesses = puller_.accesses;
    for (const auto& [stores, bits] : postponed_) accesses.announce(stores, bits);
    const auto is_private = [&](int parameter) { return accesses.footprint.is_private(parameter, parameter); };
    if (!postponed_.empty() && !std::all_of(section_.overwritten.begin(), section_.overwritten.end(), is_private))
      wait_for_tile();
    for (const auto& [stores, bits] : postponed_) accesses.store(stores, bits);
  }

  KernelContext& context_;
  Writer& writer_;
  const Section& section_;
  Expr block_;
  Puller puller_;
  std::map<const Site*, Accumulators> subtotals_;
  std::optional<Products> products_;
  std::vector<Expr> slice_;  // the trips, where a loop over a product's tile sets them
  std::vector<Expr> assumed_;
  std::map<int, Expr> counters_;
  std::vector<std::pair<std::vector<Accesses::Store>, std::uint32_t>> postponed_;
};

}  // namespace

Footprint emit_section(KernelContext& context, const Section& section, const Expr& block) {
  return SectionEmitter(context, section, block).run();
}

}  // namespace frit
