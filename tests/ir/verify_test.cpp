#include "ir/verify.h"

#include <gtest/gtest.h>

#include "ir/print.h"
#include "tests/harness/sketch.h"

namespace frit::testing {
namespace {

std::string fault_in(const Graph& graph, const ShapeEnv& shape_env = {}) {
  try {
    verify(graph, shape_env);
    return "";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::internal);
    return error.what();
  }
}

TEST(Verify, NamesEachBrokenRule) {
  // `x` is f32[2, 3].
  using Build = const Node* (*)(Graph & g, const Node* x);
  const std::pair<Build, const char*> faults[] = {
      {[](Graph& g, const Node* x) {
         return g.map(Op::add, {x, g.cast(x, f64)});
       },
       "mixes operand types"},
      {[](Graph& g, const Node* x) {
         return g.map(Op::add, {x, g.reshape(x, {3, 2})});
       },
       "in shape"},
      {[](Graph& g, const Node* x) { return g.map(Op::add, {x}); }, "number of operands"},
      {[](Graph& g, const Node* x) { return g.map(Op::negate, {g.cast(x, bf16)}); }, "does not take"},
      {[](Graph& g, const Node* x) {
         return g.map(Op::where, {x, x, x});
       },
       "mixes operand types"},
      {[](Graph& g, const Node* x) { return g.bitcast(x, i16); }, "changes the width"},
      {[](Graph& g, const Node* x) { return g.cast(x, i32, {Overflow::saturate}); }, "cannot round"},
      {[](Graph& g, const Node* x) { return g.reshape(x, {5}); }, "number of elements"},
      {[](Graph& g, const Node* x) {
         return g.view(x, {2}, {{0}, {0}});
       },
       "follows an axis twice"},
      {[](Graph& g, const Node* x) { return g.view(x, {2}, {{0}}); }, "one subscript for each axis"},
      {[](Graph& g, const Node* x) {
         return g.view(x, {2, 2}, {{0}, {1, 1, 2}});
       },
       "out of range"},
      {[](Graph& g, const Node* x) { return g.take_along(x, x, 1); }, "no index tensor"},
      {[](Graph& g, const Node* x) {
         return g.store(x, g.full({}, 1, i32), {{}, {}});
       },
       "another type"},
      {[](Graph& g, const Node* x) {
         return g.concatenate({x, g.full({3, 3}, 1, f32)}, 1);
       },
       "another axis"},
      {[](Graph& g, const Node* x) { return g.reduce(Op::subtract, x, {0}); }, "cannot combine"},
      {[](Graph& g, const Node* x) { return g.reduce(Op::add, x, {2}); }, "ascending axes"},
      {[](Graph& g, const Node* x) { return g.top_k(x, 1, 4); }, "constant k"},
      {[](Graph& g, const Node*) { return g.iota(3, f32); }, "i32 or i64"},
      {[](Graph& g, const Node*) { return g.scalar(Expr::scalar(0, true), bf16); }, "no constant"},
  };
  for (const auto& [build, message] : faults) {
    Sketch sketch;
    sketch.output(build(sketch.graph, sketch.input(f32, {2, 3}, {})));
    const std::string fault = fault_in(sketch.graph);
    EXPECT_NE(fault.find(message), std::string::npos) << message << ": " << fault;
  }
}

TEST(Verify, SymbolicExtentsDisagreeOnlyIfTheExampleDoes) {
  Graph graph;
  const Expr m = Expr::size(0, 0), n = Expr::size(1, 0);
  graph.parameters = {{"a", PlanParameter::Role::updated, f32, {m}}, {"b", PlanParameter::Role::input, f32, {n}}};
  EXPECT_NE(fault_in(graph).find("'a' has 0 results"), std::string::npos);
  graph.results = {{0, graph.map(Op::add, {graph.input(0), graph.input(1)})}};
  ShapeEnv shape_env;
  shape_env.set_example(m, Number::of_integer(4));
  EXPECT_EQ(fault_in(graph, shape_env), "");
  shape_env.set_example(n, Number::of_integer(5));
  EXPECT_NE(fault_in(graph, shape_env), "");
}

TEST(Print, ShowsLiveNodesWithTheirOptionsAndNames) {
  Sketch sketch;
  Graph& graph = sketch.graph;
  const Node* x = sketch.input(f32, {2, 6}, {});
  graph.map(Op::exp, {x});
  const Node* peak = graph.reduce(Op::maximum, graph.view(x, {2, 3}, {{0}, {1, 1, 2}}), {1});
  graph.set_name(peak, "peak");
  sketch.output(graph.cast(peak, e5m2, {Overflow::saturate}));
  EXPECT_EQ(fault_in(graph), "");
  EXPECT_EQ(to_string(graph),
            "%0: f32[2, 6] = input p0\n"
            "%1: f32[2, 3] = view %0[i0, 1 + 2 * i1]\n"
            "%2: f32[2] = reduce %1, by maximum, axis 1  # peak\n"
            "%3: e5m2[2] = cast %2, saturate\n"
            "p1 <- %3\n");
}

}  // namespace
}  // namespace frit::testing
