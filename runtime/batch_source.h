#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

// Makes a kernel that does one call into a kernel that does many, each with its own range of blocks.
namespace frit {

// Its parameters are a column of each call's first block, and then the original's: a column for one that can differ
// between calls, and a plain value for any other. A column has `capacity` elements.
struct BatchKernel {
  std::string name;
  int capacity = 0;
  std::vector<bool> is_column;  // for each of the original's arguments
};

// What fills the first column after the last call.
inline constexpr std::uint32_t kNoBlock = UINT32_MAX;

class BatchSource {
 public:
  BatchSource();

  // Adds the variant's kernels, for calls that can differ only in the plan's parameters that `varies` marks.
  std::vector<BatchKernel> add(const Variant& variant, const std::vector<bool>& varies);

  // One translation unit.
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int variant_count_ = 0;
};

}  // namespace frit
