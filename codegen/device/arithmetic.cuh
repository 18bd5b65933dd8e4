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

// @integer_abs
template <class T>
INLINE T integer_abs(T a) {
  return a > 0 ? a : T(0 - u64(a));
}

// @floor_divide
template <class T>
INLINE T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if constexpr (T(-1) < T(0)) {
    if (b == -1) return T(0 - u64(a));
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
