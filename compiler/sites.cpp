#include "compiler/sites.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/access.h"
#include "compiler/product.h"
#include "compiler/rules.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

constexpr int kMaxSorted = 32;

bool is_combined(const Node* anchor, const Spread& spread) {
  return !spread.outer && std::binary_search(anchor->axes.begin(), anchor->axes.end(), spread.parts[0].place.axis);
}

class SectionBuilder {
 public:
  SectionBuilder(const Tiling& tiling, const Blueprint& blueprint, const ScheduleContext& context)
      : tiling_(tiling), blueprint_(blueprint), context_(context) {}

  Scheduled run() {
    section_ = {.nodes = tiling_.nodes,
                .overwritten = tiling_.overwritten,
                .threads = blueprint_.threads,
                .tile_bits = blueprint_.tile_bits,
                .blocks = 1,
                .description = blueprint_.description};
    for (const SharedSpread& shared : blueprint_.spreads) {
      if (shared.spread.outer) section_.blocks = section_.blocks * shared.spread.trips();
    }
    for (const Node* anchor : tiling_.anchors) {
      if (!add_anchor(anchor))
        return spill_smallest(tiling_, context_, "what depends on it does not fit on the chip with it");
    }
    if (!add_stores()) return spill_smallest(tiling_, context_, "its users divide their work in different ways");
    if (!can_overwrite()) return {};
    if (!is_product(tiling_.main)) add_stages();
    std::stable_sort(section_.sites.begin(), section_.sites.end(),
                     [&](const Site& a, const Site& b) { return order(a) < order(b); });
    return {{std::move(section_)}};
  }

 private:
  // Anchors and stages run in the order of the graph, then the stores, and those that overwrite an input come last.
  static std::pair<int, int> order(const Site& site) {
    if (!site.writes.empty()) return {site.overwrites ? 2 : 1, 0};
    return {0, 2 * site.node->id + (site.kind == Site::Kind::stage ? 1 : 0)};
  }

  // The shared spreads that lie in the node, and the parts that they leave.
  std::optional<Layout> inherit(const Node* node, bool in_domain, const std::vector<SharedSpread>& shared,
                                bool with_inner, std::vector<Spread::Part>& rest) const {
    Layout layout;
    std::vector<Spread::Part> taken;
    for (int id = 0; id < std::ssize(shared); ++id) {
      Spread spread = shared[id].spread;
      spread.id = id;
      for (const Factor* factor : shared[id].factors) {
        if (const auto place = factor->place(node, in_domain)) spread.parts.push_back({*place, factor->extent});
      }
      if (spread.parts.size() < shared[id].factors.size() && spread.outer) return std::nullopt;
      if (!spread.outer && (spread.parts.empty() || !with_inner)) continue;
      taken.insert(taken.end(), spread.parts.begin(), spread.parts.end());
      layout.push_back(std::move(spread));
    }
    const auto gaps = remaining_parts((in_domain ? node->operands[0] : node)->shape, taken);
    if (!gaps) return with_inner ? inherit(node, in_domain, shared, false, rest) : std::nullopt;
    rest = *gaps;
    return layout;
  }

  std::optional<Layout> layout_of(const Node* node, bool in_domain, const std::vector<SharedSpread>& shared) const {
    std::vector<Spread::Part> rest;
    std::optional<Layout> layout = inherit(node, in_domain, shared, true, rest);
    if (!layout || rest.empty()) return layout;
    std::uint32_t free_bits = blueprint_.tile_bits;
    for (const Spread& spread : *layout) free_bits &= ~spread.thread_bits;
    Layout own;
    double elements = 1;
    for (const Spread::Part& part : rest) {
      Spread& spread = own.emplace_back(Spread{.parts = {part}, .end = part.extent, .capacity = part.extent.offset()});
      if (!part.extent.as_int()) {
        const bool sorted = in_domain && node->op != Op::reduce && is_combined(node, spread);
        spread.capacity = sorted ? rules::choose_capacity(part.extent, false, context_.shape_env) : 0;
      }
      elements *= spread.capacity == 0 ? HUGE_VAL : static_cast<double>(spread.capacity);
    }
    if (elements <= rules::kTinyFactor) free_bits = 0;
    const bool has_vector = std::any_of(layout->begin(), layout->end(), [](const Spread& s) { return s.vector > 1; });
    if (!has_vector && context_.memory.has_vectors()) {
      // Threads come first: a vector takes only what is left when all have work.
      int vector = preferred_vector(tiling_);
      while (vector > 1 && (!exact_div(own.back().end, vector) || (vector << std::popcount(free_bits)) > elements))
        vector /= 2;
      own.back().vector = vector;
    }
    deal_out(own, free_bits, elements_per_thread(*layout));
    layout->insert(layout->end(), own.begin(), own.end());
    return layout;
  }

  // The shared memory that one value for each of these spreads' coordinates takes.
  static std::int64_t bytes_to_share(const Layout& spreads, DType type) {
    std::int64_t count = 1;
    for (const Spread& spread : spreads) count *= spread.span();
    return count * std::max<std::int64_t>(4, byte_count(type));
  }

  bool reserve_shared(std::int64_t bytes) {
    if (section_.shared_bytes + bytes > rules::kSharedBytes) return false;
    section_.shared_bytes += bytes + kVectorBytes;
    return true;
  }

  // An anchor's results stay in registers or shared memory, so only the axes that it combines may be loops.
  bool add_anchor(const Node* anchor) {
    const std::optional<Layout> layout = layout_of(anchor, !is_product(anchor), blueprint_.spreads);
    if (!layout) return false;
    if (is_product(anchor)) {
      section_.sites.push_back({Site::Kind::product, anchor, *layout});
      return true;
    }
    Layout kept;
    Layout combined;
    for (const Spread& spread : *layout) (is_combined(anchor, spread) ? combined : kept).push_back(spread);
    const bool selects = anchor->op != Op::reduce;
    if (has_loop(kept) || (selects && (has_loop(combined) || elements_per_thread(*layout) > kMaxSorted))) return false;
    std::int64_t bytes = bytes_to_share(kept, anchor->type) * (selects ? anchor->shape[anchor->axes[0]].offset() : 1);
    std::uint32_t bits = 0;
    for (const Spread& spread : combined) bits |= spread.thread_bits;
    if (bits > kLaneBits) {
      const int partials = elements_per_thread(kept) * (blueprint_.threads >> std::popcount(bits & kLaneBits));
      bytes += partials * (selects ? 12 : std::max<std::int64_t>(4, byte_count(anchor->type)));
    }
    section_.sites.push_back({Site::Kind::anchor, anchor, *layout});
    return reserve_shared(bytes);
  }

  // The running subtotals are in registers, and each tile must add to all of them.
  bool add_subtotal(const Write& write, const Layout& layout) {
    for (const Spread& spread : layout) {
      for (const Spread::Part& part : spread.parts) {
        if (spread.is_loop() || spread.outer != (part.place.axis <= write.subtotals->axes.back())) return false;
      }
    }
    if (!section_.turns) section_.turns = std::exchange(section_.blocks, write.subtotals->shape[0]);
    section_.sites.push_back({Site::Kind::subtotal, write.subtotals, layout, {write}});
    return section_.blocks == write.subtotals->shape[0];
  }

  bool add_stores() {
    for (const Write& write : tiling_.writes) {
      const std::optional<Layout> layout = layout_of(write.value, false, blueprint_.spreads);
      if (!layout) return false;
      if (write.subtotals != nullptr) {
        if (!add_subtotal(write, *layout)) return false;
        continue;
      }
      const auto alike = std::find_if(section_.sites.begin(), section_.sites.end(), [&](const Site& site) {
        return site.kind == Site::Kind::store && site.node->shape == write.value->shape && site.layout == *layout;
      });
      Site& site = alike != section_.sites.end()
                       ? *alike
                       : section_.sites.emplace_back(Site{Site::Kind::store, write.value, *layout});
      site.writes.push_back(write);
      site.overwrites |= tiling_.overwriting.contains(write.parameter);
    }
    return true;
  }

  // With no loop, all of a tile is read before any is stored. In a loop, a turn may read only what it overwrites.
  bool can_overwrite() const {
    std::vector<const Site*> sites;
    for (const Site& site : section_.sites) {
      if (site.overwrites) sites.push_back(&site);
    }
    if (std::none_of(sites.begin(), sites.end(), [](const Site* site) { return has_loop(site->layout); })) return true;
    const std::set<int> moved = read_elsewhere(sites[0]->writes);
    const auto is_moved = [&](const Node* node) {
      return node->op == Op::input && tiling_.overwritten.contains(node->parameter) && moved.contains(node->id);
    };
    const auto is_whole = [&](const Write& write) { return write.is_whole(context_.graph); };
    return sites.size() == 1 && std::none_of(tiling_.nodes.begin(), tiling_.nodes.end(), is_moved) &&
           std::all_of(sites[0]->writes.begin(), sites[0]->writes.end(), is_whole);
  }

  // Whether the gather reads only its own tile of the source.
  bool stays_in_tile(const Node* gather) const {
    return std::all_of(tiling_.factors.begin(), tiling_.factors.end(), [&](const Factor& factor) {
      if (!factor.outer) return true;
      const std::optional<Place> here = factor.place(gather);
      const std::optional<Place> there = here ? place_in_source(gather, *here, factor.extent) : std::nullopt;
      return there && there == factor.place(gather->operands[0]);
    });
  }

  void add_stages() {
    for (const Node* node : blueprint_.transposed) {
      const std::optional<Layout> layout = layout_of(node, false, blueprint_.transposed_spreads);
      if (layout &&
          reserve_shared(bytes_to_share(*layout, node->type) * (rules::kTransposeTile + 1) / rules::kTransposeTile)) {
        section_.sites.push_back({Site::Kind::stage, node, *layout});
      }
    }
    // A gather from values that an anchor needs anyway takes them from shared memory, and does not load them again.
    const std::vector<const Node*> computed = reachable(tiling_.anchors);
    for (const Node* gather : tiling_.nodes) {
      if (!is_gather(gather) || !tiling_.bound.contains(gather) || !stays_in_tile(gather)) continue;
      const Node* source = gather->operands[0];
      if (is_anchor(source) || std::find(computed.begin(), computed.end(), source) == computed.end()) continue;
      const auto staged = std::find_if(section_.sites.begin(), section_.sites.end(), [&](const Site& site) {
        return site.kind == Site::Kind::stage && site.node == source;
      });
      if (staged != section_.sites.end()) {
        staged->readers.push_back(gather);
        continue;
      }
      const std::optional<Layout> layout = layout_of(source, false, blueprint_.spreads);
      if (!layout || has_loop(*layout) || bytes_to_share(*layout, f32) > rules::kMaxStagedElements * 4) continue;
      if (reserve_shared(bytes_to_share(*layout, source->type))) {
        section_.sites.push_back({Site::Kind::stage, source, *layout, {}, false, {gather}});
      }
    }
  }

  const Tiling& tiling_;
  const Blueprint& blueprint_;
  const ScheduleContext& context_;
  Section section_;
};

}  // namespace

Scheduled build_section(const Tiling& tiling, const Blueprint& blueprint, const ScheduleContext& context) {
  return SectionBuilder(tiling, blueprint, context).run();
}

Scheduled spill_smallest(const Tiling& tiling, const ScheduleContext& context, const std::string& reason) {
  std::unordered_map<const Node*, int> uses = tiling.count_uses();
  // An anchor that is only written to the workspace is spilled already.
  std::vector<const Node*> candidates = tiling.anchors;
  for (const Write& write : tiling.writes) {
    if (context.is_temporary(write.parameter) && uses[write.value] == 1) std::erase(candidates, write.value);
  }
  // Spilling an anchor that only leads to results of its own size would gain nothing.
  std::unordered_map<const Node*, double> largest_use;
  for (auto node = tiling.nodes.rbegin(); node != tiling.nodes.rend(); ++node) {
    const double size = is_anchor(*node) ? HUGE_VAL : std::max(largest_use[*node], nominal_count((*node)->shape));
    for (const Node* operand : (*node)->operands) largest_use[operand] = std::max(largest_use[operand], size);
  }
  const auto is_final = [&](const Node* anchor) { return largest_use[anchor] <= nominal_count(anchor->shape); };
  if (!std::all_of(candidates.begin(), candidates.end(), is_final)) std::erase_if(candidates, is_final);
  double smallest = HUGE_VAL;
  for (const Node* anchor : candidates) smallest = std::min(smallest, nominal_count(anchor->shape));
  Scheduled result;
  for (const Node* anchor : candidates) {
    if (nominal_count(anchor->shape) == smallest) result.edits.spills[anchor->id] = reason;
  }
  return result;
}

}  // namespace frit
