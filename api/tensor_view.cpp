#include "frit/tensor_view.h"

#include <algorithm>

#include "support/dtype.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Far beyond any memory, and far enough below 2^63 that sums of distances cannot overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 54;

bool is_within_limit(std::int64_t a, std::int64_t b, std::int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product <= kMaxElements && product >= -kMaxElements;
}

}  // namespace

TensorView::TensorView(const void* data, bool is_writable, DType type, List<std::int64_t> shape,
                       List<std::int64_t> strides)
    : data_(data), rank_(shape.size()), type_(type), is_writable_(is_writable) {
  if (static_cast<std::size_t>(type) >= kAllTypes.size()) fail("{} is not an element type", static_cast<int>(type));
  if (!strides.empty() && strides.size() != rank_) {
    fail("the shape [{}] has {} axes, but the strides [{}] have {}", join(shape), rank_, join(strides), strides.size());
  }
  if (rank_ > kInlineRank) many_axes_.resize(2 * rank_);
  std::int64_t* axes = rank_ > kInlineRank ? many_axes_.data() : few_axes_;
  std::int64_t count = 1;
  std::int64_t reach = 0;
  for (std::size_t axis = rank_; axis-- > 0;) {
    const std::int64_t size = shape[axis];
    if (size < 0) fail("the shape [{}] has a negative size", join(shape));
    axes[axis] = size;
    axes[rank_ + axis] = strides.empty() ? count : strides[axis];
    if (size <= 1) continue;
    std::int64_t distance = 0;
    if (!is_within_limit(count, size, count) || !is_within_limit(size - 1, axes[rank_ + axis], distance) ||
        (reach += std::abs(distance)) > kMaxElements) {
      fail("a tensor of shape [{}]{} is larger than any memory", join(shape),
           strides.empty() ? "" : fmt::format(" and strides [{}]", join(strides)));
    }
  }
}

}  // namespace frit
