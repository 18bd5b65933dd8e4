// mma, ldmatrix and stmatrix. A register of a fragment is a slice of a matrix of 8 rows of 16 bytes: lane l has the
// four bytes at 4 * (l % 4) in row l / 4.
#include <fmt/core.h>

#include <cstring>

#include "tools/sim/fault.h"
#include "tools/sim/machine.h"
#include "tools/sim/shared_memory.h"
#include "tools/sim/statement.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

constexpr uint32_t kRowBytes = 16;
constexpr int kM = 16;
constexpr int kN = 8;
constexpr int kMaxK = 32;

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
      return warp.shared->access(addresses[lane], {kRowBytes, kLoads, !kLoads}, static_cast<const uint8_t*>(stored),
                                 warp.index, lane);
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

// Eight rows of A, or the eight columns of B, indexed by k first.
using Panel = std::array<std::array<double, 8>, kMaxK>;

template <const FloatFormat& kFormat>
void unpack_as(const Values& fragment, int step, Panel& panel) {
  static constexpr int kBits = 1 + kFormat.exponent_bits + kFormat.mantissa_bits;
  constexpr int kPerLane = 32 / kBits;
  // A table, because decoding a narrow subnormal costs the host a microcode assist.
  static const std::vector<float> values = [] {
    std::vector<float> all(1 << kBits);
    for (size_t code = 0; code < all.size(); ++code) all[code] = static_cast<float>(to_double(code, kFormat));
    return all;
  }();
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < kPerLane; ++i) {
      panel[(4 * step + lane % 4) * kPerLane + i][lane / 4] = values[fragment[lane] >> (i * kBits) & low_bits(kBits)];
    }
  }
}

// One register, which is the `step`th 16 bytes along k.
void unpack(const Type& type, const Values& fragment, int step, Panel& panel) {
  const auto as = type.format == &kF16    ? unpack_as<kF16>
                  : type.format == &kBf16 ? unpack_as<kBf16>
                  : type.format == &kE4m3 ? unpack_as<kE4m3>
                                          : unpack_as<kE5m2>;
  as(fragment, step, panel);
}

// The manual leaves the rounding open. Toward zero is the least kind choice, since its errors do not cancel.
uint32_t truncated(double sum) {
  if (std::isnan(sum)) return kF32.nan;
  const auto nearest = static_cast<float>(sum);
  return std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(sum) && std::abs(sum) < 0x1p128);
}

// `count` is the number of B's registers. A has twice as many, which alternate between rows 0 to 7 and 8 to 15.
void multiply(Warp& warp, In in, LaneMask lanes) {
  require_whole_warp(lanes);
  std::array<Panel, kM / 8> a;
  Panel b;
  for (int step = 0; step < in.count; ++step) {
    unpack(in.type, warp.read(in.operands[kA + 2 * step]), step, a[0]);
    unpack(in.type, warp.read(in.operands[kA + 2 * step + 1]), step, a[1]);
    unpack(in.source_type, warp.read(in.operands[kB + step]), step, b);
  }
  std::array<std::array<double, kN>, kM> sums;
  const auto sum_of = [&](int i, int lane) -> double& { return sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]; };
  for (int i = 0; i < 4; ++i) {
    const Values& c = warp.read(in.operands[kC + i]);
    for (int lane = 0; lane < kWarpSize; ++lane) sum_of(i, lane) = to_double(c[lane], kF32);
  }
  const int depth = in.count * static_cast<int>(kRowBytes) / in.type.bytes();
  for (int row = 0; row < kM; ++row) {
    std::array<double, kN> sum = sums[row];
    for (int k = 0; k < depth; ++k) {
      const double factor = a[row / 8][k][row % 8];
#pragma GCC unroll 8
      for (int column = 0; column < kN; ++column) sum[column] += factor * b[k][column];
    }
    sums[row] = sum;
  }
  for (int i = 0; i < 4; ++i) {
    Values& d = warp.write(in.operands[kD + i]);
    for (int lane = 0; lane < kWarpSize; ++lane) d[lane] = truncated(sum_of(i, lane));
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
  s.check(in.space == Space::kShared || in.space == Space::kGeneric, "works only on shared memory");
  in.run = loads ? move_matrices<true> : move_matrices<false>;
}

Type multiplicand_type(const Statement& s, std::string_view name) {
  if (name == ".f16") return {Type::kFloat, 16, 1, &kF16};
  if (name == ".bf16") return {Type::kFloat, 16, 1, &kBf16};
  s.check(name == ".e4m3" || name == ".e5m2", "is supported only for f16, bf16, e4m3 and e5m2");
  return {Type::kFloat, 8, 1, name == ".e4m3" ? &kE4m3 : &kE5m2};
}

void decode_multiply(Statement& s) {
  Instruction& in = s.out;
  const int depth = 8 << s.take_one({".m16n8k8", ".m16n8k16", ".m16n8k32"});
  // What is left is read by position: the layouts of A and B, then the types of D, A, B and C.
  const std::vector<std::string_view> rest = std::move(s.modifiers);
  s.modifiers.clear();
  s.check(rest.size() == 6 && rest[0] == ".row" && rest[1] == ".col", "needs .row.col and four types");
  s.check(rest[2] == ".f32" && rest[5] == ".f32", "is supported only with f32 accumulators");
  in.type = multiplicand_type(s, rest[3]);
  in.source_type = multiplicand_type(s, rest[4]);
  const bool fp8 = in.type.bits == 8;
  s.check(fp8 ? in.source_type.bits == 8 : in.type.format == in.source_type.format, "cannot mix these types");
  const int steps = depth * in.type.bytes() / static_cast<int>(kRowBytes);
  s.check(steps == 1 || steps == 2, "does not have this shape for these types");
  s.require_capability(fp8 ? 89 : in.type.format == &kF16 && depth == 8 ? 75 : 80);
  constexpr Type kAccumulator{Type::kFloat, 32, 1, &kF32};
  const auto fragment = [&](Slot slot, int registers, const Type& type) {
    in.count = registers;
    s.vector(type, slot == kD, slot);
  };
  fragment(kD, 4, kAccumulator);
  fragment(kA, 2 * steps, kU32Type);
  fragment(kB, steps, kU32Type);
  fragment(kC, 4, kAccumulator);
  in.count = steps;
  in.run = multiply;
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
