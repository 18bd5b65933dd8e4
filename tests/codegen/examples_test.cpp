#include <gtest/gtest.h>

#include "runtime/jit.h"
#include "tests/codegen/trial.h"

namespace frit {
namespace embedded {
std::string_view examples();
}

namespace testing {
namespace {

struct Example {
  std::string text;
  std::string signature;
};

std::vector<Example> examples() {
  constexpr std::string_view kEnd = "# End of example\n";
  constexpr std::string_view kArguments = "# Arguments: ";
  std::vector<Example> all;
  std::string_view rest = embedded::examples();
  for (std::size_t end = 0; (end = rest.find(kEnd)) != std::string_view::npos; rest.remove_prefix(end + kEnd.size())) {
    const std::string_view signature = rest.substr(rest.find(kArguments) + kArguments.size());
    all.push_back({std::string(rest.substr(0, end)), std::string(signature.substr(0, signature.find('\n')))});
  }
  return all;
}

TEST(Examples, EachIsOneKernelAndAgreesWithTheReference) {
  ASSERT_GE(examples().size(), 15);
  for (const Example& example : examples()) {
    EXPECT_EQ(expect_as_reference(example.text, example.signature).kernels, 1) << example.text;
  }
}

TEST(Examples, CompileToCubinsWithNoLocalMemory) {
  const std::vector<Example> all = examples();
  // Every example meets two architectures, and every architecture five examples.
  const std::vector<std::string> archs = {"sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"};
  for (std::size_t i = 0; i < 2 * all.size(); ++i) {
    const std::string& arch = archs[i % archs.size()];
    const Example& example = all[i / 2];
    const Plan plan = Trial(example.text, example.signature, {.device = "ref"}).plan(arch);
    const std::shared_ptr<const Code> code = compile_cached(plan.variants.at(0), plan.arch);
    EXPECT_FALSE(code->cubin.empty()) << arch << example.text;
    EXPECT_EQ(code->kernels.at(0).local_bytes, 0) << arch << example.text;
  }
}

}  // namespace
}  // namespace testing
}  // namespace frit
