// What the blocks of a cluster do together, and what blocks do through atomics.

// @cluster_started wait_for_cluster_start
// A block's shared memory may be touched only once the block is known to run.
INLINE void cluster_started() { asm volatile("barrier.cluster.arrive.relaxed.aligned;"); }
INLINE void wait_for_cluster_start() { asm volatile("barrier.cluster.wait.aligned;"); }

// @sync_cluster
INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// @across_blocks
// Each block leaves its values in every block's `slots`, and then all combine them in one order. No block's memory is
// touched after the barrier, so each may end when it likes.
template <int kBlocks, class T, int kCount, class Combine>
INLINE void across_blocks(T (&values)[kCount], u8* slots, int rank, Combine combine) {
  if (threadIdx.x < kBlocks) {
    u32 there = u32(__cvta_generic_to_shared(slots)) + rank * 8;
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(there) : "r"(threadIdx.x));
    EACH(kCount) {
      const u64 bits = u64(word(values[i], 1)) << 32 | word(values[i]);
      asm volatile("st.shared::cluster.b64 [%0], %1;" : : "r"(there + i * kBlocks * 8), "l"(bits) : "memory");
    }
  }
  sync_cluster();
  const auto slot = [&](int number) { return element<T>(reinterpret_cast<const u32*>(slots) + 2 * number, 0); };
  EACH(kCount * kBlocks) values[i / kBlocks] = i % kBlocks == 0 ? slot(i) : combine(values[i / kBlocks], slot(i));
}

// @combine_atomically
// Most blocks find that they would change nothing, and only read.
template <class Bits, class T, class Combine>
INLINE void combine_atomically(T* to, T value, Combine combine) {
  Bits* bits = reinterpret_cast<Bits*>(to);
  for (Bits seen = *static_cast<volatile Bits*>(bits);;) {
    const Bits old = seen, updated = bitcast<Bits>(combine(bitcast<T>(old), value));
    if (updated == old) return;
    seen = atomicCAS(bits, old, updated);
    if (seen == old) return;
  }
}
