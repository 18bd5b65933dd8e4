#pragma once

#include <deque>
#include <vector>

#include "checkpoint/io/tensor.h"
#include "plan/binding.h"
#include "plan/plan.h"
#include "runtime/device_memory.h"

namespace frit {

// Tensors of made-up data on a GPU, with the layouts and the alignments of a caller's.
class TrialMemory {
 public:
  // The shapes and the strides must outlast it.
  TrialMemory(Gpu& gpu, std::span<const PlanParameter> parameters, std::vector<Binding> like);

  std::span<const Binding> bindings() const { return bindings_; }

  // Gives the tensors that a call writes their first contents again.
  void reset();
  // Those tensors, each as one axis from its lowest element to its highest. It waits for the GPU.
  std::vector<NamedTensor> results() const;

 private:
  struct Slot {
    const PlanParameter* parameter;
    std::size_t padding;  // the bytes before the lowest element
    DeviceBuffer buffer;
  };
  static void fill(Slot& slot);

  Gpu& gpu_;
  std::vector<Binding> bindings_;
  std::deque<Slot> slots_;
};

}  // namespace frit
