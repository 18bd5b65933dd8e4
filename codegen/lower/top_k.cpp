#include "codegen/lower/top_k.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lower/reductions.h"

namespace frit {
namespace {

using namespace kir;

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
  TopK(LowerContext& context, const Schedule& schedule, const Stage& stage)
      : context_(context),
        values_(context),
        schedule_(schedule),
        stage_(stage),
        node_(stage.node),
        axis_(node_->axes[0]),
        k_(static_cast<int>(node_->shape[axis_].offset())),
        key_type_(dtype_bits(node_->operands[0]->type) == 64 ? i64 : i32) {}

  DistributedValue run(std::span<const Point> points, const Value& value) {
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
    const bool in_warp = stage_.combined_bits <= kLaneBits;
    if (k_ > (in_warp ? kMaxUnrolledInWarp : kMaxUnrolledInBlock)) {
      DistributedValue result = DistributedValue::in_shared(context_, schedule_, stage_);
      for (const Point& row : rows)
        rounds_to_shared(sort_own(members.at(row.fingerprint()), points, value, true), row, result);
      context_.add_barrier(schedule_);
      return result;
    }
    const bool merges = node_->op == Op::top_values && in_warp && k_ <= kMaxMerged;
    std::vector<Point> results;
    Value elements;
    for (Point& row : rows) {
      const int size = sort_own(members.at(row.fingerprint()), points, value, !merges);
      const Value found = merges ? merge_lanes() : rounds_in_registers(size);
      elements.insert(elements.end(), found.begin(), found.end());
      for (int place = 0; place < k_; ++place) {
        row.index[axis_] = place;
        results.push_back(row);
      }
    }
    return {context_, schedule_, stage_, std::move(results), std::move(elements)};
  }

 private:
  Term lowest_key() const { return literal(key_type_, encode_integer(key_type_, integer_min(key_type_))); }
  static Term first_of(const Variable* array) { return read(array, number(0)); }
  static Term whole(const Variable* array) { return address(array, number(0)); }

  const Variable* declare_array(std::string_view prefix, DType type, std::vector<Term> elements) {
    Symbols& symbols = context_.kernel.symbols;
    const Variable* array =
        symbols.add({Variable::Kind::array, type, symbols.fresh(prefix), static_cast<int>(elements.size()), true});
    context_.add(Declare{array, std::move(elements)});
    return array;
  }

  // Returns how many of them can be among the top k. Padding has the lowest key and the highest index, so even the
  // lowest real element comes before it.
  int sort_own(std::span<const std::size_t> own, std::span<const Point> points, const Value& value, bool with_indices) {
    std::vector<Term> keys;
    std::vector<Term> indices;
    for (std::size_t i : own) {
      const Term test = all_of(points[i].tests(axis_bit(axis_)));
      keys.push_back(select(test, call("order_key", {value[i].term()}), lowest_key()));
      indices.push_back(select(test, kir::convert(i32, index(points[i].index[axis_])), symbol("kNoIndex")));
    }
    const int size = static_cast<int>(own.size());
    if (!with_indices && size < k_) keys.resize(k_, lowest_key());
    keys_ = declare_array("keys", key_type_, std::move(keys));
    indices_ = with_indices ? declare_array("places", i32, std::move(indices)) : nullptr;
    // Where the row lies on one axis of the layout, padding comes only after all real elements.
    const bool pads_at_end = stage_.layout.size() == stage_.result.size();
    const auto may_descend = [&](std::size_t a, std::size_t b) {
      return less(points[a].index[axis_], points[b].index[axis_]) != 1 ||
             (!pads_at_end && !points[a].tests(axis_bit(axis_)).empty());
    };
    sort(size, std::adjacent_find(own.begin(), own.end(), may_descend) == own.end());
    return std::min(size, k_);
  }

  // With `ascending`, the elements start in the order of their indices.
  void sort(int size, bool ascending = false) {
    std::vector<std::pair<int, int>> origins(size);  // the first and last element that each place may hold
    for (int place = 0; place < size; ++place) origins[place] = {place, place};
    for (const auto& [a, b] : sorting_network(size, k_)) {
      const bool ascends = ascending && origins[a].second < origins[b].first;
      origins[a] =
          origins[b] = {std::min(origins[a].first, origins[b].first), std::max(origins[a].second, origins[b].second)};
      context_.add(Call{indices_ == nullptr ? call("order_keys", {whole(keys_), number(a), number(b)})
                                            : call(fmt::format("order_pairs<{}>", ascends),
                                                   {whole(keys_), whole(indices_), number(a), number(b)})});
    }
  }

  Term value_of(Term key) const {
    return call(fmt::format("key_value<{}>", dtype_name(node_->type)), {std::move(key)});
  }

  Value merge_lanes() {
    for (std::uint32_t bits = stage_.combined_bits; bits != 0; bits &= bits - 1) {
      context_.add(Call{call(fmt::format("keep_best<{}>", k_), {whole(keys_), number(lowest_bits(bits, 1))})});
      sort(k_);
    }
    return values_.define(context_.graph.name(node_), node_->type, k_,
                          value_of(k_ == 1 ? first_of(keys_) : read(keys_, each())));
  }

  // Returns the round's result.
  Term round(int size) {
    const Variable* best = declare_array("best", key_type_, {first_of(keys_)});
    combine_threads(context_, schedule_, stage_, Op::maximum, best);
    const Term has_best = infix(first_of(keys_), "==", first_of(best));
    const Variable* winner = declare_array("winner", i32, {select(has_best, first_of(indices_), symbol("kNoIndex"))});
    combine_threads(context_, schedule_, stage_, Op::minimum, winner);
    context_.add(Call{call(fmt::format("drop_first<{}>", size), {whole(keys_), whole(indices_), lowest_key(),
                                                                 infix(first_of(indices_), "==", first_of(winner))})});
    return node_->op == Op::top_k ? first_of(winner) : value_of(first_of(best));
  }

  void for_each_place(bool unrolled, const std::function<void(const Expr& place)>& body) {
    const Expr place = context_.counter("place", {0, k_ - 1});
    context_.nest(
        Loop{.counter = context_.variable_of(place), .begin = number(0), .end = number(k_), .unrolled = unrolled},
        [&] { body(place); });
  }

  Value rounds_in_registers(int size) {
    const Variable* results = values_.make(Variable::Kind::array, context_.graph.name(node_), node_->type, k_, true);
    context_.add(Declare{results});
    for_each_place(true, [&](const Expr& place) { context_.add(Assign{read(results, index(place)), round(size)}); });
    return elements_of(results, k_);
  }

  void rounds_to_shared(int size, Point row, DistributedValue& result) {
    for_each_place(false, [&](const Expr& place) {
      row.index[axis_] = place;
      result.publish(row, values_.define("", node_->type, 1, round(size))[0]);
    });
  }

  LowerContext& context_;
  Values values_;
  const Schedule& schedule_;
  const Stage& stage_;
  const Node* node_;
  int axis_;
  int k_;
  DType key_type_;
  const Variable* keys_ = nullptr;
  const Variable* indices_ = nullptr;
};

}  // namespace

DistributedValue lower_top_k(LowerContext& context, const Schedule& schedule, const Stage& stage,
                             std::span<const Point> points, const Value& value) {
  return TopK(context, schedule, stage).run(points, value);
}

}  // namespace frit
