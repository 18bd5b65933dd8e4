#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/heuristics/cost.h"

namespace frit::cli {

// What the cost model says of a whole plan, for `frit explain`.
class Efficiency {
 public:
  // The first so many parameters are the caller's, and the rest are in the workspace.
  explicit Efficiency(std::size_t parameters) : parameters_(parameters) {}

  // For each kernel, in order.
  void add(std::string name, KernelCost cost);

  std::string_view bound(std::size_t kernel) const;
  double moved_bytes(std::size_t kernel) const { return kernels_.at(kernel).cost.moved_bytes; }
  double moved_bytes() const;
  // Of the caller's tensors, what the kernels read and write, once each.
  double least_bytes() const;
  // If the plan is over twice the ideal: the cause, and a remedy.
  std::optional<std::string> warning() const;

 private:
  struct Kernel {
    std::string name;
    KernelCost cost;
  };

  std::size_t parameters_;
  std::vector<Kernel> kernels_;
};

}  // namespace frit::cli
