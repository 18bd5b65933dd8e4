// Matrix instructions, and the copies that feed them. compiler/schedule/matmul_layouts.h says where the elements are.

// @banded_tile_row banded_tile_column
// Blocks go through a matrix of tiles in bands of kBand rows, and through each band a column at a time.
template <u32 kBand>
INLINE u32 banded_tile_row(u32 block, u32 rows, u32 columns) {
  const u32 first = block / columns / kBand * kBand;
  return first + (block - first * columns) % min(rows - first, kBand);
}
template <u32 kBand>
INLINE u32 banded_tile_column(u32 block, u32 rows, u32 columns) {
  const u32 first = block / columns / kBand * kBand;
  return (block - first * columns) / min(rows - first, kBand);
}

// @rewind_groups search_groups
// The search for the group that has a ragged product's tile number `wanted`. The array holds the chunk of 32 groups at
// hand, with the lines and the tiles before it; and then the answer: the group, the tile's first line, and the group's
// end.
template <class Index>
INLINE void rewind_groups(Index* search, i64 wanted) {
  if (wanted < search[2]) search[0] = search[1] = search[2] = 0;
}
template <class T>
INLINE T running_total(T value, T most) {
  EACH(5) {
    const T before = __shfl_up_sync(~0u, value, 1 << i);
    if (threadIdx.x % 32 >= 1 << i) value += min(before, most - value);
  }
  return value;
}
// Each lane has the size of a group of the chunk. With a kTile of 0, every group is one tile.
template <int kTile, class Index>
INLINE void search_groups(Index* search, i32 size, i64 wanted_tile, i64 groups, i64 length) {
  const Index group = 32 * search[0] + threadIdx.x % 32, left = Index(length) - search[1];
  const Index end = running_total(group < Index(groups) ? min(Index(max(size, 0)), left) : left, left);
  const Index before = __shfl_up_sync(~0u, end, 1), begin = threadIdx.x % 32 == 0 ? 0 : before;
  const Index tiles = kTile == 0 ? 1 : (end - begin + kTile - 1) / max(kTile, 1);
  const Index tiles_end = running_total(tiles, left + 32), wanted = Index(wanted_tile) - search[2];
  const u32 found = __ballot_sync(~0u, wanted < tiles_end);
  const int lane = __popc(~found) % 32;
  search[3] = found != 0 ? 32 * search[0] + lane : Index(groups);
  search[4] = found != 0 ? search[1] + __shfl_sync(~0u, begin + (wanted - tiles_end + tiles) * kTile, lane) : 0;
  search[5] = found != 0 ? search[1] + __shfl_sync(~0u, end, lane) : 0;
  if (found != 0 || 32 * search[0] + 31 >= Index(groups)) return;
  search[0] += 1;
  search[1] += __shfl_sync(~0u, end, 31);
  search[2] += __shfl_sync(~0u, tiles_end, 31);
}

// @shared_address
INLINE u32 shared_address(u32 offset) { return u32(__cvta_generic_to_shared(dynamic_shared)) + offset; }

// @copy_async
// It writes zeros where it is not active.
INLINE void copy_async(u32 offset, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }"
               :
               : "r"(shared_address(offset)), "l"(from), "r"(u32(active)));
}

// @commit_copies
INLINE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// @wait_for_copies
template <int kPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

// @mma_f16
INLINE void mma_f16(f32* d, const u32* a, const u32* b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  EACH(2) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
  }
#endif
}

// @mma_bf16
INLINE void mma_bf16(f32* d, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
      " {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// @mma_fp8 MMA_FP8
#define MMA_FP8(types)                                                       \
  asm("mma.sync.aligned.m16n8k32.row.col.f32." types                         \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
// sm_89 keeps only about 13 bits of an fp8 sum, so there the running total is added apart.
template <bool kLeftIsE5m2, bool kRightIsE5m2>
INLINE void mma_fp8(f32* d, const u32* a, const u32* b) {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1204
  // The instruction came with NVRTC 12.4. Widening to f16 changes no value, and both sides keep one order of depth.
  constexpr auto left = kLeftIsE5m2 ? e5m2_to_f16x2 : e4m3_to_f16x2;
  constexpr auto right = kRightIsE5m2 ? e5m2_to_f16x2 : e4m3_to_f16x2;
  EACH(2) {
    const u32 wide_a[] = {left(a[2 * i], 0), left(a[2 * i + 1], 0), left(a[2 * i], 1), left(a[2 * i + 1], 1)};
    const u32 wide_b[] = {right(b[i], 0), right(b[i], 1)};
    mma_f16(d, wide_a, wide_b);
  }
#else
  constexpr bool kApart = __CUDA_ARCH__ < 900;
  f32 sum[4];
  EACH(4) sum[i] = kApart ? 0.0f : d[i];
  if constexpr (!kLeftIsE5m2 && !kRightIsE5m2) MMA_FP8("e4m3.e4m3");
  if constexpr (!kLeftIsE5m2 && kRightIsE5m2) MMA_FP8("e4m3.e5m2");
  if constexpr (kLeftIsE5m2 && !kRightIsE5m2) MMA_FP8("e5m2.e4m3");
  if constexpr (kLeftIsE5m2 && kRightIsE5m2) MMA_FP8("e5m2.e5m2");
  EACH(4) d[i] = kApart ? d[i] + sum[i] : sum[i];
#endif
}

// @mma_bytes MMA_BYTES
#define MMA_BYTES(types)                                                     \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." types                         \
      ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
template <bool kLeftIsUnsigned, bool kRightIsUnsigned>
INLINE void mma_bytes(i32* d, const u32* a, const u32* b) {
  if constexpr (!kLeftIsUnsigned && !kRightIsUnsigned) MMA_BYTES("s8.s8");
  if constexpr (!kLeftIsUnsigned && kRightIsUnsigned) MMA_BYTES("s8.u8");
  if constexpr (kLeftIsUnsigned && !kRightIsUnsigned) MMA_BYTES("u8.s8");
  if constexpr (kLeftIsUnsigned && kRightIsUnsigned) MMA_BYTES("u8.u8");
}

// @load_matrices
INLINE void load_matrices(u32* to, u32 offset) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(offset)));
}

// @load_matrices_transposed
INLINE void load_matrices_transposed(u32* to, u32 offset) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(offset)));
}

// @multiply_fragments
// kRows tiles of the first operand, of four words each, by kColumns tiles of the second, of two words each.
template <auto kMma, int kRows, int kColumns, class T>
INLINE void multiply_fragments(T* totals, const u32* left, const u32* right) {
  EACH(kRows * kColumns) kMma(totals + 4 * i, left + i / kColumns * 4, right + i % kColumns * 2);
}

// @multiply_elements
// The same work, for types that tensor cores would round or do not take. Each tile has two lines of kDepth elements.
template <int kDepth, int kRows, int kColumns, class T>
INLINE void multiply_elements(T* totals, const T* left, const T* right) {
#pragma unroll
  for (int k = 0; k < kDepth; ++k) {
    EACH(kRows * kColumns * 4) {
      const T x = left[(i / 4 / kColumns * 2 + i % 4 / 2) * kDepth + k];
      const T y = right[(i / 4 % kColumns * 2 + i % 2) * kDepth + k];
      if constexpr (T(0.5) != T(0)) {
        totals[i] = fma(x, y, totals[i]);
      } else {
        totals[i] = T(u64(x) * u64(y) + u64(totals[i]));
      }
    }
  }
}

// @add_scaled
// Of kRows by kColumns tiles of accumulators, each of which has two scales for its rows and two for its columns.
template <int kRows, int kColumns, bool kJoinsScales>
INLINE void add_scaled(f32* totals, const f32* sums, const f32* rows, const f32* columns) {
  EACH(kRows * kColumns * 4) {
    const f32 row = rows[i / 4 / kColumns * 2 + i % 4 / 2], column = columns[i / 4 % kColumns * 2 + i % 2];
    totals[i] = kJoinsScales ? fma(sums[i], row * column, totals[i]) : totals[i] + sums[i] * row * column;
  }
}

// @own_register
// A copy that ptxas cannot see through, since it does not know that blocks have one dimension. It would otherwise
// gather a fragment's words from their loads again for each instruction that takes them.
INLINE u32 own_register(u32 word) { return word + threadIdx.y; }

// @spread_e2m1
// A byte's two elements, each with its sign at the top of a half and its other bits around the point of the mantissa.
template <int kMantissa>
INLINE u32 spread_e2m1(u32 byte) {
  const u32 apart = byte * 0x1001;
  return apart << (kMantissa - 1) & 0x00070007u << (kMantissa - 1) | apart << 12 & 0x80008000u;
}

// @two_fields
// The low bytes of `a >> a_shift` and `b >> b_shift` in the halves of a word, masked and joined with `base`. With
// constant shifts, all the fields of a word share a few shifted copies of it.
template <class T>
INLINE u32 two_fields(T a, T a_shift, T b, T b_shift, u32 mask, u32 base) {
  u32 pair = u32(a_shift) < 32 && u32(b_shift) < 32
                 ? __byte_perm(a >> a_shift % 8, b >> b_shift % 8, a_shift / 8 | (4 + b_shift / 8) << 8)
                 : __byte_perm(shift_right(a, a_shift), shift_right(b, b_shift), 0x400);
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(pair) : "r"(mask), "r"(base));
  return pair;
}

// @transpose_in_quad
// Among each four neighbouring lanes, word w of lane l becomes word l of lane w.
INLINE void transpose_in_quad(u32* words) {
  EACH(4) {
    const int bit = i < 2 ? 1 : 2, low = i < 2 ? 2 * i : i - 2;
    const bool is_upper = (threadIdx.x & bit) != 0;
    const u32 received = __shfl_xor_sync(~0u, is_upper ? words[low] : words[low + bit], bit);
    words[low] = is_upper ? received : words[low];
    words[low + bit] = is_upper ? words[low + bit] : received;
  }
}
