#pragma once

#include <bit>
#include <vector>

#include "tests/harness/tensor.h"
#include "tests/io/scratch.h"

namespace frit::testing {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

inline Tensor floats(Sizes shape, const Floats& values, Sizes strides = {}, std::int64_t offset = 0) {
  Tensor tensor(test_device(), f32, std::move(shape), std::move(strides), offset);
  std::vector<Bits> bits;
  for (const float value : values) bits.push_back(std::bit_cast<std::uint32_t>(value));
  if (!bits.empty()) tensor.write(bits);
  return tensor;
}

inline Floats read(Tensor& tensor) {
  Floats values;
  for (const Bits bits : tensor.read()) values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return values;
}

// A view of part of an f32 tensor, from its element `first`.
inline TensorView part(const Tensor& tensor, std::int64_t first, const Sizes& shape, const Sizes& strides) {
  return {static_cast<float*>(const_cast<void*>(tensor.view().data())) + first, f32, shape, strides};
}

// The kernels that were new to this process, whether or not an earlier run left them in the disk cache.
inline std::uint64_t new_kernels() { return counters().compiles + counters().disk_hits; }

}  // namespace frit::testing
