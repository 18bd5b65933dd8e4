// What threads work out together: reductions and top-k.

// @across_lanes
// Both partners of an exchange combine the same two values, so all lanes end with the same bits.
template <u32 kLanes, class T, class Combine>
INLINE T across_lanes(T value, Combine combine) {
  EACH(5) {
    if (kLanes >> i & 1) value = combine(value, T(__shfl_xor_sync(~0u, value, 1 << i)));
  }
  return value;
}

// @from_lane
template <class T>
INLINE T from_lane(T value, int lane) {
  return T(__shfl_sync(~0u, value, lane));
}

// @into_first_warp
// Combines the values of the warps that differ in kWarps. Only the first of them gets the result.
template <u32 kWarps, int kAtOnce, int kThreads, class T, int kCount, class Combine>
INLINE void into_first_warp(T (&values)[kCount], Combine combine) {
  volatile T* own = reinterpret_cast<T*>(dynamic_shared) + threadIdx.x;
#pragma unroll
  for (int first = 0; first < kCount; first += kAtOnce) {
    __syncthreads();
    EACH(min(kAtOnce, kCount - first)) own[i * kThreads] = values[first + i];
    __syncthreads();
    if ((threadIdx.x & kWarps) != 0) continue;
#pragma unroll 1
    for (u32 other = kWarps; other != 0; other = (other - 1) & kWarps) {
      EACH(min(kAtOnce, kCount - first)) values[first + i] = combine(values[first + i], own[i * kThreads + other]);
    }
  }
}

// @maximum_f16x2
INLINE u32 maximum_f16x2(u32 a, u32 b) {
  asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @maximum_bf16x2
INLINE u32 maximum_bf16x2(u32 a, u32 b) {
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @maximum_of_pair
template <f32 (*kWiden)(u16)>
INLINE f32 maximum_of_pair(u32 pair) {
  return maximum(kWiden(u16(pair)), kWiden(u16(pair >> 16)));
}

// @minimum_f16x2
INLINE u32 minimum_f16x2(u32 a, u32 b) {
  asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @minimum_bf16x2
INLINE u32 minimum_bf16x2(u32 a, u32 b) {
  asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// @minimum_of_pair
template <f32 (*kWiden)(u16)>
INLINE f32 minimum_of_pair(u32 pair) {
  return minimum(kWiden(u16(pair)), kWiden(u16(pair >> 16)));
}

// @kNoIndex
constexpr i32 kNoIndex = 0x7fffffff;

// @order_key key_value
// A signed integer in the value's order. Adding 0 turns -0 into +0, and any f32 NaN into the greatest one.
INLINE i32 flip_negative(i32 bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
INLINE i64 flip_negative(i64 bits) { return bits ^ (bits >> 63 & 0x7fffffffffffffff); }
INLINE i32 order_key(f32 x) {
  // The sum leaves as an integer. Otherwise the compiler may flip its sign as a float's, which need not keep a NaN's
  // bits.
  i32 bits;
  asm("{ .reg .f32 sum; add.rn.f32 sum, %1, 0f00000000; mov.b32 %0, sum; }" : "=r"(bits) : "f"(x));
  return flip_negative(bits);
}
INLINE i64 order_key(f64 x) { return x != x ? 0x7fffffffffffffff : flip_negative(__double_as_longlong(x + 0.0)); }
INLINE i32 order_key(i32 x) { return x; }
INLINE i32 order_key(u32 x) { return x ^ 1u << 31; }
INLINE i64 order_key(i64 x) { return x; }
INLINE i64 order_key(u64 x) { return x ^ u64(1) << 63; }
// Each of these is its own inverse.
template <class T, class Key>
INLINE T key_value(Key key) {
  if constexpr (T(0.5) != T(0)) {
    return bitcast<T>(flip_negative(key));
  } else {
    return T(order_key(T(key)));
  }
}

// @order_keys
template <class Key>
INLINE void order_keys(Key* keys, int a, int b) {
  const Key greater = max(keys[a], keys[b]);
  keys[b] = min(keys[a], keys[b]);
  keys[a] = greater;
}

// @order_pairs
// With kAscends, places[a] is known to be the lower, so a tie never swaps.
template <bool kAscends, class Key>
INLINE void order_pairs(Key* keys, i32* places, int a, int b) {
  u32 swaps = keys[b] > keys[a];
  if constexpr (!kAscends && sizeof(Key) == 4) {
    // One comparison of 64 bits is two instructions, where C++ would take three.
    asm("{ .reg .b64 x, y; .reg .pred p; mov.b64 x, {%1, %2}; mov.b64 y, {%3, %4}; setp.gt.s64 p, x, y;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(swaps)
        : "r"(places[a]), "r"(keys[b]), "r"(places[b]), "r"(keys[a]));
  } else if constexpr (!kAscends) {
    swaps |= (keys[b] == keys[a]) & (places[b] < places[a]);
  }
  const i32 first = swaps ? places[b] : places[a];
  places[b] = swaps ? places[a] : places[b];
  places[a] = first;
  order_keys(keys, a, b);
}

// @keep_best
// The greatest kCount of this lane's sorted keys and its partner's, in no order.
template <int kCount, class Key>
INLINE void keep_best(Key* keys, int distance) {
  Key other[kCount];
  EACH(kCount) other[i] = __shfl_xor_sync(~0u, keys[kCount - 1 - i], distance);
  EACH(kCount) keys[i] = max(keys[i], other[i]);
}

// @drop_first
template <int kCount, class Key>
INLINE void drop_first(Key* keys, i32* places, Key lowest, bool active) {
  EACH(kCount) {
    const bool is_last = i + 1 == kCount;
    keys[i] = active ? (is_last ? lowest : keys[i + !is_last]) : keys[i];
    places[i] = active ? (is_last ? kNoIndex : places[i + !is_last]) : places[i];
  }
}
