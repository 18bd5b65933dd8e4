// A planted fault of each kind. Where a kernel takes `wrong`, it must pass with 0 and fail with 1.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "tests/sim/harness.h"

namespace frit::sim::testing {
namespace {

constexpr char kSource[] = R"(
#define KERNEL(name) extern "C" __global__ void name(int* p, int wrong)
#define T (int)threadIdx.x
#define B (int)blockIdx.x
#define OWN p[B * 64 + T]
__shared__ int tile[64];
extern __shared__ int dynamic[];

KERNEL(read_past_end) { OWN = p[B * 64 + T + (B && T == 63) * wrong]; }
KERNEL(write_before_start) { if (B == 0) p[T - wrong] = 1; }
KERNEL(misaligned) { if (B + T == 0) *(int4*)(p + wrong) = make_int4(1, 2, 3, 4); }
KERNEL(past_static_shared) { tile[T + wrong] = T; __syncthreads(); OWN = tile[1]; }
KERNEL(past_dynamic_shared) { dynamic[T + wrong] = T; }
KERNEL(past_local) { volatile int a[8]; a[T % 8 + wrong * 100] = T; OWN = a[T % 8]; }
KERNEL(unwritten_shared) { if (B == 0 || T >= wrong) tile[T] = T; __syncthreads(); OWN = tile[63 - T]; }
KERNEL(read_after_write) { tile[T] = T; if (!wrong) __syncthreads(); OWN = tile[T % 32]; }
KERNEL(write_after_read) {
  tile[T] = T; __syncthreads();
  OWN = tile[63 - T];
  if (!wrong) __syncthreads();
  if (T >= 32) tile[T] = 0;
}
KERNEL(write_after_write) { tile[T % 32] = wrong * T; __syncthreads(); OWN = tile[0]; }
KERNEL(lanes_race) { tile[T] = T; if (!wrong) __syncwarp(); OWN = tile[T ^ 1]; }
KERNEL(lanes_race_across_masks) { tile[T] = T; __syncwarp(0xffffu << (T & 16)); OWN = tile[T ^ (wrong ? 16 : 8)]; }
KERNEL(blocks_write) { ((char*)p)[B * (1 - wrong)] = B; }
KERNEL(block_reads_written) { OWN = p[(wrong ? 0 : B) * 64 + T] + 1; }
KERNEL(block_writes_read) { OWN = p[(wrong ? 1 : B) * 64 + T] + 1; }
KERNEL(plain_read_of_atomic) { if (B == 0) atomicAdd(p, 1); else OWN = p[1 - wrong]; }
KERNEL(atomic_of_narrow_scope) { if (wrong) atomicAdd_block(p, 1); else atomicAdd(p, 1); }
KERNEL(plain_read_of_shared_atomic) {
  tile[T] = 0; __syncthreads();
  atomicAdd(&tile[T % 2], 1);
  if (!wrong) __syncthreads();
  OWN = tile[0];
}
KERNEL(stale_load) { if (wrong) OWN = 1; __syncthreads(); OWN = __ldg(&OWN) + 1; }
KERNEL(half_barrier) { if (T < 64 - 16 * wrong) __syncthreads(); OWN = 1; }
KERNEL(two_barriers) { if (T < 32 * wrong) asm volatile("bar.sync 1;"); else asm volatile("bar.sync 0;"); }
KERNEL(shuffle_from_exited) { if (T % 32 >= 16) return; OWN = __shfl_xor_sync(~0u, T, 8 << wrong); }
KERNEL(shuffle_never_met) { if (T % 32 < 16) OWN = __shfl_xor_sync(wrong ? ~0u : 0xffff, T, 1); __syncthreads(); }
KERNEL(outside_own_mask) { OWN = __ballot_sync(~0u << wrong, T); }
KERNEL(traps) { if (wrong && B == 1 && T == 37) __trap(); }
extern "C" __global__ void copy(const int* from, int* to) { to[T] = from[T]; }
)";

class SimFault : public ::testing::Test {
 protected:
  static const std::string& ptx() {
    static const std::string text = compile(kSource);
    return text;
  }
  static ::testing::AssertionResult reported(const char* words) {
    const std::string message = fritSimLastError();
    return ::testing::AssertionResult(message.find(words) != std::string::npos) << message;
  }

  const Program program{ptx()};
};

TEST_F(SimFault, EachKindIsCaught) {
  struct Plant {
    const char* kernel;
    CUresult code;
    const char* words;
  };
  const Plant plants[] = {
      {"read_past_end", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte global read"},
      {"write_before_start", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte global write"},
      {"misaligned", CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: 16-byte write"},
      {"past_static_shared", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte shared write"},
      {"past_dynamic_shared", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte shared write"},
      {"past_local", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte local write"},
      {"unwritten_shared", CUDA_ERROR_LAUNCH_FAILED, "unwritten shared memory"},
      {"read_after_write", CUDA_ERROR_LAUNCH_FAILED, "another warp wrote"},
      {"write_after_read", CUDA_ERROR_LAUNCH_FAILED, "another warp read"},
      {"write_after_write", CUDA_ERROR_LAUNCH_FAILED, "another warp wrote"},
      {"lanes_race", CUDA_ERROR_LAUNCH_FAILED, "no __syncwarp"},
      {"lanes_race_across_masks", CUDA_ERROR_LAUNCH_FAILED, "no __syncwarp"},
      {"blocks_write", CUDA_ERROR_LAUNCH_FAILED, "another block wrote"},
      {"block_reads_written", CUDA_ERROR_LAUNCH_FAILED, "another block wrote"},
      {"block_writes_read", CUDA_ERROR_LAUNCH_FAILED, "another block read"},
      {"plain_read_of_atomic", CUDA_ERROR_LAUNCH_FAILED, "another block wrote"},
      {"atomic_of_narrow_scope", CUDA_ERROR_LAUNCH_FAILED, "another block wrote"},
      {"plain_read_of_shared_atomic", CUDA_ERROR_LAUNCH_FAILED, "shared race"},
      {"stale_load", CUDA_ERROR_LAUNCH_FAILED, "non-coherent load"},
      {"half_barrier", CUDA_ERROR_ILLEGAL_INSTRUCTION, "only part of a warp"},
      {"two_barriers", CUDA_ERROR_ILLEGAL_INSTRUCTION, "different ones"},
      {"shuffle_from_exited", CUDA_ERROR_ILLEGAL_INSTRUCTION, "does not take part"},
      {"shuffle_never_met", CUDA_ERROR_ILLEGAL_INSTRUCTION, "never reach it"},
      {"outside_own_mask", CUDA_ERROR_ILLEGAL_INSTRUCTION, "not in its own mask"},
      {"traps", CUDA_ERROR_LAUNCH_FAILED, "trap"},
  };
  const Buffer<int> data(128);
  for (const Plant& plant : plants) {
    SCOPED_TRACE(plant.kernel);
    EXPECT_EQ(program.launch(plant.kernel, {2, 64, 256}, data.address(), 0), CUDA_SUCCESS) << fritSimLastError();
    EXPECT_EQ(program.launch(plant.kernel, {2, 64, 256}, data.address(), 1), plant.code);
    EXPECT_TRUE(reported(plant.words));
    EXPECT_TRUE(reported(plant.kernel));
  }
}

TEST_F(SimFault, TheMessageSaysWhere) {
  ASSERT_EQ(program.launch("traps", {2, 64}, CUdeviceptr{0}, 1), CUDA_ERROR_LAUNCH_FAILED);
  const std::string before = ptx().substr(0, ptx().find("trap;"));
  const std::string line = std::to_string(std::count(before.begin(), before.end(), '\n') + 1);
  EXPECT_EQ(fritSimLastError(), "trap (kernel traps, PTX line " + line + ", block (1, 0, 0), thread (37, 0, 0))");
}

TEST_F(SimFault, FreshMemoryIsPoisonedAndFreedMemoryIsGone) {
  const Buffer<int> out(32);
  EXPECT_EQ(out.read(), std::vector(32, -1));
  EXPECT_EQ(out.address() % 256, 0U);
  const CUdeviceptr freed = Buffer<int>(32).address();
  EXPECT_EQ(program.launch("copy", {}, freed, out.address()), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(SimFault, AnotherDevicesMemory) {
  use_device(80);
  const Buffer<int> elsewhere(32);
  use_device(90);
  EXPECT_EQ(program.launch("copy", {}, elsewhere.address(), elsewhere.address()), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(reported("wrong device"));
}

TEST_F(SimFault, HostMemoryOnlyAsMapped) {
  std::vector<int> host(64, 5);
  int* data = host.data();
  EXPECT_EQ(program.launch("copy", {}, data, data + 32), CUDA_ERROR_ILLEGAL_ADDRESS);
  ASSERT_EQ(fritSimMapHost(data, 256, 0), 0);
  EXPECT_EQ(program.launch("copy", {}, data, data + 32), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(reported("read-only memory"));
  for (int repeat = 0; repeat < 2; ++repeat) ASSERT_EQ(fritSimMapHost(data + 32, 128, 1), 0);
  ASSERT_EQ(fritSimUnmapHost(data + 32, 128, 1), 0);
  host[3] = 9;
  EXPECT_EQ(program.launch("copy", {}, data, data + 32), CUDA_SUCCESS);
  EXPECT_EQ(host[35], 9);
  ASSERT_EQ(fritSimUnmapHost(data + 32, 128, 1), 0);
  EXPECT_EQ(fritSimUnmapHost(data + 32, 128, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(program.launch("copy", {}, data, data + 32), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(fritSimUnmapHost(data, 256, 0), 0);
}

TEST_F(SimFault, AHugeSparseMappingCostsOnlyWhatIsTouched) {
  constexpr size_t kBytes = size_t{64} << 30;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  int* first = static_cast<int*>(memory);
  int* last = first + kBytes / sizeof(int) - 32;
  first[31] = 7;
  ASSERT_EQ(fritSimMapHost(memory, kBytes, 1), 0);
  EXPECT_EQ(program.launch("copy", {}, first, last), CUDA_SUCCESS);
  EXPECT_EQ(last[31], 7);
  EXPECT_EQ(program.launch("copy", {}, first, last + 1), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(fritSimUnmapHost(memory, kBytes, 1), 0);
  munmap(memory, kBytes);
}

}  // namespace
}  // namespace frit::sim::testing
