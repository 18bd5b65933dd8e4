#include <cmath>
#include <cstdlib>

#include "frit/audit.h"
#include "tests/audit/tensors.h"
#include "tests/cli/fixture.h"

namespace frit::testing {
namespace {

using cli::has;
using Role = TensorAudit::Role;
using Verdict = TensorAudit::Verdict;

class Advising : public cli::CommandLine {
 protected:
  std::pair<Role, Verdict> judged(const HostTensor& tensor, DType to) const {
    write_safetensors(scratch.path("one"), Tensors{{"x", tensor}});
    const TensorAudit audit = audit_files({scratch.path("one")}, to).tensors().at(0);
    return {audit.role, audit.verdict};
  }

  // Runs the last line of a report in a shell.
  int paste(const std::string& report) const {
    scratch.put("pasted", report.substr(report.rfind('\n', report.size() - 2)));
    return std::system(
        fmt::format("cd '{}' && PATH='{}':$PATH bash pasted >stdout", scratch.path(""), bin_folder()).c_str());
  }
};

TEST_F(Advising, OffersAScaleOnlyToAWeight) {
  EXPECT_EQ(judged(filled({16, 16}, 1e-12F), f16), std::pair(Role::weight, Verdict::needs_scale));
  EXPECT_EQ(judged(filled({256}, 1e-12F), f16), std::pair(Role::vector, Verdict::keep_wider));
  EXPECT_EQ(judged(filled({}, 1e-12F), f16), std::pair(Role::constant, Verdict::keep_wider));
  EXPECT_EQ(judged(filled({1, 1}, -3.4e38F), f16), std::pair(Role::constant, Verdict::keep_wider));
  EXPECT_EQ(judged(filled({}, 0.7F), f16), std::pair(Role::constant, Verdict::harmless));
}

TEST_F(Advising, KeepsAComputedTableThatWouldBeRounded) {
  std::vector<float> frequencies(32);
  for (int i = 0; i < 32; ++i) frequencies[i] = std::pow(1e4F, -static_cast<float>(i) / 32);
  EXPECT_EQ(judged(floats({32}, frequencies), bf16), std::pair(Role::constant, Verdict::keep_wider));
  EXPECT_EQ(judged(floats({1, 32, 1}, frequencies), f16), std::pair(Role::constant, Verdict::keep_wider));
  EXPECT_EQ(judged(floats({4}, {0.5, 0.25, 0.125, 0.0625}), bf16), std::pair(Role::constant, Verdict::harmless));
  std::swap(frequencies[3], frequencies[9]);
  EXPECT_EQ(judged(floats({32}, frequencies), bf16), std::pair(Role::vector, Verdict::harmless));
}

TEST_F(Advising, TellsDeadChannelsFromSmallWeights) {
  std::vector<float> values = weights(64 * 64, 0.05F);
  for (int i = 0; i < 8 * 64; ++i) values[i] *= 1e-15F;
  EXPECT_EQ(judged(floats({64, 64}, values), f16).second, Verdict::harmless);
  // One large value rules the error, and all the others are lost.
  values = weights(64 * 64, 1e-8F);
  values[0] = 1;
  EXPECT_NE(judged(floats({64, 64}, values), f16).second, Verdict::harmless);
}

TEST_F(Advising, EndsWithACommandThatWorksWhateverTheNames) {
  const std::string odd = "-it's $(touch pwned) [*]\n", file = "a b;'c.safetensors";
  Tensors tensors = {{odd, filled({}, 1e9F)}, {"h.2.mask", filled({}, 1)}, {"h.1.mask", filled({}, 1e9F)}};
  for (int i = 0; i < 30; ++i) {
    tensors.push_back({fmt::format("h.{}.eps", i), filled({}, 1e-12F)});
    tensors.push_back({fmt::format("h.{}.weight", i), filled({8, 8}, 1)});
  }
  write_safetensors(scratch.path(file), tensors);
  scratch.put("a b;'c-f16.safetensors", "earlier");
  const std::string report = frit({"audit", file, "--to", "f16"}).out;
  EXPECT_TRUE(has(report, "... and 31 more that are harmless"));
  EXPECT_TRUE(has(report, "--keep 'h.*.eps' --keep h.1.mask -o"));
  ASSERT_EQ(paste(report), 0);
  EXPECT_TRUE(has(scratch.get("stdout"), "c-f16-2.safetensors: 31 narrowed, 32 kept"));
  EXPECT_EQ(SafetensorsFile(scratch.path("a b;'c-f16-2.safetensors")).tensor(odd).type, f32);
  EXPECT_FALSE(llvm::sys::fs::exists(scratch.path("pwned")));
  EXPECT_TRUE(has(frit({"audit", file, "--to", "f16", "--all"}).out, "h.29.weight"));
}

TEST_F(Advising, GivesANextStepForOtherFormats) {
  const auto error_of = [&](const std::string& name, const std::string& bytes) {
    scratch.put(name, bytes);
    const cli::Outcome outcome = frit({"audit", name, "--to", "f16"});
    return outcome.status == 2 ? outcome.err : "";
  };
  EXPECT_TRUE(has(error_of("pytorch_model.bin", "PK\3\4 and so on"), "' pytorch_model.bin model.safetensors\n"));
  EXPECT_TRUE(has(frit({"audit", ".", "--to", "f16"}).err, "weights_only=True"));
  EXPECT_TRUE(has(error_of("old one.pt", "\x80\2 a pickle"), "' 'old one.pt' 'old one.safetensors'\n"));
  EXPECT_TRUE(has(error_of("pytorch_model-00001-of-00002.bin", "PK\3\4 and so on"), "save_pretrained"));
  EXPECT_TRUE(has(error_of("m.gguf", "GGUF...:{ tensors"), "gguf_file"));
  EXPECT_TRUE(has(frit({"audit", "m", "--to", "f16", "--inputs", "x.npz"}).err, "needs an ONNX model"));
}

}  // namespace
}  // namespace frit::testing
