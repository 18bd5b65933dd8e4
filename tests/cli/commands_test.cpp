#include <gtest/gtest.h>
#include <unistd.h>

#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "tests/cli/fixture.h"

namespace frit::cli {
namespace {

using namespace std::string_literals;
using Words = std::vector<std::string>;

constexpr const char* kBlend = "C = A*m + B*(1-m)";
constexpr const char* kHideGpus = "CUDA_VISIBLE_DEVICES=";

Words blend(const std::string& command, const std::string& shape, const Words& options) {
  Words words = {command, kBlend, "--in", "A=bf16" + shape, "B=bf16" + shape, "m=bool" + shape};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

TEST_F(CommandLine, RunPrintsTheResults) {
  for (const std::string& where : {device(), "ref"s}) {
    const Outcome run = frit({"run", "y = e4m3(x * s); return y, x > k", "--in", "x=f16([1, 2.5, 2000])", "--in",
                              "s=0.5", "k=2", "--device", where});
    EXPECT_EQ(run.out, "y: e4m3[3]\n[ 0.5, 1.25,  448]\nout1: bool[3]\n[false,  true,  true]\n") << run.err;
    EXPECT_EQ(run.status, 0);
  }
}

TEST_F(CommandLine, WarningsGoToStderr) {
  const std::string lost = "q = x[:1]; q *= 2; return x + 0";
  for (const Words& words : {Words{"run", lost, "--device", "ref"}, Words{"emit", lost, "--as", "ir"},
                             Words{"aot", lost, "--arch", "sm_90", "--dense-only", "-o", "b"}}) {
    Words all = words;
    all.insert(all.end(), {"--in", "x=f32[4]"});
    const Outcome outcome = frit(all);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(outcome.err.starts_with("frit: warning: 1:12: this update of 'q' is lost")) << outcome.err;
  }
  EXPECT_TRUE(has(frit({"explain", lost, "--in", "x=f32[4]", "--json"}).out, "update of 'q' is lost"));
}

TEST_F(CommandLine, AFileThatIsTakenForAProgramIsNamed) {
  scratch.put("p.py", "x + 1");
  scratch.put("x", "");
  const Outcome outcome = frit({"run", "p.py", "--in", "x=f32[1]"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_TRUE(has(outcome.err, "p.py is a file, but only a path that ends in .frit is read"));
  EXPECT_EQ(frit({"run", "x", "--in", "x=f32[1]", "--device", "ref"}).status, 0);
}

TEST_F(CommandLine, RunWritesNibblesThatEndInsideAWord) {
  const Outcome run = frit({"run", "e2m1(x)", "--in", "x=f32([1, 2, 3, 4, 6, 1, 2, 3, 4, 9])", "--device", device()});
  EXPECT_EQ(run.out, "out: e2m1[10]\n[1, 2, 3, 4, 6, 1, 2, 3, 4, 6]\n") << run.err;
}

TEST_F(CommandLine, RunGoesFromFilesToAFile) {
  scratch.put("p.frit", "w += x\r\nreturn w * 2\r\n");
  scratch.put("x.npy", npy_bytes(npy_header(">i2", "(2,)"), "\0\1\0\2"s));
  const std::string header = R"({"w":{"dtype":"I16","shape":[2],"data_offsets":[0,4]}} )";
  scratch.put("m.safetensors", safetensors_bytes(header, "\x10\0\x20\0"s));
  // The result replaces a file that it was read from.
  const Outcome run =
      frit({"run", "p.frit", "--in", "x=x.npy", "m.safetensors", "--out", "m.safetensors", "--device", device()});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(run.out, "");
  const SafetensorsFile file(scratch.path("m.safetensors"));
  EXPECT_EQ(file.tensor("w").bytes.view, "\x11\0\x22\0"s);
  EXPECT_EQ(file.tensor("out").bytes.view, "\x22\0\x44\0"s);
}

TEST_F(CommandLine, AnInputThatNamesAnOutputSetsItsType) {
  const Outcome run = frit({"run", "y = x", "--in", "x=f32([1])", "y=f16[1]", "-o", "y.npy", "--device", device()});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_EQ(read_npy(scratch.path("y.npy")).bytes.view, "\x00\x3c"s);
}

TEST_F(CommandLine, AProgramMayStartWithADash) {
  EXPECT_EQ(frit({"run", "-out * 2", "--in", "out=i8([3])", "--device", "ref"}).out, "out: i8[1]\n[-6]\n");
}

TEST_F(CommandLine, RunTakesEmptyTensors) {
  for (const std::string& where : {device(), "ref"s}) {
    const Outcome run = frit(blend("run", "[0,8]", {"--device", where}));
    EXPECT_EQ(run.out, "C: bf16[0,8]\n[]\n") << run.err;
  }
}

TEST_F(CommandLine, RunReportsLaunchesCompilesAndTraffic) {
  const Words words = blend("run", "[8,512]", {"--device", "sim:sm_80", "--json"});
  const Json report = frit(words).json();
  EXPECT_EQ(at<std::string>(report, {"device"}), "sim:sm_80");
  EXPECT_EQ(at(report, {"kernels"}), 1);
  EXPECT_EQ(at(report, {"compiles"}), 1);
  EXPECT_EQ(at(report, {"traffic", "A", "loaded"}), 8 * 512 * 2);
  EXPECT_EQ(at(report, {"traffic", "m", "loaded"}), 8 * 512);
  EXPECT_EQ(at(report, {"traffic", "C", "loaded"}), 0);
  EXPECT_EQ(at(report, {"traffic", "C", "stored"}), 8 * 512 * 2);
  EXPECT_EQ(at(frit(words).json(), {"compiles"}), 0);
}

TEST_F(CommandLine, RunCountsTheSameMultipliesWithEitherMatrixInstruction) {
  for (const char* device : {"sim:sm_80", "sim:sm_90"}) {
    const Words words = {"run", "a @ b", "--in", "a=bf16[256,128]", "b=bf16[128,256]", "--device", device, "--json"};
    EXPECT_EQ(at(frit(words).json(), {"matrix_multiplies"}), 256 * 256 * 128) << device;
  }
}

TEST_F(CommandLine, TrafficOfAnInputAndAnOutputWithOneNameIsJoined) {
  const Json report = frit({"run", "x = f16(x)", "--in", "x=f32[256]", "--device", "sim", "--json"}).json();
  EXPECT_EQ(at(report, {"traffic", "x", "loaded"}), 1024);
  EXPECT_EQ(at(report, {"traffic", "x", "stored"}), 512);
}

TEST_F(CommandLine, WithoutAGpuRunSaysThatItSimulatesAndBenchRefuses) {
  const Outcome run = frit(blend("run", "[8]", {"--json"}), {kHideGpus});
  EXPECT_EQ(at<std::string>(run.json(), {"device"}), "sim:sm_90");
  EXPECT_TRUE(has(run.err, "simulator"));
  EXPECT_EQ(run.err.find('\n'), run.err.size() - 1);

  const Outcome bench = frit(blend("bench", "[8]", {}), {kHideGpus});
  EXPECT_EQ(bench.status, 1);
  EXPECT_EQ(bench.out, "");
  EXPECT_TRUE(has(bench.err, "no GPU"));
}

// The simulator stands in for the driver, so that this path runs on any machine. Its times mean nothing.
TEST_F(CommandLine, BenchCountsTheBytesAndReportsBothRates) {
  Words variables;
  if (!device().starts_with("cuda")) {
    ASSERT_EQ(symlink((bin_folder() + "/../lib/libfrit_sim.so").c_str(), scratch.path("libcuda.so.1").c_str()), 0);
    const char* earlier = std::getenv("LD_LIBRARY_PATH");
    variables.push_back("LD_LIBRARY_PATH=" + scratch.path("") + (earlier ? ":"s + earlier : ""));
  }
  const Json report = frit({"bench", "w -= g", "--in", "w=f32[1024]", "g=f16[1024]", "--json"}, variables).json();
  EXPECT_EQ(at(report, {"kernels"}), 1);
  EXPECT_EQ(at(report, {"bytes"}), 1024 * (4 + 4 + 2));
  for (const std::string prefix : {"", "copy_"}) {
    const auto number = [&](const std::string& key) { return std::stod(to_string(*report.find(prefix + key))); };
    EXPECT_NEAR(number("gigabytes_per_second") * number("microseconds") * 1000, 10240, 1e-6);
  }
}

// The cache is keyed by the source, so a run that compiles nothing uses the very code that was shown.
TEST_F(CommandLine, EmitShowsTheCodeThatRunUses) {
  for (const char* shape : {"[8,512]", "[1001]", "[3,5,7]", "[1,64]"}) {
    ASSERT_EQ(frit(blend("emit", shape, {"--arch", "sm_89", "--as", "ptx", "--fast"})).status, 0);
    const Json report = frit(blend("run", shape, {"--device", "sim:sm_89", "--json", "--fast"})).json();
    EXPECT_EQ(at(report, {"compiles"}), 0) << shape;
  }
}

TEST_F(CommandLine, EmitGivesEachForm) {
  const auto emit = [&](const char* form) { return frit(blend("emit", "[?,64]", {"--arch", "sm_80", "--as", form})); };
  EXPECT_TRUE(has(emit("ir").out, "bf16"));
  EXPECT_TRUE(has(emit("cuda").out, "__global__"));
  EXPECT_TRUE(has(emit("ptx").out, ".target sm_80"));
  EXPECT_EQ(frit(blend("emit", "[?,64]", {"--as", "cubin", "-o", "k.cubin"})).out, "");
  EXPECT_TRUE(scratch.get("k.cubin").starts_with("\177ELF"));
}

TEST_F(CommandLine, ExplainDescribesEachKernel) {
  const Json report = frit(blend("explain", "[4096,4096]", {"--json"})).json();
  EXPECT_EQ(at(report, {"workspace_bytes"}), 0);
  const auto kernels = at<Json::Array>(report, {"kernels"});
  ASSERT_EQ(kernels.size(), 1U);
  const Json& kernel = kernels[0];
  EXPECT_EQ(at(kernel, {"block"}) % 32, 0);
  EXPECT_GE(at(kernel, {"grid"}), 132);
  EXPECT_LE(at(kernel, {"grid"}) * at(kernel, {"block"}), 4096 * 4096 / 8);
  EXPECT_GT(at(kernel, {"registers"}), 0);
  EXPECT_EQ(at(kernel, {"shared_bytes"}), 0);
  EXPECT_EQ(at(kernel, {"local_bytes"}), 0);

  const std::string text = frit(blend("explain", "[4096,4096]", {})).out;
  EXPECT_TRUE(has(text, "C: bf16[4096,4096]"));
  EXPECT_TRUE(has(text, at<std::string>(kernel, {"description"})));

  const auto open = at<Json::Array>(frit(blend("explain", "[T,4096]", {"--json"})).json(), {"kernels"});
  EXPECT_TRUE(has(at<std::string>(open.at(0), {"grid"}), ".shape[0]"));
}

TEST_F(CommandLine, ExplainWarnsOfWhatIsSlow) {
  const auto attention = [&](const std::string& shape) {
    return frit({"explain", "softmax(x @ x.T) @ x", "--in", "x=f32" + shape}).out;
  };
  EXPECT_TRUE(has(attention("[4096,64]"), "and all the tensors only 2097152"));
  EXPECT_FALSE(has(attention("[64,64]"), "warning"));
  // 300 values that are all alive at once cannot fit a thread's 255 registers.
  const char* const many = "for i in range(300): x[:, i] = x[:, i] + 1";
  EXPECT_TRUE(has(frit({"explain", many, "--in", "x=f32[64,2047]"}).out, "bytes a thread in local memory"));
}

TEST_F(CommandLine, DoctorTriesAKernel) {
  const Outcome healthy = frit({"doctor"});
  EXPECT_EQ(healthy.status, 0) << healthy.out;
  EXPECT_TRUE(has(healthy.out, "compiled and ran"));
  const Outcome broken = frit({"doctor"}, {"FRIT_NVRTC=" + scratch.path("absent.so")});
  EXPECT_EQ(broken.status, 1);
  EXPECT_TRUE(has(broken.out, "absent.so"));
}

TEST_F(CommandLine, TheUsersFaultsGiveStatus2) {
  const std::pair<Words, const char*> kFaults[] = {
      {{}, "no command"},
      {{"rnu"}, "rnu"},
      {{"run"}, "PROGRAM"},
      {{"run", "y = x", "--fsat"}, "--fsat"},
      {{"run", "absent.frit"}, "absent.frit"},
      {{"run", "y = x +* 2", "--in", "x=f32[2]"}, "1:8"},
      {{"run", "y = x + bias", "--in", "x=f32[2]"}, "bias"},
      {{"run", "y = x", "--in", "x=f32[2]", "typo=1"}, "typo"},
      {{"run", "y = x", "--in", "x=f32[?]"}, "real sizes"},
      {{"run", "y = x", "--in", "x=f32[2]", "--device", "tpu"}, "tpu"},
      {{"run", "y = x", "--in", "x=f32[2]", "--device", "ref", "--out", "absent/y.safetensors"}, "absent/y"},
      {{"run", "return x + 1, x + 2", "--in", "x=f32[2]", "--device", "ref", "--out", "y.npy"}, "one tensor"},
      {{"emit", "y = x", "--in", "x=f32[2]", "--as", "sass"}, "sass"},
      {{"emit", "y = x", "--in", "x=f32[2]", "--arch", "sm_60"}, "sm_75"},
      {{"bench", "y = x", "--in", "x=f32[2]", "--device", "sim"}, "GPU"}};
  for (const auto& [words, cause] : kFaults) {
    const Outcome outcome = frit(words);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_EQ(outcome.out, "") << cause;
    EXPECT_TRUE(has(outcome.err, cause));
  }
}

TEST_F(CommandLine, NoOutputDestroysAnInput) {
  const std::string manifest = "[[kernel]]\nfile = 'p.frit'\nsignature = ['x=f32[1]']\narchitectures = ['sm_90']";
  const std::string checkpoint = safetensors_bytes(R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", "abcd");
  scratch.put("p.frit", "y = -x");
  scratch.put("m.toml", manifest);
  scratch.put("m.safetensors", checkpoint);
  ASSERT_EQ(symlink("m.safetensors", scratch.path("link").c_str()), 0);
  for (const Words& words : {Words{"aot", "m.toml", "-o", "./m.toml"},
                             {"aot", "m.toml", "-o", "p.frit"},
                             {"aot", "m.toml", "-o", "b", "--depfile", "m.toml"},
                             {"emit", "p.frit", "--in", "x=f32[1]", "-o", "p.frit"},
                             {"run", "p.frit", "--in", "x=f32[1]", "-o", "p.frit"},
                             {"run", "p.frit", "--in", "m.safetensors", "-o", "link"},
                             {"convert", "m.safetensors", "--to", "f16", "-o", "link"}}) {
    const Outcome outcome = frit(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(has(outcome.err, words.back() + " is an input"));
  }
  EXPECT_EQ(scratch.get("p.frit") + scratch.get("m.toml") + scratch.get("m.safetensors"),
            "y = -x" + manifest + checkpoint);
  // A path that cannot be written is found before the compiler is needed.
  EXPECT_TRUE(has(frit({"aot", "m.toml", "-o", "absent/b"}, {"FRIT_NVRTC=/nowhere"}).err, "cannot write absent/b"));
}

TEST_F(CommandLine, HelpGoesToStdout) {
  const Outcome help = frit({"run", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_TRUE(has(help.out, "--batch-invariant"));
}

}  // namespace
}  // namespace frit::cli
