#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "frit/argument.h"
#include "frit/list.h"

namespace frit {

struct LaunchOptions {
  void* stream = nullptr;  // a cudaStream_t or CUstream; null is the legacy default stream
  // Scratch memory on the device, aligned to 16 bytes, for a program that needs any.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

struct Parameter {
  enum class Role { scalar, input, output, updated };

  std::string name;
  Role role;
  DType type;  // of a scalar: boolean, i64 or f64
  int rank;
};

// A program compiled for one signature and loaded on one device. Copies share it, and any thread may use it.
class FRIT_API Kernel {
 public:
  // The inputs by first appearance in the program, then the outputs. Arguments come in this order.
  std::span<const Parameter> parameters() const noexcept;

  // The outputs' types and shapes, from the arguments that come before them. Pointers are not looked at.
  std::vector<Output> outputs(List<Argument> inputs) const;

  // The workspace that a launch with these arguments needs. A null pointer stands for an aligned one, and outputs that
  // are left off for contiguous ones.
  std::size_t workspace_bytes(List<Argument> arguments) const;

  // Checks the arguments and queues the work. It never compiles, allocates or waits, so a CUDA graph can capture it.
  void launch(List<Argument> arguments, const LaunchOptions& options = {}) const;

 private:
  friend struct Access;
  struct Impl;
  explicit Kernel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

}  // namespace frit
