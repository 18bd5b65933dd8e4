// Element types, and their bits. A narrow float is an unsigned integer until it is widened.
// The format of these files is described in codegen/cuda/device_library.cpp.

// @i8
using i8 = signed char;

// @i16
using i16 = short;

// @i32
using i32 = int;

// @i64
using i64 = long long;

// @u8
using u8 = unsigned char;

// @u16
using u16 = unsigned short;

// @u32
using u32 = unsigned;

// @u64
using u64 = unsigned long long;

// @f32
using f32 = float;

// @f64
using f64 = double;

// @f16
using f16 = u16;

// @bf16
using bf16 = u16;

// @e4m3
using e4m3 = u8;

// @e5m2
using e5m2 = u8;

// @e4m3fnuz
using e4m3fnuz = u8;

// @e5m2fnuz
using e5m2fnuz = u8;

// @e2m1
using e2m1 = u8;

// @e8m0
using e8m0 = u8;

// @EACH
#define EACH(n) _Pragma("unroll") for (int i = 0; i < (n); ++i)

// @INLINE
#define INLINE static __device__ __forceinline__

// @bitcast
template <class To, class From>
INLINE To bitcast(From value) {
  union {
    From from;
    To to;
  } both = {value};
  return both.to;
}

// @element
// Element i of words that hold elements as memory does.
template <class T>
INLINE T element(const u32* words, int i) {
  if constexpr (sizeof(T) == 8) {
    return bitcast<T>(u64(words[2 * i + 1]) << 32 | words[2 * i]);
  } else if constexpr (sizeof(T) == 4) {
    return bitcast<T>(words[i]);
  } else if constexpr (T(2) == T(1)) {
    return (words[i / 4] & 0xffu << i % 4 * 8) != 0;
  } else {
    return T(words[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8);
  }
}

// @nibble
INLINE u8 nibble(const u32* words, int i) { return words[i / 8] >> i % 8 * 4 & 15; }

// @word
// An element's bits with zeros above, or one half of them.
template <class T>
INLINE u32 word(T value, int half = 0) {
  if constexpr (sizeof(T) == 8) {
    return u32(bitcast<u64>(value) >> half * 32);
  } else if constexpr (sizeof(T) == 4) {
    return bitcast<u32>(value);
  } else {
    return u32(value) & ((1u << sizeof(T) * 8) - 1);
  }
}
