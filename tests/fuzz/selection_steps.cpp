#include <algorithm>

#include "support/text.h"
#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

constexpr Need kRankable{Kind::any, 1};

int random_axis(Builder& builder, const Value& a) {
  return builder.random.percent(70) ? a.rank() - 1 : builder.random.below(a.rank());
}

std::string random_k(Builder& builder, std::int64_t size) {
  const std::int64_t k =
      builder.random.percent(4) ? 300 : builder.random.among({1, 1, 2, 2, 3, 4, 6, 8, 8, 9, 17, 33, 64});
  return fmt::format("{}", std::min(k, size));
}

// The subscripts that pass over the axes before `axis`.
std::string skip_to(int axis) {
  return join(Sizes(axis), "", [](std::int64_t) { return ":, "; });
}

void top_k(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const int axis = random_axis(builder, a);
  const std::map<char, std::string> words{
      {'a', a.name}, {'k', random_k(builder, a.shape[axis])}, {'r', fmt::format("{}", axis)}};
  const int wanted = builder.random.below(3);
  if (wanted != 0) builder.add({"$t, _ = topk($a, $k, $r)", words, a.whole_up_to, a.loose_zero});
  if (wanted == 1) return;
  const std::optional<Value> indices = builder.add({"_, $t = topk($a, $k, $r)", words});
  if (!indices || builder.random.percent(50)) return;
  const Value source = builder.partner(a, {.may_be_approximate = true}, false);
  builder.add_move(source, fmt::format("take_along_axis($a, {}, {})", indices->name, axis));
}

void arg_extreme(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const std::string axis = builder.random.percent(10) ? "None" : fmt::format("{}", random_axis(builder, a));
  const char* name = builder.random.among({"argmax", "argmin"});
  builder.add(
      {fmt::format("$t = {}({}, {}{})", name, a.name, axis, builder.random.percent(40) ? ", keepdims=True" : "")});
}

void take_along(Builder& builder) {
  const Value a = builder.pick({Kind::any, 1, true});
  const int axis = random_axis(builder, a);
  Sizes shape = a.shape;
  if (builder.random.percent(80)) shape[axis] = builder.random.among({1, 2, 5, 8, 32, 40});
  if (builder.random.percent(15)) shape[builder.random.below(shape.size())] = 1;
  const Value indices = builder.random.percent(25) ? builder.partner(a, {Kind::integer}, false)
                                                   : builder.new_indices(shape, a.shape[axis], false);
  builder.add_move(a, fmt::format("take_along_axis($a, {}, {})", indices.name, axis));
}

Sizes index_shape(Builder& builder) {
  Sizes shape(builder.random.among({0, 1, 1, 1, 1, 2}));
  for (std::int64_t& size : shape) size = builder.random.among({1, 2, 3, 8, 9, 33});
  return shape;
}

void gather(Builder& builder) {
  const Value a = builder.pick({Kind::any, 1, true});
  const int axis = builder.random.percent(50) ? 0 : builder.random.below(a.rank());
  const Value indices = builder.random.percent(30) ? builder.pick({Kind::integer})
                                                   : builder.new_indices(index_shape(builder), a.shape[axis], false);
  std::string subscripts = skip_to(axis) + indices.name;
  if (axis + 1 < a.rank() && builder.random.percent(30)) {
    subscripts += ", " + builder.new_indices(indices.shape, a.shape[axis + 1], false).name;
  }
  builder.add_move(a, "$a[" + subscripts + "]");
}

// Which of several stores to an element wins is open, so indices repeat only where the value is the same.
void scatter(Builder& builder) {
  const Value base = builder.pick(kRankable);
  const int axis = builder.random.percent(60) ? 0 : builder.random.below(base.rank());
  const bool distinct = builder.random.percent(85);
  const Value indices = builder.new_indices(index_shape(builder), base.shape[axis], distinct);
  std::string subscripts = skip_to(axis) + indices.name;
  if (axis + 1 < base.rank() && builder.random.percent(25)) {
    subscripts +=
        ", " +
        (builder.random.percent(50) ? builder.new_indices(indices.shape, base.shape[axis + 1], false).name : "1:");
  }
  const std::optional<Value> part = builder.add_move(base, "$a[" + subscripts + "]");
  if (!part) return;
  const Value value = distinct ? builder.partner(*part, {}) : Value{"1"};
  builder.add_store(base, builder.random.percent(70),
                    {.text = builder.random.percent(75) ? "$t[$s] = $b" : "$t[$s] += $b",
                     .words = {{'s', subscripts}, {'b', value.name}},
                     .loose_zero = value.loose_zero});
}

void scatter_at_top(Builder& builder) {
  const Value a = builder.pick({Kind::number, 2});
  if (a.rank() != 2) return;
  const char* start = builder.random.among({"zeros_like($a)", "$a"});
  builder.add(
      {fmt::format("$t_top, $t_at = topk($a, $k)\n$t = {}\n$t[arange(len($a))[:, None], $t_at] = $t_top * 2", start),
       {{'a', a.name}, {'k', random_k(builder, a.shape[1])}},
       std::nullopt,
       a.loose_zero});
}

// A grouped router on exact scores. A sum of two is the same in either order.
void router(Builder& builder) {
  const Value a = builder.pick({Kind::real, 2});
  const int groups = builder.random.among({2, 3, 4, 8, 8, 16});
  if (a.rank() != 2 || a.shape[1] % groups != 0) return;
  const char* score = builder.random.among({"sum(topk($t_c, 2)[0], -1)", "sum(topk($t_c, 2)[0], -1)", "max($t_c, -1)"});
  const char* dropped = builder.random.among({"0", "-inf"});
  const std::string text = fmt::format(
      "$t_c = $a.reshape(len($a), $g, $a.shape[1] // $g)\n_, $t_best = topk({}, $j)\n"
      "$t_keep = any($t_best[:, None, :] == arange($g)[:, None], -1)\n"
      "_, $t = topk(where($t_keep[:, :, None], $t_c, {}).reshape($a.shape), $k)",
      score, dropped);
  const std::optional<Value> indices = builder.add({text,
                                                    {{'a', a.name},
                                                     {'g', fmt::format("{}", groups)},
                                                     {'j', fmt::format("{}", builder.random.between(1, groups))},
                                                     {'k', random_k(builder, a.shape[1])}}});
  if (indices) builder.add_move(a, fmt::format("take_along_axis($a, {}, -1)", indices->name));
}

constexpr Step kSteps[] = {{32, top_k},   {10, arg_extreme},   {12, take_along}, {14, gather},
                           {14, scatter}, {6, scatter_at_top}, {16, router}};

}  // namespace

std::span<const Step> selection_steps() { return kSteps; }

}  // namespace frit::fuzz
