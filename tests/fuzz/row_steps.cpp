#include <algorithm>
#include <numeric>

#include "support/text.h"
#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

constexpr double kExactInF32 = 0x1p24;
constexpr Need kMovable{Kind::any, 1, true};

// The axes of a reduction.
struct Axes {
  std::string text;
  std::int64_t count;  // of elements that become one
};

Axes random_axis(Builder& builder, const Value& a) {
  const int axis = builder.random.percent(60) ? a.rank() - 1 : builder.random.below(a.rank());
  return {fmt::format("{}", axis == a.rank() - 1 ? -1 : axis), a.shape[axis]};
}

Axes random_axes(Builder& builder, const Value& a) {
  if (builder.random.percent(8)) return {"None", element_count(a.shape)};
  const int first = builder.random.below(a.rank()), second = builder.random.below(a.rank());
  if (first == second || builder.random.percent(75)) return random_axis(builder, a);
  return {fmt::format("({}, {})", first, second), a.shape[first] * a.shape[second]};
}

// The value, made whole and small if need be, so that a sum of `count` elements is exact in any order.
Value summable(Value a, std::int64_t count) {
  if (a.whole_up_to && *a.whole_up_to * static_cast<double>(count) <= kExactInF32) return a;
  a.name = fmt::format("rint(clip({}, -9, 9))", is_float(a.type) ? a.name : "f32(" + a.name + ")");
  a.whole_up_to = 9;
  return a;
}

// In a reduction's texts, $r stands for the arguments after the first, and $n for the count.
Draft exact_reduction(Builder& builder, const Value& a, std::int64_t count) {
  const int choice = builder.random.below(20);
  if (choice < 7)
    return {builder.random.among({"max($a, $r)", "min($a, $r)", "max(abs($a), $r)"}), {}, a.whole_up_to, true};
  if (choice < 9) return {builder.random.among({"any($a > 3, $r)", "all($a != 2, $r)", "any($a, $r)", "all($a, $r)"})};
  if (choice < 10) return {is_float(a.type) ? "prod(where($a > 0, 1.0, -1.0), $r)" : "prod($a | 1, $r)"};
  if (choice < 17 && !is_float(a.type)) return {"sum($a, $r)"};
  const Value terms = summable(a, count);
  if (choice >= 17) return {"mean($a, $r)", {{'a', terms.name}}, std::nullopt, true};
  return {"sum($a, $r)", {{'a', terms.name}}, terms.whole_up_to.value_or(0) * static_cast<double>(count), true};
}

Draft approximate_reduction(Builder& builder, const Value& a, std::int64_t count) {
  const int choice = builder.random.below(a.approximate ? 6 : 9);
  if (choice < 3) return {.text = "sum($a, $r)", .error = "sum($A + abs($a)*($n*$E), $r) + 0*sum(abs($a), $r)"};
  if (choice < 4) return {.text = "mean($a, $r)", .error = "mean($A + abs($a)*($n*$E), $r) + 0*sum(abs($a), $r)"};
  if (a.approximate) return {.text = "max($a, $r)", .error = "max($A, $r)"};
  if (choice < 6) return {.text = "sum($a * $a, $r)", .error = "$n*($E*$t + $F)"};
  if (choice < 7) return {.text = "logsumexp($a, $r)", .error = "($n + 64 + 2*abs($t))*$E"};
  return {.text = choice == 7 ? "var($a, $r)" : "std($a, $r)",
          .words = {{'a', summable(a, count).name}},
          .error = "($n + 8)*$E*$t"};
}

std::optional<Value> add_reduction(Builder& builder, const Value& a, const Axes& axes, bool keepdims) {
  const bool approximate = a.approximate || (is_float(a.type) && builder.random.percent(20));
  Draft draft = (approximate ? approximate_reduction : exact_reduction)(builder, a, axes.count);
  draft.text = "$t = " + draft.text;
  if (approximate) draft.error = "$t_e = " + draft.error + " + $F";
  draft.words.insert({{'a', a.name},
                      {'A', error_of(a)},
                      {'n', fmt::format("{}", axes.count + 1)},
                      {'r', axes.text + (keepdims ? ", keepdims=True" : "")}});
  return builder.add(draft);
}

void reduction(Builder& builder) {
  const Value a = builder.pick(kMovable);
  const bool keepdims = builder.random.percent(60);
  const std::optional<Value> result = add_reduction(builder, a, random_axes(builder, a), keepdims);
  if (result && keepdims && builder.random.percent(70)) combine(builder, a, *result);
}

// A row's result is used on the row, which is then reduced across the rows, as in the gradient of a norm's weight.
void across_rows(Builder& builder) {
  const Value a = builder.pick({Kind::number, 2});
  const std::optional<Value> marked =
      builder.add({"$t = where($a < max($a, -1, keepdims=True), $a, 1)", {{'a', a.name}}, a.whole_up_to, a.loose_zero});
  if (!marked) return;
  const bool has_two = a.rank() > 2 && builder.random.percent(70);
  const Axes axes{has_two ? "(0, 1)" : "0", a.shape[0] * (has_two ? a.shape[1] : 1)};
  add_reduction(builder, *marked, axes, false);
  if (builder.random.percent(40)) add_reduction(builder, a, axes, false);
}

void row_function(Builder& builder) {
  const Value a = builder.pick({Kind::real, 1});
  const int choice = builder.random.below(5);
  const Axes axis = choice < 3 ? random_axis(builder, a) : Axes{"-1", a.shape.back()};
  if (axis.count == 0) return;  // the error bounds take a row's maximum
  Draft draft{.words = {{'a', a.name}, {'r', axis.text}, {'n', fmt::format("{}", axis.count + 64)}}};
  if (choice >= 3) draft.words['w'] = builder.new_input(a.type, {axis.count}).name;
  if (choice < 2) {
    draft.text = "$t = softmax($a, $r)";
    draft.error = "$t_e = ($n + 2*minimum(max($a, $r, keepdims=True) - $a, 1000))*$E*$t + 256*$F";
  } else if (choice == 2) {
    draft.text = "$t = log_softmax($a, $r)";
    draft.error = "$t_e = ($n + 2*abs($t) + 2*abs(max($a, $r, keepdims=True)))*$E";
  } else if (choice == 3) {
    draft.text = "$t = rms_norm($a, $w, 1e-5)";
    draft.error = "$t_e = $n*$E*abs($t) + $F*(1 + abs($w))";
  } else {
    draft.words['a'] = summable(a, axis.count).name;
    draft.words['b'] = builder.new_input(a.type, {axis.count}).name;
    draft.text = "$t = layer_norm($a, $w, $b, 1e-5)";
    draft.error = "$t_e = $n*$E*(abs($t) + abs($b)) + $F*(1 + abs($w))";
  }
  builder.add(draft);
}

// Sizes are spelt by `.shape`, so that the program stays valid as the shrinker cuts its inputs down.
std::vector<std::string> size_texts(const Value& a) {
  std::vector<std::string> sizes(a.rank());
  for (int axis = 0; axis < a.rank(); ++axis) sizes[axis] = fmt::format("{}.shape[{}]", a.name, axis);
  return sizes;
}

void split_axis(Builder& builder, std::vector<std::string>& sizes, int axis, std::int64_t size) {
  int group = 1;
  for (int attempt = 0; attempt < 6 && group == 1; ++attempt) {
    const int candidate = builder.random.among({2, 3, 4, 8, 16, 18, 32, 64, 128, 128});
    if (size % candidate == 0) group = candidate;
  }
  const std::string whole = sizes[axis];
  const bool fixes_count = builder.random.percent(25);
  sizes[axis] = fmt::format("{} // {}", whole, group);
  sizes.insert(sizes.begin() + axis + (fixes_count ? 0 : 1), fmt::format("{}", group));
}

void reshape(Builder& builder) {
  const Value a = builder.pick(kMovable);
  std::vector<std::string> sizes = size_texts(a);
  Sizes shape = a.shape;
  const bool merges = a.rank() > 1 && builder.random.percent(50);
  if (merges) {
    const int axis = builder.random.below(a.rank() - 1);
    sizes[axis] += " * " + sizes[axis + 1];
    shape[axis] *= shape[axis + 1];
    sizes.erase(sizes.begin() + axis + 1);
    shape.erase(shape.begin() + axis + 1);
  }
  if (!merges || builder.random.percent(40)) {
    const int axis = builder.random.below(shape.size());
    split_axis(builder, sizes, axis, shape[axis]);
  }
  builder.add_move(a, "$a.reshape(" + join(sizes) + ")");
}

// Reduces over groups in a row, or over tiles, and applies the result to each group.
void groups(Builder& builder) {
  const Value a = builder.pick(kMovable);
  std::vector<std::string> sizes = size_texts(a);
  const bool tiles = a.rank() > 1 && builder.random.percent(25);
  split_axis(builder, sizes, a.rank() - 1, a.shape.back());
  if (tiles) split_axis(builder, sizes, a.rank() - 2, a.shape[a.rank() - 2]);
  const std::optional<Value> grouped = builder.add_move(a, "$a.reshape(" + join(sizes) + ")");
  if (!grouped) return;
  const Axes axes{tiles ? "(-3, -1)" : "-1", grouped->shape.back() * (tiles ? grouped->shape.end()[-3] : 1)};
  const std::optional<Value> scale = add_reduction(builder, *grouped, axes, true);
  if (!scale) return;
  combine(builder, *grouped, *scale);
  builder.add_move(builder.pick(kMovable), "$a.reshape(" + a.name + ".shape)");
}

void transpose(Builder& builder) {
  const Value a = builder.pick({Kind::any, 2, true});
  const int first = builder.random.below(a.rank());
  const int second = (first + 1 + builder.random.below(a.rank() - 1)) % a.rank();
  builder.add_move(a, builder.random.percent(30) ? "$a.T" : fmt::format("swapaxes($a, {}, {})", first, second));
}

std::string random_subscripts(Builder& builder, const Value& a, bool may_add_axis) {
  std::vector<std::string> items(a.rank(), ":");
  for (int changes = builder.random.among({1, 1, 2}); changes > 0; --changes) {
    const int axis = builder.random.percent(50) ? a.rank() - 1 : builder.random.below(a.rank());
    const std::string half = fmt::format("{}.shape[{}] // 2", a.name, axis);
    items[axis] = builder.random.among<std::string>({":" + half, half + ":", "::2", "1::2", "::-1", "1:", ":-1",
                                                     "8:", ":8", ":1", "-3:", "2:-1:3", "-2::-2", "0", "-1", "1"});
  }
  if (may_add_axis && builder.random.percent(20))
    items.insert(items.begin() + builder.random.below(a.rank() + 1), "None");
  return join(items);
}

void slice(Builder& builder) {
  const Value a = builder.pick(kMovable);
  builder.add_move(a, "$a[" + random_subscripts(builder, a, true) + "]");
}

// Combines two parts of a row, as gated activations and rotary embeddings do.
void halves(Builder& builder) {
  const Value a = builder.pick(kMovable);
  const std::map<char, std::string> words{{'h', fmt::format("({}.shape[-1] // 2)", a.name)}};
  const bool interleaved = builder.random.percent(35);
  const auto first = builder.add_move(a, interleaved ? "$a[..., 0:2*$h:2]" : "$a[..., :$h]", words);
  const auto second = builder.add_move(a, interleaved ? "$a[..., 1::2]" : "$a[..., $h:2*$h]", words);
  if (!first || !second) return;
  if (builder.random.percent(60)) return combine(builder, *first, *second);
  if (a.approximate) return;
  builder.add({interleaved ? "$t = stack([$b, $a], -1)" : "$t = concatenate([$b, $a], -1)",
               {{'a', first->name}, {'b', second->name}},
               a.whole_up_to,
               a.loose_zero});
}

void join_tensors(Builder& builder) {
  const Value a = builder.pick({Kind::any, 1});
  const int axis = builder.random.below(a.rank());
  const bool stacks = builder.random.percent(30);
  Sizes shape = a.shape;
  if (!stacks) shape[axis] = builder.random.among({0, 1, 3, 8, 16});
  const Value b = builder.random.percent(50) ? builder.new_input(a.type, shape) : builder.partner(a, {}, false);
  const char* parts = builder.random.among({"$a, $b", "$b, $a", "$a, $b, $a"});
  builder.add({fmt::format("$t = {}([{}], {})", stacks ? "stack" : "concatenate", parts, axis),
               {{'a', a.name}, {'b', b.name}},
               std::nullopt,
               a.loose_zero || b.loose_zero});
}

void other_shape_function(Builder& builder) {
  const Value a = builder.pick(kMovable);
  const char* text =
      builder.random.among({"broadcast_to($a[..., None], ($s, 3))", "broadcast_to($a, (2, $s))", "squeeze($a)",
                            "split($a, 2, -1)[1]", "where(arange($a.shape[-1]) % 3 == 1, $a, zeros_like($a))"});
  builder.add_move(a, text, {{'s', join(size_texts(a))}});
}

void positions(Builder& builder) {
  const Value a = builder.pick({Kind::any, 1});
  const char* text =
      a.rank() > 1 && builder.random.percent(50) ? "$t = arange($a.shape[-2])[:, None]" : "$t = arange($a.shape[-1])";
  if (const std::optional<Value> line = builder.add({text, {{'a', a.name}}})) combine(builder, a, *line);
}

void store_slice(Builder& builder) {
  const Value base = builder.pick({Kind::any, 1});
  const std::string subscripts = random_subscripts(builder, base, false);
  const std::optional<Value> part = builder.add_move(base, "$a[" + subscripts + "]");
  if (!part) return;
  const Value value = builder.partner(*part, {});
  const char* text = builder.random.among({"$t[$s] = $b", "$t[$s] = $b", "$t[$s] += $b", "$t[$s] = $t[$s][::-1] * $b"});
  builder.add_store(base, builder.random.percent(70),
                    {.text = text, .words = {{'s', subscripts}, {'b', value.name}}, .loose_zero = value.loose_zero});
}

constexpr Step kSteps[] = {
    {5, across_rows}, {34, reduction}, {8, row_function}, {9, groups},       {7, reshape},
    {7, transpose},   {9, slice},      {6, halves},       {5, join_tensors}, {4, other_shape_function},
    {3, positions},   {8, store_slice}};

}  // namespace

std::span<const Step> row_steps() { return kSteps; }

}  // namespace frit::fuzz
