#include "frit/tensor_view.h"

#include <algorithm>

#include "support/dtype.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Far beyond any memory, and far enough below 2^63 that sums of distances cannot overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 54;

using Sizes = std::span<const std::int64_t>;

bool is_within_limit(std::int64_t a, std::int64_t b, std::int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product <= kMaxElements && product >= -kMaxElements;
}

// Writes the sizes and then the strides. Returns false if they make no sense.
bool copy_axes(Sizes shape, Sizes strides, std::int64_t* __restrict axes) {
  const std::size_t rank = shape.size();
  std::int64_t count = 1;
  for (std::size_t axis = rank; axis-- > 0;) {
    const std::int64_t size = shape[axis];
    axes[axis] = size;
    axes[rank + axis] = count;
    if (size < 0 || (size != 0 && !is_within_limit(count, size, count))) return false;
  }
  if (strides.empty()) return true;
  if (strides.size() != rank) return false;
  std::int64_t reach = 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    axes[rank + axis] = strides[axis];
    std::int64_t distance = 0;
    if (shape[axis] > 1 && !is_within_limit(shape[axis] - 1, strides[axis], distance)) return false;
    if ((reach += std::abs(distance)) > kMaxElements) return false;
  }
  return true;
}

bool is_known(DType type) { return static_cast<std::size_t>(type) < kAllTypes.size(); }

// Out of line, since a launch makes a view for each tensor.
[[noreturn, gnu::noinline]] void refuse(DType type, Sizes shape, Sizes strides) {
  if (!is_known(type)) fail("{} is not an element type", static_cast<int>(type));
  if (!strides.empty() && strides.size() != shape.size()) {
    fail("the shape [{}] has {} axes, but the strides [{}] have {}", join(shape), shape.size(), join(strides),
         strides.size());
  }
  if (std::any_of(shape.begin(), shape.end(), [](std::int64_t size) { return size < 0; })) {
    fail("the shape [{}] has a negative size", join(shape));
  }
  fail("a tensor of shape [{}]{} is larger than any memory", join(shape),
       strides.empty() ? "" : fmt::format(" and strides [{}]", join(strides)));
}

}  // namespace

TensorView::TensorView(const void* data, bool is_writable, DType type, List<std::int64_t> shape,
                       List<std::int64_t> strides)
    : data_(data), rank_(shape.size()), type_(type), is_writable_(is_writable), few_axes_(rank_) {
  std::int64_t* axes = few_axes_.values;
  if (rank_ > kInlineRank) [[unlikely]] {
    many_axes_.resize(2 * rank_);
    axes = many_axes_.data();
  }
  if (!is_known(type) || !copy_axes(shape, strides, axes)) refuse(type, shape, strides);
}

}  // namespace frit
