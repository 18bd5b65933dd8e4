// Operands are small whole numbers, so that a product is exact in any order of its terms.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"
#include "tests/fuzz/builder.h"

namespace frit::fuzz {
namespace {

// Whole numbers up to 8 are exact in every type that an operand has.
constexpr double kLargest = 8;

DType operand_type(Builder& builder) {
  return builder.random.percent(75) ? builder.random.among({f16, bf16, bf16, e4m3, e4m3, e5m2, f32})
                                    : builder.random_type(Kind::any);
}

std::int64_t random_extent(Builder& builder) {
  return builder.random.percent(70) ? builder.random.among({8, 16, 24, 32, 64, 64, 72, 128, 144, 192})
                                    : builder.random.among({0, 1, 1, 2, 3, 5, 7, 17, 33, 67, 130});
}

std::string as_small(const Value& value) {
  if (value.whole_up_to.value_or(HUGE_VAL) <= kLargest) return value.name;
  return fmt::format("f16(rint(clip(f32({}), -4, 4)))", value.name);
}

void finish_product(Builder& builder, const std::string& left, DType left_type, const Sizes& left_shape) {
  const std::int64_t depth = left_shape.back();
  Sizes shape = {depth, depth > 1000 ? 16 : random_extent(builder)};
  if (builder.random.percent(6)) shape.pop_back();
  if (shape.size() == 2 && builder.random.percent(20))
    shape.insert(shape.begin(), left_shape.size() > 2 ? left_shape.end()[-3] : 2);
  const DType type = builder.random.percent(60) ? left_type : operand_type(builder);
  const auto product = [&] { return fmt::format("{} @ {}", left, new_operand(builder, type, shape)); };
  std::string text = "$t = " + product();
  if (builder.random.percent(12)) text += " - " + product();
  const std::optional<Value> result =
      builder.add({text, {}, 2 * kLargest * kLargest * static_cast<double>(depth), true});
  if (result && builder.random.percent(40)) combine(builder, *result, builder.partner(*result, {}));
}

void of_inputs(Builder& builder) {
  Sizes shape = {builder.random.percent(35) ? builder.random.between(1, 16) : random_extent(builder),
                 builder.random.percent(12) ? builder.random.among({1024, 1040, 4100, 6144}) : random_extent(builder)};
  if (builder.random.percent(20)) shape.insert(shape.begin(), builder.random.between(1, 3));
  if (builder.random.percent(5)) shape = {shape.back()};
  const DType type = operand_type(builder);
  finish_product(builder, new_operand(builder, type, shape), type, shape);
}

void of_earlier(Builder& builder) {
  const Value a = builder.pick({Kind::any, 1});
  if (a.shape.back() <= 8192) finish_product(builder, as_small(a), a.type, a.shape);
}

// The sizes fall short of the rows, or pass them, and some are negative.
void ragged(Builder& builder) {
  const std::int64_t rows = random_extent(builder), depth = random_extent(builder), columns = random_extent(builder);
  const std::int64_t groups = builder.random.among({0, 1, 2, 3, 5, 40});
  const DType type = operand_type(builder);
  const std::string x = new_operand(builder, type, {rows, depth});
  const std::string sizes =
      fmt::format("{} * {}", builder.new_input(i32, {groups}, true).name, 1 + rows / (4 * groups + 1));
  std::string text =
      fmt::format("$t = ragged_dot({}, {}, {})", x, new_operand(builder, type, {groups, depth, columns}), sizes);
  if (is_float(type) && builder.random.percent(30)) {
    text = fmt::format("$t = vjp(ragged_dot({0}, {1}, {2}), {1}, {3})", x,
                       builder.new_input(f32, {groups, depth, columns}, true).name, sizes,
                       new_operand(builder, type, {rows, columns}));
  }
  builder.add({text, {}, 4 * kLargest * kLargest * static_cast<double>(std::max(depth, rows)), true});
}

// A sum over stretches of the depth, each scaled.
void scaled(Builder& builder) {
  const std::int64_t stretch = builder.random.among({16, 32, 64, 128, 128}), count = builder.random.between(1, 5);
  const std::int64_t rows = random_extent(builder), run = builder.random.among({1, 8, 64});
  const std::int64_t columns = run * builder.random.between(run == 1 ? 5 : 1, run == 64 ? 3 : 20);
  const DType type = builder.random.among({e4m3, e4m3, bf16, f16, f32});
  const std::string a = new_operand(builder, type, {rows, count * stretch});
  const std::string b = new_operand(builder, type, {columns, count * stretch});
  const std::string sa = builder.new_input(builder.random.among({f32, f32, bf16}), {rows, count}, true).name;
  const std::string sb = builder.new_input(f32, {columns / run, count}, true).name;
  const std::string text = fmt::format(
      "$t = sum(f32(swapaxes({0}.reshape({8}, {5}, {4}), 0, 1)) @ transpose({1}.reshape({7}, {5}, {4}), (1, 2, 0))"
      " * {2}.T[:, :, None] * {3}.T[:, None, arange({7}) // {6}], 0)",
      a, b, sa, sb, stretch, count, run, columns, rows);
  builder.add({text, {}, std::pow(kLargest, 4) * static_cast<double>(count * stretch), true});
}

constexpr Step kSteps[] = {{6, of_inputs}, {4, of_earlier}, {2, ragged}, {2, scaled}};

}  // namespace

std::string new_operand(Builder& builder, DType type, Sizes shape) {
  const int choice = shape.size() < 2 ? 9 : builder.random.below(12);
  if (choice < 4) std::swap(shape.end()[-1], shape.end()[-2]);
  if (choice == 7 && shape.size() == 2 && shape[0] > 0) {
    return fmt::format("{}[{}]", builder.new_input(type, {9, shape[1]}, true).name,
                       builder.new_indices({shape[0]}, 9, false).name);
  }
  const int skipped = choice == 4 ? builder.random.among({1, 8, 16}) : 0;
  shape.back() += skipped;
  std::string name = builder.new_input(choice == 5 ? operand_type(builder) : type, shape, true).name;
  // Sizes that are constants fold conditions away.
  if (builder.random.percent(25)) name += fmt::format(".reshape({})", join(shape));
  if (choice < 4) return name + ".swapaxes(-1, -2)";
  if (choice == 4) return fmt::format("{}[..., {}:]", name, skipped);
  if (choice == 5 && is_float(type)) return fmt::format("{}({})", dtype_name(type), name);
  return choice == 6 && is_float(type) ? fmt::format("({} - 1)", name) : name;
}

std::span<const Step> product_steps() { return kSteps; }

}  // namespace frit::fuzz
