// Pointwise functions that CUDA lacks, or has with another meaning or at a higher cost.

// @pick
template <class T>
INLINE T pick(bool test, T a, T b) {
  return test ? a : b;
}

// @maximum
template <class T>
INLINE T maximum(T a, T b) {
  return a > b || a != a ? a : b;
}
#if __CUDA_ARCH__ >= 800
INLINE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// @minimum
template <class T>
INLINE T minimum(T a, T b) {
  return a < b || a != a ? a : b;
}
#if __CUDA_ARCH__ >= 800
INLINE f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

// @negated
// ptxas 13.0 miscompiles integer negation for sm_90: it drops one that feeds a chain of maxima or minima, and does not
// wrap a 16-bit one. So this subtracts from a zero that it cannot know, since no grid has a third dimension.
template <class T>
INLINE T negated(T a) {
  u32 zero;
  asm("mov.u32 %0, %%ctaid.z;" : "=r"(zero));
  return T(zero - u64(a));
}

// @integer_abs
template <class T>
INLINE T integer_abs(T a) {
  return a > 0 ? a : negated(a);
}

// @floor_divide
template <class T>
INLINE T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if constexpr (T(-1) < T(0)) {
    if (b == -1) return negated(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  } else {
    return a / b;
  }
}

// @modulo
template <class T>
INLINE T modulo(T a, T b) {
  return b == 0 ? 0 : T(u64(a) - u64(b) * u64(floor_divide(a, b)));
}

// @real_modulo
template <class T>
INLINE T real_modulo(T a, T b) {
  const T rest = fmod(a, b);
  if (rest == 0) return copysign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// @real_floor_divide
template <class T>
INLINE T real_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = fmod(a, b);
  const T whole = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (whole == 0) return copysign(T(0), a / b);
  const T below = floor(whole);
  return whole - below > T(0.5) ? below + 1 : below;
}

// @integer_power
template <class T>
INLINE T integer_power(T base, T exponent) {
  if constexpr (T(-1) < T(0)) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  }
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = T(u64(base) * u64(base))) {
    if (exponent & 1) result = T(u64(result) * u64(base));
  }
  return result;
}

// @shift_left
template <class T>
INLINE T shift_left(T a, T count) {
  return u64(count) < 8 * sizeof(T) ? T(u64(a) << count) : 0;
}

// @shift_right
template <class T>
INLINE T shift_right(T a, T count) {
  return u64(count) < 8 * sizeof(T) ? T(a >> count) : T(a > 0 || a == 0 ? 0 : -1);
}

// @exponential
// Rounding the product costs |x| ulp, which the language allows.
INLINE f32 exponential(f32 x) {
  x *= 1.44269504f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// @sigmoid
INLINE f32 sigmoid(f32 x) {
  x = 1.0f + exponential(-x);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// @silu
INLINE f32 silu(f32 x) { return x * sigmoid(x); }

// @sin_f32 cos_f32
// CUDA's own functions keep an array in local memory for large angles, which costs every kernel that calls them a
// stack.
struct Quadrant {
  f32 angle;  // within an eighth of a turn of 0
  u32 number;
};
// Payne and Hanek's reduction: only 96 bits of 2 / pi can change the fraction of a product with 24 bits.
static __device__ __noinline__ Quadrant large_quadrant(f32 x) {
  const u32 bits = __float_as_uint(x);
  const u32 skipped = (bits >> 23 & 0xff) - 120;
  u32 digits[] = {0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
#pragma unroll
  for (u32 word = 0; word < 4; ++word) {
    EACH(7) digits[i] = word < skipped / 32 ? digits[i + 1] : digits[i];
  }
  EACH(3) digits[i] = u32((u64(digits[i]) << 32 | digits[i + 1]) << skipped % 32 >> 32);
  const u64 mantissa = (bits & 0x7fffff) | 0x800000;
  // Two bits of quadrants, and 62 of their fraction.
  u64 turns = (mantissa * digits[0] << 32) + mantissa * digits[1] + (mantissa * digits[2] >> 32);
  if (bits >> 31 != 0) turns = 0 - turns;
  return {f32(f64(i64(turns << 2)) * 0x1.921fb54442d18p-64) + (x - x), u32((turns + (u64(1) << 61)) >> 62)};
}
// The sine of x plus `shift` right angles.
INLINE f32 shifted_sine(f32 x, u32 shift) {
  const f32 rounded = fmaf(x, 0x1.45f306p-1f, 0x1.8p23f);
  const f32 whole = rounded - 0x1.8p23f;
  // pi / 2 in three parts.
  Quadrant q = {fmaf(whole, 0x1.ee59dap-50f, fmaf(whole, 0x1.777a5cp-25f, fmaf(whole, -0x1.921fb6p0f, x))),
                __float_as_uint(rounded)};
  if (__builtin_expect(fabsf(x) > 0x1p17f, 0)) q = large_quadrant(x);
  const f32 a = q.angle, square = a * a;
  // Taylor's series, of the cosine in odd quadrants.
  const bool odd = (q.number + shift) % 2 != 0;
  f32 series = odd ? fmaf(square, -1.0f / 3628800, 1.0f / 40320) : 1.0f / 362880;
  series = fmaf(series, square, odd ? -1.0f / 720 : -1.0f / 5040);
  series = fmaf(series, square, odd ? 1.0f / 24 : 1.0f / 120);
  series = fmaf(series, square, odd ? -0.5f : -1.0f / 6);
  const f32 first = odd ? 1.0f : a;
  const f32 value = fmaf(series, square * first, first);
  return (q.number + shift) % 4 >= 2 ? -value : value;
}
INLINE f32 sin_f32(f32 x) { return x == 0 ? x : shifted_sine(x, 0); }
INLINE f32 cos_f32(f32 x) { return shifted_sine(x, 1); }

// @double_sigmoid
INLINE f64 double_sigmoid(f64 x) {
  const f64 small = exp(-fabs(x));
  return (x >= 0 ? 1 : small) / (1 + small);
}

// @double_silu
INLINE f64 double_silu(f64 x) {
  // Far down, exp(x) is subnormal before the product is.
  return x < -700 ? x * exp(x + 64) * 1.603810890548638e-28 : x * double_sigmoid(x);
}

// @divide_all
static __device__ __noinline__ f32 divide_slowly(f32 a, f32 b) { return a / b; }
// x[i] /= d, correctly rounded. A product with the rounded reciprocal, corrected once by its exact residual, is the
// rounded quotient unless something overflows or underflows. Without kKeepsTiny, quotients under 2^-40 may be inexact.
template <int kCount, bool kKeepsTiny>
INLINE void divide_all(f32* x, f32 d) {
  const f32 r = __frcp_rn(d);
  f32 q[kCount];
  bool safe = d >= 0x1p-60f && d <= 0x1p60f;
  EACH(kCount) {
    q[i] = x[i] * r;
    q[i] = fmaf(-fmaf(d, q[i], -x[i]), r, q[i]);
    // Doubling drops the sign, and the decrement takes zero to the top.
    if (kKeepsTiny) safe &= __float_as_uint(x[i]) * 2 - 1 >= __float_as_uint(0x1p-60f) * 2;
  }
  // Overflow, an infinity and a NaN all end as NaN, and one instruction tests two values for that.
  EACH((kCount + 1) / 2) {
    u32 ordered;
    asm("{ .reg .pred p; setp.num.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ordered)
        : "f"(q[i]), "f"(q[kCount - 1 - i]));
    safe &= ordered != 0;
  }
  if (__builtin_expect(!safe, 0)) {
    EACH(kCount) q[i] = divide_slowly(x[i], d);
  }
  EACH(kCount) x[i] = q[i];
}

// @fast_sqrt
INLINE f32 fast_sqrt(f32 x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// @fast_tanh
INLINE f32 fast_tanh(f32 x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// @fast_log2
INLINE f32 fast_log2(f32 x) {
  asm("lg2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// @fast_log
INLINE f32 fast_log(f32 x) { return fast_log2(x) * 0.693147181f; }

// @fast_divide
INLINE f32 fast_divide(f32 a, f32 b) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
  return a * b;
}

// @add_f16x2
INLINE u32 add_f16x2(u32 a, u32 b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @subtract_f16x2
INLINE u32 subtract_f16x2(u32 a, u32 b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @multiply_f16x2
INLINE u32 multiply_f16x2(u32 a, u32 b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @add_bf16x2
INLINE u32 add_bf16x2(u32 a, u32 b) {
  asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @subtract_bf16x2
INLINE u32 subtract_bf16x2(u32 a, u32 b) {
  asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @multiply_bf16x2
INLINE u32 multiply_bf16x2(u32 a, u32 b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
