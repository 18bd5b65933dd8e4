#pragma once

#include <array>
#include <cstdint>
#include <vector>

// A kernel as the tracer sees it. bench/steps.py turns each machine instruction into one or a few steps. Registers,
// predicates and constants are all numbered slots, and a predicate is true if it is not 0.
namespace frit::trace {

inline constexpr int kLanes = 32;
inline constexpr int kSectorBytes = 32;
inline constexpr int kThreadSlot = 0, kBlockSlot = 1;

using Mask = std::uint32_t;  // a bit for each lane

// A slot of one warp. A lane that depends on data is `unknown`, and holds a guess.
struct Value {
  std::array<std::uint32_t, kLanes> lanes{};
  Mask unknown = ~Mask{0};

  Mask truth() const;
};

// In the order of OPS in bench/steps.py. Each comment has the sources, then the results. A source that is left out
// repeats the last.
enum class Op : std::uint8_t {
  other,               // -> anything, unknown
  move,                // a -> a
  add,                 // terms... -> sum, carry
  multiply,            // a, b, low addend, high addend, carry -> low, high, carry; `detail` is 1 if signed
  shift_left,          // low, count, high -> low, high; `detail` is the largest count
  shift_right,         // the same
  shift_right_signed,  // the same
  bitwise,             // a, b, c -> their function, whose truth table is `detail`
  logic,               // the same, of predicates
  compare,             // a, b -> predicate; `detail` has a bit each for less, equal, greater and signed
  select,              // if true, if false, predicate -> one of the two
  permute,             // low, selectors, high -> four of their bytes
  leading_bit,         // a -> the place of its highest bit
  count_bits,          // a -> how many are set
  reverse_bits,        // a -> its mirror image
  to_float,            // low, high -> a float no smaller. An integer division starts with this and the next two.
  reciprocal,          // a -> 1 / a
  to_integer,          // a -> low, high
  across_lanes,        // a -> one value from the lanes that run it; `detail` is a Fold
  shuffle,             // a, lane, clamp -> another lane's a, whether it exists; `detail` is 0 to 3: idx, up, down, bfly
  load,                // low, high address -> words...; `detail` is an offset
  async_load,          // low, high address
  store,               // low, high address
  shared,              // address; `detail` is how many lanes give one
  commit,              // closes a group of asynchronous loads
  wait,                // until only `detail` groups are pending
  branch,              // to the step `detail`
  call,                // the step `detail`
  ret,
  exit,
};

// In the order of FOLDS in bench/steps.py.
enum class Fold : std::uint8_t { bit_and, bit_or, bit_xor, sum, least, greatest, least_signed, greatest_signed };

struct Step {
  Op op = Op::other;
  int guard = -1;  // a slot, if it has one
  bool guard_negated = false;
  std::vector<int> results;
  std::vector<int> sources;
  std::int64_t detail = 0;
  int bytes = 0;          // that each lane accesses
  bool is_first = false;  // of its instruction
  bool is_rare = false;   // a branch on data avoids it if it can: it marks a slow path
  std::vector<int> uses;  // the registers that its instruction waits for

  bool is_global() const { return op == Op::load || op == Op::async_load || op == Op::store; }
  bool is_control() const { return op >= Op::branch; }
};

// Runs a step from `move` to `shuffle`, which these lanes take part in.
void calculate(const Step& step, const std::vector<Value>& slots, Mask lanes, std::array<Value, 4>& results);

}  // namespace frit::trace
