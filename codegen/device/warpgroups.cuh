// Hopper's matrix products: a ring of stages that tensor copies fill and wgmma reads. codegen/lower/warpgroups.h says
// how the parts fit. Addresses here are in shared memory.

// @TensorMap
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// @ring_address
// The swizzle of a box repeats after 1,024 bytes, and must start where the hardware's does.
INLINE u32 ring_address() { return (shared_address(0) + 1023) & ~1023u; }

// @warp_number
// The shuffle shows the compiler that all lanes agree, so what follows from it can stay in uniform registers.
INLINE u32 warp_number() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// @is_elected
INLINE bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// @lower_registers raise_registers
template <int kCount>
INLINE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(kCount));
}
template <int kCount>
INLINE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(kCount));
}

// @sync_consumers
template <int kThreads>
INLINE void sync_consumers() {
  asm volatile("bar.sync 1, %0;" : : "n"(kThreads) : "memory");
}

// @start_barriers
// The first kStages say that a stage is full, and wait for the warps that fill it. The rest wait for each consumer warp
// of the cluster.
template <int kStages, int kProducers, int kConsumers, int kBlocks>
INLINE void start_barriers(u32 first) {
  if (warp_number() == 0 && is_elected()) {
    EACH(2 * kStages) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;"
                   :
                   : "r"(first + 8 * i), "r"(i < kStages ? kProducers : kConsumers * kBlocks)
                   : "memory");
    }
    asm volatile("fence.mbarrier_init.release.cluster;" : : : "memory");
  }
  __syncthreads();
  if constexpr (kBlocks > 1) {
    cluster_started();
    wait_for_cluster_start();
  }
}

// @next_stage
template <int kStages>
INLINE void next_stage(u32& stage, u32& phase) {
  const bool wraps = stage == kStages - 1;
  stage = wraps ? 0 : stage + 1;
  phase ^= wraps;
}

// @wait_for_phase
INLINE void wait_for_phase(u32 barrier, u32 parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :
               : "r"(barrier), "r"(parity)
               : "memory");
}

// @expect_bytes
INLINE void expect_bytes(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" : : "r"(barrier), "r"(bytes) : "memory");
}

// @arrive_once
// The warp arrives at the barrier in each block of the cluster, unless its address is 0.
template <int kBlocks>
INLINE void arrive_once(u32 barrier) {
  const u32 lane = threadIdx.x % 32, arrives = barrier != 0 && lane < kBlocks;
  if constexpr (kBlocks == 1) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }"
                 :
                 : "r"(barrier), "r"(arrives)
                 : "memory");
  } else {
    asm volatile(
        "{ .reg .pred p; .reg .u32 there; setp.ne.u32 p, %1, 0; @p mapa.shared::cluster.u32 there, %0, %2; @p "
        "mbarrier.arrive.shared::cluster.b64 _, [there]; }"
        :
        : "r"(barrier), "r"(arrives), "r"(lane)
        : "memory");
  }
}

// @arrive_after_copies show_copies_to_products
// For bytes that cp.async brings. wgmma reads shared memory by another path, which needs the fence.
INLINE void arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" : : "r"(barrier) : "memory");
}
INLINE void show_copies_to_products() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); }

// @copy_box
#define COPY_BOX_AS(axes, kind, corner, mask)                                                                    \
  asm volatile("cp.async.bulk.tensor." axes ".shared::cluster.global.mbarrier::complete_tx::bytes" kind          \
               " [%0], [%1, {" corner "}], [%2]" mask ";"                                                        \
               :                                                                                                 \
               : "r"(to), "l"(&map), "r"(barrier), "h"(u16((1 << kBlocks) - 1)), "r"(a), "r"(b), "r"(c), "r"(d), \
                 "r"(e)                                                                                          \
               : "memory")
#define COPY_BOX(axes, corner)                                                         \
  if constexpr (kAxes == axes && kBlocks == 1) COPY_BOX_AS(#axes "d", "", corner, ""); \
  if constexpr (kAxes == axes && kBlocks > 1) COPY_BOX_AS(#axes "d", ".multicast::cluster", corner, ", %3")
// What lies outside the tensor becomes zeros.
template <int kAxes, int kBlocks>
INLINE void copy_box(u32 to, const TensorMap& map, u32 barrier, i32 a, i32 b, i32 c = 0, i32 d = 0, i32 e = 0) {
  COPY_BOX(2, "%4, %5");
  COPY_BOX(3, "%4, %5, %6");
  COPY_BOX(4, "%4, %5, %6, %7");
  COPY_BOX(5, "%4, %5, %6, %7, %8");
}

// @matrix_descriptor
// Its low word: the address, and the bytes from one panel to the next, both in units of 16 bytes.
INLINE u32 matrix_descriptor(u32 address, u32 panel = 8192) { return (address & 0x3ffff) / 16 | panel / 16 << 16; }

// @WGMMA SUMS_
#define NUMBERS_32 "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18"
#define NUMBERS_64 NUMBERS_32 ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define NUMBERS_128                                                                  \
  NUMBERS_64                                                                         \
  ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50" \
  ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define NUMBERS_192                                                                  \
  NUMBERS_128                                                                        \
  ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82" \
  ", %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define NUMBERS_256                                                                                 \
  NUMBERS_192                                                                                       \
  ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114" \
  ", %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"
#define SUMS_8(as, d, i) as(d[i]), as(d[i + 1]), as(d[i + 2]), as(d[i + 3])
#define SUMS_32(as, d, i) SUMS_8(as, d, i), SUMS_8(as, d, i + 4), SUMS_8(as, d, i + 8), SUMS_8(as, d, i + 12)
#define SUMS_64(as, d, i) SUMS_32(as, d, i), SUMS_32(as, d, i + 16)
#define SUMS_128(as, d, i) SUMS_64(as, d, i), SUMS_64(as, d, i + 32)
#define SUMS_192(as, d, i) SUMS_128(as, d, i), SUMS_64(as, d, i + 64)
#define SUMS_256(as, d, i) SUMS_128(as, d, i), SUMS_128(as, d, i + 64)
// The inputs are given as outputs, so that they have the first numbers however many sums follow. A descriptor's high
// word says that rows of 128 bytes are swizzled, with 1,024 bytes from one eight to the next.
#define WGMMA(columns, types, options, as, sums, left, right, adds)                                                 \
  {                                                                                                                 \
    u32 inputs[] = {left, right, adds};                                                                             \
    asm volatile(                                                                                                   \
        "{ .reg .b64 a, b; .reg .pred p; mov.b64 a, {%0, 0x40000040}; mov.b64 b, {%1, 0x40000040}; setp.ne.u32 p, " \
        "%2, 0; wgmma.mma_async.sync.aligned.m64n" #columns types " {" NUMBERS_##columns "}, a, b, p" options "; }" \
        : "+r"(inputs[0]), "+r"(inputs[1]), "+r"(inputs[2]), SUMS_##columns(as, sums, 0));                          \
  }

// @WGMMA_FROM_REGISTERS
// As WGMMA, with the words of the first operand after the sums.
#define AFTER_64 "%35, %36, %37, %38"
#define AFTER_128 "%67, %68, %69, %70"
#define AFTER_192 "%99, %100, %101, %102"
#define AFTER_256 "%131, %132, %133, %134"
#define WGMMA_FROM_REGISTERS(columns, types, options, sums, left, right)                                 \
  {                                                                                                      \
    u32 inputs[] = {0x40000040, right, 1};                                                               \
    asm volatile(                                                                                        \
        "{ .reg .b64 b; .reg .pred p; mov.b64 b, {%1, %0}; setp.ne.u32 p, %2, 0; "                       \
        "wgmma.mma_async.sync.aligned.m64n" #columns types " {" NUMBERS_##columns "}, {" AFTER_##columns \
        "}, b, p" options "; }"                                                                          \
        : "+r"(inputs[0]), "+r"(inputs[1]), "+r"(inputs[2]), SUMS_##columns("+f", sums, 0)               \
        : "r"((left)[0]), "r"((left)[1]), "r"((left)[2]), "r"((left)[3]));                               \
  }

// @fence_products commit_products wait_for_products
INLINE void fence_products() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }
template <int kPending>
INLINE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}

// @pin
// The compiler does not know that a wgmma ends later. This keeps arithmetic on these registers on its own side of a
// wait.
template <int kCount>
INLINE void pin(f32* values) {
  EACH(kCount) asm volatile("" : "+f"(values[i]) : : "memory");
}
template <int kCount, class Word>
INLINE void pin(Word* values) {
  EACH(kCount) asm volatile("" : "+r"(values[i]) : : "memory");
}
