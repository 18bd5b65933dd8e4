#include "codegen/top_k.h"

#include <algorithm>

#include "codegen/reductions.h"
#include "support/text.h"

namespace frit {
namespace {

// Up to this k the rounds are unrolled, and every thread has the results in registers.
constexpr std::int64_t kMaxUnrolledInWarp = 16;
constexpr std::int64_t kMaxUnrolledInBlock = 4;
// Up to this k, values alone are cheaper to merge from lane to lane than to find in rounds.
constexpr std::int64_t kMaxMerged = 4;

// The exchanges of Batcher's odd-even merge sort that the first `wanted` places depend on.
std::vector<std::pair<int, int>> sorting_network(int size, int wanted) {
  std::vector<std::pair<int, int>> all;
  for (int block = 1; block < size; block *= 2) {
    for (int gap = block; gap >= 1; gap /= 2) {
      for (int low = gap % block; low + gap < size; ++low) {
        const bool paired = (low - gap % block) / gap % 2 == 0;
        if (paired && low / (2 * block) == (low + gap) / (2 * block)) all.emplace_back(low, low + gap);
      }
    }
  }
  std::vector<bool> needed(size);
  std::fill_n(needed.begin(), std::min(size, wanted), true);
  std::vector<std::pair<int, int>> kept;
  for (auto pair = all.rbegin(); pair != all.rend(); ++pair) {
    if (!needed[pair->first] && !needed[pair->second]) continue;
    needed[pair->first] = needed[pair->second] = true;
    kept.insert(kept.begin(), *pair);
  }
  return kept;
}

class TopK {
 public:
  TopK(KernelContext& context, const Section& section, const Site& site)
      : context_(context),
        writer_(context.writer),
        section_(section),
        node_(site.node),
        axis_(node_->axes[0]),
        k_(node_->shape[axis_].offset()),
        split_(split_layout(section, site)),
        combined_spreads_(site.layout.size() - split_.kept.size()),
        key_type_(dtype_bits(node_->operands[0]->type) == 64 ? i64 : i32) {}

  Held run(std::span<const Point> points, const Value& value) {
    Layout layout = split_.kept;
    layout.push_back({.parts = {{{axis_, 1}, k_}}, .end = k_, .registers = static_cast<int>(k_)});
    Held held(context_, section_, node_, layout);
    std::map<Fingerprint, std::vector<std::size_t>> members;
    std::vector<Point> rows;
    for (std::size_t i = 0; i < points.size(); ++i) {
      Point row = points[i];
      row.index[axis_] = 0;
      std::erase_if(row.conditions, [&](const Condition& c) { return (c.axes & axis_bit(axis_)) != 0; });
      std::vector<std::size_t>& own = members[row.fingerprint()];
      if (own.empty()) rows.push_back(row);
      own.push_back(i);
    }
    const bool in_warp = split_.combined_bits <= kLaneBits;
    const bool unrolled = k_ <= (in_warp ? kMaxUnrolledInWarp : kMaxUnrolledInBlock);
    const bool merges = node_->op == Op::top_values && in_warp && k_ <= kMaxMerged;
    std::vector<Point> results;
    Value elements;
    for (Point& row : rows) {
      const int size = sort_own(members.at(row.fingerprint()), points, value, !merges);
      if (!unrolled) {
        rounds_to_shared(size, row, held);
        continue;
      }
      const Value found = merges ? merge_lanes() : rounds_in_registers(size);
      elements.insert(elements.end(), found.begin(), found.end());
      for (std::int64_t place = 0; place < k_; ++place) {
        row.index[axis_] = place;
        results.push_back(row);
      }
    }
    unrolled ? held.keep(std::move(results), std::move(elements)) : held.finish();
    return held;
  }

 private:
  std::string lowest_key() const { return literal(key_type_, encode_integer(key_type_, integer_min(key_type_))); }

  // Padding has the lowest key and the highest index, so even the lowest real element comes before it.
  int sort_own(std::span<const std::size_t> own, std::span<const Point> points, const Value& value, bool with_indices) {
    std::vector<std::string> keys;
    std::vector<std::string> indices;
    for (std::size_t i : own) {
      const std::string test = context_.indices.spell_all(points[i].tests(axis_bit(axis_)));
      const auto or_else = [&](const std::string& real, const std::string& padding) {
        return test.empty() ? real : fmt::format("{} ? {} : {}", test, real, padding);
      };
      keys.push_back(or_else(fmt::format("order_key({})", value[i].text()), lowest_key()));
      if (with_indices)
        indices.push_back(or_else(fmt::format("i32({})", context_.indices.spell(points[i].index[axis_])), "kNoIndex"));
    }
    const int size = static_cast<int>(own.size());
    if (!with_indices && size < k_) keys.resize(k_, lowest_key());
    keys_ = writer_.fresh("keys");
    indices_ = with_indices ? writer_.fresh("places") : "";
    writer_.line("{} {}[] = {{{}}};", c_type(key_type_), keys_, join(keys));
    if (with_indices) writer_.line("i32 {}[] = {{{}}};", indices_, join(indices));
    const auto may_descend = [&](std::size_t a, std::size_t b) {
      // Padding has the highest index, so it may only come last, where one spread's does.
      return less(points[a].index[axis_], points[b].index[axis_]) != 1 ||
             (combined_spreads_ > 1 && !points[a].tests(axis_bit(axis_)).empty());
    };
    sort(size, std::adjacent_find(own.begin(), own.end(), may_descend) == own.end());
    return static_cast<int>(std::min<std::int64_t>(size, k_));
  }

  // With `ascending`, the elements start in the order of their indices.
  void sort(int size, bool ascending = false) {
    constexpr std::size_t kPerLine = 3;
    std::vector<std::pair<int, int>> origins(size);  // the first and last element that each place may hold
    for (int place = 0; place < size; ++place) origins[place] = {place, place};
    std::vector<std::string> steps;
    for (const auto& [a, b] : sorting_network(size, static_cast<int>(k_))) {
      const bool ascends = ascending && origins[a].second < origins[b].first;
      origins[a] =
          origins[b] = {std::min(origins[a].first, origins[b].first), std::max(origins[a].second, origins[b].second)};
      steps.push_back(indices_.empty()
                          ? fmt::format("order_keys({}, {}, {});", keys_, a, b)
                          : fmt::format("order_pairs<{}>({}, {}, {}, {});", ascends, keys_, indices_, a, b));
    }
    for (std::size_t first = 0; first < steps.size(); first += kPerLine) {
      writer_.line("{}", join(std::span(steps).subspan(first, std::min(kPerLine, steps.size() - first)), " "));
    }
  }

  std::string value_of(std::string_view key) const {
    return fmt::format("key_value<{}>({})", c_type(node_->type), key);
  }

  Value merge_lanes() {
    for (std::uint32_t bits = split_.combined_bits; bits != 0; bits &= bits - 1) {
      writer_.line("keep_best<{}>({}, {});", k_, keys_, lowest_bits(bits, 1));
      sort(static_cast<int>(k_));
    }
    return context_.values.define(context_.graph.name(node_), node_->type, k_,
                                  value_of(keys_ + (k_ == 1 ? "[0]" : "[i]")));
  }

  // Returns the round's result.
  std::string round(int size) {
    writer_.line("{} best[] = {{{}[0]}};", c_type(key_type_), keys_);
    combine_threads(context_, section_, split_, Op::maximum, key_type_, "best", 1);
    writer_.line("i32 winner[] = {{{}[0] == best[0] ? {}[0] : kNoIndex}};", keys_, indices_);
    combine_threads(context_, section_, split_, Op::minimum, i32, "winner", 1);
    writer_.line("drop_first<{0}>({1}, {2}, {3}, {2}[0] == winner[0]);", size, keys_, indices_, lowest_key());
    return node_->op == Op::top_k ? "winner[0]" : value_of("best[0]");
  }

  Value rounds_in_registers(int size) {
    const std::string name = context_.values.fresh(context_.graph.name(node_));
    writer_.line("{} {}[{}];", c_type(node_->type), name, k_);
    writer_.line("#pragma unroll");
    writer_.open(fmt::format("for (int place = 0; place < {}; ++place)", k_));
    const std::string result = round(size);
    writer_.line("{}[place] = {};", name, result);
    writer_.close();
    return context_.values.all_of(context_.values.add({name, node_->type, Variable::Form::array}), k_);
  }

  void rounds_to_shared(int size, Point row, Held& held) {
    writer_.line("#pragma unroll 1");
    writer_.open(fmt::format("for (int place = 0; place < {}; ++place)", k_));
    const std::string result = round(size);
    row.index[axis_] = context_.indices.variable("place", {0, k_ - 1}, kDataTag);
    held.publish(row, result);
    writer_.close();
  }

  KernelContext& context_;
  Writer& writer_;
  const Section& section_;
  const Node* node_;
  int axis_;
  std::int64_t k_;
  SplitLayout split_;
  std::size_t combined_spreads_;
  DType key_type_;
  std::string keys_;
  std::string indices_;
};

}  // namespace

Held emit_top_k(KernelContext& context, const Section& section, const Site& site, std::span<const Point> points,
                const Value& value) {
  return TopK(context, section, site).run(points, value);
}

}  // namespace frit
