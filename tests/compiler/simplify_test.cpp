#include "compiler/passes/simplify.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ir/print.h"
#include "ir/verify.h"
#include "support/text.h"
#include "tests/harness/oracle.h"
#include "tests/harness/random.h"
#include "tests/harness/sketch.h"

namespace frit::testing {
namespace {

// Makes `node` the only result, checks that simplifying keeps its bits, and lists the ops that are left.
std::string ops_left(Sketch& sketch, const Node* node, const CompilerOptions& options = {}) {
  for (const Result& old : sketch.graph.results)
    sketch.graph.parameters[old.parameter].role = PlanParameter::Role::input;
  sketch.graph.results.clear();
  sketch.output(node);
  const Graph simple = simplify(sketch.graph, {}, options);
  verify(simple, {});
  const std::vector<Bits> before = sketch.run(sketch.graph), after = sketch.run(simple);
  const auto same = [&](Bits a, Bits b) {
    return a == b || (std::isnan(exact_value(node->type, a)) && std::isnan(exact_value(node->type, b)));
  };
  EXPECT_TRUE(std::equal(before.begin(), before.end(), after.begin(), after.end(), same))
      << to_string(sketch.graph) << "became\n"
      << to_string(simple);
  return join(simple.live_nodes(), " ", [](const Node* live) { return op_info(live->op).name; });
}

class Simplify : public ::testing::Test, public Sketch {
 protected:
  std::string left(const Node* node, const CompilerOptions& options = {}) { return ops_left(*this, node, options); }
  const Node* with(Op op, const Node* a, double b) {
    return graph.map(op, {a, graph.full(a->shape, Expr::real(b), a->type)});
  }

  const Node* x = input(f32, {2, 4}, {-0.0, 0, 1.5, 1e-45, HUGE_VAL, std::nan(""), -3, 3e38});
};

TEST_F(Simplify, AppliesOnlyIdentitiesThatKeepEveryBit) {
  EXPECT_EQ(left(with(Op::subtract, with(Op::add, with(Op::multiply, x, 1), -0.0), 0)), "input");
  EXPECT_EQ(left(with(Op::add, x, 0)), "input scalar view add");
  EXPECT_EQ(left(with(Op::multiply, x, 0)), "input scalar view multiply");
  EXPECT_TRUE(left(with(Op::divide, x, -0x1p127)).ends_with("multiply"));
  EXPECT_TRUE(left(with(Op::divide, x, 0x1p-128)).ends_with("divide"));
  EXPECT_TRUE(left(with(Op::divide, x, 3)).ends_with("divide"));
  EXPECT_EQ(left(graph.map(Op::where, {graph.full({2, 4}, 0, boolean), graph.map(Op::exp, {x}), x})), "input");
}

TEST_F(Simplify, FoldsConstantsButNotTheBitsOfANan) {
  EXPECT_EQ(left(graph.cast(with(Op::divide, graph.full({3}, 1, f32), 3), bf16)), "scalar view");
  const Node* nan = graph.bitcast(graph.full({3}, 0x7f81, u16), bf16);
  EXPECT_EQ(left(nan), "scalar bitcast view");
  EXPECT_EQ(run(simplify(graph, {}, {}))[0], 0x7f81U);
}

TEST(SimplifyCasts, EveryChainOfTwoKeepsItsValue) {
  Random random(1);
  for (DType from : kAllTypes) {
    std::vector<Bits> elements = telling_elements(from);
    std::erase_if(elements, [&, count = elements.size()](Bits) { return random.below(count) >= 256; });
    elements.push_back(expected_cast(from == e8m0 ? u8 : from, -0.0L, false));
    elements.push_back(expected_cast(from == e8m0 ? u8 : from, HUGE_VAL, false));
    for (DType middle : kAllTypes) {
      Sketch sketch;
      const Node* once = sketch.graph.cast(sketch.input_bits(from, {std::ssize(elements)}, elements), middle);
      for (DType to : kAllTypes) {
        const std::string left = ops_left(sketch, sketch.graph.cast(once, to));
        if (is_narrow_float(from) && middle == f32) {
          EXPECT_EQ(left, to == from ? "input" : "input cast");
        }
      }
      ops_left(sketch, sketch.graph.cast(once, f16, {Overflow::saturate, Underflow::flush}));
    }
  }
}

TEST_F(Simplify, MergesViewsAndReshapes) {
  const std::array order{1, 0};
  EXPECT_EQ(left(graph.transpose(graph.transpose(x, order), order)), "input");
  EXPECT_EQ(left(graph.reshape(graph.reshape(x, {2, 1, 4}), {1, 2, 4, 1})), "input view");
  EXPECT_EQ(left(graph.reshape(graph.reshape(graph.reshape(x, {8}), {8, 1}), {4, 2})), "input reshape");
  EXPECT_EQ(left(graph.reduce(Op::maximum, graph.reshape(x, {2, 1, 4}), {1})), "input");
  EXPECT_EQ(left(graph.reduce(Op::add, graph.reshape(x, {2, 1, 4}), {1})), "input view reduce");
  EXPECT_EQ(left(graph.map(Op::sqrt, {graph.view(x, {2, 5, 4}, {{0}, {2}})})), "input sqrt view");
  const std::vector<Subscript> odd{{0}, {1, 1, 2}};
  EXPECT_EQ(left(graph.view(graph.store(x, input(f32, {2, 2}, {1, 2, 3, 4}), odd), {2, 2}, odd)), "input");
}

// A random view of the node: each axis is sliced, fixed or indexed, and an axis may be added.
const Node* random_view(Random& random, Sketch& sketch, const Node* source, bool may_index) {
  Shape shape;
  std::vector<Subscript> subscripts(source->rank());
  if (source->rank() < 4 && random.percent(40)) shape.emplace_back(random.between(1, 2));
  const int first = random.below(source->rank() + 1);
  for (int i = 0; i < source->rank(); ++i) {
    const int axis = (first + i) % source->rank();
    const std::int64_t size = source->shape[axis].as_int().value_or(1), start = random.between(0, size - 1);
    const int step = random.among({0, 0, 0, 1, 2, -1});
    subscripts[axis] = random.percent(15)
                           ? Subscript::at(start)
                           : Subscript{static_cast<int>(shape.size()), step == 0 ? 0 : start, step == 0 ? 1 : step};
    if (subscripts[axis].axis >= 0)
      shape.emplace_back(step == 0 ? size : step < 0 ? start + 1 : (size - 1 - start) / step + 1);
  }
  if (!may_index || subscripts.empty()) return sketch.graph.view(source, shape, subscripts);
  std::vector<double> indices(product(shape).as_int().value_or(0));
  for (double& index : indices) index = static_cast<double>(random.between(-5, 4));
  const Node* flat = sketch.input(i32, {std::ssize(indices)}, indices);
  subscripts[random.below(subscripts.size())] = Subscript::by_operand(1);
  return sketch.graph.view(source, shape, subscripts, std::array{sketch.graph.reshape(flat, shape)});
}

TEST(SimplifyViews, RandomChainsKeepTheirElements) {
  for (int seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    Random random(seed);
    Sketch sketch;
    Graph& graph = sketch.graph;
    const Node* value = graph.reshape(graph.iota(24, i32), {2, 3, 4});
    for (int step = 0; step < 5; ++step) {
      const Expr count = product(value->shape);
      const int choice = random.below(10);
      if (choice == 0) value = graph.reshape(value, random.among<Shape>({{count}, {1, count}, {count, 1}}));
      if (choice == 1) value = graph.map(Op::add, {value, graph.full(value->shape, 1, i32)});
      if (choice < 2) continue;
      const Node* view = random_view(random, sketch, value, choice == 2);
      if (choice == 3 && view->op == Op::view && view != value) {
        const Node* changed =
            graph.store(value, graph.reshape(graph.iota(product(view->shape), i32), view->shape), view->subscripts);
        view = graph.view(changed, view->shape, view->subscripts);
      }
      value = view;
    }
    ops_left(sketch, value);
  }
}

TEST_F(Simplify, UsesTopValuesOnlyWhereTheSignOfAZeroCannotShow) {
  const Node* narrow = input(bf16, {2, 4}, {-0.0, 0, -1, -2, 3, 1, 2, 2});
  const Node* indices = graph.top_k(graph.cast(narrow, f32), 1, 2);
  const Node* best = graph.cast(graph.reshape(graph.take_along(narrow, indices, 1), {4}), f32);
  EXPECT_EQ(left(graph.top_k(graph.map(Op::add, {best, best}), 0, 1)), "input cast top_values reshape add top_k");
  const Node* reciprocal = graph.map(Op::divide, {graph.full({4}, 1, f32), best});
  const Node* positive = with(Op::less, best, 0);
  const Node* both = graph.map(Op::add, {graph.cast(positive, i32), graph.reshape(indices, {4})});
  for (const Node* shows : {best, graph.top_k(reciprocal, 0, 1), both}) {
    EXPECT_EQ(left(shows).find("top_values"), std::string::npos);
  }
}

TEST_F(Simplify, TurnsABlendIntoASelectOnlyIfFast) {
  const Node *a = input(f32, {2, 2}, {1, 2, 3, 4}), *b = input(f32, {2, 2}, {5, 6, 7, 8});
  const Node* mask = input(boolean, {2}, {1, 0});
  const Node* rest = graph.map(Op::subtract, {graph.full({2}, 1, i32), graph.cast(mask, i32)});
  const auto weight = [&](const Node* value) { return graph.cast(graph.view(value, {2, 2}, {{1}}), f32); };
  const Node* first = graph.map(Op::multiply, {weight(rest), a});
  const Node* blend = graph.map(Op::add, {first, graph.map(Op::multiply, {b, weight(mask)})});
  EXPECT_EQ(left(blend, {.fast = true}), "input input input view where");
  EXPECT_TRUE(left(blend).ends_with("add"));
  EXPECT_TRUE(
      left(graph.map(Op::add, {first, graph.map(Op::multiply, {b, weight(rest)})}), {.fast = true}).ends_with("add"));
}

TEST(SimplifySizes, PutsInWhatIsKnown) {
  Graph graph;
  const Expr size = Expr::size(0, 0);
  graph.parameters = {{"x", PlanParameter::Role::updated, i32, {size}}};
  graph.results = {{0, graph.map(Op::multiply, {graph.input(0), graph.full({size}, size - 3, i32)})}};
  ShapeEnv shape_env;
  ASSERT_TRUE(shape_env.require(equal(size, 4), ""));
  EXPECT_EQ(to_string(simplify(graph, shape_env, {})), "%0: i32[4] = input x\nx <- %0\n");
}

}  // namespace
}  // namespace frit::testing
