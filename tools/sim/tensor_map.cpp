#include "tools/sim/tensor_map.h"

namespace frit::sim {

Type TensorMap::element_type() const {
  static constexpr Type kTypes[kDataTypes] = {
      {Type::kUnsigned, 8},          {Type::kUnsigned, 16},        {Type::kUnsigned, 32},
      {Type::kSigned, 32},           {Type::kUnsigned, 64},        {Type::kSigned, 64},
      {Type::kFloat, 16, 1, &kF16},  {Type::kFloat, 32, 1, &kF32}, {Type::kFloat, 64, 1, &kF64},
      {Type::kFloat, 16, 1, &kBf16}, {Type::kFloat, 32, 1, &kF32},
  };
  return kTypes[data_type];
}

std::vector<Segment> TensorMap::segments(const Coordinates& start, uint64_t shared) const {
  const auto element_bytes = static_cast<int64_t>(strides[0]);
  const int64_t row_bytes = static_cast<int64_t>(sizes[0]) * element_bytes;
  std::vector<Segment> all;
  std::array<int, kMaxRank> position{};
  for (int axis = 0; axis < rank;) {
    uint64_t row = address;
    bool inside = true;
    for (int i = 1; i < rank; ++i) {
      const auto index = static_cast<uint64_t>(int64_t{start[i]} + position[i]);
      inside = inside && index < sizes[i];
      row += index * strides[i];
    }
    const int64_t first = start[0] * element_bytes;
    for (int64_t at = first; at < first + box[0] * element_bytes; at += 16, shared += 16) {
      const int64_t valid = inside && at >= 0 ? std::clamp<int64_t>(row_bytes - at, 0, 16) : 0;
      all.push_back({swizzle(shared, swizzle_span), row + at, static_cast<uint32_t>(valid)});
    }
    for (axis = 1; axis < rank; ++axis) {
      position[axis] += steps[axis];
      if (position[axis] < box[axis]) break;
      position[axis] = 0;
    }
  }
  return all;
}

}  // namespace frit::sim
