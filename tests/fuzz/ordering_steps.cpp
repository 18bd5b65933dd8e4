// Scans, sorts, searches and stores that accumulate. Their operands are integers, or the results do not round, so
// that any order of combination gives the same bits.

#include <fmt/core.h>

#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

constexpr Need kRankable{Kind::any, 1};

int random_axis(Builder& builder, const Value& a) {
  return builder.random.percent(60) ? a.rank() - 1 : builder.random.below(a.rank());
}

const char* random_truth(Builder& builder) { return builder.random.among({"True", "False"}); }

void running_total(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const char* name = builder.random.among({"cumsum", "cumsum", "cumprod"});
  const std::string axis = builder.random.percent(10) ? "None" : fmt::format("{}", random_axis(builder, a));
  builder.add({fmt::format("$t = {}(i16({}), {})", name, a.name, axis)});
}

// The steps of a recurrence do not commute, so they show any mistake in the order.
void recurrence(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const Value b = builder.partner(a, {}, false);
  builder.add({fmt::format("def $t_step(p, q):\n    return p[0] * q[0], p[1] * q[0] + q[1]\n"
                           "$t_a, $t = associative_scan($t_step, (i32($a) | 1, i32($a) + i32($b)), {}, {})\n{}",
                           random_axis(builder, a) - a.rank(), random_truth(builder),
                           builder.random.percent(30) ? "$t = $t + $t_a" : "pass"),
               {{'a', a.name}, {'b', b.name}}});
}

void running_maximum(Builder& builder) {
  const Value a = builder.pick({Kind::number, 1});
  builder.add({fmt::format("$t = associative_scan(maximum, {}, {}, {})", a.name, random_axis(builder, a),
                           random_truth(builder)),
               {},
               a.whole_up_to,
               true});
}

void sort(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const std::string arguments = fmt::format("{}, {}, {}", a.name, random_axis(builder, a), random_truth(builder));
  if (builder.random.percent(50)) {
    builder.add({fmt::format("$t = argsort({})", arguments)});
  } else {
    builder.add({fmt::format("$t = sort({})", arguments), {}, a.whole_up_to, a.loose_zero});
  }
}

void smallest(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const int axis = random_axis(builder, a);
  const std::int64_t k = std::min<std::int64_t>(builder.random.among({1, 3, 40, 100}), a.shape[axis]);
  builder.add({fmt::format("_, $t = topk({}, {}, {}, largest=False)", a.name, k, axis)});
}

void search(Builder& builder) {
  const Value a = builder.pick({Kind::number, 1});
  const Value b = builder.partner(a, {Kind::number}, false);
  builder.add({fmt::format("$t = searchsorted(sort($a + zeros_like($b)), $b + zeros_like($a), '{}')",
                           builder.random.among({"left", "right"})),
               {{'a', a.name}, {'b', b.name}}});
}

void mask_of_top(Builder& builder) {
  const Value a = builder.pick(kRankable);
  const std::string weights = builder.random.percent(50) ? "None" : "u8(" + builder.partner(a, {}, false).name + ")";
  builder.add({fmt::format("$t = top_mask({}, {}, {}, {})", a.name, builder.random.among({1, 5, 60, 4000}), weights,
                           random_axis(builder, a))});
}

void accumulate(Builder& builder) {
  const Value base = builder.pick(kRankable);
  const int axis = builder.random.below(base.rank());
  Sizes shape = base.shape;
  shape[axis] = builder.random.among({1, 3, 20, 40, 70});
  const bool by_rows = builder.random.percent(50);
  const Value index = builder.new_indices(by_rows ? Sizes{shape[axis]} : shape, base.shape[axis], false);
  const Value source = builder.new_input(builder.random_type(Kind::integer), shape);
  const char* type = builder.random.among({"i32", "i64", "i16"});
  const std::string arguments = fmt::format("{0}({1}), {2}, {3}, {4}", type, base.name, axis, index.name, source.name);
  builder.add({by_rows
                   ? fmt::format("$t = index_add({})", arguments)
                   : fmt::format("$t = scatter_reduce({}, '{}', include_self={})", arguments,
                                 builder.random.among({"sum", "sum", "prod", "amax", "amin"}), random_truth(builder))});
}

void histogram(Builder& builder) {
  const Value a = builder.pick({Kind::integer});
  builder.add({fmt::format("$t = bincount({}, length={})", a.name, builder.random.among({1, 7, 300, 2500}))});
}

constexpr Step kSteps[] = {{20, running_total}, {16, recurrence}, {6, running_maximum}, {18, sort},    {6, smallest},
                           {8, search},         {8, mask_of_top}, {16, accumulate},     {5, histogram}};

}  // namespace

std::span<const Step> ordering_steps() { return kSteps; }

}  // namespace frit::fuzz
