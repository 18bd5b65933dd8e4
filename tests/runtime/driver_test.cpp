// A plan written by hand, launched through the simulator as if it were NVIDIA's driver.

#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <thread>

#include "runtime/device_memory.h"
#include "runtime/executable.h"
#include "runtime/jit.h"
#include "runtime/loader.h"
#include "tests/io/scratch.h"
#include "tests/runtime/errors.h"

namespace frit {
namespace {

using Floats = std::vector<float>;
using enum Executable::MissingWorkspace;

// x becomes its reverse, doubled, by way of the workspace.
Plan reversing_plan() {
  const Expr n = Expr::size(0, 0);
  const auto launch = [&](const Expr& from, const Expr& to, const Expr& first, int step, double factor) {
    return KernelLaunch{"move",
                        ceil_div(n, 32),
                        32,
                        {{i16, step}, {u64, from}, {f32, Expr::real(factor)}, {u64, to}, {i32, first}, {i64, n}}};
  };
  const Variant variant{
      .source =
          R"(extern "C" __global__ void move(short step, const float* from, float factor, float* to, int first, long long n) {
        const int i = blockIdx.x * 32 + threadIdx.x;
        if (i < n) to[i] = factor * from[first + step * i];
      })",
      .kernels = {launch(Expr::address(0), Expr::workspace(), n - 1, -1, 1),
                  launch(Expr::workspace(), Expr::address(0), 0, 1, 2)},
      .workspace_bytes = 4 * n};
  return {"sm_75", {{"x", PlanParameter::Role::updated, f32, {n}}}, {}, {variant}};
}

std::shared_ptr<const Code> code_of(const Plan& plan, int variant) {
  static const auto code =
      std::make_shared<const Code>(Nvrtc::get().compile(plan.variants[variant].source, {}, plan.arch));
  return code;
}

// A driver of the test's own, whose functions it may replace. Like any driver it lasts as long as the process.
Driver& new_driver() {
  static auto* const drivers = new std::deque<Driver>;
  Driver& driver = drivers->emplace_back(Driver::simulator());
  driver.maps_host_memory = false;
  return driver;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  EXPECT_EQ(cuCtxGetCurrent(&context), CUDA_SUCCESS);
  return context;
}

struct Reverser {
  explicit Reverser(Gpu& gpu) : gpu(gpu) { x.upload(Floats{1, 2, 3}.data()); }

  void launch(const LaunchOptions& options = {}, Executable::MissingWorkspace policy = allocate) const {
    const std::int64_t shape[] = {3};
    const std::int64_t strides[] = {1};
    const Binding bindings[] = {{f32, true, true, {}, x.data(), shape, strides}};
    Call call(flat, bindings);
    ASSERT_TRUE(call.inputs_fit() && call.outputs_fit() && call.select());
    executable.launch(call, options, policy, nullptr);
  }

  Floats read() const {
    Floats values(3);
    x.download(values.data());
    return values;
  }

  Gpu& gpu;
  FlatPlan flat{reversing_plan()};
  Executable executable{flat.plan(), gpu, code_of};
  DeviceBuffer x{gpu, 12};
};

class DriverTest : public ::testing::Test {
 protected:
  void TearDown() override { cuCtxSetCurrent(nullptr); }

  static CUcontext enter_primary(int device) {
    CUcontext context = nullptr;
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, device), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxSetCurrent(context), CUDA_SUCCESS);
    return context;
  }

  static CUstream new_stream() {
    CUstream stream = nullptr;
    EXPECT_EQ(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
    return stream;
  }

  Driver& driver = new_driver();
};

TEST_F(DriverTest, LoadedCodeRunsFromAThreadWithNoContextAndLeavesItWithNone) {
  enter_primary(0);
  const Reverser reverser(Gpu::at(driver, 0));
  reverser.launch();
  std::thread([&] {
    reverser.launch();
    EXPECT_EQ(current_context(), nullptr);
  }).join();
  EXPECT_EQ(reverser.read(), (Floats{4, 8, 12}));
}

TEST_F(DriverTest, RunsOnEveryDeviceAndRestoresTheCallersContext) {
  CUcontext callers = enter_primary(2);
  for (int ordinal = 0; ordinal < driver.device_count; ++ordinal) {
    const Reverser reverser(Gpu::at(driver, ordinal));
    reverser.launch();
    EXPECT_EQ(reverser.read(), (Floats{6, 4, 2})) << ordinal;
    EXPECT_EQ(current_context(), callers);
  }
  EXPECT_TRUE(breaks_down([&] { Gpu::at(driver, 99); }, {"no cuda:99", "12 GPUs"}));
}

TEST_F(DriverTest, TheDefaultGpuIsTheContextsThenTheStreamsThenTheFirst) {
  enter_primary(3);
  CUstream stream = new_stream();
  EXPECT_EQ(Gpu::current(driver).name(), "cuda:3");
  cuCtxSetCurrent(nullptr);
  EXPECT_EQ(Gpu::current(driver, stream).name(), "cuda:3");
  EXPECT_EQ(Gpu::current(driver).name(), "cuda:0");
  EXPECT_EQ(current_context(), nullptr);
}

TEST_F(DriverTest, ACallersOwnContextIsUsedAndNoOtherIsStarted) {
  driver.primary_context_retain = [](void**, int) -> int { return CUDA_ERROR_OUT_OF_MEMORY; };
  for (int round = 0; round < 2; ++round) {  // the second meets code that was loaded in a context now gone
    CUcontext own = nullptr;
#if CUDA_VERSION >= 13000
    ASSERT_EQ(cuCtxCreate(&own, nullptr, 0, 1), CUDA_SUCCESS);
#else
    ASSERT_EQ(cuCtxCreate(&own, 0, 1), CUDA_SUCCESS);
#endif
    {
      const Reverser reverser(Gpu::current(driver));
      reverser.launch({.stream = new_stream()});
      EXPECT_EQ(reverser.read(), (Floats{6, 4, 2}));
    }
    ASSERT_EQ(cuCtxDestroy(own), CUDA_SUCCESS);
  }
}

TEST_F(DriverTest, AGraphCapturesAFirstLaunchAndOutlivesItsKernel) {
  enter_primary(0);
  CUstream stream = new_stream();
  auto reverser = std::make_unique<Reverser>(Gpu::at(driver, 0));
  CUgraph graph = nullptr;
  CUgraphExec replay = nullptr;
  ASSERT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  reverser->launch({.stream = stream});
  ASSERT_EQ(cuStreamEndCapture(stream, &graph), CUDA_SUCCESS);
  EXPECT_EQ(reverser->read(), (Floats{1, 2, 3}));

  const DeviceBuffer x = std::move(reverser->x);
  reverser.reset();
  ASSERT_EQ(cuGraphInstantiateWithFlags(&replay, graph, 0), CUDA_SUCCESS);
  for (int round = 0; round < 3; ++round) ASSERT_EQ(cuGraphLaunch(replay, stream), CUDA_SUCCESS);
  Floats values(3);
  x.download(values.data());
  EXPECT_EQ(values, (Floats{24, 16, 8}));
}

TEST_F(DriverTest, TheDefaultStreamDuringACaptureIsExplained) {
  enter_primary(0);
  CUstream stream = new_stream();
  const Reverser reverser(Gpu::at(driver, 0));
  ASSERT_EQ(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  EXPECT_TRUE(breaks_down([&] { reverser.launch(); }, {"pass frit the captured stream"}));
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream, &graph);
}

TEST_F(DriverTest, ACallersWorkspaceIsCheckedAndNothingIsAllocated) {
  driver.allocate_async = [](void**, std::size_t, void*) -> int { return CUDA_ERROR_NOT_SUPPORTED; };
  const Reverser reverser(Gpu::at(driver, 0));
  const DeviceBuffer scratch(reverser.gpu, 64);
  char* const base = static_cast<char*>(scratch.data());
  EXPECT_TRUE(refuses([&] { reverser.launch({}, refuse); }, {"workspace of 12 bytes"}));
  EXPECT_TRUE(refuses([&] { reverser.launch({nullptr, base, 11}); }, {"12 bytes", "given 11"}));
  EXPECT_TRUE(refuses([&] { reverser.launch({nullptr, base + 4, 12}); }, {"aligned to 16"}));
  EXPECT_TRUE(refuses([&] { reverser.launch({nullptr, reverser.x.data(), 12}); }, {"'x' overlaps the workspace"}));
  reverser.launch({nullptr, base + 16, 12}, refuse);
  EXPECT_EQ(reverser.read(), (Floats{6, 4, 2}));
}

TEST_F(DriverTest, DynamicSharedMemoryPastTheDefaultLimitIsAskedFor) {
  const Expr n = Expr::size(0, 0);
  const Variant variant{
      .source = R"(extern "C" __global__ void far(float* x, int last) {
        extern __shared__ float row[];
        row[last - threadIdx.x] = x[threadIdx.x];
        __syncthreads();
        x[threadIdx.x] = row[last - 2 + threadIdx.x];
      })",
      .kernels = {{"far", 1, 3, {{u64, Expr::address(0)}, {i32, n * 10000 - 1}}, "", n * 40000, 160000}}};
  const FlatPlan flat({"sm_80", {{"x", PlanParameter::Role::updated, f32, {n}}}, {}, {variant}});
  const auto compile = [&](const Plan&, int) {
    return std::make_shared<Code>(Nvrtc::get().compile(variant.source, {}, "sm_80"));
  };
  Floats x = {1, 2, 3};
  const std::int64_t sizes[] = {3, 1};
  const Binding bindings[] = {{f32, true, true, {}, x.data(), {sizes, 1}, {sizes + 1, 1}}};
  Call call(flat, bindings);
  ASSERT_TRUE(call.inputs_fit() && call.select());
  Executable(flat.plan(), Gpu::simulated(80), compile).launch(call, {}, refuse, nullptr);
  EXPECT_EQ(x, (Floats{3, 2, 1}));
  EXPECT_TRUE(breaks_down([&] { Executable(flat.plan(), Gpu::simulated(120), compile).load_all(); },
                          {"160000 bytes", "101376", "compile it for sm_120"}));
}

TEST_F(DriverTest, TheCubinIsOfferedFirstAndOnce) {
  static std::string offered;
  offered.clear();
  driver.library_load = [](void** library, const void* image, auto... rest) {
    offered += *static_cast<const char*>(image) == '\177' ? "cubin " : "ptx ";
    return Driver::simulator().library_load(library, image, rest...);
  };
  for (int round = 0; round < 2; ++round) Reverser(Gpu::at(driver, 0)).launch();
  EXPECT_EQ(offered, "cubin ptx ");
}

TEST_F(DriverTest, AMismatchNamesTheDriverTheCompilerTheGpuAndTheCure) {
  static int refusal;
  driver.version = 12020;
  driver.kernel_get_function = [](void**, void*) { return refusal; };
  const Reverser reverser(Gpu::at(driver, 2));
  const std::map<int, std::string> cures = {{CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "Update the driver"},
                                            {CUDA_ERROR_INVALID_IMAGE, "NVRTC no newer than 12.2"},
                                            {CUDA_ERROR_JIT_COMPILATION_DISABLED, "CUDA_DISABLE_PTX_JIT"},
                                            {CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "ptxjitcompiler"}};
  for (const auto& [result, cure] : cures) {
    refusal = result;
    EXPECT_TRUE(breaks_down([&] { reverser.launch(); },
                            {"driver for CUDA 12.2", Nvrtc::get().name(), "cuda:2", "sm_80", cure}));
  }
  driver.kernel_get_function = Driver::simulator().kernel_get_function;
  reverser.launch();
  EXPECT_EQ(reverser.read(), (Floats{6, 4, 2}));
}

TEST_F(DriverTest, ADriverThatHasShutDownIsExplainedAndBreaksNoDestructor) {
  const Reverser reverser(Gpu::at(driver, 0));
  driver.context_get_current = [](void**) -> int { return CUDA_ERROR_DEINITIALIZED; };
  EXPECT_TRUE(breaks_down([&] { reverser.launch(); }, {"the process is exiting"}));
}

TEST_F(DriverTest, AForkedChildIsToldWhyItCannotLaunch) {
  const Reverser reverser(Gpu::at(driver, 0));
  reverser.launch();
  const pid_t child = fork();
  if (child == 0) {
    const bool told = breaks_down([&] { reverser.launch(); }, {"forked", "spawn"}) &&
                      breaks_down([&] { nvrtc_for(reverser.gpu); }, {"forked", "spawn"}) &&
                      breaks_down([&] { Driver::open(driver.path); }, {"forked", "spawn"});
    _exit(told ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(DriverTest, ALibraryThatIsNoDriverIsNamed) {
  EXPECT_TRUE(breaks_down([] { Driver::open("/nowhere/libcuda.so.1"); }, {"driver was not found", "/nowhere"}));
  EXPECT_TRUE(breaks_down([] { Driver::open("libm.so.6"); }, {"libm.so.6 is not a CUDA driver"}));
}

}  // namespace
}  // namespace frit
