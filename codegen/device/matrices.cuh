// Matrix products. A warp's totals are [m16 tile][n8 tile][4], as the mma instruction holds them: lane 4g + t has
// columns 2t and 2t + 1 of rows g and g + 8.

// @place_tile
// Blocks that run together take a band of 8 rows of tiles, so that their operands stay in the L2 cache.
struct TilePlace {
  u32 batch, row, column;
};
INLINE TilePlace place_tile(u32 block, u32 rows, u32 columns) {
  const u32 tile = block % (rows * columns);
  const u32 first = tile / columns / 8 * 8;
  const u32 height = min(rows - first, 8u);
  const u32 in_band = tile - first * columns;
  return {block / (rows * columns), first + in_band % height, in_band / height};
}

// @shared_at
template <class T>
INLINE T* shared_at(i32 offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(dynamic_shared) + offset);
}

// @shared_address
INLINE u32 shared_address(u32 offset) { return u32(__cvta_generic_to_shared(dynamic_shared)) + offset; }

// @Tile
// An operand in shared memory. Its 16-byte chunks are swizzled, so that eight rows of a column fall in different banks.
template <class T, int kLines, int kDepth, bool kDenseDepth, u32 kStart>
struct Tile {
  static constexpr bool kAlongDepth = kDenseDepth;
  static constexpr int kSteps = kDepth * sizeof(T) / 16;
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr u32 kRowBytes = (kAlongDepth ? kDepth : kLines) * sizeof(T);
  INLINE u32 offset(u32 line, u32 k) {
    const u32 plain = kAlongDepth ? line * kRowBytes + k * sizeof(T) : k * kRowBytes + line * sizeof(T);
    return plain ^ (kRowBytes < 128 ? plain / 128 % (kRowBytes / 16) : plain / kRowBytes % 8) * 16;
  }
  // A thread's own offset, moved by constants that share no bit with its coordinates. Most of this folds away.
  INLINE i32 at(u32 own, u32 line, u32 k) {
    return i32(own ^ offset(line, k) % 128) + i32(kStart + offset(line, k) / 128 * 128);
  }
};

// @put_shared
template <int kBytes>
INLINE void put_shared(i32 offset, const u32 (&words)[(kBytes + 3) / 4]) {
  if constexpr (kBytes == 2) {
    *shared_at<u16>(offset) = words[0];
  } else {
    keep_words<kBytes / 4>(shared_at<u32>(offset), words);
  }
}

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

// @Mma
using Mma = void (*)(f32*, const u32*, const u32*);

// @load_fragments
// Four 8 x 8 matrices: 16 lines by two chunks of the depth, in the order that mma wants them for this side.
template <class Operand, bool kIsLeft>
INLINE void load_fragments(u32* to, i32 stage, u32 warp_line, int line, int chunk) {
  const u32 lane = threadIdx.x % 32;
  const u32 own_line = warp_line + (kIsLeft ? lane / 8 % 2 : lane / 16) * 8 + (Operand::kAlongDepth ? lane % 8 : 0);
  const u32 own_k = (kIsLeft ? lane / 16 : lane / 8 % 2) * Operand::kChunk + (Operand::kAlongDepth ? 0 : lane % 8);
  const u32 address =
      shared_address(stage + Operand::at(Operand::offset(own_line, own_k), line, chunk * Operand::kChunk));
  if constexpr (Operand::kAlongDepth) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address));
  }
}

// @multiply_tiles
template <class Left, class Right, Mma kMma, int kM, int kN>
INLINE void multiply_tiles(f32 (&totals)[kM][kN][4], i32 stage, u32 row, u32 column) {
#pragma unroll
  for (int chunk = 0; chunk < Left::kSteps; chunk += 2) {
    u32 a[kM * 4], b[kN * 2];
    EACH(kM) load_fragments<Left, true>(a + 4 * i, stage, row, 16 * i, chunk);
    EACH(kN / 2) load_fragments<Right, false>(b + 4 * i, stage, column, 16 * i, chunk);
    EACH(kM * kN) kMma(totals[i / kN][i % kN], a + i / kN * 4, b + i % kN * 2);
  }
}

// @multiply_words
// Operands that are in registers already, line by line. Both have the same elements of the depth, in the same order.
template <Mma kMma, int kN, int kCount>
INLINE void multiply_words(f32 (&totals)[1][kN][4], const u32 (&rows)[kCount], const u32* columns) {
  constexpr int kWords = kCount / 2;
#pragma unroll
  for (int k = 0; k < kWords; k += 2) {
    const u32 a[] = {rows[k], rows[kWords + k], rows[k + 1], rows[kWords + k + 1]};
    EACH(kN) kMma(totals[0][i], a, columns + i * kWords + k);
  }
}

// @multiply_plainly read_chunk
template <class Operand, class T>
INLINE void read_chunk(T* to, i32 stage, u32 own_line, int line, int chunk) {
  const u32 own = Operand::offset(own_line, 0);
  if constexpr (Operand::kAlongDepth) {
    u32 words[4];
    fetch_words<4>(words, shared_at<u32>(stage + Operand::at(own, line, chunk * Operand::kChunk)));
    EACH(Operand::kChunk) to[i] = element<T>(words, i);
  } else {
    EACH(Operand::kChunk) to[i] = *shared_at<T>(stage + Operand::at(own, line, chunk * Operand::kChunk + i));
  }
}
// The same work as multiply_tiles, for types that tensor cores would round or do not take.
template <class Left, class Right, class T, int kM, int kN>
INLINE void multiply_plainly(T (&totals)[kM][kN][4], i32 stage, u32 row, u32 column) {
  const u32 lane = threadIdx.x % 32;
#pragma unroll
  for (int chunk = 0; chunk < Left::kSteps; ++chunk) {
    T a[kM * 2][Left::kChunk], b[kN * 2][Left::kChunk];
    EACH(kM * 2) read_chunk<Left>(a[i], stage, row + lane / 4, 8 * i, chunk);
    EACH(kN * 2) read_chunk<Right>(b[i], stage, column + lane % 4 * 2, i / 2 * 8 + i % 2, chunk);
#pragma unroll
    for (int k = 0; k < Left::kChunk; ++k) {
      EACH(kM * kN * 4) {
        T& total = totals[i / 4 / kN][i / 4 % kN][i % 4];
        const T x = a[i / 4 / kN * 2 + i % 4 / 2][k], y = b[i / 4 % kN * 2 + i % 2][k];
        if constexpr (T(0.5) != T(0)) {
          total = fma(x, y, total);
        } else {
          total = T(u64(x) * u64(y) + u64(total));
        }
      }
    }
  }
}

// @put_totals
// Column c of the n8 tile j is column j * kTileStep + c * kColumnStep of the result.
template <int kPitch, int kTileStep, int kColumnStep, class T, int kM, int kN>
INLINE void put_totals(T* corner, const T (&totals)[kM][kN][4]) {
  const u32 lane = threadIdx.x % 32;
  T* own = corner + lane / 4 * kPitch + lane % 4 * 2 * kColumnStep;
  EACH(kM * kN * 4) {
    const int m = i / 4 / kN, n = i / 4 % kN;
    own[(16 * m + i % 4 / 2 * 8) * kPitch + n * kTileStep + i % 2 * kColumnStep] = totals[m][n][i % 4];
  }
}

// @total_of_parts
template <int kParts, int kStride, class T>
INLINE T total_of_parts(const T* first) {
  T total = first[0];
  EACH(kParts - 1) total += first[(i + 1) * kStride];
  return total;
}
