// The repairs of running sums, which compiler/passes/running_sums.h explains.

// @follow_maximum
// The pivots stay finite, so that infinite terms give what they would in two passes.
template <int kCount>
INLINE void follow_maximum(f32 (&sums)[kCount], f32 (&pivots)[kCount], const f32 (&greatest)[kCount]) {
  EACH(kCount) {
    const f32 pivot = fminf(fmaxf(greatest[i], pivots[i]), 3.40282347e38f);
    sums[i] *= exponential(pivots[i] - pivot);
    pivots[i] = pivot;
  }
}

// @shifted_squares
// The sum of (d + shift)^2, from the sums of d^2, of d and of 1. One that has overflowed stays infinite.
INLINE f32 shifted_squares(f32 squares, f32 sum, f32 count, f32 shift) {
  if (isinf(squares) && isfinite(shift)) return squares;
  return maximum(fmaf(shift, fmaf(count, shift, 2.0f * sum), squares), 0.0f);
}

// @follow_mean
// Moves each pivot to the mean of the old terms and the new ones, whose squares are added afterwards.
template <int kCount>
INLINE void follow_mean(f32 (&squares)[kCount], f32 (&pivots)[kCount], f32 (&offsets)[kCount], f32 (&counts)[kCount],
                        const f32 (&new_offsets)[kCount], const f32 (&new_counts)[kCount]) {
  EACH(kCount) {
    const f32 offset = offsets[i] + new_offsets[i];
    const f32 count = counts[i] + new_counts[i];
    const f32 mean = pivots[i] + fast_divide(offset, count);
    const f32 pivot = isfinite(mean) ? mean : pivots[i];
    const f32 shift = pivots[i] - pivot;
    squares[i] = shifted_squares(squares[i], offsets[i], counts[i], shift);
    offsets[i] = fmaf(count, shift, offset);
    counts[i] = count;
    pivots[i] = pivot;
  }
}
