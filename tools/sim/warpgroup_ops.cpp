// wgmma and setmaxnreg. A product is computed when it is issued, but its registers and operands count as in flight
// until the wait: any access that could tell the difference is a fault.
#include <fmt/core.h>

#include <charconv>
#include <utility>

#include "tools/sim/cluster.h"
#include "tools/sim/fault.h"
#include "tools/sim/multiplicand.h"
#include "tools/sim/tensor_map.h"

namespace frit::sim {
namespace {

using In = const Instruction&;

constexpr int kChunkBytes = SharedMemory::kChunkBytes;
constexpr int kDepthBytes = 32;
constexpr int kPanelsOfA = 8;  // 64 rows

// A product's `count` is its columns, and these are its operands and the bits of its mode.
enum Slot { kDescriptorOfA, kDescriptorOfB, kAddsAccumulator };
enum Mode { kAInRegisters = 1, kTransposesA = 2, kTransposesB = 4, kNegates = 8, kHalfAccumulator = 16 };

// The handler that runs `kAction` once, when the whole warpgroup has come.
template <void (*kAction)(Warp&, Warpgroup&, In)>
void together(Warp& warp, In in, LaneMask lanes) {
  Warpgroup& group = warp.cluster->warpgroup_of(warp);
  if (group.meet(warp, in, lanes)) kAction(warp, group, in);
}

uint64_t uniform(const Warpgroup& group, Row row, uint64_t mask) {
  const uint64_t first = group.warps()[0]->read(row)[0];
  uint64_t differences = 0;
  for (const Warp* warp : group.warps()) {
    for (const uint64_t value : warp->read(row)) differences |= value ^ first;
  }
  require((differences & mask) == 0, kIllegalInstruction,
          "divergent warpgroup: its threads give a wgmma different operands");
  return first & mask;
}

// A matrix in shared memory. It is made of core matrices, which are 8 chunks each.
class Descriptor {
 public:
  explicit Descriptor(uint64_t bits)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        span_(bits >> 62 == 0 ? 16 : 256 >> (bits >> 62)) {
    require(span_ == kChunkBytes || (bits >> 49 & 7) == 0, kIllegalInstruction,
            "matrix descriptor: a base offset is not simulated");
    if (span_ > kChunkBytes && start_ % (8 * span_) >= span_) {
      fail(kMisalignedAddress,
           fmt::format("misaligned: a matrix at {:#x}, whose swizzle repeats every {} bytes", start_, 8 * span_));
    }
  }

  uint32_t start() const { return start_; }

  // Where chunk `i` of a core matrix lies. `panel` counts eights along M or N, and `half` is the half of the depth.
  uint32_t offset(bool transposed, uint32_t panel, uint32_t half, uint32_t i) const {
    const uint32_t across = span_ / kChunkBytes;
    const uint32_t core = span_ == kChunkBytes ? panel * stride_ + half * leading_
                          : transposed ? panel % across * kChunkBytes + panel / across * leading_ + half * stride_
                                       : panel * stride_ + half * kChunkBytes;
    return swizzle(start_ + core + i * span_, span_);
  }

 private:
  static uint32_t field(uint64_t bits, int position) { return (bits >> position & 0x3fff) << 4; }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t span_;
};

// Each warp reads its own two panels of A, and all of B.
void read_matrix(const Warpgroup& group, In in, Slot slot, std::span<Panel> panels, std::vector<Place>& read) {
  const bool is_a = slot == kDescriptorOfA;
  const bool transposed = (in.mode & (is_a ? kTransposesA : kTransposesB)) != 0;
  const Type& type = is_a ? in.type : in.source_type;
  const int half_depth = kChunkBytes / type.bytes();
  const Descriptor descriptor(uniform(group, in.operands[slot], ~uint64_t{0}));
  const Warp& first = *group.warps()[0];
  SharedMemory& shared = *first.shared;
  const uint64_t variable = shared.address_at(descriptor.start()) - descriptor.start();
  for (int panel = 0; panel < std::ssize(panels); ++panel) {
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 8; ++i) {
        const uint64_t address = variable + descriptor.offset(transposed, panel, half, i);
        const Place place = shared.locate(first, address, {.bytes = kChunkBytes, .reads = true});
        const uint8_t* chunk = is_a ? shared.begin_read(place, first.index + panel / 2, 1, 0)
                                    : shared.begin_read(place, first.index, Warpgroup::kWarps, 0);
        read.push_back(place);
        // A chunk runs along the depth or, transposed, across it.
        std::array<double, kChunkBytes> values;
        decode_chunk(type, chunk, values);
        for (int j = 0; j < half_depth; ++j)
          panels[panel][half * half_depth + (transposed ? i : j)][transposed ? j : i] = values[j];
      }
    }
  }
}

// The manual promises f32 sums, but Hopper's fp8 products are reported to keep only about this many bits.
double keep_14_bits(double sum) { return std::bit_cast<double>(std::bit_cast<uint64_t>(sum) & ~low_bits(53 - 14)); }

// For each 8 columns, a lane has two neighbours in row lane / 4 of its warp's 16, then the two 8 rows below.
void multiply(Warp& warp, Warpgroup& group, In in) {
  const bool halves = (in.mode & kHalfAccumulator) != 0;
  const Type accumulator = halves               ? Type{Type::kFloat, 16, 1, &kF16}
                           : in.type.is_float() ? Type{Type::kFloat, 32, 1, &kF32}
                                                : Type{Type::kSigned, 32};
  const std::span<const Row> d(&warp.cluster->kernel.fragments[in.target], in.count / (halves ? 4 : 2));
  const std::span<const Row> fragment(d.data() + d.size(), (in.mode & kAInRegisters) != 0 ? 4 : 0);
  std::array<Panel, kPanelsOfA> a;
  std::array<Panel, 32> b;
  std::vector<Place> read;
  if (fragment.empty()) read_matrix(group, in, kDescriptorOfA, a, read);
  for (int i = 0; i < std::ssize(fragment); ++i) {
    for (int w = 0; w < Warpgroup::kWarps; ++w)
      unpack_fragment(in.type, group.warps()[w]->read(fragment[i]), i / 2, a[2 * w + i % 2]);
  }
  read_matrix(group, in, kDescriptorOfB, std::span(b).first(in.count / 8), read);
  group.issue(d, fragment, in.count, std::move(read));

  const int depth = kDepthBytes / in.type.bytes();
  warp.counters->matrix_multiplies += uint64_t{8} * kPanelsOfA * in.count * depth;
  const bool adds = uniform(group, in.operands[kAddsAccumulator], 1) != 0;
  const bool narrow_sums = in.type.is_float() && in.type.bits == 8;
  for (int panel = 0; panel < kPanelsOfA; ++panel) {
    for (int k = 0; (in.mode & kNegates) != 0 && k < depth; ++k) {
      for (double& value : a[panel][k]) value = -value;
    }
    const Warp& owner = *group.warps()[panel / 2];
    for (int across = 0; across < in.count / 8; ++across) {
      const int pair = 2 * across + panel % 2;
      Values& even = owner.write(d[halves ? pair : 2 * pair]);
      Values& odd = owner.write(d[halves ? pair : 2 * pair + 1]);
      for (int row = 0; row < 8; ++row) {
        Sums sums{};
        for (int i = 0; adds && i < 4; ++i) {
          sums[2 * i] = from_accumulator(accumulator, even[4 * row + i]);
          sums[2 * i + 1] = from_accumulator(accumulator, odd[4 * row + i] >> (halves ? 16 : 0));
        }
        accumulate(sums, a[panel], row, b[across], depth);
        if (narrow_sums) std::transform(sums.begin(), sums.end(), sums.begin(), keep_14_bits);
        for (int i = 0; i < 4; ++i) {
          const uint64_t first = even[4 * row + i] = to_accumulator(accumulator, sums[2 * i], in.saturate);
          const uint64_t second = to_accumulator(accumulator, sums[2 * i + 1], in.saturate);
          odd[4 * row + i] = halves ? first | second << 16 : second;
        }
      }
    }
  }
}

void fence(Warp& /*warp*/, Warpgroup& group, In /*in*/) { group.fence(); }

void commit(Warp& /*warp*/, Warpgroup& group, In /*in*/) { group.commit(); }

void wait(Warp& warp, Warpgroup& group, In in) { group.wait(in.count, warp.cluster->clocks, *warp.shared); }

// `mode` is 1 for .inc. The block's warpgroups together never hold more registers than they started with.
void set_registers(Warp& warp, Warpgroup& group, In in) {
  const auto bound = static_cast<int>(warp.cluster->kernel.register_bound());
  require(bound != 0, kIllegalInstruction, "setmaxnreg: the kernel has neither launch bounds nor .maxnreg");
  require(!group.registers_set || (in.mode == 1 ? in.count >= group.registers : in.count <= group.registers),
          kIllegalInstruction, "setmaxnreg: .inc lowers the count, or .dec raises it");
  group.registers_set = true;
  group.registers = std::min(group.registers, in.count);
  group.wanted_registers = in.count;
  const std::span<Warpgroup> groups = warp.cluster->warpgroups_of(warp.block);
  int spare = 0;
  for (const Warpgroup& each : groups) spare += bound - each.registers;
  for (Warpgroup& each : groups) {
    if (each.wanted_registers == 0) continue;
    const bool granted = each.wanted_registers - each.registers <= spare;
    for (Warp* member : each.warps()) {
      member->awaits = granted ? nullptr : "setmaxnreg: a warpgroup asks for more registers than the others give up";
    }
    if (!granted) continue;
    spare -= each.wanted_registers - each.registers;
    each.registers = std::exchange(each.wanted_registers, 0);
  }
}

// Reads `.m64nNkK`.
void take_shape(Statement& s, std::string_view shape) {
  Instruction& in = s.out;
  in.count = 0;
  if (shape.starts_with(".m64n")) std::from_chars(shape.data() + 5, shape.data() + shape.size(), in.count);
  const int step = in.type.is_float() || in.count <= 32 ? 8 : 16;
  s.check(in.count > 0 && in.count <= 256 && in.count % step == 0 &&
              shape == fmt::format(".m64n{}k{}", in.count, kDepthBytes / in.type.bytes()),
          "does not have this shape for these types");
}

bool take_flag(Statement& s, int if_set, int if_clear) {
  const int64_t value = s.immediate();
  s.check(value == if_set || value == if_clear, "has a scale or a transposition out of range");
  return value == if_set;
}

void decode_multiply(Statement& s) {
  Instruction& in = s.out;
  in.saturate = s.take(".satfinite");
  const std::vector<std::string_view> rest = std::exchange(s.modifiers, {});
  s.check(rest.size() == 4, "needs a shape and three types");
  in.type = multiplicand_type(s, rest[2]);
  in.source_type = multiplicand_type(s, rest[3]);
  const bool floats = in.type.is_float();
  const bool halves = rest[1] == ".f16" && floats && in.type.format != &kBf16 && in.type.format != &kF32;
  s.check(
      can_mix(in.type, in.source_type) && (halves || rest[1] == (floats ? ".f32" : ".s32")) && !(floats && in.saturate),
      "cannot mix these types");
  take_shape(s, rest[0]);

  std::vector<Row>& fragments = s.kernel().fragments;
  in.target = fragments.size();
  s.check(static_cast<int>(s.append_vector(fragments, true)) == in.count / (halves ? 4 : 2),
          "has a vector of the wrong length");
  const bool from_registers = s.peek_operand().kind == Operand::kVector;
  if (from_registers) {
    s.check(s.append_vector(fragments, false) == 4, "has a vector of the wrong length");
  } else {
    in.operands[kDescriptorOfA] = s.source(Type{});
  }
  in.operands[kDescriptorOfB] = s.source(Type{});
  in.operands[kAddsAccumulator] = s.source(kPredicateType);
  in.mode = (from_registers ? kAInRegisters : 0) | (halves ? kHalfAccumulator : 0);
  for (int i = 0; floats && i < 2; ++i) in.mode ^= take_flag(s, -1, 1) ? kNegates : 0;
  if (in.type.bits == 16 && !from_registers && take_flag(s, 1, 0)) in.mode |= kTransposesA;
  if (in.type.bits == 16 && take_flag(s, 1, 0)) in.mode |= kTransposesB;
  in.run = together<multiply>;
}

}  // namespace

bool decode_warpgroup(Statement& s) {
  if (s.opcode != "wgmma" && s.opcode != "setmaxnreg") return false;
  Instruction& in = s.out;
  s.take_one({".sync"});
  s.take_one({".aligned"});
  s.kernel().has_warpgroups = s.kernel().synchronises_in_part = true;
  in.flow = Flow::kBarrier;
  if (s.opcode == "setmaxnreg") {
    s.check(s.target().capability >= 90 && s.target().suffix != 0, "needs an 'a' or 'f' target from sm_90 on");
    in.mode = s.take_one({".dec", ".inc"});
    s.take_one({".u32"});
    in.count = static_cast<int>(s.immediate());
    s.check(in.count >= 24 && in.count <= 256 && in.count % 8 == 0, "takes a multiple of 8 from 24 to 256");
    in.run = together<set_registers>;
    return true;
  }
  s.check(s.target().capability == 90 && s.target().suffix == 'a', "needs sm_90a");
  in.aligned = true;
  switch (s.take_one({".fence", ".commit_group", ".wait_group", ".mma_async"})) {
    case 0: in.run = together<fence>; break;
    case 1: in.run = together<commit>; break;
    case 2:
      in.count = static_cast<int>(s.immediate());
      in.run = together<wait>;
      break;
    default: decode_multiply(s);
  }
  return true;
}

}  // namespace frit::sim
