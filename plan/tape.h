#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "plan/binding.h"

namespace frit {

// Expressions flattened into a list of steps, in which a shared part appears once. Running it allocates nothing.
class Tape {
 public:
  // Step i leaves its value, an i64 or the bits of an f64, in slot i.
  struct Step {
    Fn fn;
    Fn shortcut;  // the case of run() that gives the same value; Fn::variable for none
    bool is_real;
    int parameter;  // of a leaf
    int axis;
    std::uint32_t first_operand;
    std::uint32_t operand_count;
    std::int64_t immediate;  // a constant's bits; an integer sum's offset; the shortcut's shift
  };
  struct Operand {
    int slot;
    std::int64_t weight;  // in an integer sum
  };

  // The slot of the expression's value. Steps that the tape lacks go on its end.
  int add(const Expr& expr);

  int size() const { return static_cast<int>(steps_.size()); }
  std::span<const Step> steps() const { return steps_; }
  std::span<const Operand> operands(const Step& step) const {
    return {operands_.data() + step.first_operand, step.operand_count};
  }

  // Runs steps [begin, end); the earlier slots must be filled.
  void run(int begin, int end, std::span<const Binding> bindings, const void* workspace, std::int64_t* slots) const;

  Number value(int slot, const std::int64_t* slots) const {
    Number number = Number::of_integer(slots[slot]);
    return steps_[slot].is_real ? Number::of_real(std::bit_cast<double>(number.integer)) : number;
  }

 private:
  std::int64_t apply_step(const Step& step, const std::int64_t* slots) const;

  std::vector<Step> steps_;
  std::vector<Operand> operands_;
  std::unordered_map<Fingerprint, int, Fingerprint::Hash> slots_;
};

}  // namespace frit
