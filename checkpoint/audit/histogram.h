#pragma once

#include <vector>

#include "checkpoint/audit/floats.h"
#include "frit/audit.h"

namespace frit::audit {

// Magnitudes, in bins so fine that all of a bin's round to one value at any power-of-two scale. With each bin's first
// two moments, one pass over a tensor gives its error at every scale. The sums are integers, so the result does not
// depend on the order in which threads add their parts.
class Histogram {
 public:
  static constexpr std::int64_t kMaxElements = 1 << 21;

  Histogram() = default;
  // Of at most kMaxElements of a float tensor.
  Histogram(const HostTensor& tensor, std::int64_t begin, std::int64_t count, DType to);

  void add(const Histogram& other);

  // Fills in the counts, the range, the errors and the verdict.
  void judge(DType to, TensorAudit& audit) const;

 private:
  struct Bin {
    std::uint32_t key;  // the bits of its lower edge, plus 1 unless its values are all on that edge
    std::uint64_t count;
    std::uint64_t sum;  // of the distances from the edge, in f32's last places
    std::uint64_t squares;
  };
  struct Outcome;

  Outcome cast(DType to, int scale_log2) const;

  std::vector<Bin> bins_;  // the finite non-zero ones, by key
  std::int64_t zero_ = 0;
  std::int64_t nonfinite_ = 0;
  Range range_;
};

}  // namespace frit::audit
