#include <unistd.h>

#include "tests/cli/fixture.h"

namespace frit::cli {
namespace {

TEST_F(CommandLine, TuneSaysThatItCannotTimeWithoutAGpu) {
  const Outcome outcome = frit({"tune", "softmax(x)", "--in", "x=f32[8,128]"}, {"CUDA_VISIBLE_DEVICES=-1"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(has(outcome.err, "cannot time anything, since there is no GPU here"));
  EXPECT_TRUE(has(frit({"tune", "softmax(x)", "--in", "x=f32[?,?]"}).err, "only a tensor's first size"));
}

// The simulator stands in for the driver. Its times mean nothing, so any candidate may win.
TEST_F(CommandLine, TuneFillsTheFileThatAManifestNames) {
  ASSERT_EQ(symlink((bin_folder() + "/../lib/libfrit_sim.so").c_str(), scratch.path("libcuda.so.1").c_str()), 0);
  const char* inherited = std::getenv("LD_LIBRARY_PATH");
  const std::string libraries = "LD_LIBRARY_PATH=" + scratch.path("") + ":" + (inherited ? inherited : "");
  scratch.put("m.toml",
              "tuning = 'tuned.json'\narchitectures = ['sm_90']\n"
              "[[kernel]]\nprogram = 'softmax(x * s)'\nsignature = ['x=f32[?,128]', 's=float']\ndense_only = true\n");
  EXPECT_TRUE(has(frit({"aot", "m.toml", "-o", "b"}).err, "tuned.json"));
  const Outcome tuned = frit({"tune", "m.toml", "--rows", "16", "--candidates", "1"}, {libraries});
  ASSERT_EQ(tuned.status, 0) << tuned.err;
  EXPECT_TRUE(has(tuned.out, "x=f32[16,128]"));
  EXPECT_TRUE(has(tuned.err, "group 1 of 1"));

  const std::vector<std::string> elsewhere = {"FRIT_LOG=1", "FRIT_CACHE_DIR=other", "FRIT_TUNING=tuned.json"};
  EXPECT_TRUE(has(frit({"aot", "m.toml", "-o", "b"}, {"FRIT_LOG=1"}).err, "tuned for"));
  const std::vector<std::string> run = {"run", "softmax(x * s)", "--in", "x=f32[20,128]", "s=0.5", "--device", "sim"};
  EXPECT_TRUE(has(frit(run, elsewhere).err, "tuned for"));
  EXPECT_TRUE(has(frit(run, {"FRIT_LOG=1"}).err, "tuned for"));
  ASSERT_EQ(frit({"cache", "clear"}).status, 0);
  EXPECT_FALSE(has(frit(run, {"FRIT_LOG=1"}).err, "tuned for"));
}

}  // namespace
}  // namespace frit::cli
