#include "tools/cli/inputs.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/io/scratch.h"
#include "tools/cli/literal.h"

namespace frit::cli {
namespace {

using namespace std::string_literals;
using Sizes = std::vector<std::int64_t>;

std::vector<Input> parse(const std::vector<std::string>& words) {
  return parse_inputs(words, std::vector<std::string>{"x", "y"});
}

Input parse_one(const std::string& word) { return parse({word}).at(0); }

TEST(Inputs, Scalars) {
  const std::tuple<const char*, DType, double> kCases[] = {
      {"k=8", i64, 8},           {"k=-9223372036854775808", i64, -0x1p63},
      {"eps=1e-6", f64, 1e-6},   {"s=2.", f64, 2},
      {"on=true", boolean, 1},   {"on=False", boolean, 0},
      {"s=-inf", f64, -INFINITY}};
  for (const auto& [word, type, value] : kCases) {
    const ArgumentSpec spec = parse_one(word).spec;
    EXPECT_FALSE(spec.is_tensor) << word;
    EXPECT_EQ(spec.type, type) << word;
    EXPECT_EQ(spec.example.value().as_real(), value) << word;
  }
}

TEST(Inputs, Literals) {
  const std::tuple<const char*, Sizes, std::string> kCases[] = {
      {"x=f16([[1, -2], [inf, -0],])", {2, 2}, "\x00\x3c\x00\xc0\x00\x7c\x00\x80"s},
      {"x=float32(1)", {}, "\x00\x00\x80\x3f"s},
      {"x=e4m3([1000, nan])", {2}, "\x7e\x7f"},
      {"x=e2m1([0.5, -6, 1])", {3}, "\xf1\x02"},
      {"x=bool([true, 0, 1])", {3}, "\1\0\1"s},
      {"x=i8([-128, 127])", {2}, "\x80\x7f"},
      {"x=u64([18446744073709551615])", {1}, std::string(8, '\xff')},
      {"x=f32([[], []])", {2, 0}, ""}};
  for (const auto& [word, shape, bytes] : kCases) {
    const HostTensor tensor = parse_one(word).tensor();
    EXPECT_EQ(tensor.shape, shape) << word;
    EXPECT_EQ(tensor.bytes.view, bytes) << word;
  }
}

TEST(Inputs, KnownSizesAreExamplesAndOthersAreSymbols) {
  const Input input = parse_one("x=bf16[?, T, 4096]");
  const std::vector<SizeSpec>& shape = input.spec.shape;
  ASSERT_EQ(shape.size(), 3U);
  EXPECT_TRUE(shape[0].name.empty() && !shape[0].example);
  EXPECT_TRUE(shape[1].name == "T" && !shape[1].example);
  EXPECT_TRUE(shape[2].example == 4096 && !shape[2].fixed);
  EXPECT_TRUE(refuses([&] { input.tensor(); }, {"'x' needs real sizes"}));
}

TEST(Inputs, RandomDataIsNormalAndSeededByName) {
  constexpr int kCount = 1'200'000;  // past the point where it repeats
  const HostTensor tensor = parse_one("x=f32[1200000]").tensor();
  double sum = 0, squares = 0;
  for (int i = 0; i < kCount; ++i) {
    const double value = decode_float(f32, read_element(tensor.data(), f32, i));
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / kCount, 0, 0.01);
  EXPECT_NEAR(squares / kCount, 1, 0.01);
  EXPECT_EQ(parse_one("x=f32[8]").tensor().bytes.view, tensor.bytes.view.substr(0, 32));
  EXPECT_NE(parse_one("y=f32[8]").tensor().bytes.view, tensor.bytes.view.substr(0, 32));
}

TEST(Inputs, Files) {
  const Scratch scratch;
  const std::string model = scratch.put("step=1.safetensors", safetensors_bytes(R"({
    "x": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
    "y": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]},
    "h.0:w": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]}})",
                                                                                "XYW"));
  const std::string raw = scratch.put("raw.npy", npy_bytes(npy_header("<V2", "(1,)"), "ab"));

  EXPECT_EQ(parse_one("x=" + model + ":h.0:w").tensor().bytes.view, "W");
  EXPECT_EQ(parse_one("y=" + model).tensor().bytes.view, "Y");
  EXPECT_EQ(parse_one("x=" + raw + ":bf16").spec.type, bf16);

  const std::vector<Input> inputs = parse({model, "x=3"});
  ASSERT_EQ(inputs.size(), 2U);
  EXPECT_FALSE(inputs[0].spec.is_tensor);
  EXPECT_EQ(inputs[1].tensor().bytes.view, "Y");
  EXPECT_TRUE(refuses([&] { parse({model, model}); }, {"both", "'x'"}));
}

TEST(Inputs, NamesEachFault) {
  const std::pair<std::string, const char*> kFaults[] = {{"x", "NAME=VALUE"},
                                                         {"x=", "expected a number"},
                                                         {"x=[1,2]", "TYPE(VALUES)"},
                                                         {"x=9223372036854775808", "does not fit in i64"},
                                                         {"x=f17[2]", "'f17' is not a type"},
                                                         {"x=f16[2", "'f16[2'"},
                                                         {"x=f16[-2]", "'-2'"},
                                                         {"x=f16[1.5,2]", "size '1.5'"},
                                                         {"x=f16[4294967296,4294967296]", "too large"},
                                                         {"x=f16([[1,2],[3]])", "differ in length"},
                                                         {"x=f16([1,[2]])", "equally deep"},
                                                         {"x=f16([[1],2])", "equally deep"},
                                                         {"x=f16([[],[[]]])", "differ in length"},
                                                         {"x=f16([1 2])", "expected ','"},
                                                         {"x=f16([1,two])", "'two'"},
                                                         {"x=f16([1]])", "after the values"},
                                                         {"x=f16(" + std::string(100000, '[') + ")", "deep"},
                                                         {"x=u8([256])", "does not fit in u8"},
                                                         {"x=u8([-1])", "does not fit in u8"},
                                                         {"x=i32([1.5])", "whole numbers"},
                                                         {"x=absent.npy", "absent.npy"}};
  for (const auto& fault : kFaults) {
    EXPECT_TRUE(refuses([&] { parse_one(fault.first); }, {"--in x", fault.second})) << fault.second;
  }
  EXPECT_TRUE(refuses([] { parse({"x=1", "x=2"}); }, {"'x' twice"}));
}

TEST(Printing, AlignsColumns) {
  EXPECT_EQ(format_tensor(parse_tensor(f32, "[[0.1, -2], [nan, 1e20]]")), "[[  0.1,    -2],\n [  nan, 1e+20]]");
  EXPECT_EQ(format_tensor(parse_tensor(i8, "[[[1]], [[-2]]]")), "[[[ 1]],\n\n [[-2]]]");
  EXPECT_EQ(format_tensor(parse_tensor(f16, "65504")), "65504");
  EXPECT_EQ(format_tensor(parse_tensor(boolean, "[1, 0]")), "[ true, false]");
}

TEST(Printing, ShowsOnlyTheEndsOfALargeTensor) {
  std::string values;
  for (int i = 0; i < 2000; ++i) values += std::to_string(i) + ",";
  EXPECT_EQ(format_tensor(parse_tensor(i32, "[" + values + "]")), "[   0,    1,    2, ..., 1997, 1998, 1999]");
}

TEST(Printing, EveryNarrowFloatReadsBack) {
  for (DType type : {f16, bf16, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e8m0}) {
    for (Bits bits = 0; bits >> dtype_bits(type) == 0; ++bits) {
      if (std::isnan(decode_float(type, bits))) continue;
      const std::string text = format_tensor({type, {}, {{reinterpret_cast<const char*>(&bits), sizeof bits}}});
      ASSERT_EQ(read_element(parse_tensor(type, text).data(), type, 0), bits) << dtype_name(type) << " " << text;
    }
  }
}

}  // namespace
}  // namespace frit::cli
