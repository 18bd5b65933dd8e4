// Dependent launch and clusters, with the simulator as the driver, so that kernels overlap as they do on a GPU.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>

#include "api/manifest.h"
#include "api/prepared.h"
#include "api/signature.h"
#include "plan/serialise.h"
#include "runtime/device_memory.h"
#include "runtime/jit.h"
#define Scratch TestScratch  // TEMP
#include "tests/io/scratch.h"
#include "tests/runtime/errors.h"

namespace frit {
namespace {

using Floats = std::vector<float>;
using namespace std::string_literals;

constexpr int kRows = 4, kColumns = 256;
constexpr char kScale[] = "y = x * w / max(x, -1, keepdims=True)";

// `scale` reads the weights that `double_weights` has just written.
class DependentLaunch : public ::testing::Test {
 protected:
  DependentLaunch() {
    x.upload(Floats(kRows * kColumns, 5).data());
    w.upload(Floats(kColumns, 3).data());
  }

  void double_weights() const { doubler({{"w", TensorView(w.data(), f32, {kColumns})}}); }

  void scale(const Program& program) const {
    program({{"x", TensorView(x.data(), f32, {kRows, kColumns})},
             {"w", TensorView(w.data(), f32, {kColumns})},
             {"y", TensorView(y.data(), f32, {kRows, kColumns})}});
  }

  // The first round loads the code.
  void run_back_to_back(const Program& program) const {
    scale(program);
    gpu.synchronise();
    double_weights();
    scale(program);
  }

  bool y_is(float value) const {
    Floats values(kRows * kColumns);
    y.download(values.data());
    return values == Floats(kRows * kColumns, value);
  }

  Gpu& gpu = Gpu::simulated(90);
  DeviceBuffer x{gpu, sizeof(float) * kRows*kColumns}, y{gpu, x.size()}, w{gpu, sizeof(float) * kColumns};
  Program doubler{"w[...] = 2 * w", {.device = "sim"}};
};

TEST_F(DependentLaunch, AKernelWaitsForWhatTheOneBeforeItWrites) {
  run_back_to_back(Program(kScale, {.device = "sim"}));
  EXPECT_TRUE(y_is(6));
}

TEST_F(DependentLaunch, TheSimulatorCatchesALoadBeforeTheWait) {
  const Program program(kScale, {.device = "sim", .constant_inputs = {"w"}});
  EXPECT_TRUE(breaks_down([&] { run_back_to_back(program); }, {"dependent launch"}));
}

TEST_F(DependentLaunch, OnlyConstantInputsAreLoadedBeforeTheWait) {
  const Program program(kScale, {.device = "sim", .constant_inputs = {"x"}});
  run_back_to_back(program);
  EXPECT_TRUE(y_is(6));
}

TEST_F(DependentLaunch, TheOptionTurnsItOff) {
  run_back_to_back(Program(kScale, {.device = "sim", .dependent_launch = false, .constant_inputs = {"w"}}));
  EXPECT_TRUE(y_is(6));
}

TEST_F(DependentLaunch, ABundleLoadsEarlyOnlyWhatItsCallerCallsConstant) {
  const Manifest manifest = parse_manifest(
      fmt::format("[[kernel]]\nprogram = '{}'\nsignature = ['x=f32[4,256]', 'w=f32[256]']\narchitectures = ['sm_90']\n"
                  "dense_only = true\nconstant_inputs = ['w']\n",
                  kScale),
      "m.toml", {}, {});
  const std::string bytes = compile_bundle(manifest.kernels);
  Options options{.device = "sim", .bundles = {Bundle::from_memory(bytes.data(), bytes.size())}};
  const std::uint64_t hits = counters().bundle_hits;
  run_back_to_back(Program(kScale, options));
  EXPECT_TRUE(y_is(6));
  options.constant_inputs = {"w"};
  EXPECT_TRUE(breaks_down([&] { run_back_to_back(Program(kScale, options)); }, {"dependent launch"}));
  EXPECT_EQ(counters().bundle_hits - hits, 2);
}

TEST_F(DependentLaunch, EachScheduleOfASharedKernelWaits) {
  const Program program("y = x * w / max(x, -1, keepdims=True); z = v + 1; return y, z",
                        {.device = "sim", .constant_inputs = {"x"}});
  const DeviceBuffer z(gpu, w.size());
  const TensorView weights(w.data(), f32, {kColumns});
  for (int round = 0; round < 2; ++round) {
    double_weights();
    program({{"x", TensorView(x.data(), f32, {kRows, kColumns})},
             {"w", weights},
             {"v", weights},
             {"y", TensorView(y.data(), f32, {kRows, kColumns})},
             {"z", TensorView(z.data(), f32, {kColumns})}});
  }
  Floats sums(kColumns);
  z.download(sums.data());
  EXPECT_EQ(sums, Floats(kColumns, 13));
  EXPECT_TRUE(y_is(12));
}

TEST_F(DependentLaunch, AConstantInputMustBeAnInputThatIsOnlyRead) {
  EXPECT_TRUE(refuses([] { Program(kScale, {.constant_inputs = {"weights"}}); }, {"'weights'", "no such input"}));
  const Program updates("w[...] = 2 * w", {.device = "sim", .constant_inputs = {"w"}});
  EXPECT_TRUE(refuses([&] { updates.compile({{"w", "f32[4]"}}); }, {"'w'", "updates it"}));
}

std::string ptx_for(const Target& target) {
  const NamedType signature[] = {{"x", "f32[4,256]"}, {"w", "f32[256]"}};
  const Elaboration program = elaborate(*parse_program(kScale), parse_signature(signature));
  const Plan plan = build_plan(program.graph, program.shape_env, target, {}, Variants::first);
  std::string ptx = compile_cached(plan.variants[0], plan.arch)->ptx;
  EXPECT_EQ(plan.variants[0].kernels[0].dependent_launch, ptx.find("griddepcontrol.wait") != std::string::npos);
  return ptx;
}

TEST(Features, TheWaitIsInTheCodeFromSm90UnlessItIsDisabled) {
  const std::string ptx = ptx_for(parse_target("sm_90"));
  EXPECT_LT(ptx.find("griddepcontrol.wait"), ptx.find("ld.global"));
  EXPECT_EQ(ptx.find(".nc"), std::string::npos);  // the assembler may move such a load above the wait
  EXPECT_EQ(ptx_for(parse_target("sm_89")).find("griddepcontrol"), std::string::npos);
  EXPECT_EQ(ptx_for(without(parse_target("sm_90"), std::vector{"pdl"s})).find("griddepcontrol"), std::string::npos);
  EXPECT_TRUE(refuses([] { without({}, std::vector{"pld"s}); }, {"'pld'", "pdl, clusters, wgmma, tma"}));
}

// Each block stores its rank in its cluster. The first variant has clusters of 4, and the second has none.
Plan ranking_plan() {
  const std::string source = R"(extern "C" __global__ void __launch_bounds__(32) rank(int* to) {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    to[blockIdx.x] = rank;
  })";
  KernelLaunch launch{"rank", 8, 32, {{u64, Expr::address(0)}}};
  const Variant alone{.source = source, .kernels = {launch}};
  launch.cluster_blocks = 4;
  const Variant together{.guards = {less_equal(4, Expr::cluster_limit())}, .source = source, .kernels = {launch}};
  return {"sm_90", {{"ranks", PlanParameter::Role::updated, i32, {8}}}, {}, {together, alone}};
}

// On a GPU that the process has not yet asked about clusters.
std::vector<int> ranks_with_room_for(const char* blocks) {
  static auto* const drivers = new std::deque<Driver>;
  Gpu& gpu = Gpu::at(drivers->emplace_back(Driver::simulator()), 0);
  ByteWriter writer;
  write_plan(writer, ranking_plan());
  ByteReader reader(writer.bytes());
  setenv("FRIT_SIM_MAX_CLUSTER", blocks, 1);
  const Kernel kernel =
      make_kernel(std::make_unique<Prepared>(read_plan(reader), gpu, [](const Plan& plan, int variant) {
        return compile_cached(plan.variants[variant], plan.arch);
      }));
  std::vector<int> ranks(8, -1);
  kernel.launch({TensorView(ranks.data(), i32, {8})});
  unsetenv("FRIT_SIM_MAX_CLUSTER");
  return ranks;
}

TEST(Clusters, AreLaunchedWhereTheyFitAndElseTheNextVariantRuns) {
  for (const char* room : {"16", "5", "4"})
    EXPECT_EQ(ranks_with_room_for(room), (std::vector{0, 1, 2, 3, 0, 1, 2, 3})) << room;
  for (const char* room : {"3", "1"}) EXPECT_EQ(ranks_with_room_for(room), std::vector(8, 0)) << room;
  EXPECT_EQ(Gpu::simulated(90).cluster_limit(), 8);
  EXPECT_EQ(Gpu::simulated(89).cluster_limit(), 1);
}

}  // namespace
}  // namespace frit
