#pragma once

#include "compiler/schedule/schedule.h"

// The layouts of one block's matrix multiplication. Those of the result have the axes {rows, columns}, and those of an
// operand {lines, K}. `side` is 0 for the first operand and 1 for the second.
//
// mma.sync multiplies 16 rows by 8 columns, over 32 bytes of K. Lane 4g + t holds the rows g and g + 8 of the first
// operand and of the result, the column g of the second operand, and the columns 2t and 2t + 1 of the result.
namespace frit {

inline constexpr int kMmaRows = 16;
inline constexpr int kMmaColumns = 8;
inline constexpr int kMmaBytes = 32;
inline constexpr int kMmaHalves = kMmaBytes / 2;  // its K, for 16-bit types

// The t and the g of lane 4g + t.
inline constexpr std::uint32_t kQuadBits = 0b00011;
inline constexpr std::uint32_t kGroupBits = 0b11100;
// Of ldmatrix: the row within an 8 x 8 matrix, and the two bits that number the four matrices.
inline constexpr std::uint32_t kMatrixRowBits = 0b00111;
inline constexpr std::uint32_t kMatrixBits[] = {0b01000, 0b10000};

// Whether the target can multiply the node's operands as the config says, as accurately as the options demand.
bool can_multiply(const ScheduleConfig& config, const Node* matmul, const ScheduleContext& context);

// The stages of a schedule's matmuls, which come first.
std::span<const Stage> matmuls_of(const Schedule& schedule);
// Along the batch, the rows and the columns: the tiles; or the pairs of them that clusters take. Ragged groups each
// start a tile, so there it is a bound.
std::array<Expr, 3> count_product_tiles(const Schedule& schedule);

// Warps that differ in these bits have the same results, each over a part of K.
std::uint32_t k_warp_bits(const MatmulConfig& config);

Layout accumulator_layout(const MatmulConfig& config);
// The same elements, after the four lanes that share a row have traded until each has runs of `vector` columns.
// Nothing unless `layout` is a stage's that has the accumulators' digits, with that many columns on one axis.
std::optional<Layout> traded_layout(Layout layout, int vector);
// The tile in slices of whole rows, for coalesced loads and stores. A loop goes through the slices.
Layout vectorised_tile_layout(const ScheduleConfig& config);

// With no stages: an operand's fragments, as a thread loads them, and in the order that the instructions take them.
Layout streamed_load_layout(const MatmulConfig& config, int side);
Layout streamed_fragment_layout(const MatmulConfig& config, int side);

// With stages: how threads bring one step of an operand from memory, and how it then lies in shared memory.
Layout copy_layout(const ScheduleConfig& config, int side);
Layout shared_tile_layout(const MatmulConfig& config, int side);
std::int64_t stage_bytes(const MatmulConfig& config);
// The 16-byte rows that the lanes point ldmatrix at, for one instruction's K. Each vector is one ldmatrix.x4.
Layout ldmatrix_layout(const MatmulConfig& config, int side);
// Without tensor cores: the elements that a thread needs for its own accumulators, over 16 bytes of K.
Layout scalar_fragment_layout(const MatmulConfig& config, int side);

// Whether a warp's step of this many terms suits the scales. Stages for mma.sync gather a stretch's parts before they
// scale it. Other configs scale each part, which needs `fast`: an infinite scale could give inf - inf.
bool can_scale(const Node* matmul, int terms, bool in_parts);

}  // namespace frit
