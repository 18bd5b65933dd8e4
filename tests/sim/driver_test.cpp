// The rules of the Driver API, as cuda.h states them.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

constexpr char kAddPtx[] = R"(
  .version 8.0
  .target sm_90
  .address_size 64
  .visible .entry add(.param .u32 amount, .param .u64 total) .maxntid 256, 1, 1 {
    .reg .b32 r; .reg .b64 p;
    ld.param.u32 r, [amount];
    ld.param.u64 p, [total];
    red.global.add.u32 [p], r;
    ret;
  })";

class SimDriver : public ::testing::Test {
 protected:
  void SetUp() override { check(cuStreamCreate(&stream, CU_STREAM_DEFAULT)); }
  void TearDown() override {
    use_device();
    check(cuStreamDestroy(stream));
  }
  CUresult add(int amount, Shape shape = {1, 1}) const { return program.launch("add", shape, amount, total.address()); }

  const Program program{kAddPtx};
  const Buffer<int> total{std::vector{0}};
  CUstream stream = nullptr;
};

TEST_F(SimDriver, ADeviceForEachArchitecture) {
  int count = 0;
  check(cuDeviceGetCount(&count));
  std::vector<std::string> names;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    char name[64];
    check(cuDeviceGetName(name, sizeof name, ordinal));
    names.emplace_back(name);
  }
  EXPECT_EQ(std::set(names.begin(), names.end()).size(), 11U);
  EXPECT_EQ(names.front(), "frit simulator sm_90");
  EXPECT_EQ(names.back(), names.front());
  CUdevice device = 0;
  EXPECT_EQ(cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
  int bytes = 0;
  check(cuDeviceGetAttribute(&bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
  EXPECT_EQ(bytes, 227 * 1024);
}

TEST_F(SimDriver, TheVersionPicksTheSignature) {
  const auto find = [](const char* name, int version) {
    void* function = nullptr;
    check(cuGetProcAddress(name, &function, version, 0, nullptr));
    return function;
  };
  EXPECT_EQ(find("cuMemAlloc", 12000), reinterpret_cast<void*>(&cuMemAlloc));
  EXPECT_EQ(find("cuCtxGetDevice", 12000), reinterpret_cast<void*>(&cuCtxGetDevice));
  EXPECT_NE(find("cuCtxGetDevice", 13000), find("cuCtxGetDevice", 12000));
  EXPECT_EQ(find("cuNoSuchThing", 12000), nullptr);
  EXPECT_THROW(find("cuInit", 14000), std::runtime_error);
  const char* name = nullptr;
  check(cuGetErrorName(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT");
}

TEST_F(SimDriver, LaunchLimits) {
  EXPECT_EQ(add(1, {0, 1}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(add(1, {1U << 31, 1}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(add(1, {1, 257}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(add(1, {1, 1, 49153}), CUDA_ERROR_INVALID_VALUE);
  CUfunction function = program.function("add");
  EXPECT_EQ(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_NE(std::string(fritSimLastError()).find("a grid of"), std::string::npos);
  EXPECT_EQ(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 228 * 1024),
            CUDA_ERROR_INVALID_VALUE);
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 49153));
  check(add(1, {2, 256, 49153}));
  EXPECT_EQ(total.read()[0], 512);
}

TEST_F(SimDriver, ParametersInOneBuffer) {
  struct {
    int amount;
    CUdeviceptr total;
  } buffer{21, total.address()};
  size_t size = sizeof buffer;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  CUlaunchAttribute attributes[2] = {};
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  const CUlaunchConfig config{2, 1, 1, 1, 1, 1, 0, stream, attributes, 2};
  check(cuLaunchKernelEx(&config, program.function("add"), nullptr, extra));
  EXPECT_EQ(total.read()[0], 42);
  size = 12;
  EXPECT_EQ(cuLaunchKernelEx(&config, program.function("add"), nullptr, extra), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT;
  EXPECT_EQ(cuLaunchKernelEx(&config, program.function("add"), nullptr, extra), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(SimDriver, AModuleBelongsToOneContext) {
  std::thread([&] { EXPECT_EQ(add(1), CUDA_ERROR_INVALID_CONTEXT); }).join();
  CUcontext primary = use_device();
  CUcontext other = use_device(100);
  EXPECT_EQ(add(1), CUDA_ERROR_INVALID_HANDLE);
  check(cuCtxPushCurrent(primary));
  check(add(1));
  CUcontext context = nullptr;
  check(cuCtxPopCurrent(&context));
  check(cuCtxGetCurrent(&context));
  EXPECT_EQ(context, other);
  check(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, total.address() + 3));
  EXPECT_EQ(context, primary);
}

TEST_F(SimDriver, TheLastReleaseResetsAPrimaryContext) {
  constexpr CUdevice kSecondHopper = 11;
  CUcontext context = nullptr;
  unsigned long long ids[2] = {};
  for (unsigned long long& id : ids) {
    check(cuDevicePrimaryCtxRetain(&context, kSecondHopper));
    check(cuCtxSetCurrent(context));
    check(cuCtxGetId(context, &id));
    CUdeviceptr memory = 0;
    check(cuMemAlloc(&memory, 4));
    check(cuDevicePrimaryCtxRelease(kSecondHopper));
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    int ordinal = 0;
    EXPECT_EQ(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, memory), CUDA_ERROR_INVALID_VALUE);
  }
  EXPECT_NE(ids[0], ids[1]);
}

TEST_F(SimDriver, ALibraryRunsInTheStreamsContext) {
  check(cuCtxSetCurrent(nullptr));
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  check(cuLibraryLoadData(&library, kAddPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_EQ(cuLibraryGetKernel(&kernel, library, "subtract"), CUDA_ERROR_NOT_FOUND);
  check(cuLibraryGetKernel(&kernel, library, "add"));
  int amount = 6;
  CUdeviceptr address = total.address();
  void* parameters[] = {&amount, &address};
  const auto launch = [&] {
    return cuLaunchKernel(reinterpret_cast<CUfunction>(kernel), 1, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr);
  };
  check(launch());
  use_device(80);
  CUfunction function = nullptr;
  EXPECT_EQ(cuKernelGetFunction(&function, kernel), CUDA_ERROR_INVALID_PTX);
  check(cuLibraryUnload(library));
  EXPECT_EQ(launch(), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(total.read()[0], 6);
}

TEST_F(SimDriver, CopiesKeepWithinBounds) {
  const int values[2] = {8, 9};
  EXPECT_EQ(cuMemcpyHtoD(total.address(), values, 5), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD8(total.address() + 1, 0, 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(total.address() + 1), CUDA_ERROR_INVALID_VALUE);
  check(cuMemcpyHtoDAsync(total.address(), values, 4, stream));
  EXPECT_EQ(total.read()[0], 8);
}

TEST_F(SimDriver, AGraphReplaysWhatWasCaptured) {
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr scratch = 0;
  check(cuMemAllocAsync(&scratch, 4, stream));
  check(cuMemcpyDtoDAsync(scratch, total.address(), 4, stream));
  check(program.launch("add", {1, 1, 0, stream}, 5, scratch));
  check(cuMemcpyDtoDAsync(total.address(), scratch, 4, stream));
  check(cuMemFreeAsync(scratch, stream));
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  check(cuGraphDestroy(graph));
  EXPECT_EQ(total.read()[0], 0);
  for (int replay = 0; replay < 2; ++replay) check(cuGraphLaunch(executable, stream));
  EXPECT_EQ(total.read()[0], 10);
  check(cuGraphExecDestroy(executable));
  EXPECT_EQ(cuMemsetD8(scratch, 0, 4), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(SimDriver, BarredCallsInvalidateACapture) {
  const auto spoils = [&](CUresult expected, const auto& call) {
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(call(), expected);
    CUstreamCaptureStatus status{};
    check(cuStreamIsCapturing(stream, &status));
    EXPECT_EQ(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  };
  CUdeviceptr memory = 0;
  spoils(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] { return cuMemAlloc(&memory, 4); });
  spoils(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] { return cuStreamSynchronize(stream); });
  spoils(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] { return cuCtxSynchronize(); });
  spoils(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&] { return add(1); });
  spoils(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] {
    CUresult result{};
    std::thread([&] {
      use_device();
      result = cuMemAlloc(&memory, 4);
    }).join();
    return result;
  });
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

TEST_F(SimDriver, ARelaxedThreadMayAllocateAndAGraphNeedsItsCode) {
  CUgraph graph = nullptr;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  check(cuThreadExchangeStreamCaptureMode(&mode));
  EXPECT_NO_THROW(Buffer<int>(1));
  check(cuThreadExchangeStreamCaptureMode(&mode));
  check(Program(kAddPtx).launch("add", {1, 1, 0, stream}, 1, total.address()));
  check(cuStreamEndCapture(stream, &graph));
  CUgraphExec executable = nullptr;
  check(cuGraphInstantiateWithFlags(&executable, graph, 0));
  EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_INVALID_HANDLE);
  check(cuGraphExecDestroy(executable));
  check(cuGraphDestroy(graph));
}

TEST_F(SimDriver, EventsNeedToBeRecorded) {
  CUevent events[2] = {};
  for (CUevent& event : events) check(cuEventCreate(&event, 0));
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, events[0], events[1]), CUDA_ERROR_INVALID_HANDLE);
  check(cuEventRecord(events[0], stream));
  check(add(1, {8, 256}));
  check(cuEventRecord(events[1], stream));
  check(cuEventSynchronize(events[1]));
  check(cuEventElapsedTime(&milliseconds, events[0], events[1]));
  EXPECT_GT(milliseconds, 0);
  for (CUevent event : events) check(cuEventDestroy(event));
}

TEST_F(SimDriver, ThreadsWorkSideBySide) {
  const auto work = [](int amount) {
    for (int round = 0; round < 50; ++round) {
      const Program own(kAddPtx);
      const Buffer<int> sum(std::vector{0});
      check(own.launch("add", {4, 64}, amount, sum.address()));
      EXPECT_EQ(sum.read()[0], 256 * amount);
    }
    FritSimCounters counters{};
    fritSimCounters(&counters);
    EXPECT_EQ(counters.launches, 50U);
    EXPECT_EQ(counters.thread_instructions, 50U * 256 * 4);
  };
  std::thread threads[] = {std::thread(work, 1), std::thread(work, 2), std::thread(work, 3)};
  for (std::thread& thread : threads) thread.join();
}

TEST_F(SimDriver, AForkedChildIsRefused) {
  const pid_t child = fork();
  if (child == 0) _exit(cuInit(0));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

}  // namespace
}  // namespace frit::sim::testing
