#include <deque>
#include <numeric>

#include "api/for_each.h"
#include "tests/api/floats.h"

namespace frit::testing {
namespace {

// Tensors, and their views as a list.
struct Tensors {
  std::deque<Tensor> owned;
  std::vector<Argument> views;

  void add(const Sizes& shape, const Floats& values) {
    views.emplace_back(owned.emplace_back(floats(shape, values)).view());
  }
};

Floats ramp(const Sizes& shape, int start) {
  Floats values(std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((start + i) % 17);
  return values;
}

// Returns the number of launches.
int run(const Program& program, List<NamedList> lists, List<NamedArgument> shared = {}) {
  const std::vector<std::vector<NamedArgument>> calls = calls_of(lists, shared);
  return call_each(program, std::vector<std::span<const NamedArgument>>(calls.begin(), calls.end()), shared.size(),
                   nullptr, nullptr);
}

TEST(ForEach, StepsThreeHundredTensorsInAFewLaunchesAndOneCompile) {
  const Program sgd("m[...] = 0.5 * m + g; p -= rate * m + decay", {.device = test_device()});
  Tensors p, g, m;
  std::vector<Argument> decay;
  std::vector<Sizes> shapes;
  for (int i = 0; i < 300; ++i) {
    const Sizes& shape = shapes.emplace_back(i % 3 == 0 ? Sizes{i % 50 == 0 ? 9 * i : i} : Sizes{2 + i % 41, 64});
    p.add(shape, ramp(shape, i));
    g.add(shape, ramp(shape, i + 1));
    m.add(shape, ramp(shape, i + 2));
    decay.emplace_back(static_cast<double>(i));
  }
  const std::uint64_t before = new_kernels();
  EXPECT_LE(run(sgd, {{"p", p.views}, {"g", g.views}, {"m", m.views}, {"decay", decay}}, {{"rate", 2.0}}), 5);
  for (int i = 0; i < 300; ++i) {
    Floats expected = ramp(shapes[i], i);
    const Floats slope = ramp(shapes[i], i + 1), momentum = ramp(shapes[i], i + 2);
    for (std::size_t j = 0; j < expected.size(); ++j) expected[j] -= momentum[j] + 2 * slope[j] + static_cast<float>(i);
    ASSERT_EQ(read(p.owned[i]), expected) << i;
    ASSERT_TRUE(p.owned[i].surroundings_intact());
  }

  // Fewer tensors and other scalars need no new code.
  const auto two = [](const std::vector<Argument>& items) { return std::span(items).subspan(1, 2); };
  sgd.for_each({{"p", two(p.views)}, {"g", two(g.views)}, {"m", two(m.views)}, {"decay", two(decay)}}, {{"rate", 0.5}});
  EXPECT_EQ(new_kernels() - before, 1);
}

TEST(ForEach, GivesEachItemItsOwnWorkspace) {
  const Program reverse("x[...] = x[::-1] + bias", {.device = test_device()});
  const Tensor bias = floats({}, {1});
  Tensors x;
  for (int i = 0; i < 3; ++i) x.add({50'001 + i}, ramp({50'001 + i}, i));
  EXPECT_EQ(run(reverse, {{"x", x.views}}, {{"bias", bias.view()}}), 2);
  for (int i = 0; i < 3; ++i) {
    const Floats found = read(x.owned[i]), old = ramp({50'001 + i}, i);
    ASSERT_TRUE(std::equal(found.begin(), found.end(), old.rbegin(), [](float a, float b) { return a == b + 1; }));
  }
}

TEST(ForEach, RunsProductsThatHaveTensorMaps) {
  const Program multiply("y += a @ b.T", {.device = test_device(), .fast = true});
  const Tensor b = floats({32, 32}, Floats(32 * 32, 1));
  Tensors y, a;
  for (int rows : {40, 70}) {
    y.add({rows, 32}, Floats(rows * 32, 1));
    a.add({rows, 32}, Floats(rows * 32, static_cast<float>(rows)));
  }
  run(multiply, {{"y", y.views}, {"a", a.views}}, {{"b", b.view()}});
  EXPECT_EQ(read(y.owned[0]), Floats(40 * 32, 1 + 32 * 40));
  EXPECT_EQ(read(y.owned[1]), Floats(70 * 32, 1 + 32 * 70));
}

TEST(ForEach, RunsRowsOfEveryLengthOnEveryKindOfDevice) {
  const std::vector<Sizes> shapes = {{3, 64}, {2, 20'000}, {0, 64}, {2, 30'000}, {5, 64}};
  for (const char* device : {"sim", "ref"}) {
    std::deque<Floats> x, y;
    std::vector<Argument> inputs, outputs;
    for (const Sizes& shape : shapes) {
      inputs.emplace_back(TensorView(x.emplace_back(ramp(shape, 0)).data(), shape));
      outputs.emplace_back(TensorView(y.emplace_back(x.back().size()).data(), shape));
    }
    Program("y = x - max(x, -1, keepdims=True)", {.device = device}).for_each({{"x", inputs}, {"y", outputs}});
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      ASSERT_TRUE(std::ranges::equal(y[i], x[i], [](float a, float b) { return a == b - 16; })) << device << i;
    }
  }
}

TEST(ForEach, QueuesNothingIfAnyItemIsWrong) {
  const Program add("a += b", {.device = test_device()});
  Tensor memory = floats({16}, Floats(16, 1));
  const auto at = [&](int first, int size = 4, int stride = 1) { return part(memory, first, {size}, {stride}); };
  const auto refusal = [&](List<NamedList> lists, List<NamedArgument> shared = {}) -> std::string {
    try {
      add.for_each(lists, shared);
    } catch (const Error& error) {
      return error.what();
    }
    return "none";
  };
  const std::pair<std::string, std::string> cases[] = {
      {refusal({}), "at least one list"},
      {refusal({{"a", {at(0), at(4)}}, {"b", {at(8)}}}), "'a' has 2 items and 'b' has 1"},
      {refusal({{"a", {at(0), at(4)}}, {"b", {at(8), at(8, 3)}}}), "(for item 1)"},
      {refusal({{"b", {at(4), at(8)}}}, {{"a", at(0)}}), "'a' is written, so it must be a list"},
      {refusal({{"a", {at(0), at(0)}}}, {{"b", at(8)}}), "written for item 0, but shares memory with 'a' of item 1"},
      {refusal({{"a", {at(8), at(3)}}, {"b", {at(0), at(12)}}}), "item 1, but shares memory with 'b' of item 0"},
  };
  for (const auto& [message, expected] : cases) EXPECT_NE(message.find(expected), std::string::npos) << message;
  EXPECT_EQ(read(memory), Floats(16, 1));

  add.for_each({{"a", {at(0, 8, 2), at(1, 8, 2)}}, {"b", {1.0, 1.0}}});  // interleaved, but apart
  EXPECT_EQ(read(memory), Floats(16, 2));
}

}  // namespace
}  // namespace frit::testing
