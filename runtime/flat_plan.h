#pragma once

#include <llvm/ADT/SmallVector.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "runtime/formulas.h"

namespace frit {

// A plan with its expressions flattened, so that testing and launching it walk no trees.
class FlatPlan {
 public:
  // For a GPU with these values of their leaves. An input Error for a plan that needs a value before a launch has it.
  explicit FlatPlan(Plan plan, int multiprocessors = 1, int cluster_limit = 1);

  const Plan& plan() const { return plan_; }
  int input_count() const { return input_count_; }

 private:
  friend class Call;

  using Value = Formulas::Value;
  struct Argument {
    Value value;
    std::optional<DType> conversion;  // none where the kernel takes the value's low bits
  };
  struct Kernel {
    Value blocks;
    Value shared_bytes;
    std::vector<Argument> arguments;
    std::vector<Value> map_values;  // for each tensor map, its address, its sizes and its strides
  };
  // Its steps carry on from the plan's own, in three stages: guards, sizes, kernel arguments.
  struct FlatVariant {
    Formulas formulas;
    std::vector<int> guard_ends;
    int shared_end;  // of the first guards, as far as they are the previous variant's too
    Value workspace_bytes;
    int sizes_end;
    std::vector<Kernel> kernels;
  };
  // A size that is not free.
  struct Size {
    int parameter;
    int axis;
    Value wanted;
  };

  FlatVariant flatten(const Variant& variant, std::span<const Expr> previous_guards) const;

  Plan plan_;
  Formulas formulas_;
  std::vector<std::vector<Value>> shapes_;
  std::vector<Size> input_sizes_;
  std::vector<Size> output_sizes_;
  std::vector<int> requirement_ends_;
  std::vector<FlatVariant> variants_;
  int input_count_ = 0;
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

  int variant() const { return static_cast<int>(chosen_ - flat_.variants_.data()); }
  std::int64_t workspace_bytes() const { return chosen_->workspace_bytes.bits(slots_.data()); }
  std::int64_t blocks(int kernel) const { return chosen_->kernels[kernel].blocks.bits(slots_.data()); }
  std::int64_t shared_bytes(int kernel) const { return chosen_->kernels[kernel].shared_bytes.bits(slots_.data()); }

  void compute_arguments(const void* workspace) {
    slots_[Formulas::kWorkspaceSlot] = reinterpret_cast<std::intptr_t>(workspace);
    const int end = chosen_->formulas.size();
    if (end != chosen_->sizes_end) chosen_->formulas.run(chosen_->sizes_end, end, slots_.data());
  }
  // Each of a kernel's arguments, in the low bits of one of `values`.
  void write_arguments(int kernel, Bits* __restrict values) const {
    const std::int64_t* slots = slots_.data();
    for (const auto& [value, conversion] : chosen_->kernels[kernel].arguments) {
      *values++ = conversion ? to_bits(value.number(slots), *conversion) : value.bits(slots);
    }
  }
  // The address, the sizes and the strides of the kernel's tensor maps, numbered through in that order for each.
  std::uint64_t map_value(int kernel, int number) const {
    return chosen_->kernels[kernel].map_values[number].bits(slots_.data());
  }

 private:
  struct Misfit {
    enum { type, size, requirement } kind;
    int index;
  };

  bool load(int first, int end);
  bool has_sizes(std::span<const FlatPlan::Size> sizes);

  const FlatPlan& flat_;
  std::span<const Binding> bindings_;
  llvm::SmallVector<std::int64_t, 512> slots_;
  Misfit misfit_{};
  const FlatPlan::FlatVariant* chosen_ = nullptr;
};

// "bf16[64,4096]", or "an int".
std::string describe(const Binding& binding);

}  // namespace frit
