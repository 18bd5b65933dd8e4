#pragma once

#include <span>

#include "runtime/driver.h"
#include "runtime/flat_plan.h"

namespace frit {

// A CUtensorMap. A kernel takes it by value, so a captured graph keeps its own copy.
struct alignas(64) EncodedTensorMap {
  unsigned char bytes[TensorMap::kBytes];
};

// Fills one of `encoded` for each of the maps of the call's kernel number `kernel`.
void encode_tensor_maps(const Driver& driver, const Call& call, int kernel, std::span<const TensorMap> maps,
                        std::span<EncodedTensorMap> encoded);

}  // namespace frit
