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

// A new input of this shape, or a view or a cast that has it.
std::string new_operand(Builder& builder, DType type, Sizes shape) {
  const int choice = shape.size() < 2 ? 9 : builder.random.below(12);
  if (choice < 4) std::swap(shape.end()[-1], shape.end()[-2]);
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

constexpr Step kSteps[] = {{3, of_inputs}, {2, of_earlier}};

}  // namespace

std::span<const Step> product_steps() { return kSteps; }

}  // namespace frit::fuzz
