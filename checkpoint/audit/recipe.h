#pragma once

#include <string>
#include <string_view>

#include "support/rounding.h"

namespace frit::audit {

enum class Scaling { none, tensor, token, group, tile, mx, nvfp4 };

// Which elements share a scale, and the scale's type.
struct Recipe {
  std::string_view name;
  Scaling scaling;
  std::int64_t rows = 1;  // of a block that shares a scale
  std::int64_t columns = 1;
  DType scale_type = f32;

  bool has_block_scales() const { return scaling != Scaling::none && scaling != Scaling::tensor; }
  bool has_tensor_scale() const { return scaling == Scaling::tensor || scaling == Scaling::nvfp4; }
  bool divides(std::int64_t matrix_rows, std::int64_t matrix_columns) const {
    return matrix_rows % rows == 0 && matrix_columns % columns == 0;
  }
};

const Recipe& recipe_for(const std::string& name, DType to);

Underflow underflow_named(const std::string& name);

}  // namespace frit::audit
