#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plan/binding.h"
#include "plan/plan.h"

namespace frit {

// Expressions and conditions as steps over an array of slots, each an i64 or the bits of an f64. The first slots hold
// the arguments. Every launch runs them, so leaves, constants and `weight * x + offset` take no step.
class Formulas {
 public:
  static constexpr int kWorkspaceSlot = 0;  // constants read it too, so it must always hold something

  struct Value {
    int slot = kWorkspaceSlot;
    bool is_real = false;
    std::uint64_t weight = 0;
    std::uint64_t offset = 0;

    std::int64_t bits(const std::int64_t* slots) const {
      return static_cast<std::int64_t>(weight * slots[slot] + offset);
    }
    Number number(const std::int64_t* slots) const {
      return is_real ? Number::of_real(std::bit_cast<double>(bits(slots))) : Number::of_integer(bits(slots));
    }
  };

  Formulas(std::span<const PlanParameter> parameters, int multiprocessors, int cluster_limit = 1);

  // Both append the steps that are still missing.
  Value add(const Expr& expr);
  void expect(const Expr& condition);

  int size() const { return static_cast<int>(steps_.size()); }
  int slot_count() const { return slot_count_; }
  int last_parameter_read() const { return last_parameter_read_; }
  bool reads_workspace() const { return reads_workspace_; }

  // Fills the slots of an argument that has its parameter's rank.
  void load(int parameter, const Binding& binding, std::int64_t* __restrict slots) const {
    std::int64_t* next = slots + first_slots_[parameter];
    if (!binding.is_tensor) {
      *next = bits_of(binding.scalar);
      return;
    }
    *next++ = reinterpret_cast<std::intptr_t>(binding.data);
    for (int axis = 0; axis < std::ssize(binding.shape); ++axis) {
      *next++ = binding.shape[axis];
      *next++ = binding.stride(axis);
    }
  }

  // Runs steps [begin, end), which need those before them. Returns the first whose condition is false, or else `end`.
  int run(int begin, int end, std::int64_t* slots) const;

 private:
  enum class Op : std::uint8_t { expect_equal, expect_less, add, multiply, shift_right, maximum, apply };
  struct Step {
    Op op;
    Fn fn;                          // of Op::apply
    int result;                     // a slot
    std::array<Value, 3> operands;  // Op::expect_equal has a mask for the first in the third's offset
  };

  static std::int64_t bits_of(Number number) {
    return number.is_real ? std::bit_cast<std::int64_t>(number.real) : number.integer;
  }
  Value add_leaf(const Expr& leaf);
  Value add_sum(const Expr& sum);
  Value add_new(const Expr& expr);
  Value emit(Op op, const std::array<Value, 3>& operands, Fn fn = {}, bool is_real = false);

  int multiprocessors_;
  int cluster_limit_;
  std::vector<Step> steps_;
  std::vector<int> first_slots_;  // of each parameter
  std::unordered_map<Fingerprint, Value, Fingerprint::Hash> values_;
  std::unordered_set<Fingerprint, Fingerprint::Hash> expected_;
  int slot_count_ = kWorkspaceSlot + 1;
  int last_parameter_read_ = -1;
  bool reads_workspace_ = false;
};

}  // namespace frit
