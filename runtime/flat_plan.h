#pragma once

#include <llvm/ADT/SmallVector.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "plan/tape.h"

namespace frit {

// A plan with its expressions on tapes, so that testing and launching it walk no trees.
class FlatPlan {
 public:
  // An input Error for a plan that needs a value before a launch has it.
  explicit FlatPlan(Plan plan);

  const Plan& plan() const { return plan_; }

 private:
  friend class Call;

  struct Kernel {
    int blocks;
    int shared_bytes;
    std::vector<int> arguments;
  };
  // Its tape carries on from the plan's own, in three stages: guards, sizes, kernel arguments.
  struct FlatVariant {
    Tape tape;
    std::vector<int> guards;
    int guards_end;
    int workspace_bytes;
    int sizes_end;
    std::vector<Kernel> kernels;
  };

  Plan plan_;
  Tape tape_;
  std::vector<std::vector<int>> shapes_;
  std::vector<int> requirements_;
  std::vector<FlatVariant> variants_;
  int slot_count_ = 0;
};

// Arguments, in the order of the parameters, held up against a plan. Each step needs those above it to have succeeded.
// None allocates, short of a plan with hundreds of distinct expressions.
class Call {
 public:
  Call(const FlatPlan& plan, std::span<const Binding> bindings) : flat_(plan), bindings_(bindings) {}

  std::span<const Binding> bindings() const { return bindings_; }

  // Types, ranks, shapes and requirements. The outputs' bindings are not looked at, and may be absent.
  bool inputs_fit();
  std::vector<std::int64_t> shape_of(int parameter) const;

  bool outputs_fit();
  // Why one of the two gave false.
  std::string misfit() const;

  // Picks the first variant whose guards hold.
  bool select();
  // Why it gave false.
  std::string failed_guards();

  int variant() const { return variant_; }
  std::int64_t workspace_bytes() const { return slots_[chosen().workspace_bytes]; }
  std::int64_t blocks(int kernel) const { return slots_[chosen().kernels[kernel].blocks]; }
  std::int64_t shared_bytes(int kernel) const { return slots_[chosen().kernels[kernel].shared_bytes]; }

  void compute_arguments(const void* workspace);
  Number argument(int kernel, int index) const {
    return chosen().tape.value(chosen().kernels[kernel].arguments[index], slots_.data());
  }

 private:
  struct Misfit {
    enum { type, size, requirement } kind;
    int index;
  };

  const FlatPlan::FlatVariant& chosen() const { return flat_.variants_[variant_]; }
  bool has_type(int parameter);
  bool has_shape(int parameter);
  std::optional<int> first_false_guard(const FlatPlan::FlatVariant& variant);

  const FlatPlan& flat_;
  std::span<const Binding> bindings_;
  llvm::SmallVector<std::int64_t, 512> slots_;
  Misfit misfit_{};
  int variant_ = -1;
};

// "bf16[64,4096]", or "an int".
std::string describe(const Binding& binding);

}  // namespace frit
