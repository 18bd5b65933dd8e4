#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device_memory.h"
#include "tools/cli/job.h"

namespace frit::cli {

// The arguments of one call of a job: its inputs, copied to the device, and room for its outputs. Each tensor has an
// aligned allocation of its own, which makes the simulator's count of its traffic exact.
class Tensors {
 public:
  // With no GPU they are in host memory. The job must outlive them.
  Tensors(const Job& job, Gpu* gpu);
  Tensors(const Tensors&) = delete;

  const std::vector<NamedArgument>& arguments() const { return arguments_; }

  // The outputs and the updated inputs, once the device has finished.
  std::vector<NamedTensor> results() const;

  // What a call moves if it reads each input once and writes each result once.
  std::int64_t bytes_moved() const;

 private:
  struct Slot {
    const PlanParameter* parameter;
    std::vector<std::int64_t> shape;
    std::size_t bytes;
    std::optional<DeviceBuffer> on_device;
    std::string on_host;
  };

  void add_tensor(const PlanParameter& parameter, const std::vector<std::int64_t>& shape, const void* contents);

  Gpu* gpu_;
  std::deque<Slot> slots_;  // a deque never moves them, and the arguments point into them
  std::vector<NamedArgument> arguments_;
};

}  // namespace frit::cli
