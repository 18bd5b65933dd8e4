#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "symbolic/expr.h"

namespace frit {

// Expressions flattened into a list of steps, in which a shared part appears once.
class Tape {
 public:
  struct Step {
    Fn fn;
    bool is_real;
    int parameter;  // of a leaf
    int axis;
    std::uint32_t first_operand;
    std::uint32_t operand_count;
    std::int64_t immediate;  // a constant's bits; an integer sum's offset
  };
  struct Operand {
    int slot;
    std::int64_t weight;  // in an integer sum
  };

  // The place of the expression's step. Steps that the tape lacks go on its end.
  int add(const Expr& expr);

  int size() const { return static_cast<int>(steps_.size()); }
  std::span<const Step> steps() const { return steps_; }
  std::span<const Operand> operands(const Step& step) const {
    return {operands_.data() + step.first_operand, step.operand_count};
  }

 private:
  std::vector<Step> steps_;
  std::vector<Operand> operands_;
  std::unordered_map<Fingerprint, int, Fingerprint::Hash> slots_;
};

}  // namespace frit
