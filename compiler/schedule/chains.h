#pragma once

#include "compiler/chains/chain.h"
#include "compiler/schedule/warpgroups.h"

// How a block runs a chain. Each warp has 16 rows, and holds their scores for one step as a matrix instruction leaves
// them, which is also how the next instruction takes its first operand.
//
// Shared memory holds the resident operands, and then a ring of stages with one step of each streamed operand. Every
// matrix there is cut along its dense axis into *panels* of 64 elements, whose lines are swizzled as tensor copies and
// wgmma expect.
namespace frit {

inline constexpr int kPanelElements = 64;
inline constexpr int kChunkElements = 8;  // of 16 bytes

struct ChainTile {
  enum class Copy : std::uint8_t { boxes, async, registers };

  int features;     // a bound on them
  bool along_loop;  // is the dense axis, so the lines are the features
  int lines;
  int panels;
  int offset;  // from the start of its stage, or of all the resident ones
  Copy copy;

  int panel_bytes() const { return lines * TensorMap::kRowBytes; }
  int bytes() const { return panels * panel_bytes(); }
  // The byte of the element at this place on the loop axis, or in this row.
  Expr locate(const Expr& position, const Expr& feature) const;
};

struct ChainLayout {
  std::shared_ptr<const Chain> chain;
  std::vector<ChainTile> tiles;        // of its operands
  std::map<const Node*, int> columns;  // that a warp has of each product's result
  int resident_bytes = 0;
  int stage_bytes = 0;
};

// The lengths that must be multiples of a chunk for 16-byte copies to bring the operand, if it is dense along `axis`.
// Nothing if it is more than views and a gather of an input.
std::optional<std::vector<Expr>> find_copied_lengths(const Node* operand, int axis, const ScheduleContext& context);
bool is_dense_along_loop(const Chain& chain, int operand, const Memory& memory);

// For tensor copies of a streamed operand.
std::optional<MappedOperand> map_tile(const Node* operand, const ChainTile& tile, std::vector<Expr> input_strides);

Scheduled apply_to_chain(const ScheduleConfig& config, const std::shared_ptr<const Chain>& chain,
                         const ScheduleContext& context);

}  // namespace frit
