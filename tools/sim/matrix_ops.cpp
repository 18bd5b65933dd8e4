// mma, ldmatrix and stmatrix. A register of a fragment is a slice of a matrix of 8 rows of 16 bytes: lane l has the
// four bytes at 4 * (l % 4) in row l / 4.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/fault.h"
#include "tools/sim/machine.h"
#include "tools/sim/multiplicand.h"
#include "tools/sim/shared_memory.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

constexpr uint32_t kRowBytes = 16;

// Where each fragment's registers start among an mma's operands.
enum Slot { kD = 0, kA = 4, kB = 8, kC = 10 };
// The bits of a move's mode.
enum Move { kTransposes = 1, kChecksUnusedLanes = 2 };

void require_whole_warp(LaneMask lanes) {
  require(lanes == kAllLanes, kIllegalInstruction, "divergent warp instruction: a matrix needs the whole warp");
}

// Lane 8 * m + r gives the address of row r of matrix m.
Values row_addresses(Warp& warp, In in) {
  const int rows = 8 * in.count;
  Values addresses{};
  for (int lane = 0; lane < ((in.mode & kChecksUnusedLanes) != 0 ? kWarpSize : rows); ++lane) {
    warp.blamed_lane = lane;
    const uint64_t address = warp.resolve(in.address, lane);
    if (address % kRowBytes != 0) fail(kMisalignedAddress, fmt::format("misaligned: a matrix row at {:#x}", address));
    addresses[lane] = in.space == Space::kGeneric ? address - window_of(Space::kShared) : address;
    require(lane < rows || warp.shared->holds(addresses[lane], kRowBytes), kIllegalAddress,
            "out of bounds: on sm_75, ldmatrix needs a valid address from every lane");
  }
  warp.counters->bank_conflicts += count_bank_conflicts(addresses, static_cast<LaneMask>(low_bits(rows)), kRowBytes);
  return addresses;
}

template <bool kLoads>
void move_matrices(Warp& warp, In in, LaneMask lanes) {
  require_whole_warp(lanes);
  const Values addresses = row_addresses(warp, in);
  for (int matrix = 0; matrix < in.count; ++matrix) {
    std::array<std::array<uint16_t, 8>, 8> rows;
    const auto half = [&](int lane, int which) -> uint16_t& {
      const int row = lane / 4, column = lane % 4 * 2 + which;
      return (in.mode & kTransposes) != 0 ? rows[column][row] : rows[row][column];
    };
    const auto locate = [&](int row, const void* stored) {
      const int lane = warp.blamed_lane = 8 * matrix + row;
      const Access access{kRowBytes, kLoads, !kLoads};
      return warp.shared->access(warp.shared->locate(warp, addresses[lane], access), access,
                                 static_cast<const uint8_t*>(stored), warp.index, lane);
    };
    if constexpr (kLoads) {
      for (int row = 0; row < 8; ++row) std::memcpy(&rows[row], locate(row, nullptr), kRowBytes);
      Values& fragment = warp.write(in.operands[matrix]);
      for (int lane = 0; lane < kWarpSize; ++lane) fragment[lane] = half(lane, 0) | uint32_t{half(lane, 1)} << 16;
    } else {
      const Values& fragment = warp.read(in.operands[matrix]);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        half(lane, 0) = static_cast<uint16_t>(fragment[lane]);
        half(lane, 1) = static_cast<uint16_t>(fragment[lane] >> 16);
      }
      for (int row = 0; row < 8; ++row) std::memcpy(locate(row, &rows[row]), &rows[row], kRowBytes);
    }
  }
}

// `count` is the number of B's registers, and `mode` that of A's panels, which its registers alternate between.
template <bool kFloats>
void multiply(Warp& warp, In in, LaneMask lanes) {
  constexpr Type kAccumulator = kFloats ? Type{Type::kFloat, 32, 1, &kF32} : Type{Type::kSigned, 32};
  require_whole_warp(lanes);
  const int panels = in.mode;
  std::array<Panel, 2> a;
  Panel b;
  for (int step = 0; step < in.count; ++step) {
    for (int i = 0; i < panels; ++i)
      unpack_fragment(in.type, warp.read(in.operands[kA + panels * step + i]), step, a[i]);
    unpack_fragment(in.source_type, warp.read(in.operands[kB + step]), step, b);
  }
  std::array<Sums, 16> sums;
  const auto sum_of = [&](int i, int lane) -> double& { return sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]; };
  for (int i = 0; i < 2 * panels; ++i) {
    const Values& c = warp.read(in.operands[kC + i]);
    for (int lane = 0; lane < kWarpSize; ++lane) sum_of(i, lane) = from_accumulator(kAccumulator, c[lane]);
  }
  const int depth = in.count * static_cast<int>(kRowBytes) / in.type.bytes();
  warp.counters->matrix_multiplies += uint64_t{8} * panels * 8 * depth;
  for (int row = 0; row < 8 * panels; ++row) accumulate(sums[row], a[row / 8], row % 8, b, depth);
  for (int i = 0; i < 2 * panels; ++i) {
    Values& d = warp.write(in.operands[kD + i]);
    for (int lane = 0; lane < kWarpSize; ++lane) d[lane] = to_accumulator(kAccumulator, sum_of(i, lane), in.saturate);
  }
}

void decode_move(Statement& s) {
  Instruction& in = s.out;
  const bool loads = s.opcode == "ldmatrix";
  s.require_capability(loads ? 75 : 90);
  s.take_one({".m8n8"});
  in.count = 1 << s.take_one({".x1", ".x2", ".x4"});
  in.mode = (s.take(".trans") ? kTransposes : 0) | (s.target().capability == 75 ? kChecksUnusedLanes : 0);
  in.space = s.take_space();
  s.take_one({".b16"});
  if (loads) s.vector(kU32Type, true);
  s.address();
  if (!loads) s.vector(kU32Type, false);
  s.check((in.space == Space::kShared && !in.remote) || in.space == Space::kGeneric, "works only on shared memory");
  in.run = loads ? move_matrices<true> : move_matrices<false>;
}

void decode_multiply(Statement& s) {
  Instruction& in = s.out;
  const int shape = s.take_one({".m16n8k4", ".m16n8k8", ".m16n8k16", ".m16n8k32", ".m8n8k16"});
  const int panels = shape == 4 ? 1 : 2;
  const int depth = shape == 4 ? 16 : 4 << shape;
  in.saturate = s.take(".satfinite");
  // What is left is read by position: the layouts of A and B, then the types of D, A, B and C.
  const std::vector<std::string_view> rest = std::move(s.modifiers);
  s.modifiers.clear();
  s.check(rest.size() == 6 && rest[0] == ".row" && rest[1] == ".col", "needs .row.col and four types");
  in.type = multiplicand_type(s, rest[3]);
  in.source_type = multiplicand_type(s, rest[4]);
  const bool floats = in.type.is_float();
  s.check(rest[2] == (floats ? ".f32" : ".s32") && rest[5] == rest[2],
          "is supported only with f32 or s32 accumulators");
  s.check(can_mix(in.type, in.source_type) && !(floats && in.saturate), "cannot mix these types");
  const int steps = depth * in.type.bytes() / static_cast<int>(kRowBytes);
  s.check((steps == 1 || steps == 2) && (panels == 2 || !floats), "does not have this shape for these types");
  s.require_capability(floats && in.type.bits == 8                              ? 89
                       : panels == 1 || (in.type.format == &kF16 && depth == 8) ? 75
                                                                                : 80);
  const Type accumulator = floats ? Type{Type::kFloat, 32, 1, &kF32} : kU32Type;
  const auto fragment = [&](Slot slot, int registers, const Type& type) {
    in.count = registers;
    s.vector(type, slot == kD, slot);
  };
  fragment(kD, 2 * panels, accumulator);
  fragment(kA, panels * steps, kU32Type);
  fragment(kB, steps, kU32Type);
  fragment(kC, 2 * panels, accumulator);
  in.count = steps;
  in.mode = panels;
  in.run = floats ? multiply<true> : multiply<false>;
}

}  // namespace

bool decode_matrix(Statement& s) {
  if (s.opcode != "mma" && s.opcode != "ldmatrix" && s.opcode != "stmatrix") return false;
  s.take_one({".sync"});
  s.take_one({".aligned"});
  s.out.flow = Flow::kWarpSync;
  s.out.members = s.constant(kAllLanes);
  (s.opcode == "mma" ? decode_multiply : decode_move)(s);
  return true;
}

}  // namespace frit::sim
