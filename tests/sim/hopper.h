// What the tests of Hopper's features share: device functions, and the check of a planted fault.
#pragma once

#include <gtest/gtest.h>

#include "tests/sim/harness.h"

namespace frit::sim::testing {

inline constexpr char kHopperPrelude[] = R"(
#define T (int)threadIdx.x
#define B (int)blockIdx.x
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
typedef unsigned long long u64;
unsigned at(const void* shared) { return __cvta_generic_to_shared(shared); }
unsigned at(const void* shared, int rank) {
  unsigned mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(at(shared)), "r"(rank));
  return mapped;
}
int rank() { int r; asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(r)); return r; }
void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }
void sync_cluster_relaxed() { PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::); }
void proxy_fence() { PTX("fence.proxy.async.shared::cta;" ::); }
void init(u64* b, int count) { PTX("mbarrier.init.shared.b64 [%0], %1;" :: "r"(at(b)), "r"(count)); }
void arrive(u64* b) { PTX("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at(b))); }
void arrive(u64* b, int rank) { PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];" :: "r"(at(b, rank))); }
void expect(u64* b, int bytes) { PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at(b)), "r"(bytes)); }
void wait(u64* b, int parity) {
  PTX("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" :: "r"(at(b)), "r"(parity));
}
void bulk_load(void* to, const void* from, int bytes, u64* b) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
      :: "r"(at(to)), "l"(from), "r"(bytes), "r"(at(b)));
}
)";

inline ::testing::AssertionResult reported(const char* words) {
  const std::string message = fritSimLastError();
  return ::testing::AssertionResult(message.find(words) != std::string::npos) << message;
}

// A kernel whose last parameter is 0 for a correct run, or `wrong` for a fault with these words.
struct PlantedFault {
  const char* kernel;
  int wrong;
  const char* words;
  CUresult code = CUDA_ERROR_LAUNCH_FAILED;
};

template <class... Arguments>
void expect_caught(const Program& program, const Shape& shape, std::initializer_list<PlantedFault> faults,
                   Arguments... arguments) {
  for (const PlantedFault& fault : faults) {
    SCOPED_TRACE(std::string(fault.kernel) + " " + std::to_string(fault.wrong));
    EXPECT_EQ(program.launch(fault.kernel, shape, arguments..., 0), CUDA_SUCCESS) << fritSimLastError();
    EXPECT_EQ(program.launch(fault.kernel, shape, arguments..., fault.wrong), fault.code);
    EXPECT_TRUE(reported(fault.words));
  }
}

inline std::vector<int> counting(int size) {
  std::vector<int> values(size);
  for (int i = 0; i < size; ++i) values[i] = i;
  return values;
}

}  // namespace frit::sim::testing
