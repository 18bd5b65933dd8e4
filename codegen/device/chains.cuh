// Chains of products: codegen/lower/chains says how the parts fit.

// @span span_of any_span span_over span_over_lanes low_of high_of may_hold must_hold
// The least and the greatest of some integers, in the halves of one value. A span that would reach the ends of i32, or
// leave its type, stands for any integer.
constexpr i32 kSpanEnd = 0x7fffffff;
INLINE i64 low_of(u64 a) { return i32(a); }
INLINE i64 high_of(u64 a) { return i32(a >> 32); }
template <class T = i64>
INLINE u64 span(i64 low, i64 high) {
  const bool fits = low > -kSpanEnd && high < kSpanEnd && i64(T(low)) == low && i64(T(high)) == high;
  return u64(u32(fits ? high : kSpanEnd)) << 32 | u32(fits ? low : -kSpanEnd);
}
INLINE u64 span_of(i64 value) { return span(value, value); }
template <class T>
INLINE u64 any_span() {
  return T(2) == T(1) ? span(0, 1) : span_of(kSpanEnd);
}
INLINE u64 span_over(u64 a, u64 b) {
  return u64(u32(max(i32(a >> 32), i32(b >> 32)))) << 32 | u32(min(i32(a), i32(b)));
}
INLINE u64 span_over_lanes(u64 a) { return across_lanes<31>(a, span_over); }
INLINE bool may_hold(u64 a) { return high_of(a) != 0; }
INLINE bool must_hold(u64 a) { return low_of(a) != 0; }

// @SPAN_RULE
#define SPAN_RULE(name, low, high)                                      \
  template <class T>                                                    \
  INLINE u64 name(u64 first, u64 second = 0) {                          \
    const i64 a = low_of(first), A = high_of(first);                    \
    [[maybe_unused]] const i64 b = low_of(second), B = high_of(second); \
    return span<T>(low, high);                                          \
  }

// @span_cast
SPAN_RULE(span_cast, a, A)

// @span_negate
SPAN_RULE(span_negate, negated(A), negated(a))

// @span_abs
SPAN_RULE(span_abs, max(max(a, negated(A)), 0ll), max(negated(a), A))

// @span_add
SPAN_RULE(span_add, a + b, A + B)

// @span_subtract
SPAN_RULE(span_subtract, a - B, A - b)

// @span_multiply
SPAN_RULE(span_multiply, min(min(a* b, a* B), min(A* b, A* B)), max(max(a* b, a* B), max(A* b, A* B)))

// @span_floor_divide
template <class T>
INLINE u64 span_floor_divide(u64 first, u64 second) {
  const i32 divisor = i32(second);
  if (high_of(first) == kSpanEnd || divisor <= 0 || divisor != high_of(second)) return any_span<T>();
  return span<T>(floor_divide<i32>(i32(first), divisor), floor_divide<i32>(i32(first >> 32), divisor));
}

// @span_minimum span_bit_and
SPAN_RULE(span_minimum, min(a, b), min(A, B))
SPAN_RULE(span_bit_and, a& b, A& B)

// @span_maximum span_bit_or
SPAN_RULE(span_maximum, max(a, b), max(A, B))
SPAN_RULE(span_bit_or, a | b, A | B)

// @span_bit_not
SPAN_RULE(span_bit_not, !A, !a)

// @span_less
SPAN_RULE(span_less, A < b, a < B)

// @span_less_equal
SPAN_RULE(span_less_equal, A <= b, a <= B)

// @span_equal span_not_equal
SPAN_RULE(span_equal, a == B && A == b, a <= B && b <= A)
SPAN_RULE(span_not_equal, a > B || b > A, a != B || A != b)

// @span_where
template <class T>
INLINE u64 span_where(u64 test, u64 a, u64 b) {
  return must_hold(test) ? a : may_hold(test) ? span_over(a, b) : b;
}

// @take_lowest_bit
INLINE i32 take_lowest_bit(u32& bits) {
  const i32 place = __ffs(bits) - 1;
  bits &= bits - 1;
  return place;
}

// @has_bit
INLINE bool has_bit(u32 bits, i32 place) { return (bits >> place & 1) != 0; }

// @rescaling
// What takes a sum of exponentials from one maximum to the next. Both count as the nearest finite value.
INLINE f32 rescaling(f32 before, f32 after) {
  constexpr f32 kLargest = 3.40282347e38f;
  return exponential(fminf(fmaxf(before, -kLargest), kLargest) - fminf(fmaxf(after, -kLargest), kLargest));
}

// @has_moved
// Whether any of the warp's rows has a new maximum.
INLINE bool has_moved(const f32* factors) { return __any_sync(~0u, factors[0] != 1.0f | factors[1] != 1.0f); }

// @is_moderate scaled_exponential
INLINE bool is_moderate(f32 pivot, f32 scale) {
  return fabsf(scale > 1e-30f & scale < 1e30f ? pivot : 512.0f) < 512.0f;
}
INLINE f32 scaled_exponential(f32 x, f32 scale, f32 pivot) {
  x = fmaf(x, scale * 1.44269504f, pivot * -1.44269504f);
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// @split_into_bf16
// Each piece has the next 8 bits of both values, so three have them all. The pieces' words are kApart apart. A piece
// that would be 0 is the least number of its value's sign, since times an infinity it must not give NaN.
template <int kPieces, int kApart>
INLINE void split_into_bf16(u32* words, f32 a, f32 b) {
  const auto least = [](f32 x) { return x == 0.0f ? 0u : word(x) & 0x80000000u | 0x10000u; };
  const u32 least_a = least(a), least_b = least(b);
  const auto take = [](f32& x, u32 otherwise) {
    const f32 piece = bitcast<f32>(word(x) & 0xffff0000u);
    x = x == piece ? 0.0f : x - piece;
    return piece == 0.0f ? otherwise : word(piece);
  };
  EACH(kPieces) words[i * kApart] = __byte_perm(take(a, least_a), take(b, least_b), 0x7632);
}

// @has_non_finite
// Of eight 16-bit floats. Adding 1 to a full exponent carries into the place of the sign.
template <bool kIsBf16>
INLINE bool has_non_finite(const u32* words) {
  constexpr u32 kExponents = kIsBf16 ? 0x7f807f80u : 0x7c007c00u, kOnes = kIsBf16 ? 0x00800080u : 0x04000400u;
  u32 carries = 0;
  EACH(4) carries |= (words[i] & kExponents) + kOnes;
  return (carries & 0x80008000u) != 0;
}

// @wait_for_turn end_turn start_turns finish_turns
// Two consumer warpgroups take turns. Each waits at a barrier of its own, at which the other only arrives.
INLINE void wait_for_turn(u32 group) { asm volatile("bar.sync %0, 256;" : : "r"(2 + group) : "memory"); }
INLINE void end_turn(u32 group) { asm volatile("bar.arrive %0, 256;" : : "r"(3 - group) : "memory"); }
INLINE void start_turns(u32 group) {
  if (group == 1) end_turn(group);
  wait_for_turn(group);
}
INLINE void finish_turns(u32 group) {
  if (group == 0) end_turn(group);
}
