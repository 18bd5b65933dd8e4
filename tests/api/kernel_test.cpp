#include "api/signature.h"
#include "tests/api/floats.h"

namespace frit::testing {
namespace {

Kernel compile(std::string_view text, List<NamedType> signature, bool dense_only = false) {
  return Program(text, {.dense_only = dense_only}).compile(signature, test_device());
}

TEST(Kernel, ListsInputsByFirstAppearanceAndThenOutputs) {
  const Kernel kernel = Program("b += a * s; return b > 0")
                            .compile({{"s", "float"}, {"a", "bf16[4]"}, {"b", "f32[?,4]"}, {"out", "u8"}}, "ref");
  using enum Parameter::Role;
  std::vector<std::tuple<std::string, Parameter::Role, DType, int>> listed;
  for (const auto& [name, role, type, rank] : kernel.parameters()) listed.emplace_back(name, role, type, rank);
  EXPECT_EQ(listed, (decltype(listed){
                        {"b", updated, f32, 2}, {"a", input, bf16, 1}, {"s", scalar, f64, 0}, {"out", output, u8, 2}}));
  const std::vector<Output> outputs =
      kernel.outputs({TensorView(nullptr, f32, {9, 4}), TensorView(nullptr, bf16, {4}), 1});
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].shape, (Sizes{9, 4}));
}

TEST(Kernel, RunsAnyLayoutOfItsSignatureWithNoCompile) {
  const Kernel kernel = compile("y = x * s", {{"x", "f32[?,8]"}, {"s", "float"}});
  const Counters before = counters();
  for (const std::int64_t rows : {0, 1, 37}) {
    Floats values(rows * 8);
    Floats expected(rows * 8);
    for (int i = 0; i < rows * 8; ++i) expected[i] = 3 * (values[i] = static_cast<float>(i));
    for (const auto& [strides, offset] :
         {std::pair{Sizes{8, 1}, 0}, {{8, 1}, 1}, {{12, 1}, 0}, {{1, 40}, 0}, {{-8, -1}, 3}}) {
      const Tensor x = floats({rows, 8}, values, strides, offset);
      Tensor y = floats({rows, 8}, {});
      kernel.launch({x.view(), 3, y.view()});
      EXPECT_EQ(read(y), expected);
    }
  }
  EXPECT_EQ(counters().compiles + counters().disk_hits + counters().memory_hits,
            before.compiles + before.disk_hits + before.memory_hits);
}

TEST(Kernel, SaysWhichGuardFailed) {
  const Kernel dense = compile("y = x * 5", {{"x", "f32[?,8]"}}, /*dense_only=*/true);
  const Tensor y = floats({2, 8}, {});
  const Tensor spread = floats({2, 8}, {}, {16, 2});
  const Tensor shifted = floats({2, 8}, {}, {}, 1);
  EXPECT_TRUE(refuses([&] { dense.launch({spread.view(), y.view()}); }, {"not compiled for", "x.stride("}));
  EXPECT_TRUE(refuses([&] { dense.launch({shifted.view(), y.view()}); }, {"not compiled for", "address(x) is 0x"}));
}

TEST(Kernel, RefusesArgumentsOutsideItsSignature) {
  const Kernel kernel =
      Program("y = a + b if on else a").compile({{"a", "f32[T,4]"}, {"b", "f32[T,4]"}, {"on", "true"}}, "ref");
  float memory[64] = {};
  const auto at = [&](int first, const Sizes& shape, DType type = f32) {
    return TensorView(memory + first, type, shape);
  };
  const TensorView x = at(0, {2, 4});
  const TensorView y = at(32, {2, 4});
  ASSERT_NO_THROW(kernel.launch({x, x, true, y}));
  const std::pair<std::vector<Argument>, std::string> cases[] = {
      {{x, x, true}, "takes 4 arguments (a, b, on, y), and was given 3"},
      {{x, x, true, y, y}, "was given 5"},
      {{at(0, {2, 4}, f16), x, true, y}, "'a' must be f32[?,4], but is f16[2,4]"},
      {{at(0, {8}), x, true, y}, "but is f32[8]"},
      {{at(0, {2, 5}), x, true, y}, "'a' must be f32[2,4], but is f32[2,5]"},
      {{x, at(0, {1, 4}), true, y}, "b"},
      {{x, 1.0, true, y}, "but is a float"},
      {{x, x, 1, y}, "'on' must be a bool, but is an int"},
      {{x, x, false, y}, "on is 0"},
      {{x, x, true, at(32, {2, 4}, f16)}, "the output 'y' must be f32[2,4]"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(refuses([&] { kernel.launch(bad.first); }, {bad.second})) << bad.second;
}

TEST(Kernel, NeedsItsWorkspaceFromTheCaller) {
  constexpr std::int64_t kCount = 300000;
  const Kernel total = compile("y = sum(x)", {{"x", "f32[300000]"}}, /*dense_only=*/true);
  const Tensor x = floats({kCount}, Floats(kCount, 2));
  Tensor y = floats({}, {});
  const std::size_t bytes = total.workspace_bytes({TensorView(nullptr, f32, {kCount})});
  EXPECT_TRUE(refuses([&] { total.launch({x.view(), y.view()}); }, {"workspace of " + std::to_string(bytes)}));
  const Tensor scratch(test_device(), u8, {static_cast<std::int64_t>(bytes)});
  total.launch({x.view(), y.view()}, {nullptr, const_cast<void*>(scratch.view().data()), bytes});
  EXPECT_EQ(read(y), Floats{2 * kCount});
}

TEST(Signature, HasOneSpelling) {
  const std::pair<const char*, const char*> spellings[] = {{" bfloat16 [ ? , T,4096 ] ", "x=bf16[?,T,4096]"},
                                                           {"e4m3", "x=e4m3[]"},
                                                           {"bool[]", "x=bool[]"},
                                                           {"bool", "x=bool"},
                                                           {"int", "x=int"},
                                                           {"float", "x=float"},
                                                           {"+8", "x=8"},
                                                           {"8.", "x=8.0"},
                                                           {"-0.0", "x=-0.0"},
                                                           {"1e-6", "x=1e-06"},
                                                           {"-inf", "x=-inf"},
                                                           {"False", "x=false"}};
  for (const auto& [given, canonical] : spellings) {
    EXPECT_EQ(to_string(parse_spec("x", given)), canonical);
    EXPECT_EQ(to_string(parse_spec("x", canonical + 2)), canonical);
  }
  for (const char* bad : {"", "f33[2]", "f32[2", "f32[2]x", "f32[-1]", "f32[2,,3]", "f32[2x]",
                          "f32[99999999999999999999]", "99999999999999999999"}) {
    EXPECT_TRUE(refuses([&] { parse_spec("x", bad); }, {"'x'"})) << bad;
  }
}

}  // namespace
}  // namespace frit::testing
