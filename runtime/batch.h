#pragma once

#include <span>
#include <vector>

#include "runtime/batch_source.h"
#include "runtime/executable.h"

namespace frit {

// Kernels on one GPU that do many calls in a launch. Those for several classes of calls are compiled together.
class Batch {
 public:
  // Calls that select one variant, and can differ only in the parameters that `varies` marks.
  struct Class {
    const FlatPlan* plan;
    int variant;
    std::vector<bool> varies;

    const Variant& code() const { return plan->plan().variants[variant]; }
    bool operator==(const Class&) const = default;
  };
  // A call that fits its class, and whose memory has been checked.
  struct Member {
    std::span<const Binding> bindings;
    const void* workspace;
  };

  // The plans must outlast it.
  Batch(std::vector<Class> classes, Gpu& gpu, const Executable::CodeSource& compile);

  bool serves(const Class& kind) const;

  // Queues the calls, which may run at the same time. Returns the number of launches.
  int launch(const Class& kind, std::span<const Member> members, void* stream) const;

 private:
  struct Loaded {
    Class kind;
    std::vector<BatchKernel> layouts;
    std::vector<void*> kernels;
  };

  Gpu& gpu_;
  std::vector<Loaded> loaded_;
};

}  // namespace frit
