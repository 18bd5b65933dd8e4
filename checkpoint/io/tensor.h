#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/io/file.h"
#include "support/dtype.h"

namespace frit {

// A dense, row-major, little-endian tensor in host memory, at any alignment. e2m1 is packed two to a byte.
struct HostTensor {
  DType type = f32;
  std::vector<std::int64_t> shape;
  SharedBytes bytes;

  const void* data() const { return bytes.view.data(); }
};

struct NamedTensor {
  std::string name;
  HostTensor tensor;
};

// Nothing if a size is negative, or if the tensor is so large that a stride in bits could overflow.
std::optional<std::int64_t> element_count(std::span<const std::int64_t> shape);

// Such as "bf16[64,4096]".
std::string describe(DType type, std::span<const std::int64_t> shape);

}  // namespace frit
