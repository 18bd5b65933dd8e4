#include "runtime/tensor_maps.h"

#include <algorithm>
#include <array>
#include <bit>

#include "support/error.h"

namespace frit {
namespace {

constexpr int kNoInterleave = 0;
constexpr int kSwizzle128 = 3;
constexpr int kFetch256 = 3;  // bytes that a miss brings to the L2 cache
constexpr int kFillWithZeros = 0;
constexpr unsigned kEveryElement[TensorMap::kMaxAxes] = {1, 1, 1, 1, 1};

}  // namespace

void encode_tensor_maps(const Driver& driver, const Call& call, int kernel, std::span<const TensorMap> maps,
                        std::span<EncodedTensorMap> encoded) {
  if (driver.encode_tensor_map == nullptr)
    fail_system("the driver {} has no cuTensorMapEncodeTiled; set FRIT_DISABLE=tma", driver.path);
  int next = 0;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const std::size_t rank = maps[i].axes.size();
    std::array<std::uint64_t, TensorMap::kMaxAxes> sizes{}, strides{};
    std::array<unsigned, TensorMap::kMaxAxes> box{};
    const std::uint64_t address = call.map_value(kernel, next++);
    for (std::size_t axis = 0; axis < rank; ++axis) sizes[axis] = call.map_value(kernel, next++);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      strides[axis] = call.map_value(kernel, next++);
      box[axis] = maps[i].axes[axis].box;
    }
    encoded[i] = {};
    // The driver refuses an empty tensor, and no kernel copies from one.
    if (std::ranges::count(std::span(sizes).first(rank), 0) != 0) continue;
    const int unsigned_type = std::countr_zero(static_cast<unsigned>(maps[i].element_bytes()));
    driver.check(
        driver.encode_tensor_map(&encoded[i], unsigned_type, rank, address, sizes.data(), &strides[1], box.data(),
                                 kEveryElement, kNoInterleave, kSwizzle128, kFetch256, kFillWithZeros),
        "encoding a tensor map");
  }
}

}  // namespace frit
