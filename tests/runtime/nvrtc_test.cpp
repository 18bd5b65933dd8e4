#include "runtime/nvrtc.h"

#include <set>

#include "runtime/jit.h"
#include "tests/io/scratch.h"
#include "tests/runtime/errors.h"

namespace frit {
namespace {

std::string install_fake(const std::string& folder) {
  std::string path = folder + "/libnvrtc.so.12";
  EXPECT_FALSE(llvm::sys::fs::create_directories(folder));
  EXPECT_FALSE(llvm::sys::fs::copy_file(FRIT_FAKE_NVRTC, path));
  return path;
}

TEST(Nvrtc, IsFoundInAToolkitAWheelOrACondaPrefix) {
  for (const char* folder :
       {"lib64", "lib", "targets/x86_64-linux/lib", "lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib"}) {
    const Scratch scratch;
    const std::string prefix = scratch.path("caf\xc3\xa9 [1]");
    const std::string path = install_fake(prefix + "/" + folder);
    EXPECT_TRUE(llvm::sys::fs::equivalent(Nvrtc::find({.cuda_prefixes = {prefix}}, 12).path(), path)) << folder;
  }
}

TEST(Nvrtc, ANamedLibraryIsTheOnlyOneTried) {
  EXPECT_TRUE(
      breaks_down([] { Nvrtc::find({.nvrtc = "/nowhere/libnvrtc.so"}, 13); }, {"FRIT_NVRTC", "/nowhere/libnvrtc.so"}));
  EXPECT_TRUE(breaks_down([] { Nvrtc::find({.nvrtc = "libm.so.6"}, 13); }, {"libm.so.6", "not NVRTC"}));
}

TEST(Nvrtc, AnOldReleaseGetsOnlyOptionsAndArchitecturesThatItKnows) {
  const Nvrtc old = Nvrtc::find({.nvrtc = FRIT_FAKE_NVRTC}, 12);
  EXPECT_EQ(old.name(), "NVRTC 12.1");
  const std::string options[] = {"--fmad=false"};
  EXPECT_EQ(old.compile("", options, "sm_80").ptx, "--gpu-architecture=sm_80 --ptxas-options=-v --fmad=false ");
  EXPECT_EQ(jit_arch(Gpu::simulated(120), old), "sm_90");
  EXPECT_EQ(jit_arch(Gpu::simulated(87), old), "sm_86");
  EXPECT_EQ(jit_arch(Gpu::simulated(75), old), "sm_75");
}

TEST(Nvrtc, ABlackwellChipGetsItsOwnInstructions) {
  EXPECT_EQ(jit_arch(Gpu::simulated(90), Nvrtc::get()), "sm_90");
  EXPECT_EQ(jit_arch(Gpu::simulated(100), Nvrtc::get()), "sm_100a");
  EXPECT_EQ(jit_arch(Gpu::simulated(120), Nvrtc::get()), "sm_120a");
}

TEST(Nvrtc, TheKeyCoversSourceOptionsArchitectureAndCompilerButNoPath) {
  const Scratch scratch;
  const Nvrtc one = Nvrtc::find({.nvrtc = install_fake(scratch.path("one"))}, 12);
  const Nvrtc moved = Nvrtc::find({.nvrtc = install_fake(scratch.path("two"))}, 12);
  const std::vector<std::string> joined = {"-Dab"};
  const std::vector<std::string> apart = {"-Da", "b"};
  EXPECT_EQ(one.key("a", joined, "sm_90"), moved.key("a", joined, "sm_90"));
  const std::set<std::string> keys = {one.key("a", joined, "sm_90"), one.key("b", joined, "sm_90"),
                                      one.key("a", apart, "sm_90"), one.key("a", joined, "sm_80"),
                                      Nvrtc::get().key("a", joined, "sm_90")};
  EXPECT_EQ(keys.size(), 5);
}

TEST(Nvrtc, ReportsEachKernelsResources) {
  const Code code = Nvrtc::get().compile(R"(
    extern "C" __global__ void tiled(float* x) {
      __shared__ float tile[300];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[299 - threadIdx.x];
    }
    extern "C" __global__ void stacked(int* x) {
      int items[100];
      for (int i = 0; i < 100; ++i) items[i] = x[i];
      x[threadIdx.x] = items[x[0]];
    })",
                                         {}, "sm_80");
  EXPECT_TRUE(code.cubin.starts_with("\177ELF"));
  EXPECT_NE(code.ptx.find(".target sm_80"), std::string::npos);
  ASSERT_EQ(code.kernels.size(), 2);
  for (const KernelResources& kernel : code.kernels) {
    EXPECT_GT(kernel.registers, 0);
    EXPECT_EQ(kernel.shared_bytes, kernel.name == "tiled" ? 1200 : 0);
    EXPECT_EQ(kernel.local_bytes, kernel.name == "stacked" ? 400 : 0);
  }
}

TEST(Nvrtc, NamesAnArchitectureThatItLacks) {
  EXPECT_TRUE(refuses([] { Nvrtc::get().compile("", {}, "sm_77"); }, {"NVRTC 1", "sm_77", "sm_80"}));
}

}  // namespace
}  // namespace frit
