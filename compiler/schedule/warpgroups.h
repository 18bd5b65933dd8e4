#pragma once

#include "compiler/schedule/schedule.h"

// What a product by warpgroups needs of its operands, and how they lie in shared memory.
//
// A step is 128 bytes of K. In a stage of the ring, an operand that is dense along K has one row of 128 bytes for each
// line. One that is dense across has a *panel* for each 64 lines, with a row for each place on K. So either way 64
// lines take 8 KiB. A warpgroup's accumulators lie as those of four warps with 16 rows each do under mma.sync.
namespace frit {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kWarpgroupRows = 64;
inline constexpr int kMaxWarpgroupColumns = 256;
inline constexpr int kMaxRingStages = 16;
inline constexpr int kScaleBytes = 4;
// Of dynamic shared memory: room to align the stages, and for their barriers.
inline constexpr int kRingOverheadBytes = 1024 + 16 * kMaxRingStages;

// The strides, in elements, of the input that an operand is a plain view of. Nothing if there is no such input, or it
// is not known to be aligned.
std::optional<std::vector<Expr>> source_strides(const Node* operand, const ScheduleContext& context);

// Where a plain view of an input has its elements.
struct StridedView {
  Expr offset;
  std::vector<Expr> strides;
};

// Nothing if a reshape joins axes that are not seen to be evenly spaced.
std::optional<StridedView> as_strided(const Node* view, std::vector<Expr> input_strides);

// An operand as the copy engine sees it.
struct MappedOperand {
  TensorMap map;          // whose address counts from the input's
  std::vector<int> axes;  // the operand's, for each of the map's

  // What must hold of its sizes and strides.
  Expr condition() const;
};

// `axes` are the dense one, and the one along which a box has `rows`.
std::optional<MappedOperand> map_matrices(const Node* operand, std::array<int, 2> axes, int rows,
                                          std::vector<Expr> input_strides);
std::optional<MappedOperand> map_operand(const MatmulConfig& config, const Node* matmul, int side,
                                         std::vector<Expr> input_strides);

// Tensor copies cannot gather, so the producer's threads bring such an operand by cp.async: its config has `async`.
// This gives what its rows are picked from, if it is only that. Whole vectors need a stride of 1 along K, and the other
// strides, the offset and K to be multiples of one.
std::optional<StridedView> gathered_rows(const Node* operand, const ScheduleContext& context);

// Whether wgmma takes the operands in the types that they have. It rounds f32 to TF32, and keeps too few bits of an fp8
// sum for anything but `fast`.
bool has_warpgroup_types(const Node* matmul, bool fast);
// Whether each step's sum starts from 0, and is added to the total apart.
bool adds_steps_apart(const Node* matmul);

bool can_multiply_by_warpgroups(const ScheduleConfig& config, const Node* matmul, const ScheduleContext& context);

// The stages, their barriers, and then for each stage a scale for each line.
std::int64_t ring_bytes(const MatmulConfig& config);

}  // namespace frit
