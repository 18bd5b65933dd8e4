// What the blocks of a cluster do together, and what blocks do through atomics.

// @cluster_started wait_for_cluster_start
// A block's shared memory may be touched only once the block is known to run.
INLINE void cluster_started() { asm volatile("barrier.cluster.arrive.relaxed.aligned;"); }
INLINE void wait_for_cluster_start() { asm volatile("barrier.cluster.wait.aligned;"); }

// @sync_cluster
INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// @rank_in_cluster
INLINE int rank_in_cluster() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// @in_block
// The address that a place in this block's shared memory has in another's.
INLINE u32 in_block(const void* place, int rank) {
  u32 there = u32(__cvta_generic_to_shared(place));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(there) : "r"(rank));
  return there;
}

// @store_in_block
// A value of under 4 bytes fills a word.
template <class T>
INLINE void store_in_block(void* place, int rank, T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("st.shared::cluster.b64 [%0], %1;"
                 :
                 : "r"(in_block(place, rank)), "l"(bitcast<u64>(value))
                 : "memory");
  } else {
    asm volatile("st.shared::cluster.b32 [%0], %1;" : : "r"(in_block(place, rank)), "r"(word(value)) : "memory");
  }
}

// @store_in_blocks
// For a value that all of a block's threads have.
template <int kBlocks, class T>
INLINE void store_in_blocks(void* place, T value) {
  if (threadIdx.x < kBlocks) store_in_block(place, threadIdx.x, value);
}

// @sum_across_blocks
// Adds the blocks' arrays up, and leaves the totals in each. A block does one part of the array for all.
template <int kBlocks, int kThreads, int kCount>
INLINE void sum_across_blocks(u64* sums) {
  constexpr int kPart = kCount / kBlocks;
  sums += rank_in_cluster() * kPart;
  sync_cluster();
  for (int place = threadIdx.x; place < kPart; place += kThreads) {
    u64 terms[kBlocks], total = 0;
    EACH(kBlocks) {
      asm volatile("ld.shared::cluster.b64 %0, [%1];" : "=l"(terms[i]) : "r"(in_block(sums + place, i)) : "memory");
    }
    EACH(kBlocks) total += terms[i];
    EACH(kBlocks) store_in_block(sums + place, i, total);
  }
  sync_cluster();
}

// @across_blocks
// Each block leaves its values in every block's `slots`, and then all combine them in one order. No block's memory is
// touched after the barrier, so each may end when it likes.
template <int kBlocks, class T, int kCount, class Combine>
INLINE void across_blocks(T (&values)[kCount], u8* slots, int rank, Combine combine) {
  EACH(kCount) {
    store_in_blocks<kBlocks>(slots + (i * kBlocks + rank) * 8, u64(word(values[i], 1)) << 32 | word(values[i]));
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
