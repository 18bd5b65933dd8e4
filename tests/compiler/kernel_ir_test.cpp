// The kernel IR's verifier, printer and passes, on kernels built by hand.

#include "codegen/kernel_ir.h"

#include <gtest/gtest.h>

#include "codegen/optimise/optimise.h"
#include "compiler/schedule/layout.h"
#include "frit/error.h"

namespace frit::kir {
namespace {

class KernelIR : public ::testing::Test {
 protected:
  KernelIR() {
    kernel.thread = scalar("thread");
    kernel.body.push_back(Declare{kernel.thread, {symbol("threadIdx.x")}});
  }

  const Variable* scalar(const char* name) { return kernel.symbols.add({Variable::Kind::scalar, i32, name}); }

  const Variable* load(const char* name, const Expr& offset) {
    const Variable* words = kernel.symbols.add({Variable::Kind::words, f32, name, 1});
    kernel.body.push_back(Load{words, {{{input, index(offset), 32}, 0}}, true});
    return words;
  }

  Kernel kernel{.symbols = Symbols(std::make_shared<std::vector<std::string>>(1, "x")), .name = "k", .threads = 64};
  const Variable* input = kernel.symbols.tensor(0, {"x"}, Expr::address(0));
};

TEST_F(KernelIR, LoadsRiseToTheFenceUnlessTheyNeedData) {
  load("a", thread_field(63));
  kernel.body.push_back(Fence{});
  kernel.body.push_back(Barrier{true});
  const Variable* data = scalar("j");
  kernel.body.push_back(Declare{data, {number(3)}});
  load("b", kernel.symbols.index_variable(data, {0, 9}));
  load("c", thread_field(63) * 2 + Expr::size(0, 0) * thread_field(1) + 5);
  name_indices(kernel);
  hoist_loads(kernel);
  verify(kernel);
  const std::string text = to_string(kernel);
  EXPECT_LT(text.find("a: "), text.find("c: "));
  EXPECT_LT(text.find("c: "), text.find("barrier"));
  EXPECT_LT(text.find("j: "), text.find("b: "));
  EXPECT_NE(text.find("parameter n0: i32 = x.shape[0]"), std::string::npos) << text;
}

TEST_F(KernelIR, TheVerifierFindsFaults) {
  const Variable* words = load("a", 0);
  EXPECT_THROW(verify(kernel), Error);  // the index has no spelling yet
  name_indices(kernel);
  verify(kernel);
  const auto is_refused = [&](Statement statement) {
    kernel.body.push_back(std::move(statement));
    EXPECT_THROW(verify(kernel), Error);
    kernel.body.pop_back();
  };
  is_refused(Declare{scalar("t"), {read(words, number(1))}});
  is_refused(Declare{scalar("t"), {read(scalar("undeclared"))}});
  is_refused(Declare{kernel.thread, {number(0)}});
  is_refused(Store{{input, number(0), 32}, {number(0)}});
  is_refused(Assign{read(kernel.thread), number(0)});
}

TEST(Terms, ArePrintedWithTheBracketsThatTheyNeed) {
  const Term a = symbol("a"), b = symbol("b"), c = symbol("c");
  EXPECT_EQ(to_string(infix(infix(a, "+", b), "+", c)), "a + b + c");
  EXPECT_EQ(to_string(infix(a, "+", infix(b, "+", c))), "a + (b + c)");
  EXPECT_EQ(to_string(infix(infix(a, "-", b), "*", c)), "(a - b) * c");
  EXPECT_EQ(to_string(infix(infix(a, ">>", b), "&", c)), "(a >> b) & c");
  EXPECT_EQ(to_string(infix(infix(a, "&", b), "==", c)), "(a & b) == c");
  EXPECT_EQ(to_string(prefix("-", prefix("-", a))), "-(-a)");
  EXPECT_EQ(to_string(infix(select(a, b, c), "+", a)), "(a ? b : c) + a");
}

}  // namespace
}  // namespace frit::kir
