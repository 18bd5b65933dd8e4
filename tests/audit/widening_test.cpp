#include "frit/audit.h"
#include "tests/audit/tensors.h"
#include "tests/harness/oracle.h"
#include "tests/io/scratch.h"

namespace frit::testing {
namespace {

constexpr Bits kOneE4m3 = 0x38;

HostTensor ones(std::vector<std::int64_t> shape) {
  const std::vector codes(element_count(shape).value(), kOneE4m3);
  return tensor_of(e4m3, std::move(shape), codes);
}

class Widening : public ::testing::Test {
 protected:
  // The values of "fc.weight", which must be all that is left.
  std::vector<float> widened(const Tensors& tensors) const {
    write_safetensors(scratch.path("in"), tensors);
    convert_file(scratch.path("in"), bf16, scratch.path("out"));
    const SafetensorsFile file(scratch.path("out"));
    EXPECT_EQ(file.names(), std::vector<std::string>{"fc.weight"});
    std::vector<float> values;
    for (const Bits bits : elements_of(file.tensor("fc.weight"))) values.push_back(exact_value(bf16, bits));
    return values;
  }

  Scratch scratch;
};

TEST_F(Widening, AppliesEachKindOfScale) {
  using Values = std::vector<float>;
  const NamedTensor weight = {"fc.weight", ones({2, 2})};
  EXPECT_EQ(widened({weight}), (Values{1, 1, 1, 1}));
  EXPECT_EQ(widened({weight, {"fc.weight_scale", filled({}, 3)}, {"fc.input_scale", filled({}, 9)}}), Values(4, 3));
  EXPECT_EQ(widened({weight, {"fc.weight_scale", floats({2}, {2, 3})}}), (Values{2, 2, 3, 3}));
  EXPECT_EQ(widened({weight, {"fc.weight_scale", tensor_of(u8, {2, 1}, {126, 129})}}), (Values{0.5, 0.5, 4, 4}));
  EXPECT_EQ(widened({{"fc.weight", ones({2, 1, 2})}, {"fc.weight_scale", floats({2}, {2, 3})}}), (Values{2, 2, 3, 3}));

  // The low half of a byte comes first: 0.5 and 6, then -1 and 0.
  const HostTensor pairs = tensor_of(u8, {1, 2}, {0x71, 0x0a}), twos = tensor_of(e4m3, {1, 1}, {0x40});
  EXPECT_EQ(
      widened({{"fc.weight_packed", pairs}, {"fc.weight_scale", twos}, {"fc.weight_global_scale", filled({1}, 4)}}),
      (Values{0.25, 3, -0.5, 0}));
  EXPECT_EQ(widened({{"fc.weight", pairs}, {"fc.weight_scale", twos}, {"fc.weight_scale_2", filled({}, 4)}}),
            (Values{4, 48, -8, 0}));
}

TEST_F(Widening, TakesTheLastTileToBeCutShort) {
  constexpr int kRows = 192, kColumns = 1500;  // more than one piece
  std::vector<float> scales(2 * 12), expected;
  for (int i = 0; i < 2 * 12; ++i) scales[i] = static_cast<float>(i + 1);
  for (int i = 0; i < kRows * kColumns; ++i) expected.push_back(scales[i / kColumns / 128 * 12 + i % kColumns / 128]);
  EXPECT_TRUE(widened({{"fc.weight", ones({kRows, kColumns})}, {"fc.weight_scale_inv", floats({2, 12}, scales)}}) ==
              expected);
}

TEST_F(Widening, LeavesTheScaleOfANeighbourThatIsKept) {
  write_safetensors(scratch.path("in"),
                    Tensors{{"weight", ones({2})}, {"output_w", ones({2})}, {"output_w_scale", filled({}, 3)}});
  convert_file(scratch.path("in"), bf16, scratch.path("out"), {.keep = {"output_w"}});
  EXPECT_EQ(contents_of(scratch.path("out")), "output_w e4m3[2]; output_w_scale f32[]; weight bf16[2]");
}

TEST_F(Widening, RefusesScalesThatItCannotApply) {
  const auto beside_weight = [&](const NamedTensor& other) {
    return [=, this] { widened({{"fc.weight", ones({4, 6})}, other}); };
  };
  EXPECT_TRUE(refuses(beside_weight({"fc.weight_scale", filled({6}, 1)}), {"cannot be the scales of e4m3[4,6]"}));
  EXPECT_TRUE(refuses(beside_weight({"fc.odd_scale", filled({}, 2)}), {"how to apply 'fc.odd_scale'"}));
  EXPECT_TRUE(refuses(beside_weight({"fc.weight_zero_point", ones({1})}), {"how to apply 'fc.weight_zero_point'"}));
}

}  // namespace
}  // namespace frit::testing
