#include <gtest/gtest.h>

#include "frontend/promotion.h"
#include "support/text.h"
#include "tests/frontend/harness.h"

namespace frit::test {
namespace {

TEST(Types, FollowTheRules) {
  const Case cases[] = {
      {"a + b", "a=f16[1] b=bf16[1]", "f32"},
      {"a + b", "a=f16[1] b=i64[1]", "f16"},
      {"a + b", "a=f16[1] b=f64[]", "f16"},
      {"a + b", "a=i8[1] b=f64[]", "f64"},
      {"a + b", "a=f16[] b=f32[]", "f32"},
      {"a + b", "a=i8[1] b=i64[]", "i8"},
      {"a + b", "a=i8[1] b=1.5", "f32"},
      {"a + b", "a=e4m3[1] b=1.5", "e4m3"},
      {"a + b", "a=e4m3[1] b=e5m2[1]", "f16"},
      {"a + b", "a=e4m3[1] b=bf16[1]", "bf16"},
      {"a + b", "a=e2m1[1] b=e5m2[1]", "e5m2"},
      {"a * b, a * a, a * 2, a[::-1], max(a)", "a=e8m0[1] b=bf16[1]", "f32 f32 f32 e8m0 e8m0"},
      {"a * b", "a=e8m0[] b=bf16[1]", "f32"},
      {"a * b", "a=e8m0[1] b=f64[1]", "f64"},
      {"a + b", "a=u8[1] b=i8[1]", "i16"},
      {"a + b", "a=u16[1] b=i16[1]", "i32"},
      {"a + b", "a=u32[1] b=i8[1]", "i64"},
      {"a + b, a / c", "a=u64[1] b=u8[1] c=i8[1]", "u64 f32"},
      {"1 - m, m + m, m * a, m & m, m ^ True, m & 1, ~m, -m", "m=bool[1] a=u8[1]", "i32 i32 u8 bool bool i32 bool i32"},
      {"where(m, 1, 0), where(m, 1, 0.5), where(m, m, False), maximum(m, m)", "m=bool[1]", "i32 f32 bool bool"},
      {"a / a, a // a, exp(a), floor(a), gelu(a), a < 1, sign(a)", "a=i16[1]{1}", "f32 i16 f32 i16 f32 bool i16"},
      {"sum(a), prod(a), mean(a), max(a), argmax(a), any(a)", "a=u8[2]", "i64 i64 f32 u8 i32 bool"},
      {"sum(a), prod(a), mean(a), var(a), std(a), max(a), logsumexp(a)", "a=e4m3[2]", "f32 f32 f32 f32 f32 e4m3 e4m3"},
      {"sum(a), mean(a), std(a), softmax(a), softplus(a)", "a=bf16[2]", "bf16 bf16 bf16 bf16 bf16"},
      {"rms_norm(a, a, 1), rms_norm(a, b, 1), layer_norm(a, a, c, 1)", "a=e4m3[2] b=bf16[2] c=f64[2]", "e4m3 bf16 f64"},
      {"lerp(a, b, c), clip(a, b, c), concatenate([a, b, c])", "a=e4m3[2] b=e5m2[2] c=bf16[2]", "bf16 bf16 bf16"},
      {"full(1, 1), full(1, 1.0), full(1, True), arange(2), arange(2.0)", "", "i32 f32 bool i32 f32"},
      {"a.float(), a.half(), a.bfloat16(), a.long(), a.to(torch.float), a.astype('int8'), a.type_as(a < 1), "
       "np.float8_e4m3fn(a), a.astype(float)",
       "a=f64[1]", "f32 f16 bf16 i64 f32 i8 bool e4m3 f64"},
  };
  for (const Case& test : cases) {
    const std::vector<Array> arguments = parse_arrays(test.arguments);
    const std::vector<Array> results = elaborate_for(test.program, arguments).run(arguments);
    EXPECT_EQ(join(results, " ", [](const Array& array) { return dtype_name(array.type); }), test.expected)
        << test.program << " with " << test.arguments;
  }
}

TEST(Types, PromoteInAnyOrder) {
  for (DType a : kAllTypes) {
    for (DType b : kAllTypes) {
      for (DType c : kAllTypes) {
        if (a == u64 || b == u64 || c == u64) continue;
        const DType type = frontend::promote(std::array{a, b, c});
        ASSERT_EQ(frontend::promote(std::array{b, a, c}), type);
        ASSERT_EQ(frontend::promote(std::array{c, a, b}), type);
      }
    }
  }
}

// A plan made for one call must serve for another just when it is right for it.
struct Reuse {
  std::string_view program;
  std::string_view compiled_for;
  std::string_view served;
  std::string_view refused;
};

TEST(Requirements, LeaveFreeWhatTheProgramDoesNotFix) {
  const Reuse cases[] = {
      {"a + b", "a=f32[1,4] b=f32[1,4]", "a=f32[7,3] b=f32[7,3]", "a=f32[7,3] b=f32[1,3]"},
      {"a * s", "a=f32[1,4] s=f32[1,1]", "a=f32[7,3] s=f32[7,1]", "a=f32[7,3] s=f32[7,3]"},
      {"a + n", "a=i8[2] n=1", "a=i8[3] n=-128", "a=i8[3] n=128"},
      {"a * s if s > 0 else a", "a=f32[2] s=1.0", "a=f32[3] s=2.5", "a=f32[3] s=-1.0"},
      {"topk(a, k)", "a=f32[1,4] k=2", "a=f32[5,9] k=2", "a=f32[5,9] k=3"},
      {"topk(a, 3)", "a=f32[4]", "a=f32[3]", "a=f32[2]"},
      {"a[i]", "a=f32[4] i=1", "a=f32[6] i=-6", "a=f32[6] i=6"},
      {"a[i:i + 2]", "a=f32[4] i=1", "a=f32[9] i=7", "a=f32[9] i=8"},
      {"a[:, :n].sum(-1)", "a=f32[2,4] n=2", "a=f32[3,9] n=7", "a=f32[3,9] n=-1"},
      {"a[:, :n].sum(-1)", "a=f32[2,4] n=1", "a=f32[3,9] n=0", "a=f32[3,9] n=10"},
      {"a[i:j:2]", "a=f32[4] i=1 j=3", "a=f32[9] i=2 j=9", "a=f32[9] i=5 j=2"},
      {"a[-n:]", "a=f32[4] n=2", "a=f32[9] n=5", "a=f32[9] n=0"},
      {"a[:n]", "a=f32[4] n=-1", "a=f32[9] n=-1", "a=f32[9] n=-2"},
      {"a[:, :n].reshape(-1, n, 1) + full((n, 1), 1)", "a=f32[2,4] n=2", "a=f32[3,9] n=5", ""},
      {"arange(n) * n", "n=2", "n=5", "n=-1"},
      {"a[:n] = 7", "a=f32[4] n=2", "a=f32[9] n=5", ""},
      {"grad(sum(a[:n] ** 2), a)", "a=f32[4] n=2", "a=f32[9] n=5", ""},
      {"a.reshape(len(a), -1, 4)", "a=f32[1,8]", "a=f32[3,12]", "a=f32[3,10]"},
      {"T, H = a.shape; a.reshape(T, H // 4, 4)", "a=f32[1,8]", "a=f32[3,12]", "a=f32[3,10]"},
      {"a.reshape(-1, 4)", "a=f32[2,8]", "a=f32[3,4]", "a=f32[3,5]"},
      {"a.reshape(g, -1)", "a=f32[8] g=2", "a=f32[6] g=2", "a=f32[6] g=3"},
      {"max(a, -1)", "a=f32[1,2]", "a=f32[0,5]", "a=f32[5,0]"},
      {"a + arange(len(a))", "a=f32[1]", "a=f32[0]", ""},
      {"a + arange(p, p + 2)", "a=f32[2] p=1", "a=f32[2] p=-9", "a=f32[2] p=2147483647"},
      {"assert n > 0 and n <= len(a)\na * n", "a=f32[2] n=1", "a=f32[5] n=4", "a=f32[5] n=6"},
      {"fused_add_topk_div(x, b, 2, 1, 2, 2, scale=s)", "x=f32[1,4] b=f32[4] s=1.0", "x=f32[3,6] b=f32[6] s=2.5",
       "x=f32[3,5] b=f32[5] s=1.0"},
  };
  for (const Reuse& test : cases) {
    SCOPED_TRACE(test.program);
    const Elaborated program = elaborate_for(test.program, parse_arrays(test.compiled_for));
    if (!test.refused.empty()) {
      EXPECT_FALSE(program.accepts(parse_arrays(test.refused)));
    }
    const std::vector<Array> served = parse_arrays(test.served);
    ASSERT_TRUE(program.accepts(served));
    const Array reused = program.run(served)[0];
    const Array fresh = elaborate_for(test.program, served, Sizes::fixed).run(served)[0];
    EXPECT_EQ(reused.shape, fresh.shape);
    EXPECT_EQ(reused.values, fresh.values);
  }
}

TEST(Requirements, OfAReshapeTeachItsDivisors) {
  const Elaborated program =
      elaborate_for("M, N = w.shape; w.reshape(M // 4, 4, N // 8, 8)", parse_arrays("w=f32[4,8]"), Sizes::unknown);
  EXPECT_TRUE(exact_div(program.shape_env.simplify(Expr::size(0, 0)), 4));
  EXPECT_TRUE(exact_div(program.shape_env.simplify(Expr::size(0, 1)), 8));
}

TEST(Signature, SizesWithOneNameAreEqual) {
  const ArgumentSpec arguments[] = {{"b", true, f32, {{.name = "T"}}}, {"a", true, f32, {{.name = "T"}}}};
  ShapeEnv shape_env;
  const Graph graph = elaborate(*parse_program("y = a + b"), arguments, shape_env);
  EXPECT_EQ(join(graph.parameter_names()), "a, b, y");
  for (const PlanParameter& parameter : graph.parameters) EXPECT_EQ(parameter.shape, Shape{Expr::size(0, 0)});
  EXPECT_TRUE(shape_env.requirements().empty());
}

TEST(Signature, AConstantNeedsAValue) {
  const ArgumentSpec arguments[] = {{"x", true, f32, {{}}}, {"k", false, i64}};
  for (std::string_view program : {"topk(x, k)", "x if k else -x", "for i in range(len(x)): x = x + k"}) {
    ShapeEnv shape_env;
    EXPECT_THROW(elaborate(*parse_program(program), arguments, shape_env), Error) << program;
  }
}

TEST(Nodes, CarryTheUsersNamesAndPlaces) {
  const Elaborated program = elaborate_for("t = x\ngate =  relu(t)\ngate + 1", parse_arrays("x=f32[2]"));
  const Node* gate = program.graph.results[0].value->operands[0];
  EXPECT_EQ(program.graph.name(gate), "gate");
  EXPECT_EQ(gate->position.line, 2);
  EXPECT_EQ(gate->position.column, 9);
}

TEST(Nodes, StayNarrowWhereTheyOnlyMove) {
  const Elaborated program = elaborate_for("c[i] = concatenate([x[i].T, x.reshape(2, 2)])[:2]",
                                           parse_arrays("c=e4m3[2,2] x=e4m3[2,2] i=i32[2]"));
  for (const Node* node : program.graph.live_nodes()) EXPECT_NE(node->op, Op::cast);
}

}  // namespace
}  // namespace frit::test
