// What a CUtensorMap holds here, and how a box of its tensor lies in shared memory.
#pragma once

#include <array>
#include <vector>

#include "tools/sim/types.h"

namespace frit::sim {

// Swaps the 16-byte chunks of each 128 bytes by the higher bits of their address. A `span` of 16 swaps nothing.
constexpr uint64_t swizzle(uint64_t address, uint32_t span) { return address ^ (address >> 3 & (span - 16)); }

// One chunk of a bulk copy. Only its first `valid_bytes` are within the tensor.
struct Segment {
  uint64_t shared;
  uint64_t global;
  uint32_t valid_bytes;
};

struct TensorMap {
  static constexpr int kMaxRank = 5;
  static constexpr size_t kBytes = 128;
  static constexpr size_t kAlignment = 64;
  static constexpr uint32_t kMagic = 0x70614d54;
  using Coordinates = std::array<int32_t, kMaxRank>;

  uint32_t magic = kMagic;
  uint8_t data_type = 0;  // a CUtensorMapDataType
  uint8_t rank = 0;
  uint8_t swizzle_span = 16;
  bool fills_with_nan = false;
  uint64_t address = 0;
  std::array<uint64_t, kMaxRank> sizes{};
  std::array<uint64_t, kMaxRank> strides{};  // in bytes
  std::array<uint16_t, kMaxRank> box{};
  std::array<uint8_t, kMaxRank> steps{};

  static constexpr int kDataTypes = 11;
  Type element_type() const;
  // The box whose first element is at `start`, when it lies at the shared address `shared`.
  std::vector<Segment> segments(const Coordinates& start, uint64_t shared) const;
};
static_assert(sizeof(TensorMap) <= TensorMap::kBytes);

}  // namespace frit::sim
