// Conversions between element types. Narrowing packs a word's worth of elements, the first in the low bits.

// @HAS_FP8_CONVERSIONS
// sm_89 has these instructions, but NVRTC 12.0 knows them only from sm_90 on.
#define HAS_FP8_CONVERSIONS \
  (__CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201))

// @from_bf16
INLINE f32 from_bf16(bf16 x) { return __uint_as_float(u32(x) << 16); }

// @from_f16
INLINE f32 from_f16(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

// @from_e5m2
INLINE f32 from_e5m2(e5m2 x) { return from_f16(u16(x << 8)); }

// @decoded
// A finite float of kBits bits. Moved to the top of an f32's mantissa it lacks only a scale, subnormal or not.
template <int kBits, int kMantissa, int kBias>
INLINE f32 decoded(u32 x) {
  const u32 sign = x >> (kBits - 1) << 31;
  const u32 magnitude = (x & ((1 << (kBits - 1)) - 1)) << (23 - kMantissa);
  return __uint_as_float(sign | magnitude) * __uint_as_float((254 - kBias) << 23);
}

// @from_e4m3_pair
INLINE f32 from_e4m3_pair(u16 pair, int which) {
#if HAS_FP8_CONVERSIONS
  u32 halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  return from_f16(u16(halves >> which * 16));
#else
  const u8 x = pair >> which * 8;
  return (x & 0x7f) == 0x7f ? __uint_as_float(0x7fffffff) : decoded<8, 3, 7>(x);
#endif
}

// @from_e4m3
INLINE f32 from_e4m3(const u32* words, int i) { return from_e4m3_pair(element<u16>(words, i / 2), i % 2); }

// @from_e4m3fnuz
INLINE f32 from_e4m3fnuz(e4m3fnuz x) { return x == 0x80 ? __uint_as_float(0x7fffffff) : decoded<8, 3, 8>(x); }

// @from_e5m2fnuz
INLINE f32 from_e5m2fnuz(e5m2fnuz x) { return x == 0x80 ? __uint_as_float(0x7fffffff) : decoded<8, 2, 16>(x); }

// @from_e2m1
INLINE f32 from_e2m1(e2m1 x) { return decoded<4, 1, 1>(x); }

// @from_e8m0
INLINE f32 from_e8m0(e8m0 x) { return __uint_as_float(u32(x) << 23 | (x == 0 || x == 0xff ? 1 << 22 : 0)); }

// @pack_f16
INLINE u32 pack_f16(f32 a, f32 b) {
  u32 both;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(a), "f"(b));
#else
  asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(both)
      : "f"(a), "f"(b));
#endif
  return both;
}

// @pack_bf16
INLINE u32 pack_bf16(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  u32 both;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(both) : "f"(a), "f"(b));
  return both;
#else
  const auto rounded = [](f32 x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? 0x7fff0000 : bits + 0x7fff + (bits >> 16 & 1);
  };
  return __byte_perm(rounded(a), rounded(b), 0x7632);
#endif
}

// @e5m2_to_f16x2
// One half of a word's four elements.
INLINE u32 e5m2_to_f16x2(u32 bytes, int half) { return __byte_perm(bytes, 0, half ? 0x3424 : 0x1404); }

// @e4m3_to_f16x2
// Without the instruction: the sign and the seven other bits move into place, and lack only a factor of 256. Adding 1
// to those seven carries just where they mean NaN, into the bit that makes an f16 NaN of them.
INLINE u32 e4m3_to_f16x2(u32 bytes, int half) {
  u32 pair;
#if HAS_FP8_CONVERSIONS
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(bytes));
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(halves[half]));
#else
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(pair) : "r"(bytes), "r"(half ? 0xb3a2 : 0x9180));
  pair = pair << 7 & 0xbf80bf80;
  pair |= (pair + 0x00800080) & 0x40004000;
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
#endif
  return pair;
}

// @f16x2_to_bf16x2
INLINE u32 f16x2_to_bf16x2(u32 pair) { return pack_bf16(from_f16(u16(pair)), from_f16(u16(pair >> 16))); }

// @magnitude_code
// The code nearest to |x|, at most kLimit, which NaN gives too. Adding a power of two whose last place is the
// format's step there makes the adder do the rounding, and leaves the count of steps in the sum's low bits.
template <int kMantissa, int kBias, u32 kLimit>
INLINE u32 magnitude_code(f32 x) {
  const f32 magnitude = fminf(fabsf(x), 0x1p20f);
  const u32 exponent = max(__float_as_uint(magnitude) >> 23, 128u - kBias);
  const u32 power = (exponent + 23 - kMantissa) << 23;
  const u32 steps = __float_as_uint(magnitude + __uint_as_float(power)) - power;
  return min(((exponent - (128 - kBias)) << kMantissa) + steps, kLimit);
}

// @pack_bytes
template <class Encode>
INLINE u32 pack_bytes(f32 a, f32 b, f32 c, f32 d, Encode encode) {
  return encode(a) | encode(b) << 8 | encode(c) << 16 | encode(d) << 24;
}

// @pack_signed_fp8
// The code after the largest is infinity in e5m2 and NaN in e4m3: just what overflow gives without saturation.
template <int kMantissa, int kBias, u32 kLargest, bool kSaturate>
INLINE u32 pack_signed_fp8(f32 a, f32 b, f32 c, f32 d) {
  return pack_bytes(a, b, c, d, [](f32 x) {
    return x != x ? 0x7f
                  : magnitude_code<kMantissa, kBias, kLargest + !kSaturate>(x) | (__float_as_uint(x) >> 24 & 0x80);
  });
}

// @pack_e4m3
template <bool kSaturate>
INLINE u32 pack_e4m3(f32 a, f32 b, f32 c, f32 d) {
#if HAS_FP8_CONVERSIONS
  u32 all;
  asm("{ .reg .b16 a, b; cvt.rn.satfinite.e4m3x2.f32 a, %2, %1; cvt.rn.satfinite.e4m3x2.f32 b, %4, %3;"
      " mov.b32 %0, {a, b}; }"
      : "=r"(all)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return kSaturate ? all : all + pack_bytes(a, b, c, d, [](f32 x) { return u32(fabsf(x) > 464.0f); });
#else
  return pack_signed_fp8<3, 7, 0x7e, kSaturate>(a, b, c, d);
#endif
}

// @pack_e5m2
template <bool kSaturate>
INLINE u32 pack_e5m2(f32 a, f32 b, f32 c, f32 d) {
#if HAS_FP8_CONVERSIONS
  u32 all;
  asm("{ .reg .b16 a, b; cvt.rn.satfinite.e5m2x2.f32 a, %2, %1; cvt.rn.satfinite.e5m2x2.f32 b, %4, %3;"
      " mov.b32 %0, {a, b}; }"
      : "=r"(all)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return kSaturate ? all : all + pack_bytes(a, b, c, d, [](f32 x) { return u32(fabsf(x) >= 61440.0f); });
#else
  return pack_signed_fp8<2, 15, 0x7b, kSaturate>(a, b, c, d);
#endif
}

// @pack_fnuz
// The code of -0 is NaN here, so zero takes no sign.
template <int kMantissa, int kBias, bool kSaturate>
INLINE u32 pack_fnuz(f32 a, f32 b, f32 c, f32 d) {
  return pack_bytes(a, b, c, d, [](f32 x) {
    const u32 code = magnitude_code<kMantissa, kBias, 0x7f + !kSaturate>(x);
    return x != x ? 0x80 : code == 0 ? 0 : code | (__float_as_uint(x) >> 24 & 0x80);
  });
}

// @pack_e4m3fnuz
template <bool kSaturate>
INLINE u32 pack_e4m3fnuz(f32 a, f32 b, f32 c, f32 d) {
  return pack_fnuz<3, 8, kSaturate>(a, b, c, d);
}

// @pack_e5m2fnuz
template <bool kSaturate>
INLINE u32 pack_e5m2fnuz(f32 a, f32 b, f32 c, f32 d) {
  return pack_fnuz<2, 16, kSaturate>(a, b, c, d);
}

// @pack_e2m1
INLINE u32 pack_e2m1(f32 a, f32 b, f32 c, f32 d, f32 e, f32 f, f32 g, f32 h) {
#if __CUDA_ARCH_FAMILY_SPECIFIC__ >= 1000 || defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL)
  u32 all;
  asm("{ .reg .b8 a, b, c, d; cvt.rn.satfinite.e2m1x2.f32 a, %2, %1; cvt.rn.satfinite.e2m1x2.f32 b, %4, %3;"
      " cvt.rn.satfinite.e2m1x2.f32 c, %6, %5; cvt.rn.satfinite.e2m1x2.f32 d, %8, %7; mov.b32 %0, {a, b, c, d}; }"
      : "=r"(all)
      : "f"(a), "f"(b), "f"(c), "f"(d), "f"(e), "f"(f), "f"(g), "f"(h));
  return all;
#else
  const auto encode = [](f32 x) { return magnitude_code<1, 1, 7>(x) | (x != x ? 0 : __float_as_uint(x) >> 28 & 8); };
  return pack_bytes(a, c, e, g, encode) | pack_bytes(b, d, f, h, encode) << 4;
#endif
}

// @pack_e8m0
template <bool kSaturate, bool kDown>
INLINE u32 pack_e8m0(f32 a, f32 b, f32 c, f32 d) {
#if __CUDA_ARCH_FAMILY_SPECIFIC__ >= 1000 || defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM120_ALL)
  if constexpr (kSaturate) {
    const auto pair = [](f32 low, f32 high) {
      u16 both;
      if constexpr (kDown) {
        asm("cvt.rz.satfinite.ue8m0x2.f32 %0, %2, %1;" : "=h"(both) : "f"(fabsf(low)), "f"(fabsf(high)));
      } else {
        asm("cvt.rp.satfinite.ue8m0x2.f32 %0, %2, %1;" : "=h"(both) : "f"(fabsf(low)), "f"(fabsf(high)));
      }
      return u32(both);
    };
    return pair(a, b) | pair(c, d) << 16;
  }
#endif
  return pack_bytes(a, b, c, d, [](f32 x) {
    const u32 bits = __float_as_uint(x) & 0x7fffffff;
    // The least code, 2^-127, is itself subnormal.
    const u32 code = kDown ? bits >> 23 : bits <= 0x400000 ? 0 : (bits + 0x7fffff) >> 23;
    return x != x ? 0xff : min(code, kSaturate ? 254u : 255u);
  });
}

// @to_odd
INLINE f32 to_odd(f64 x) {
  const f32 toward_zero = __double2float_rz(x);
  return __uint_as_float(__float_as_uint(toward_zero) | (f64(toward_zero) != x));
}

// @integer_to_odd
template <class T>
INLINE f32 integer_to_odd(T x) {
  if constexpr (sizeof(T) == 4 && T(-1) < T(0)) {
    return __uint_as_float(__float_as_uint(__int2float_rz(x)) | (T(__int2float_rz(x)) != x));
  } else {
    const f32 toward_zero = T(-1) < T(0) ? __ll2float_rz(x) : __ull2float_rz(x);
    return __uint_as_float(__float_as_uint(toward_zero) | (T(toward_zero) != x));
  }
}

// @to_integer
// The instructions truncate and saturate, but some give the sign bit for NaN.
template <class T, class F>
INLINE T to_integer(F x) {
  constexpr bool kSigned = T(-1) < T(0);
  constexpr bool kSingle = sizeof(F) == 4;
  if ((!kSingle || sizeof(T) == 8) && x != x) return 0;
  if constexpr (sizeof(T) == 8 && kSigned) {
    return kSingle ? __float2ll_rz(x) : __double2ll_rz(x);
  } else if constexpr (sizeof(T) == 8) {
    return kSingle ? __float2ull_rz(x) : __double2ull_rz(x);
  } else if constexpr (sizeof(T) == 4 && !kSigned) {
    return kSingle ? __float2uint_rz(x) : __double2uint_rz(x);
  } else {
    constexpr i32 kHigh = i32((u64(1) << (8 * sizeof(T) - kSigned)) - 1);
    return T(max(min(kSingle ? __float2int_rz(x) : __double2int_rz(x), kHigh), kSigned ? -kHigh - 1 : 0));
  }
}

// @limited
template <class T>
INLINE T limited(T x, T largest) {
  return fabs(x) > largest ? copysign(largest, x) : x;
}

// @positive_past_e2m1
// Without saturation, what rounds past 6 is NaN, which e2m1 writes as +6.
INLINE f32 positive_past_e2m1(f32 x) { return x <= -7.0f ? 6.0f : x; }

// @flushed
template <class T>
INLINE T flushed(T x, T least_kept) {
  return fabs(x) < least_kept ? copysign(T(0), x) : x;
}

// @raised
template <class T>
INLINE T raised(T x, T least) {
  return x != 0 && fabs(x) < least ? copysign(least, x) : x;
}
