// Global and shared memory, and index arithmetic.
//
// Global accesses are volatile statements with a predicate of their own: they stay in order, so an output may be an
// input, and a bounds check needs no branch.

// @load1
INLINE void load1(u32* to, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u8 %0, [%1]; }"
               : "+r"(to[0])
               : "l"(from), "r"(u32(active)));
}

// @store1
INLINE void store1(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u8 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @load2
INLINE void load2(u32* to, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
               : "+r"(to[0])
               : "l"(from), "r"(u32(active)));
}

// @store2
INLINE void store2(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u16 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @load4
INLINE void load4(u32* to, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.b32 %0, [%1]; }"
               : "+r"(to[0])
               : "l"(from), "r"(u32(active)));
}

// @store4
INLINE void store4(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.b32 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @load8
INLINE void load8(u32* to, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
               : "+r"(to[0]), "+r"(to[1])
               : "l"(from), "r"(u32(active)));
}

// @store8
INLINE void store8(void* to, u32 a, u32 b, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.b32 [%0], {%1, %2}; }"
               :
               : "l"(to), "r"(a), "r"(b), "r"(u32(active)));
}

// @load16
INLINE void load16(u32* to, const void* from, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
               : "l"(from), "r"(u32(active)));
}

// @store16
INLINE void store16(void* to, u32 a, u32 b, u32 c, u32 d, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }"
               :
               : "l"(to), "r"(a), "r"(b), "r"(c), "r"(d), "r"(u32(active)));
}

// An indexed store may meet another at one address, which PTX allows only of relaxed ones.

// @scatter1
INLINE void scatter1(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.relaxed.gpu.global.u8 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @scatter2
INLINE void scatter2(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.relaxed.gpu.global.u16 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @scatter4
INLINE void scatter4(void* to, u32 a, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.relaxed.gpu.global.b32 [%0], %1; }"
               :
               : "l"(to), "r"(a), "r"(u32(active)));
}

// @scatter8
INLINE void scatter8(void* to, u32 a, u32 b, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.relaxed.gpu.global.v2.b32 [%0], {%1, %2}; }"
               :
               : "l"(to), "r"(a), "r"(b), "r"(u32(active)));
}

// @scatter16
INLINE void scatter16(void* to, u32 a, u32 b, u32 c, u32 d, bool active = true) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p st.relaxed.gpu.global.v4.b32 [%0], {%1, %2, %3, %4}; }"
               :
               : "l"(to), "r"(a), "r"(b), "r"(c), "r"(d), "r"(u32(active)));
}

// @after_all_loads
// To save registers, the assembler may use a load's result before it has started the next ones, and the thread then
// waits several times. It moves nothing across this instruction, which only pulses a counter that profilers can read.
INLINE void after_all_loads() { asm volatile("pmevent 0;"); }

// @wait_for_earlier_kernel
// Waits until the kernel before this one has ended and its writes are visible. The next kernel's blocks may then start,
// and wait in their turn, so at most two kernels overlap. Saying so halves the rate at which an H100 starts blocks,
// which only a small grid can afford.
INLINE void wait_for_earlier_kernel() {
  asm volatile("griddepcontrol.wait;" : : : "memory");
  u32 blocks;  // of the whole launch, even if it serves several calls
  asm("mov.u32 %0, %%nctaid.x;" : "=r"(blocks));
  if (blocks <= 8192) asm volatile("griddepcontrol.launch_dependents;");
}

// @load_bytes
template <int kBytes>
INLINE void load_bytes(u32* to, const void* from, bool active = true) {
  EACH(kBytes) {
    u32 byte = 0;
    load1(&byte, static_cast<const char*>(from) + i, active);
    to[i / 4] |= byte << i % 4 * 8;
  }
}

// @store_bytes
template <int kBytes>
INLINE void store_bytes(void* to, const u32 (&words)[(kBytes + 3) / 4], bool active = true) {
  EACH(kBytes) scatter1(static_cast<char*>(to) + i, words[i / 4] >> i % 4 * 8, active);
}

// @load_nibble
INLINE void load_nibble(u32* to, const u8* base, i64 offset, bool active = true) {
  load1(to, base + (offset >> 1), active);
  *to = *to >> (offset & 1) * 4 & 15;
}

// @load_contended_nibbles
// Volatile, since in place other threads may be storing the rest of the word.
template <int kCount>
INLINE void load_contended_nibbles(u32* to, const volatile u8* base, i64 offset, bool active = true) {
  if (!active) return;
  const volatile u8* byte = base + (offset >> 1);
  const u32 bits = kCount == 4 ? *reinterpret_cast<const volatile u16*>(byte) : *byte;
  *to = bits >> (offset & 1) * 4 & ((1u << 4 * kCount) - 1);
}

// @store_nibbles
// Another thread may store the other half of a byte, and there is no atomic narrower than a word. So every store of
// less than a word is atomic: a plain one would race with its neighbour.
template <int kCount>
INLINE void store_nibbles(u8* base, i64 offset, u32 value, bool active = true) {
  constexpr u32 kMask = (1u << 4 * kCount) - 1;
  const u64 byte = u64(base + (offset >> 1));
  const u32 shift = byte % 4 * 8 + (offset & 1) * 4;
  u32* whole = reinterpret_cast<u32*>(byte - byte % 4);
  if (!active) return;
  atomicAnd(whole, ~(kMask << shift));
  atomicOr(whole, (value & kMask) << shift);
}

// @dynamic_shared
extern __shared__ __align__(16) u8 dynamic_shared[];

// @Words
template <int kBytes>
struct alignas(kBytes) Words {
  u32 all[kBytes / 4];
};

// @store_shared
template <int kBytes>
INLINE void store_shared(void* to, const u32 (&from)[(kBytes + 3) / 4], bool active = true) {
  if (!active) return;
  if constexpr (kBytes == 1) {
    *static_cast<u8*>(to) = from[0];
  } else if constexpr (kBytes == 2) {
    *static_cast<u16*>(to) = from[0];
  } else {
    Words<kBytes> words;
    EACH(kBytes / 4) words.all[i] = from[i];
    *static_cast<Words<kBytes>*>(to) = words;
  }
}

// @load_shared
template <int kBytes>
INLINE void load_shared(u32* to, const void* from) {
  if constexpr (kBytes == 1) {
    *to = *static_cast<const u8*>(from);
  } else if constexpr (kBytes == 2) {
    *to = *static_cast<const u16*>(from);
  } else {
    const Words<kBytes> words = *static_cast<const Words<kBytes>*>(from);
    EACH(kBytes / 4) to[i] = words.all[i];
  }
}

// @load_shared_exactly
// Left to itself, the compiler reads bytes that nothing has written, or that lie past the array: before the test, or to
// make a vector of four from three.
template <int kBytes>
INLINE void load_shared_exactly(u32* to, const void* from, bool active = true) {
  const u32 address = u32(__cvta_generic_to_shared(from));
  if constexpr (kBytes == 4) {
    *to = active ? *static_cast<const volatile u32*>(from) : 0;
  } else if constexpr (kBytes == 8) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.shared.v2.b32 {%0, %1}, [%2]; }"
                 : "+r"(to[0]), "+r"(to[1])
                 : "r"(address), "r"(u32(active))
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.shared.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
                 : "r"(address), "r"(u32(active))
                 : "memory");
  }
}

// @quotient
// Of a value that is not negative.
template <class T>
INLINE T quotient(T value, T divisor) {
  return sizeof(T) == 8 ? T(u64(value) / u64(divisor)) : T(u32(value) / u32(divisor));
}

// @quotient_by_multiplier
INLINE i32 quotient_by_multiplier(i32 value, u32 multiplier, u32 shift) {
  return (__umulhi(value, multiplier) + value) >> shift;
}

// @floor_by_multiplier
INLINE i32 floor_by_multiplier(i32 value, u32 multiplier, u32 shift) {
  const i32 sign = value >> 31;
  return quotient_by_multiplier(value ^ sign, multiplier, shift) ^ sign;
}

// @checked_index
// The coordinate that an index means, or -1 if it is out of range.
template <class Index, class T>
INLINE Index checked_index(T index, Index extent) {
  if constexpr (sizeof(T) < 8 && sizeof(Index) < 8) {
    const u32 coordinate = u32(index) + (T(-1) < T(0) && i32(index) < 0 ? extent : 0);
    return coordinate < u32(extent) ? Index(coordinate) : -1;
  } else {
    const u64 coordinate = u64(index) + (T(-1) < T(0) && i64(index) < 0 ? extent : 0);
    return coordinate < u64(extent) ? Index(coordinate) : -1;
  }
}
