// Expected values follow NumPy, or the language reference where that differs.
#include "ir/evaluate.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/harness/sketch.h"

namespace frit::testing {
namespace {

using Values = std::vector<double>;
constexpr double kInf = HUGE_VAL;
const double kNan = std::nan("");

class Evaluate : public ::testing::Test, public Sketch {
 protected:
  void expect(const Node* node, const Values& expected) {
    output(node);
    const std::vector<Bits> got = run(graph);
    ASSERT_EQ(got.size(), expected.size());
    for (std::size_t i = 0; i < got.size(); ++i) {
      const auto value = std::bit_cast<double>(convert(node->type, f64, got[i]));
      EXPECT_TRUE(std::isnan(value) ? std::isnan(expected[i])
                                    : std::bit_cast<Bits>(value) == std::bit_cast<Bits>(expected[i]))
          << op_info(node->op).name << " of " << dtype_name(node->type) << ": element " << i << " is " << value;
    }
  }
  const Node* row(DType type, const Values& values) { return input(type, {std::ssize(values)}, values); }
};

TEST_F(Evaluate, MapsAtTheirEdges) {
  struct Row {
    Op op;
    DType type;
    Values a, b, expected;
  };
  const Row rows[] = {
      {Op::floor_divide, i8, {7, -7, 7, -7, 5, -128}, {2, 2, -2, -2, 0, -1}, {3, -4, -4, 3, 0, -128}},
      {Op::floor_divide, i64, {-0x1p63}, {-1}, {-0x1p63}},
      {Op::modulo, i64, {7, -7, 7, -7, 5, -0x1p63}, {2, 2, -2, -2, 0, -1}, {1, 1, -1, -1, 0, 0}},
      {Op::modulo, u64, {0x1p63}, {3}, {2}},
      {Op::floor_divide, f64, {1, -1, 1, -0.0, kInf, -1}, {0.1, kInf, 0, 3, 2, 3}, {9, -1, kInf, -0.0, kNan, -1}},
      {Op::modulo, f32, {-1, 4, -4, 1, -1, 5.5}, {3, -2, 2, 0, kInf, -2}, {2, -0.0, 0, kNan, kInf, -0.5}},
      {Op::power, i32, {2, 1, -1, -1, 0, 3, 2}, {-1, -5, -3, -4, 0, 4, 31}, {0, 1, -1, 1, 1, 81, -0x1p31}},
      {Op::shift_left, i8, {1, 1, 1, -1}, {7, 8, -1, 1}, {-128, 0, 0, -2}},
      {Op::shift_right, i16, {-8, -8, -8, 8}, {1, 16, -1, 16}, {-4, -1, -1, 0}},
      {Op::shift_right, u64, {0x1p63, 0x1p63}, {63, 64}, {1, 0}},
      {Op::subtract, u8, {1}, {2}, {255}},
      {Op::less, u64, {0x1p63, 1}, {1, 0x1p63}, {0, 1}},
      {Op::not_equal, f32, {kNan, 0.0}, {kNan, -0.0}, {1, 0}},
      {Op::maximum, f32, {kNan, 1, 1}, {1, kNan, 2}, {kNan, kNan, 2}},
      {Op::fmin, f32, {kNan, 1, 3, kNan}, {1, kNan, 2, kNan}, {1, 1, 2, kNan}},
      {Op::bit_not, boolean, {0, 1}, {}, {1, 0}},
      {Op::abs, i8, {-128, -3}, {}, {-128, 3}},
      {Op::rint, f32, {0.5, 1.5, -0.5, 2.5}, {}, {0, 2, -0.0, 2}},
      {Op::sigmoid, f32, {-kInf, -1000, 0, 1000}, {}, {0, 0, 0.5, 1}},
      {Op::exp, f32, {1, 89}, {}, {0x1.5bf0a8p1, kInf}},
  };
  for (const Row& r : rows) {
    std::vector<const Node*> operands{row(r.type, r.a)};
    if (!r.b.empty()) operands.push_back(row(r.type, r.b));
    expect(graph.map(r.op, operands), r.expected);
  }
}

TEST_F(Evaluate, MovesElements) {
  const Node* x = input(i32, {2, 3}, {0, 1, 2, 3, 4, 5});
  expect(graph.transpose(x, std::array{1, 0}), {0, 3, 1, 4, 2, 5});
  expect(graph.view(x, {2, 2}, {Subscript::at(1), {1, 2, -2}}), {5, 3, 5, 3});
  expect(graph.concatenate({x, graph.coordinate({2, 1}, 0, i32), graph.full({2, 0}, 7, i32)}, 1),
         {0, 1, 2, 0, 3, 4, 5, 1});
  expect(graph.store(x, row(i32, {8, 9}), {Subscript::along(0), Subscript::at(2)}), {0, 1, 8, 3, 4, 9});
}

TEST_F(Evaluate, IndicesCountFromTheEndAndNeverFault) {
  const Node* x = row(f32, {10, 20, 30});
  const Node* indices = row(i64, {-1, 3, -4, 0, -3});
  expect(graph.take_along(x, indices, 0), {30, 0, 0, 10, 10});
  expect(graph.take_along(x, input_bits(u64, {1}, {UINT64_MAX}), 0), {0});
  expect(graph.take_along(row(f32, {}), indices, 0), {0, 0, 0, 0, 0});
  expect(graph.store(x, row(f32, {1, 2, 3, 4, 5}), {Subscript::by_operand(2)}, {&indices, 1}), {5, 20, 1});
}

TEST_F(Evaluate, Reduces) {
  const Node* x = input(i8, {2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 127});
  expect(graph.reduce(Op::add, x, {0, 2}), {14, -115});
  expect(graph.reduce(Op::minimum, x, {1}), {1, 2, 5, 6});
  expect(graph.reduce(Op::add, row(f64, {1e30, 1, -1e30}), {0}), {1});
  expect(graph.reduce(Op::add, row(f32, {kInf, 1}), {0}), {kInf});
  expect(graph.reduce(Op::maximum, input(f32, {2, 2}, {-2, -1, kNan, 1}), {1}), {-1, kNan});
  expect(graph.reduce(Op::multiply, input(f32, {2, 0}, {}), {1}), {1, 1});
  expect(graph.reduce(Op::bit_and, input(boolean, {2, 2}, {1, 1, 1, 0}), {0}), {1, 0});
}

TEST_F(Evaluate, TopKOrdersNanFirstAndTiesByIndex) {
  expect(graph.top_k(row(f32, {-0.0, kInf, 0, -kNan, -1, kNan, -kInf}), 0, 7), {3, 5, 1, 0, 2, 4, 6});
  expect(graph.top_k(input(i32, {3, 2}, {-1, 5, 2, 5, 0, 6}), 0, 2), {1, 2, 2, 0});
  expect(graph.top_k(row(u64, {1, 0x1p63}), 0, 1), {1});
}

TEST(EvaluateInPlace, ReadsEverythingBeforeWritingAtAnyStrideAndAlignment) {
  Graph graph;
  const Expr size = Expr::size(0, 0);
  graph.parameters = {{"x", PlanParameter::Role::updated, i16, {size}}};
  graph.results = {{0, graph.view(graph.input(0), {size}, {{0, size - 1, -1}})}};
  unsigned char bytes[] = {9, 1, 0, 9, 9, 2, 0, 9, 9, 3, 0};
  const std::int64_t shape[] = {3}, strides[] = {-2};
  evaluate(graph, std::array{Binding{i16, true, true, {}, bytes + 9, shape, strides}});
  EXPECT_EQ(std::vector(bytes, std::end(bytes)), (std::vector<unsigned char>{9, 3, 0, 9, 9, 2, 0, 9, 9, 1, 0}));
}

}  // namespace
}  // namespace frit::testing
