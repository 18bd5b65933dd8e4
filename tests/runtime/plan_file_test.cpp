// Formulas, and plans as bytes.

#include <cmath>

#include "plan/serialise.h"
#include "runtime/formulas.h"
#include "tests/harness/random.h"
#include "tests/io/scratch.h"

namespace frit {
namespace {

using namespace std::string_literals;
using Role = PlanParameter::Role;

// Each new expression is built from earlier ones, so many parts are shared.
std::vector<Expr> random_exprs(::frit::testing::Random& random) {
  std::vector<Expr> integers = {
      Expr::size(0, 0), Expr::size(0, 1), Expr::stride(0, 0), Expr::address(0), Expr::scalar(1, false), 3, -8, 16};
  std::vector<Expr> reals = {Expr::scalar(2, true), Expr::real(-0.0), Expr::real(1.5)};
  for (int i = 0; i < 20; ++i) {
    const Expr a = random.among(integers);
    const Expr b = random.among(integers);
    const Expr x = random.among(reals);
    const Expr y = random.percent(30) ? b : random.among(reals);
    integers.push_back(
        apply(random.among({Fn::add, Fn::multiply, Fn::floor_divide, Fn::modulo, Fn::minimum, Fn::less, Fn::bit_xor,
                            Fn::maximum, Fn::equal, Fn::bit_and, Fn::bit_or, Fn::shift_right}),
              {a, b}));
    reals.push_back(apply(random.among({Fn::add, Fn::multiply, Fn::divide, Fn::maximum, Fn::copysign}), {x, y}));
    if (i % 4 != 0) continue;
    integers.push_back(apply(Fn::to_integer, std::vector{x}));
    reals.push_back(apply(Fn::select, {less(x, y), apply(Fn::fma, {x, x, reals[0]}), apply(Fn::sqrt, std::vector{a})}));
  }
  integers.insert(integers.end(), reals.begin(), reals.end());
  return integers;
}

Plan plan_with(const std::vector<Expr>& guards) {
  return {"sm_90",
          {{"x", Role::updated, e4m3, {Expr::size(0, 0), Expr::size(0, 1)}},
           {"n", Role::scalar, i64},
           {"s", Role::scalar, f64}},
          {},
          {{.guards = guards}}};
}

std::string bytes_of(const Plan& plan) {
  ByteWriter writer;
  write_plan(writer, plan);
  return writer.bytes();
}

Plan plan_of(const std::string& bytes) {
  ByteReader reader(bytes);
  Plan plan = read_plan(reader);
  reader.expect_end();
  return plan;
}

TEST(PlanFile, TheFormulasOfTheReadPlanAgreeWithWalkingTheWrittenOne) {
  ::frit::testing::Random random(3);
  for (int round = 0; round < 200; ++round) {
    const std::vector<Expr> exprs = random_exprs(random);
    const std::string bytes = bytes_of(plan_with(exprs));
    const Plan read = plan_of(bytes);
    ASSERT_EQ(bytes_of(read), bytes);

    const std::int64_t shape[] = {random.between(1, 50), random.between(1, 50)};
    const std::int64_t strides[] = {random.between(-50, 50), 1};
    const Binding bindings[] = {{e4m3, true, true, {}, reinterpret_cast<void*>(4112), shape, strides},
                                {.type = i64, .scalar = Number::of_integer(random.between(-9, 9))},
                                {.type = f64, .scalar = Number::of_real(random.uniform(-4, 4))}};
    Formulas formulas(read.parameters, 1);
    std::vector<Formulas::Value> values;
    for (const Expr& guard : read.variants[0].guards) values.push_back(formulas.add(guard));
    const int values_end = formulas.size();
    for (std::size_t i = 0; i < exprs.size(); ++i) {
      Formulas asked = formulas;
      asked.expect(read.variants[0].guards[i]);
      std::vector<std::int64_t> slots(asked.slot_count());
      for (int parameter = 0; parameter < 3; ++parameter) asked.load(parameter, bindings[parameter], slots.data());
      ASSERT_EQ(asked.run(0, values_end, slots.data()), values_end);
      const Number expected = evaluate(exprs[i], bindings);
      ASSERT_EQ(asked.run(values_end, asked.size(), slots.data()) == asked.size(), expected.is_true())
          << round << ": " << to_string(exprs[i]);
      const Number got = values[i].number(slots.data());
      if (std::isnan(expected.as_real()) && std::isnan(got.as_real())) continue;
      ASSERT_EQ(Expr(got), Expr(expected)) << round << ": " << to_string(exprs[i]);
    }
  }
}

TEST(PlanFile, SharedPartsAreStoredOnce) {
  Expr doubling = Expr::scalar(2, true);
  for (int i = 0; i < 100; ++i) doubling = doubling * doubling;
  EXPECT_LT(bytes_of(plan_with({doubling})).size(), 2000);
}

// Put together by hand from docs/bundle-format.md. A number from 0 to 63 is the byte of twice its value.
TEST(PlanFile, IsReadAsDocumented) {
  const std::string expressions =
      "\4"
      "\10size\0\0\0"
      "\6add\0\1\2\6\0"s;  // x.shape[0], then -1 + 3 * that
  const std::string parameters =
      "\4"
      "\2x\12input\10bf16\2\0\0"
      "\2y\14output\4u8\2\2\0"s;
  const Plan plan = plan_of(expressions + "\12sm_80" + parameters + "\0\0\0"s);
  EXPECT_EQ(plan.arch, "sm_80");
  ASSERT_EQ(plan.parameters.size(), 2);
  EXPECT_EQ(plan.parameters[0].type, bf16);
  EXPECT_EQ(plan.parameters[1].role, Role::output);
  EXPECT_EQ(plan.parameters[1].shape, std::vector{3 * Expr::size(0, 0) - 1});
}

TEST(PlanFile, AnUnknownFieldIsSkippedUnlessItIsEssential) {
  const std::string plan = "\0\12sm_80\0\0\0"s;
  EXPECT_EQ(plan_of(plan + "\2\12novel\0\6abc"s).arch, "sm_80");
  EXPECT_TRUE(refuses([&] { plan_of(plan + "\2\12novel\2\6abc"s); }, {"'novel'", "upgrade frit"}));
}

TEST(PlanFile, ALeafThatItsParameterLacksIsRefused) {
  for (const Expr& leaf :
       {Expr::size(0, 2), Expr::stride(1, 0), Expr::address(3), Expr::scalar(0, false), Expr::scalar(1, true)}) {
    EXPECT_TRUE(refuses([&] { plan_of(bytes_of(plan_with({leaf}))); }, {"parameter"})) << to_string(leaf);
  }
}

TEST(PlanFile, TheSealNamesWhatIsWrong) {
  constexpr FileKind kKind{"fritbndl", "bundle", 1};
  // XXH64 of no bytes is ef46db3751d8e999.
  EXPECT_EQ(seal(kKind, ""), "fritbndl\1\0\0\0\0\0\0\0\0\0\0\0\x99\xe9\xd8\x51\x37\xdb\x46\xef"s);
  const std::string file = seal(kKind, "some payload");
  EXPECT_EQ(unseal(kKind, file), "some payload");
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_TRUE(refuses([&] { unseal(kKind, changed); }, {at < 8    ? "not a frit bundle"
                                                          : at < 12 ? "version"
                                                          : at < 20 ? "promises"
                                                                    : "checksum"}));
    EXPECT_TRUE(refuses([&] { unseal(kKind, file.substr(0, at)); }, {at == 0 ? "empty" : "cut short"}));
  }
  EXPECT_TRUE(refuses([&] { unseal(kKind, seal({"fritbndl", "bundle", 2}, "")); }, {"version 2", "upgrade frit"}));
}

}  // namespace
}  // namespace frit
