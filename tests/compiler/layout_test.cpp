// The layout algebra, against plain arithmetic and the fragment tables of the PTX manual.

#include "compiler/schedule/layout.h"

#include <gtest/gtest.h>

#include <set>

#include "compiler/schedule/matmul_layouts.h"
#include "tests/harness/random.h"

namespace frit::testing {
namespace {

using Position = std::vector<std::int64_t>;

std::int64_t in_thread(const Expr& expr, int thread) {
  return substitute(expr, [&](const Expr& bit) { return thread >> bit.parameter() & 1; }).as_int().value();
}

std::vector<Expr> symbolic_position(const Layout& layout, int reg) {
  std::vector<Expr> position;
  for (std::size_t axis = 0; axis < layout.size(); ++axis)
    position.push_back(thread_position(layout[axis]) + register_positions(layout)[reg][axis]);
  return position;
}

Position position(const Layout& layout, int thread, int reg) {
  Position result;
  for (const Expr& coordinate : symbolic_position(layout, reg)) result.push_back(in_thread(coordinate, thread));
  return result;
}

std::int64_t place(const Layout& layout, HardwareAxis axis, const Position& at) {
  return hardware_position(layout, axis, std::vector<Expr>(at.begin(), at.end())).as_int().value();
}

MatmulConfig one_warp(DType type) {
  return {
      .operands = {{{type, true, 8}, {type, true, 8}}}, .tile = {16, 16}, .warps = {1, 1}, .k_step = 64, .stages = 2};
}

TEST(Layouts, ARowInMixedRadix) {
  Layout row(1);
  row[0].add_vector(8).add_threads(127).add_registers(7);
  EXPECT_EQ(row[0].span(), 7168);
  EXPECT_EQ(elements_per_thread(row), 56);
  EXPECT_EQ(position(row, 32 + 3, 0), Position{280});
  EXPECT_EQ(position(row, 32 + 3, 15), Position{1311});
  EXPECT_EQ(to_string(row[0].digits), "reg 8, lane 32, warp 4, reg 7");
}

TEST(Layouts, EachElementHasOnePlaceAndTheInverseFindsIt) {
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed);
    Layout layout(2);
    const std::uint32_t first = random.below(64);
    layout[0].add_threads(first).add_registers(random.among({1, 2, 3}));
    layout[1].add_vector(random.among({1, 2})).add_threads(63 & ~first).add_registers(random.among({1, 3}));
    std::set<Position> seen;
    for (int thread = 0; thread < 64; ++thread) {
      for (int reg = 0; reg < elements_per_thread(layout); ++reg) {
        const Position at = position(layout, thread, reg);
        ASSERT_TRUE(at[0] < layout[0].span() && at[1] < layout[1].span() && seen.insert(at).second);
        ASSERT_EQ(place(layout, HardwareAxis::reg, at), reg);
        ASSERT_EQ(place(layout, HardwareAxis::warp, at) * 32 + place(layout, HardwareAxis::lane, at), thread);
      }
    }
    EXPECT_EQ(std::ssize(seen), layout[0].span() * layout[1].span());
  }
}

TEST(Layouts, DigitsSplitOnlyOnWholeFactors) {
  LayoutAxis axis;
  axis.add_vector(2).add_threads(31).add_registers(3);
  EXPECT_FALSE(take_digits(axis, 6));
  EXPECT_FALSE(take_digits(axis, 384));
  EXPECT_EQ(to_string(take_digits(axis, 16).value()), "reg 2, lane 8");
  EXPECT_EQ(to_string(axis.digits), "lane 4 by 8, reg 3");
}

TEST(Layouts, AccumulatorsAreThoseOfTheManual) {
  const Layout layout = accumulator_layout(one_warp(f16));
  for (int lane = 0; lane < 32; ++lane) {
    for (int reg = 0; reg < 8; ++reg) {
      const int i = reg % 4;
      ASSERT_EQ(position(layout, lane, reg),
                (Position{lane / 4 + (i >= 2 ? 8 : 0), reg / 4 * 8 + lane % 4 * 2 + i % 2}));
    }
  }
}

// The lanes 8i to 8i + 7 give the rows of matrix i, which becomes word i of the fragment.
TEST(Layouts, LdmatrixGivesTheWordsInTheOrderThatMmaTakes) {
  const Layout left = ldmatrix_layout(one_warp(f16), 0);
  const Layout right = ldmatrix_layout(one_warp(f16), 1);
  for (int lane = 0; lane < 32; ++lane) {
    const int word = lane / 8;
    ASSERT_EQ(position(left, lane, 0), (Position{lane % 8 + word % 2 * 8, word / 2 * 8}));
    ASSERT_EQ(position(right, lane, 0), (Position{lane % 8 + word / 2 * 8, word % 2 * 8}));
  }
}

TEST(Layouts, ASwizzledMatrixIsDenseAndFreeOfBankConflicts) {
  for (int columns : {16, 32, 64, 128}) {
    const Layout matrix = swizzled_matrix(32, columns, 2);
    std::set<std::int64_t> addresses;
    for (int column = 0; column < columns; ++column) {
      std::set<std::int64_t> chunks;
      for (int row = 0; row < 32; ++row) {
        const std::int64_t address = place(matrix, HardwareAxis::byte, {row, column});
        addresses.insert(address);
        if (row / 8 == 1) chunks.insert(address % 128 / 16);
      }
      ASSERT_EQ(chunks.size(), 8U) << columns;
    }
    EXPECT_EQ(std::ssize(addresses), 32 * columns);
    EXPECT_EQ(*addresses.rbegin() + 2, bytes_of(matrix));
  }
}

TEST(Layouts, ASwizzledAddressIsTheSameWhenItIsFactored) {
  const Layout matrix = swizzled_matrix(16, 64, 2);
  Layout reader(2);
  reader[0].add_threads(0b00011).add_registers(4);
  reader[1].add_vector(2).add_threads(0b11100).add_registers(4);
  for (int reg = 0; reg < elements_per_thread(reader); ++reg) {
    const Expr address = hardware_position(matrix, HardwareAxis::byte, symbolic_position(reader, reg));
    for (int lane = 0; lane < 32; ++lane) {
      const Position at = position(reader, lane, reg);
      ASSERT_EQ(in_thread(address, lane), (at[0] * 128 + at[1] * 2) ^ at[0] % 8 * 16);
    }
  }
}

}  // namespace
}  // namespace frit::testing
