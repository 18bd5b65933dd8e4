#pragma once

#include <array>
#include <cstdint>

#include "frit/dtype.h"

namespace frit {

// How a block multiplies. A *line* is a row of the first operand or a column of the second, and *depth* is the axis
// that they share. Each pair of numbers here has the first operand's, then the second's.
struct ProductPlan {
  struct Operand {
    DType type = f32;         // in which it is multiplied
    bool along_depth = true;  // memory is dense along the depth, and not across the lines
    int vector = 1;           // the elements that a thread loads at once along that axis
    bool is_copied = false;   // it goes to shared memory as it is, with no thread waiting for it

    bool operator==(const Operand&) const = default;
  };

  std::array<Operand, 2> operands;
  std::array<int, 2> lines{};  // of a tile
  std::array<int, 2> warps{};  // that share those lines out
  int depth_warps = 1;
  int depth = 0;   // of one step
  int stages = 0;  // the steps that shared memory holds; 0 if operands go straight from memory to the tensor cores

  int threads() const { return 32 * warps[0] * warps[1] * depth_warps; }
  // Padding spreads the rows of a result over the banks.
  int result_pitch() const { return lines[1] + 8; }
  std::int64_t result_count() const { return std::int64_t{depth_warps} * lines[0] * result_pitch(); }
  std::int64_t tile_bytes(int side) const { return lines[side] * depth * dtype_bits(operands[side].type) / 8; }
  std::int64_t stage_bytes() const { return tile_bytes(0) + tile_bytes(1); }
  bool operator==(const ProductPlan&) const = default;
};

}  // namespace frit
