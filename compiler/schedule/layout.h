#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/fusion/iteration_space.h"

// A layout says where on the chip each element of a value is. It writes a position along each axis of the value as a
// number in mixed radix, and takes each digit from a hardware axis. For example, a row of 7,168 elements:
//
//   digit, fastest first   extent   weight
//   register               8        1        a vector of 16 bytes
//   lane                   32       8
//   warp                   4        256
//   register               7        1,024    extents need not be powers of two
//
// Lane 3 of warp 1 then holds the elements 280 to 287, 1,304 to 1,311, and so on. Whatever the digits leave over goes
// to the turns of a loop, or to the blocks of the grid. A hardware axis that has no digit holds copies.
//
// The fragments of a matrix instruction are layouts too (matmul_layouts.h), and so is an array in shared memory, whose
// digits all lie on the axis `byte`.
namespace frit {

enum class HardwareAxis : std::uint8_t {
  reg,
  lane,
  warp,
  cluster,
  loop,
  block,
  byte
};  // `cluster`: a block's rank in one

inline constexpr int kWarpSize = 32;
inline constexpr int kWordsInVector = 4;
inline constexpr int kMaxThreadBits = 10;
inline constexpr std::uint32_t kLaneBits = kWarpSize - 1;  // of a thread's number

struct Digit {
  HardwareAxis axis;
  int extent;
  // The digit is (the position on the hardware axis) // stride % extent. Registers are numbered without gaps, so for
  // those only the order of the strides counts, and a layout stays valid when one of its axes is dropped.
  int stride = 1;
  // In shared memory, the digit times this is also XORed into the address, which spreads a column over the banks.
  int swizzle = 0;

  bool operator==(const Digit&) const = default;
};

struct LayoutAxis {
  struct Part {
    Place place;
    Expr extent;

    bool operator==(const Part&) const = default;
  };

  std::vector<Digit> digits;                   // fastest first
  HardwareAxis trips_on = HardwareAxis::loop;  // or `block`: where what the digits leave over goes
  std::vector<Part> parts;                     // the iteration axes that it runs over as one line, slowest first
  int id = -1;                                 // the same in every layout of a schedule; -1 if no other has the axis
  Expr begin;
  Expr end;
  std::int64_t capacity = 0;  // a bound on end - begin; 0 if there is none
  std::int64_t least = 0;     // positions below this are known to be in range
  // If not 0, the digits start where the row's offset in a contiguous tensor is a multiple of this, and cover only
  // whole vectors. The first threads take the elements before and after those, one of each.
  int peel = 0;

  // Each adds slower digits, and nothing for an extent of 1. A vector's registers are the first in a thread's order.
  LayoutAxis& add_vector(int extent) { return add_registers(extent, 1); }
  LayoutAxis& add_registers(int extent, int order = 2) { return add({HardwareAxis::reg, extent, order}); }
  LayoutAxis& add_threads(std::uint32_t bits);
  LayoutAxis& add(Digit digit);

  bool is_outer() const { return trips_on == HardwareAxis::block; }
  bool is_loop() const { return !is_outer() && trips() != 1; }
  // The positions that the digits cover, and how many times that many there are.
  std::int64_t span() const;
  Expr trips() const { return capacity != 0 && capacity <= span() ? 1 : ceil_div(end - begin, span()); }
  int count(HardwareAxis axis) const;
  int vector() const;
  std::uint32_t thread_bits() const;

  bool operator==(const LayoutAxis&) const = default;
};

// Its axes cover a value's shape, the outer ones first.
using Layout = std::vector<LayoutAxis>;

int elements_per_thread(const Layout& layout);
int vector_of(const Layout& layout);
std::uint32_t thread_bits_of(const Layout& layout);
bool has_loop(const Layout& layout);
bool spans_cluster(const Layout& layout);

// From the hardware to the value. A position within a trip is the sum of what the thread adds and what the register
// adds. `turn` is the counter of a loop that has a digit on the axis, or the block's rank if its cluster has one.
Expr thread_position(const LayoutAxis& axis, const Expr& turn = 0);
// For each of a thread's registers in order, what it adds on each axis.
std::vector<std::vector<std::int64_t>> register_positions(const Layout& layout);
// For each register of `to`, the register of `from` that has the same element. Only their orders may differ.
std::vector<int> register_permutation(const Layout& from, const Layout& to);

// From the value to the hardware: where on `axis` the element at `positions` is. Copies are taken to be at 0.
Expr hardware_position(const Layout& layout, HardwareAxis axis, std::span<const Expr> positions);

// Takes the fastest digits, which cover `span` positions, out of the axis. Nothing if no digits cover just that many.
std::optional<std::vector<Digit>> take_digits(LayoutAxis& axis, std::int64_t span);

// A row-major array in shared memory, whose last axis with several elements is longer by `padding`.
Layout shared_array(std::span<const std::int64_t> extents, int element_bytes, int padding = 0);
// A matrix of words that is stored and loaded in vectors along its rows, with no bank conflicts: by lanes that are
// `row_step` rows apart, and by lanes that are `column_step` columns apart. Nothing if it is too small for that.
std::optional<Layout> transposing_matrix(int rows, int columns, int row_step, int column_step);
// A matrix in which any eight neighbouring rows have each of their 16-byte chunks in different banks.
Layout swizzled_matrix(int rows, int columns, int element_bytes);
std::int64_t bytes_of(const Layout& shared);

// The number made of these bits of a thread's number, packed together. Each bit is a variable, tagged with itself.
Expr thread_field(std::uint32_t bits);
// Whether all of these bits are 0.
Expr is_first_thread(std::uint32_t bits);
// The bits of a thread's number that make (thread // first % count), for powers of two.
inline std::uint32_t bit_field(int first, int count) { return first * (count - 1); }
std::uint32_t lowest_bits(std::uint32_t bits, int count);

// Such as "reg 8, lane 32, warp 4, reg 7", with the fastest digit first.
std::string to_string(std::span<const Digit> digits);

}  // namespace frit
