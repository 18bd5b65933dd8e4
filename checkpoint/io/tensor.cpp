#include "checkpoint/io/tensor.h"

#include <algorithm>

#include "support/text.h"

namespace frit {

std::optional<std::int64_t> element_count(std::span<const std::int64_t> shape) {
  constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;
  std::int64_t reach = 1;  // a size of 0 does not excuse the others, which still make the strides
  for (std::int64_t size : shape) {
    if (size < 0 || size > kMaxElements / reach) return std::nullopt;
    reach *= std::max<std::int64_t>(size, 1);
  }
  return std::find(shape.begin(), shape.end(), 0) == shape.end() ? reach : 0;
}

std::string describe(DType type, std::span<const std::int64_t> shape) {
  return fmt::format("{}[{}]", dtype_name(type), join(shape, ","));
}

}  // namespace frit
