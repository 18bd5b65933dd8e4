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
  kLaneIdRow = kGridSizeRow + 3,
  kWarpIdRow,
  kLaneMaskEqRow,
  kLaneMaskLtRow,
  kLaneMaskLeRow,
  kLaneMaskGtRow,
  kLaneMaskGeRow,
  kDynamicSharedSizeRow,
  kFirstFreeRow,
};

// kFrame holds the arguments of calls. It lies in local memory, but is not counted: a GPU passes them in registers.
enum class Space : uint8_t { kGeneric, kGlobal, kConstant, kShared, kLocal, kParameter, kFrame };

// The generic address of a space's first byte. No host address has these top bits.
constexpr uint64_t window_of(Space space) {
  return space < Space::kShared ? 0 : 0xfff0000000000000 | static_cast<uint64_t>(space) << 32;
}

// Shared variables lie this far apart, so that running off one cannot reach the next. The first is the dynamic one.
inline constexpr uint32_t kSharedStride = 1 << 20;

enum class Flow : uint8_t {
  kNext,
  kBranch,
  kIndexedBranch,  // into the `count` branches that follow it
  kExit,
  kWarpSync,  // waits for the lanes in `members`
  kBarrier,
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
  uint32_t target = 0;
  uint32_t rank = 0;  // of two divergent paths, the one at the lower rank runs first
  uint32_t line = 0;
  int count = 1;
  int mode = 0;  // which variant of the opcode
  int combine = 0;
  Flow flow = Flow::kNext;
  Space space = Space::kGeneric;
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
  bool block_scope = false;
  bool releases = false;
  bool non_coherent = false;
  bool exchanges = false;  // counted as a shuffle
};

struct Parameter {
  uint32_t offset;
  uint32_t bytes;
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<uint64_t> constants;
  std::vector<Parameter> parameters;
  std::vector<uint32_t> shared_variables;  // the sizes of the static ones
  uint32_t rows = kFirstFreeRow;
  uint32_t parameter_bytes = 0;
  uint32_t shared_bytes = 0;
  uint32_t frame_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t max_threads = 1024;
  Dim3 required_block{};  // zeros if any shape will do
};

}  // namespace frit::sim
