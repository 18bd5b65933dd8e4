#include <sys/stat.h>

#include "api/manifest.h"
#include "checkpoint/io/file.h"
#include "frit/frit.h"
#include "support/text.h"
#include "tests/api/deployed.h"

namespace frit {
namespace {

const Words kNoCompiler = {"FRIT_NVRTC=/nowhere/libnvrtc.so", "FRIT_CACHE_DIR=cache"};

constexpr char kScaleManifest[] = R"(architectures = ["sm_75", "sm_90"]
[[kernel]]
file = "scale.frit"
signature = ["x=T[?,H]", "s=int"]
each = { T = ["f32", "f16"], H = [8] }
dense_only = true
)";

class Bundles : public Deployed {
 protected:
  Bundles() {
    scratch.put("scale.frit", "y = x * s + 1\n");
    scratch.put("m.toml", kScaleManifest);
  }

  Manifest parse(const std::string& text) const { return read_manifest(scratch.put("parsed.toml", text)); }
};

TEST_F(Bundles, OfFormatVersionOneRunTheRouterWithNoCompiler) {
  EXPECT_EQ(run({FRIT_WORKER, "route", FRIT_FIXTURES "/version1.bundle"}, kNoCompiler), "compiles: 0\n");
}

TEST_F(Bundles, OfThisReleaseRunTheRouterWithNoCompiler) {
  const std::string manifest = FRIT_FIXTURES "/router.toml";
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", manifest, "--arch", "sm_90", "-o", "b"}), {"wrote b"}));
  const int files = scratch.file_count();
  EXPECT_EQ(run({FRIT_WORKER, "route", "b"}, kNoCompiler), "compiles: 0\n");
  EXPECT_EQ(scratch.file_count(), files);
}

TEST_F(Bundles, HaveTheSameBytesHoweverTheyAreSavedAndBuilt) {
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", "m.toml", "-o", "clean", "-j", "1"}), {"2 signatures"}));
  const std::string folder = "r\xc3\xa9sum\xc3\xa9 1";
  ASSERT_EQ(mkdir(scratch.path(folder).c_str(), 0700), 0);
  scratch.put(folder + "/scale.frit", "\xef\xbb\xbfy = x * s + 1  \r\n\r\n");
  scratch.put(folder + "/m.toml",
              "\xef\xbb\xbf# Caf\xc3\xa9\r\narchitectures = [\" sm_75\", \"sm_90 \",]  \r\n\r\n  [[kernel]]\r\n\tfile "
              "= 'scale.frit'\r\n"
              "signature = [ \"x = T[ ?, H ]\",\r\n \" s=int \" ]\r\ndense_only = true\r\neach.H = [8]\r\neach.T = "
              "['float32', 'f16']");
  ASSERT_TRUE(
      says(run({FRIT_PROGRAM, "aot", folder + "/m.toml", "-o", "messy", "-j", "4", "--depfile", "d"}), {"wrote"}));
  EXPECT_TRUE(scratch.get("clean") == scratch.get("messy"));
  const auto utf16 = [](const std::string& text) {
    return "\xff\xfe" + join(text, "", [](char c) { return std::string{c, '\0'}; });
  };
  scratch.put("M.TOML", utf16(kScaleManifest));
  scratch.put("scale.frit", utf16("y = x * s + 1\r\n"));
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", "M.TOML", "-o", "wide", "--arch", "sm_75,sm_90,sm_75"}), {"wrote"}));
  EXPECT_TRUE(scratch.get("clean") == scratch.get("wide"));
  EXPECT_EQ(scratch.get("d"), "messy: r\xc3\xa9sum\xc3\xa9\\ 1/m.toml r\xc3\xa9sum\xc3\xa9\\ 1/scale.frit\n");
}

TEST_F(Bundles, AMissNamesTheSignatureAndWhatWasNearest) {
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", "scale.frit", "--in", "x=f32[?,8]", "s=2", "--arch", "sm_90", "-o", "b"}),
                   {"wrote"}));
  const auto run_with = [&](const Words& more, const Words& variables = {"FRIT_NO_JIT=1"}) {
    Words words = {FRIT_PROGRAM, "run", "--json", "--bundle", "b", "--device"};
    words.insert(words.end(), more.begin(), more.end());
    return run(words, variables);
  };
  EXPECT_TRUE(says(run_with({"sim:sm_120", "scale.frit", "--in", "x=f32[5,8]", "s=7"}), {"\"compiles\": 0"}));
  const Words wider = {"sim", "scale.frit", "--in", "x=f32[5,9]", "s=7"};
  EXPECT_TRUE(says(run_with(wider), {"FRIT_NO_JIT", "x=f32[5,9] s=7", "sm_90", "not x=f32[?,8]", "exit 1"}));
  EXPECT_TRUE(says(run_with(wider, kNoCompiler), {"x=f32[5,9] s=7", "FRIT_NVRTC", "exit 1"}));
  EXPECT_TRUE(says(run_with(wider, {}), {"\"compiles\": 1"}));
  EXPECT_TRUE(says(run_with({"sim:sm_80", "scale.frit", "--in", "x=f32[5,8]", "s=7"}), {"on sm_80", "only for sm_90"}));
  EXPECT_TRUE(says(run_with({"sim", "scale.frit", "--fast", "--in", "x=f32[5,8]", "s=7"}), {"with fast", "exit 1"}));
  EXPECT_TRUE(says(run_with({"sim", "y = x * s + 2", "--in", "x=f32[5,8]", "s=7"}), {"no bundle has this program"}));
}

TEST_F(Bundles, ForHopperHaveProductsByWgmmaAndForLaterChips) {
  const Words inputs = {"y = f32(a @ b.T)", "--in", "a=bf16[40,64]", "b=bf16[24,64]"};
  const auto frit = [&](Words words, const Words& variables) {
    words.insert(words.begin(), FRIT_PROGRAM);
    words.insert(words.end(), inputs.begin(), inputs.end());
    return run(words, variables);
  };
  ASSERT_TRUE(says(frit({"aot", "--dense-only", "--arch", "sm_90", "-o", "b"}, {}), {"wrote"}));
  EXPECT_NE(scratch.get("b").find("wgmma.mma_async"), std::string::npos);
  EXPECT_TRUE(says(frit({"run", "--bundle=b", "--device", "sim"}, kNoCompiler), {"f32[40,24]"}));
  EXPECT_TRUE(says(frit({"run", "--bundle=b", "--device", "sim:sm_120"}, kNoCompiler), {"f32[40,24]"}));
  EXPECT_TRUE(
      says(frit({"run", "--bundle=b", "--device", "sim"}, {"FRIT_NO_JIT=1", "FRIT_DISABLE=tma"}), {"f32[40,24]"}));
  for (const char* setting : {"FRIT_DISABLE=wgmma", "FRIT_DISABLE=tma"})
    EXPECT_EQ(frit({"emit"}, {setting}).find("wgmma"), std::string::npos) << setting;
}

TEST_F(Bundles, LoadFromMemoryAndServeOnlyWhatTheyWereBuiltFor) {
  std::vector<std::size_t> steps;
  build_bundle(scratch.path("m.toml"), scratch.path("b"),
               {.progress = [&](std::size_t done, std::size_t total) { steps.push_back(total - done); }});
  for (std::size_t i = 0; i < steps.size(); ++i) EXPECT_EQ(steps[i], steps.size() - 1 - i);
  std::string bytes = scratch.get("b");
  const Bundle bundle = Bundle::from_memory(bytes.data(), bytes.size());
  bytes.assign(bytes.size(), 'x');

  const auto is_bundled = [&](bool dense_only, List<NamedType> signature) {
    const std::uint64_t before = counters().bundle_hits;
    Program("y = x*s+1", {.device = "sim:sm_80", .dense_only = dense_only, .bundles = {bundle}}).compile(signature);
    return counters().bundle_hits > before;
  };
  EXPECT_TRUE(is_bundled(true, {{"s", "int"}, {"x", "float16[?,8]"}}));
  EXPECT_TRUE(is_bundled(true, {{"x", "f16[?,8]"}, {"s", "int"}, {"y", "f16"}}));
  EXPECT_FALSE(is_bundled(true, {{"x", "f16[?,8]"}, {"s", "int"}, {"y", "f32"}}));
  EXPECT_FALSE(is_bundled(true, {{"x", "f16[?,8]"}, {"s", "float"}}));
  EXPECT_FALSE(is_bundled(false, {{"x", "f16[?,8]"}, {"s", "int"}}));
}

TEST_F(Bundles, ThatAreDamagedOrTooNewAreRefusedWithTheCause) {
  const std::string sound(read_file(FRIT_FIXTURES "/version1.bundle").view);
  const auto changed = [&](std::size_t at) {
    return std::string(sound).replace(at, 1, 1, static_cast<char>(sound[at] + 1));
  };
  const std::pair<std::string, std::string> cases[] = {{changed(sound.size() / 2), "checksum"},
                                                       {changed(9), "format version 257"},
                                                       {sound.substr(0, 1000), "cut short"},
                                                       {kScaleManifest, "not a frit bundle"}};
  for (const auto& bad : cases) {
    EXPECT_TRUE(refuses([&] { Bundle::from_file(scratch.put("bad.bundle", bad.first)); }, {"bad.bundle", bad.second}));
  }
  EXPECT_TRUE(refuses([&] { Bundle::from_file(scratch.path("absent")); }, {"absent"}));
}

TEST_F(Bundles, ARecordedRunCoversOtherSizesAndScalars) {
  const Words recording = {"FRIT_RECORD=recorded.toml", "FRIT_CACHE_DIR=cache"};
  const pid_t first = start({FRIT_WORKER, "scale-and-widen"}, recording);
  const pid_t second = start({FRIT_WORKER, "scale-and-widen"}, recording);
  ASSERT_TRUE(finish(first).starts_with("compiles") && finish(second).starts_with("compiles"));
  const std::vector<ManifestKernel> kernels = read_manifest(scratch.path("recorded.toml")).kernels;
  ASSERT_EQ(kernels.size(), 2) << scratch.get("recorded.toml");
  EXPECT_EQ(kernels[0].signature, (Words{"x=f32[?,?]", "s=int"}));
  EXPECT_EQ(kernels[1].signature, (Words{"x=f32[?,?]", "s=int", "y=f64"}));
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", "recorded.toml", "-o", "b"}), {"wrote"}));
  EXPECT_EQ(run({FRIT_WORKER, "scale-other-sizes", "b"}, kNoCompiler), "compiles: 0\n");
  EXPECT_TRUE(says(run({FRIT_WORKER, "scale"}, {"FRIT_RECORD=absent/m.toml"}), {"FRIT_RECORD", "absent/m.toml"}));
}

TEST_F(Bundles, ARecordKeepsWhatThePlanFixed) {
  const Words command = {FRIT_PROGRAM, "run",         "y, _ = topk(x * s + b, k); return y",
                         "--json",     "--device",    "sim:sm_80",
                         "--in",       "b=f32[1,64]", "k=2",
                         "s=0.5"};
  Words recorded = command;
  recorded.emplace_back("x=f32[5,64]");
  ASSERT_TRUE(says(run(recorded, {"FRIT_RECORD=r.toml"}), {"\"compiles\": 1"}));
  const ManifestKernel kernel = read_manifest(scratch.path("r.toml")).kernels.at(0);
  EXPECT_EQ(kernel.signature, (Words{"x=f32[?,64]", "s=float", "b=f32[1,64]", "k=2"}));
  EXPECT_EQ(kernel.architectures, Words{"sm_80"});
}

TEST_F(Bundles, ServeTheCompileTimeArgumentsAndLengthsThatWereRecorded) {
  const auto call = [&](const Words& more, const Words& variables) {
    Words words = {FRIT_PROGRAM,
                   "run",
                   "t(x[:n] * scales[1] if b is None else x + b)",
                   "--device",
                   "sim",
                   "--in",
                   "x=f32([1,2,3])",
                   "t=dtype(float16)"};
    words.insert(words.end(), more.begin(), more.end());
    return run(words, variables);
  };
  ASSERT_TRUE(says(call({"n=2", "b=None", "scales=(1, -2.0)"}, {"FRIT_RECORD=r.toml"}), {"f16[2]\n[-2, -4]"}));
  EXPECT_TRUE(says(scratch.get("r.toml"), {R"x("x=f32[?]", "n=int", "b=None", "scales=(1,-2.0)", "t=dtype(f16)")x"}));
  ASSERT_TRUE(says(run({FRIT_PROGRAM, "aot", "r.toml", "-o", "b", "--arch", "sm_90"}), {"wrote"}));
  const Words no_jit = {"FRIT_NO_JIT=1"};
  EXPECT_TRUE(says(call({"n=3", "b=None", "scales=(1,-2.)", "--bundle", "b"}, no_jit), {"[-2, -4, -6]"}));
  EXPECT_TRUE(says(call({"n=3", "b=None", "scales=(1,2.0)", "--bundle", "b"}, no_jit), {"it is for", "exit 1"}));
}

TEST_F(Bundles, AManifestMultipliesOutWholeWords) {
  const Manifest manifest = parse(R"([[kernel]]
    program = "y = T"
    signature = ["T=T[TT,H]", "k=H"]
    each = { T = ["f16", "e4m3"], H = [1, 2] }
    architectures = ["sm_80"])");
  std::vector<Words> signatures;
  for (const ManifestKernel& kernel : manifest.kernels) signatures.push_back(kernel.signature);
  EXPECT_EQ(signatures,
            (std::vector<Words>{
                {"T=f16[TT,1]", "k=1"}, {"T=e4m3[TT,1]", "k=1"}, {"T=f16[TT,2]", "k=2"}, {"T=e4m3[TT,2]", "k=2"}}));
}

TEST_F(Bundles, AFaultInAManifestIsGivenItsLine) {
  const std::string start = "architectures = ['sm_80']\n[[kernel]]\nprogram = 'y = -x'\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", "no [[kernel]]"},
      {"architectures =\xc9\xa4 []", "toml:1:16"},
      {"a = 1 \xe2\x86\x92", "toml:1:7"},
      {"[[kernel]]\nprogram = 'y = -x'", "toml:1: no architecture"},
      {start + "signature = [", "toml:4:"},
      {start + join(Words(100000, "a"), ".") + " = 1", "toml:4: the line has over"},
      {start + "[?]", "toml:4:"},
      {start + "signatures = []", "toml:4: 'signatures' is not a key"},
      {start + "signature = 'x=f32[4]'", "toml:4: a list"},
      {start + "fast = 'yes'", "toml:4: 'fast' must be true or false"},
      {start + "file = 'a.frit'", "either 'program'"},
      {"[[kernel]]\nfile = 'absent.frit'", "absent.frit"},
      {start + "signature = ['x=f32[4]']\neach.T = ['f16']", "toml:5: the signature has no 'T'"},
      {start + "signature = ['x=T[4]']\neach.T = []", "toml:5: the list for 'T' is empty"},
      {start + "signature = ['x f32']", "NAME=TYPE"},
      {start + "signature = ['x=f33[4]']", "toml:2: for x=f33[4] on sm_80"},
      {start + "signature = ['z=f32[4]']", "toml:2:"},
      {start + "signature = ['x=f32[4]']\narchitectures = ['90']", "'90' is not a GPU architecture"},
  };
  for (const auto& bad : cases)
    EXPECT_TRUE(refuses([&] { compile_bundle(parse(bad.first).kernels); }, {bad.second})) << bad.first;
}

}  // namespace
}  // namespace frit
