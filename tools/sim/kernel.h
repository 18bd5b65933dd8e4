// A kernel as it is run: decoded once, with calls inlined and every operand resolved to a row of 32 values.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/sim/types.h"

namespace frit::sim {

inline constexpr int kWarpSize = 32;
using LaneMask = uint32_t;
using Dim3 = std::array<uint32_t, 3>;

constexpr uint32_t volume(const Dim3& shape) { return shape[0] * shape[1] * shape[2]; }
constexpr uint32_t align_up(uint32_t value, uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// An index into the warp's registers or, with kConstantRow set, into the kernel's constants. A register holds 64 bits,
// and those above its declared width mean nothing.
using Row = uint32_t;
inline constexpr Row kConstantRow = 1U << 31;

enum FixedRow : Row {
  kSinkRow,  // takes results that nothing reads
  kCarryRow,
  kThreadIdRow,
  kBlockSizeRow = kThreadIdRow + 3,
  kBlockIdRow = kBlockSizeRow + 3,
  kGridSizeRow = kBlockIdRow + 3,
  kClusterIdRow = kGridSizeRow + 3,
  kClusterCountRow = kClusterIdRow + 3,
  kBlockInClusterRow = kClusterCountRow + 3,
  kClusterShapeRow = kBlockInClusterRow + 3,
  kLaneIdRow = kClusterShapeRow + 3,
  kWarpIdRow,
  kLaneMaskEqRow,
  kLaneMaskLtRow,
  kLaneMaskLeRow,
  kLaneMaskGtRow,
  kLaneMaskGeRow,
  kDynamicSharedSizeRow,
  kBlockRankRow,
  kClusterSizeRow,
  kExplicitClusterRow,
  kFirstFreeRow,
};

// kFrame holds the arguments of calls. It lies in local memory, but is not counted: a GPU passes them in registers.
enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter, kFrame };

// The generic address of a space's first byte. No host address has these top bits.
constexpr uint64_t window_of(Space space) {
  return space < Space::kShared ? 0 : 0xfff0000000000000 | static_cast<uint64_t>(space) << 32;
}

constexpr Space space_of(uint64_t generic_address) {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParameter}) {
    if (generic_address >> 32 == window_of(space) >> 32) return space;
  }
  return Space::kGlobal;
}

// A shared address has three fields. The lowest is the offset in the block's shared memory, laid out as on a GPU. Then
// comes the variable's number, so that running off one cannot reach the next; the dynamic one is 1. The highest is one
// more than the rank of a block in the cluster, or 0 for the block that uses the address.
inline constexpr uint32_t kSharedStride = 1 << 18;
inline constexpr uint32_t kSharedRankStride = 1 << 26;

constexpr int block_of_shared_address(uint64_t address, int own_block) {
  return address < kSharedRankStride ? own_block : static_cast<int>(address / kSharedRankStride - 1);
}
constexpr uint64_t shared_address_in_block(uint64_t address, uint64_t block) {
  return (block + 1) * kSharedRankStride + address % kSharedRankStride;
}

enum class Scope : uint8_t { kBlock, kCluster, kDevice };

enum class Flow : uint8_t {
  kNext,
  kBranch,
  kIndexedBranch,  // into the `count` branches that follow it
  kExit,
  kWarpSync,  // waits for the lanes in `members`
  kBarrier,   // runs once the whole warp is there, and may leave the warp waiting for others
  kPoll,      // lets other warps run while its result would be false
};

struct Address {
  Row base = kSinkRow;
  uint64_t offset = 0;
  uint64_t mask = 0;  // the width of the base's register
};

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, LaneMask);

struct Instruction {
  Handler run = nullptr;
  Type type;
  Type source_type;
  std::array<Row, 17> operands{};  // the result first; for a memory access, the data
  Row guard = kSinkRow;            // kSinkRow if there is none
  Row second_result = kSinkRow;
  Row members = kSinkRow;
  Address address;
  Address source_address;  // of a copy
  Address mbarrier_address;
  uint32_t target = 0;  // of a branch; for a wgmma, where its registers start in the kernel's `fragments`
  uint32_t rank = 0;    // of two divergent paths, the one at the lower rank runs first
  uint32_t line = 0;
  int count = 1;
  int mode = 0;  // which variant of the opcode
  int combine = 0;
  int moved = 0;  // how many results a mov has
  Flow flow = Flow::kNext;
  Space space = Space::kGeneric;
  Scope scope = Scope::kDevice;
  Rounding rounding = Rounding::kNearest;
  bool host_rounding = false;  // the handler runs with the host's rounding mode set to `rounding`
  bool guard_negated = false;
  bool predicate_negated = false;
  bool ftz = false;
  bool saturate = false;
  bool finite = false;
  bool relu = false;
  bool keep_nan = false;
  bool absolute = false;
  bool xor_sign = false;
  bool carry_in = false;
  bool carry_out = false;
  bool strong = false;  // atomic or volatile, so that it may meet another such access
  bool releases = false;
  bool acquires = false;
  bool remote = false;  // .shared::cluster
  bool aligned = false;
  bool allows_exited_lanes = false;
  bool non_coherent = false;
  bool exchanges = false;  // counted as a shuffle
};

struct Parameter {
  uint32_t offset;
  uint32_t bytes;
};

struct SharedVariable {
  uint32_t offset;
  uint32_t bytes;
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<uint64_t> constants;
  std::vector<Parameter> parameters;
  std::vector<SharedVariable> shared_variables;  // the static ones
  std::vector<Row> fragments;
  uint32_t rows = kFirstFreeRow;
  uint32_t parameter_bytes = 0;
  uint32_t shared_bytes = 0;
  uint32_t dynamic_shared_offset = 0;
  uint32_t frame_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t max_threads = 1024;
  Dim3 required_block{};  // zeros if any shape will do
  Dim3 required_cluster{};
  uint32_t max_cluster_size = 0;  // 0 where the kernel does not say, as are the next two
  uint32_t max_registers = 0;
  uint32_t min_resident_blocks = 0;
  bool bounds_threads = false;
  bool needs_cluster = false;
  bool reads_cluster_registers = false;
  bool synchronises_in_part = false;  // in other ways than by barriers of the whole block
  bool has_warpgroups = false;

  // The most registers that ptxas can give a thread, or 0 if the kernel does not say.
  uint32_t register_bound() const {
    if (max_registers != 0) return align_up(max_registers, 8);
    if (!bounds_threads) return 0;
    return std::min(256U, 65536 / (align_up(max_threads, 4 * kWarpSize) * std::max(min_resident_blocks, 1U)) / 8 * 8);
  }
};

}  // namespace frit::sim
