// Entry points for tensor maps.
#include <cstring>

#include "tools/sim/driver.h"
#include "tools/sim/tensor_map.h"

namespace frit::sim {
namespace {

void check_place(const Driver& driver, const void* map, uint64_t address) {
  require(device_at(driver.context(driver.current_context()).device).capability >= 90, kNotSupported,
          "tensor map: the device has none");
  require(map != nullptr && reinterpret_cast<uintptr_t>(map) % TensorMap::kAlignment == 0, kInvalidValue,
          "tensor map: it must be aligned to 64 bytes");
  require(address != 0 && address % 16 == 0, kInvalidValue, "tensor map: the tensor must be aligned to 16 bytes");
}

}  // namespace

FRIT_SIM_EXPORT int cuTensorMapEncodeTiled(void* encoded, unsigned data_type, unsigned rank, uint64_t address,
                                           const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                           const uint32_t* steps, unsigned interleave, unsigned swizzle,
                                           unsigned l2_promotion, unsigned fill) {
  return with_driver([&](Driver& driver) {
    const auto check = [](bool condition, const char* why) {
      if (!condition) fail(kInvalidValue, std::string("tensor map: ") + why);
    };
    check_place(driver, encoded, address);
    check(rank - 1 < TensorMap::kMaxRank, "the rank must be 1 to 5");
    check(sizes != nullptr && strides != nullptr && box != nullptr && steps != nullptr, "an array is null");
    check(data_type <= 15 && interleave <= 2 && swizzle <= 6 && l2_promotion <= 3 && fill <= 1, "an option is unknown");
    require(data_type < TensorMap::kDataTypes && interleave == 0 && swizzle <= 3, kNotSupported,
            "tensor map: tf32, packed types, interleaving and swizzles of wider atoms are not simulated");
    TensorMap map{.data_type = static_cast<uint8_t>(data_type),
                  .rank = static_cast<uint8_t>(rank),
                  .swizzle_span = static_cast<uint8_t>(16 << swizzle),
                  .fills_with_nan = fill == 1,
                  .address = address};
    check(fill == 0 || map.element_type().is_float(), "only floats can be filled with NaN");
    for (unsigned axis = 0; axis < rank; ++axis) {
      map.sizes[axis] = sizes[axis];
      map.strides[axis] = axis == 0 ? map.element_type().bytes() : strides[axis - 1];
      map.box[axis] = box[axis];
      map.steps[axis] = steps[axis];
      check(sizes[axis] - 1 < uint64_t{1} << 32, "a size must be 1 to 2^32");
      check(axis == 0 || (map.strides[axis] % 16 == 0 && map.strides[axis] < uint64_t{1} << 40),
            "a stride must be a multiple of 16 bytes, below 2^40");
      check(box[axis] - 1 < 256, "a side of the box must be 1 to 256");
      check(steps[axis] - 1 < 8, "an element stride must be 1 to 8");
    }
    const uint64_t row_bytes = box[0] * map.strides[0];
    check(row_bytes % 16 == 0, "a row of the box must be a multiple of 16 bytes");
    check(swizzle == 0 || row_bytes <= map.swizzle_span, "a row of the box is wider than the swizzle");
    // The manuals do not say how such rows are laid out.
    require(swizzle == 0 || row_bytes == map.swizzle_span, kNotSupported,
            "tensor map: rows narrower than the swizzle are not simulated");
    std::memset(encoded, 0, TensorMap::kBytes);
    std::memcpy(encoded, &map, sizeof map);
  });
}

FRIT_SIM_EXPORT int cuTensorMapReplaceAddress(void* encoded, uint64_t address) {
  return with_driver([&](Driver& driver) {
    check_place(driver, encoded, address);
    TensorMap map;
    std::memcpy(&map, encoded, sizeof map);
    require(map.magic == TensorMap::kMagic, kInvalidValue, "tensor map: it was never encoded");
    map.address = address;
    std::memcpy(encoded, &map, sizeof map);
  });
}

}  // namespace frit::sim
