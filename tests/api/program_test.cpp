#include "api/inspect.h"
#include "tests/api/floats.h"

namespace frit::testing {
namespace {

Program program(std::string_view text) { return Program(text, {.device = test_device()}); }

TEST(Program, TakesArgumentsByNameInAnyOrderOnEveryKindOfDevice) {
  const Floats a = {1, 2, 3, 4, 5, 6};
  const Floats b = {10, 20, 30};
  for (const char* device : {"sim", "sim:sm_75", "ref"}) {
    Floats y(6);
    const Program scaled("y = a * s + b", {.device = device});
    const LaunchReport report = call_and_report(scaled, {{"y", TensorView(y.data(), f32, {2, 3})},
                                                         {"s", 2},
                                                         {"b", TensorView(b.data() + 2, f32, {3}, {-1})},
                                                         {"a", TensorView(a.data(), f32, {2, 3})}});
    EXPECT_EQ(y, (Floats{32, 24, 16, 38, 30, 22})) << device;
    EXPECT_EQ(report.device, Device(device).name());
    EXPECT_EQ(report.kernels, report.device == "ref" ? 0 : 1);
  }
}

TEST(Program, ReportsEachCallsOwnTraffic) {
  alignas(32) float x[64] = {};
  alignas(32) float y[64];
  const Program negate("y = -x", {.device = "sim"});
  for (int round = 0; round < 2; ++round) {
    const std::vector<Traffic> traffic =
        call_and_report(negate, {{"x", TensorView(x, f32, {64})}, {"y", TensorView(y, f32, {64})}}).traffic;
    ASSERT_EQ(traffic.size(), 2);
    EXPECT_EQ(std::tie(traffic[0].name, traffic[0].loaded, traffic[0].stored), std::tuple("x", 256, 0));
    EXPECT_EQ(std::tie(traffic[1].name, traffic[1].loaded, traffic[1].stored), std::tuple("y", 0, 256));
  }
}

TEST(Program, LengthsAndScalarsCauseFewCompilesAndASecondProgramNone) {
  const Tensor x = floats({2000}, Floats(2000, 3));
  Tensor y = floats({2000}, {});
  const auto sweep = [&] {
    const std::uint64_t before = new_kernels();
    const Program shift("y = x * 7 + s", {.device = test_device()});
    for (std::int64_t n = 2000; n > 0; --n) {
      shift({{"x", part(x, 0, {n}, {1})}, {"s", static_cast<double>(n)}, {"y", part(y, 0, {n}, {1})}});
    }
    return new_kernels() - before;
  };
  EXPECT_LE(sweep(), 3);
  EXPECT_EQ(sweep(), 0);
  const Floats result = read(y);
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(result[i], 22 + i);
}

TEST(Program, AScalarUsedAsAConstantSelectsItsOwnPlan) {
  const Program either = program("y = x + 1 if up else x - 1");
  const Tensor x = floats({1}, {5});
  Tensor y = floats({1}, {});
  for (const bool up : {true, false, true}) {
    either({{"x", x.view()}, {"up", up}, {"y", y.view()}});
    EXPECT_EQ(read(y), Floats{up ? 6.0f : 4.0f});
  }
}

TEST(Program, AnOutputNamedLikeAnInputComesSecond) {
  const Program increment = program("x = x + 1");
  Tensor first = floats({2}, {1, 2});
  Tensor second = floats({2}, {});
  increment({{"x", first.view()}, {"x", second.view()}});
  EXPECT_EQ(read(first), (Floats{1, 2}));
  EXPECT_EQ(read(second), (Floats{2, 3}));
  increment({{"x", first.view()}, {"x", first.view()}});
  EXPECT_EQ(read(first), (Floats{2, 3}));
  EXPECT_TRUE(refuses([&] { increment({{"x", first.view()}}); }, {"output 'x'", "twice"}));
}

TEST(Program, ViewsOfOneBufferThatShareNoByteAreAccepted) {
  const Program twice = program("y = x * 2");
  Tensor buffer = floats({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  twice({{"x", part(buffer, 0, {2, 2}, {4, 1})}, {"y", part(buffer, 2, {2, 2}, {4, 1})}});
  EXPECT_EQ(read(buffer), (Floats{1, 2, 2, 4, 5, 6, 10, 12}));
  twice({{"x", part(buffer, 1, {2, 2}, {4, 2})}, {"y", part(buffer, 0, {2, 2}, {4, 2})}});
  EXPECT_EQ(read(buffer), (Floats{4, 2, 8, 4, 12, 6, 24, 12}));
}

TEST(Program, AnOutputMayBeExactlyAnInputThatIsReadInAnotherOrder) {
  constexpr int kCount = 3000;
  Floats values(kCount);
  for (int i = 0; i < kCount; ++i) values[i] = static_cast<float>(i);
  Tensor x = floats({kCount}, values);
  program("y = x[::-1]")({{"x", x.view()}, {"y", x.view()}});
  EXPECT_EQ(read(x), Floats(values.rbegin(), values.rend()));
}

TEST(Program, TellsOutputsWithNoDeviceAndNoMemory) {
  const Program two("return a > b, bf16(a) + s");
  for (const std::int64_t rows : {5, 0, 7}) {
    const std::vector<NamedArgument> inputs = {
        {"a", TensorView(nullptr, f32, {rows, 1})}, {"b", TensorView(nullptr, f16, {3})}, {"s", 1.5}};
    const std::vector<Output> outputs = two.outputs(inputs);
    ASSERT_EQ(outputs.size(), 2);
    EXPECT_EQ(std::tie(outputs[0].name, outputs[0].type, outputs[0].shape),
              std::tuple("out0", boolean, Sizes{rows, 3}));
    EXPECT_EQ(std::tie(outputs[1].name, outputs[1].type, outputs[1].shape), std::tuple("out1", bf16, Sizes{rows, 1}));

    std::vector<NamedArgument> with_output = inputs;
    with_output.push_back({"out1", TensorView(nullptr, e4m3, {})});
    EXPECT_EQ(two.outputs(with_output)[1].type, e4m3);
  }
}

TEST(Program, TakesAWorkspaceOrAllocatesOne) {
  constexpr std::int64_t kCount = 300000;
  const Program centre = program("y = x - max(x)");
  Floats values(kCount, 1);
  values.back() = 4;
  const Tensor x = floats({kCount}, values);
  const std::size_t bytes = centre.workspace_bytes({{"x", TensorView(nullptr, f32, {kCount})}});
  ASSERT_GT(bytes, 0);
  Tensor scratch(test_device(), u8, {static_cast<std::int64_t>(bytes)});
  for (const LaunchOptions& options :
       {LaunchOptions{}, LaunchOptions{nullptr, const_cast<void*>(scratch.view().data()), bytes}}) {
    Tensor y = floats({kCount}, {});
    EXPECT_EQ(centre.workspace_bytes({{"x", x.view()}, {"y", y.view()}}), bytes);
    centre({{"x", x.view()}, {"y", y.view()}}, options);
    EXPECT_EQ(read(y)[0], -3);
  }
  EXPECT_TRUE(scratch.surroundings_intact());
}

TEST(Program, RefusesBadArgumentsBeforeAndAfterItHasAPlan) {
  const Program add = program("y = a + b");
  const Tensor a = floats({4}, {1, 2, 3, 4});
  Tensor y = floats({8}, Floats(8, 9));
  const TensorView in = a.view();
  const TensorView out = part(y, 0, {4}, {1});
  const std::pair<std::vector<NamedArgument>, std::string> cases[] = {
      {{{"a", in}, {"y", out}}, "'b'"},
      {{{"a", in}, {"b", in}}, "output 'y', which is f32[4]"},
      {{{"a", in}, {"b", in}, {"y", out}, {"z", in}}, "'z'"},
      {{{"a", in}, {"b", in}, {"y", out}, {"y", out}}, "y"},
      {{{"a", in}, {"b", part(a, 0, {3}, {1})}, {"y", out}}, "1:7"},
      {{{"a", in}, {"b", in}, {"y", y.view()}}, "'y' must be f32[4], but is f32[8]"},
      {{{"a", in}, {"b", in}, {"y", part(y, 0, {1, 4}, {4, 1})}}, "'y' must be f32[4], but is f32[1,4]"},
      {{{"a", in}, {"b", in}, {"y", 1.0}}, "'y'"},
      {{{"a", in}, {"b", in}, {"y", TensorView(out.data(), f32, {4})}},
       "'y' is written, but was given as a pointer to const"},
      {{{"a", in}, {"b", TensorView(nullptr, f32, {4})}, {"y", out}}, "'b' is a null pointer"},
      {{{"a", in}, {"b", in}, {"y", part(y, 0, {4}, {0})}}, "'y' is written, but overlaps itself"},
      {{{"a", in}, {"b", part(y, 3, {4}, {1})}, {"y", out}}, "'y' is written, but overlaps 'b'"},
  };
  for (int round = 0; round < 2; ++round) {
    for (const auto& bad : cases) EXPECT_TRUE(refuses([&] { add(bad.first); }, {bad.second})) << bad.second;
    add({{"a", in}, {"b", in}, {"y", part(y, 4, {4}, {1})}});
  }
  EXPECT_EQ(read(y), (Floats{9, 9, 9, 9, 2, 4, 6, 8}));
}

TEST(Program, EmptyTensorsNeedNoMemoryAndNoCode) {
  const std::uint64_t before = new_kernels();
  const TensorView empty(nullptr, f16, {0, 5});
  EXPECT_EQ(call_and_report(program("y = x * 11"), {{"x", empty}, {"y", empty}}).kernels, 0);
  EXPECT_EQ(new_kernels(), before);
}

TEST(Program, NeverFallsBackToTheSimulator) {
  if (why_no_gpu().empty()) GTEST_SKIP() << "this machine has a GPU";
  float x = 1;
  EXPECT_THROW(Program("x += 1")({{"x", TensorView(&x, f32, {})}}), Error);
  EXPECT_EQ(x, 1);
}

TEST(TensorView, CopiesItsShapeAndStridesAtAnyRank) {
  for (const int rank : {0, 6, 7, 12}) {
    Sizes shape(rank, 2);
    auto original = std::make_unique<TensorView>(nullptr, f32, shape);
    const TensorView copy = *original;
    original.reset();
    shape.assign(rank, 0);
    ASSERT_EQ(copy.shape().size(), rank);
    for (int axis = 0; axis < rank; ++axis) {
      EXPECT_EQ(copy.shape()[axis], 2);
      EXPECT_EQ(copy.strides()[axis], 1 << (rank - 1 - axis));
    }
  }
}

TEST(Values, RefuseWhatMakesNoSense) {
  EXPECT_TRUE(refuses([] { TensorView(nullptr, f32, {2, -1}); }, {"negative"}));
  EXPECT_TRUE(refuses([] { TensorView(nullptr, f32, {2, 3}, {1}); }, {"2 axes", "have 1"}));
  EXPECT_TRUE(refuses([] { TensorView(nullptr, f32, {INT64_MAX, 4}); }, {"larger than any memory"}));
  EXPECT_TRUE(refuses([] { TensorView(nullptr, f32, {2}, {INT64_MIN}); }, {"larger than any memory"}));
  EXPECT_TRUE(refuses([] { Argument(UINT64_MAX); }, {"18446744073709551615"}));
  for (const char* name :
       {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999", "sim:80", "sim:sm_", "ref:0"}) {
    EXPECT_TRUE(refuses([&] { Device{name}; }, {"not a device"})) << name;
  }
  for (const char* name : {"cuda", "cuda:7", "sim:sm_120", "ref"}) EXPECT_EQ(Device(name).name(), name);
  EXPECT_TRUE(refuses([] { resolve("sim:sm_77"); }, {"no sm_77", "sm_80"}));
}

}  // namespace
}  // namespace frit::testing
