#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "compiler/tiling.h"

namespace frit {

// How a run of coordinates is dealt out. From the fastest digit to the slowest, a coordinate is made of its place in
// a vector, some bits of the thread's number, a register, and a trip.
struct Spread {
  struct Part {
    Place place;
    Expr extent;

    bool operator==(const Part&) const = default;
  };

  std::vector<Part> parts;  // the factors that the coordinate runs over, slowest first; only an outer one has several
  bool outer = false;       // a trip is a block of the grid, and not a turn of a loop
  int id = -1;              // the same for one factor in every layout of a section; -1 if no other has it
  Expr begin;
  Expr end;
  std::int64_t capacity = 0;  // a bound on end - begin; 0 if there is none
  int vector = 1;
  std::uint32_t thread_bits = 0;
  int registers = 1;
  bool takes_threads = true;

  // The coordinates in one trip.
  std::int64_t span() const { return (std::int64_t{vector} * registers) << std::popcount(thread_bits); }
  Expr trips() const { return capacity != 0 && capacity <= span() ? 1 : ceil_div(end - begin, span()); }
  bool is_loop() const { return !outer && trips() != 1; }
  bool operator==(const Spread&) const = default;
};

// Which thread holds each element of a value. The spreads cover its shape, slowest first.
using Layout = std::vector<Spread>;

inline constexpr std::uint32_t kLaneBits = 31;

int elements_per_thread(const Layout& layout);
bool has_loop(const Layout& layout);

// Deals `bits` out to the inner spreads with the least padding, and covers the rest with registers, or with a loop
// where a thread would hold too much. It holds `held` elements for each of these already.
void deal_out(std::span<Spread> spreads, std::uint32_t bits, int held);

// The parts of `shape` that `taken` leave over, slowest first; nothing if they overlap.
std::optional<std::vector<Spread::Part>> remaining_parts(const Shape& shape, std::vector<Spread::Part> taken);

// The lowest `count` bits of `bits`.
std::uint32_t lowest_bits(std::uint32_t bits, int count);

}  // namespace frit
