#pragma once

#include <string>
#include <string_view>

#include "frit/error.h"

namespace frit {

// Where a program runs.
//
//   "cuda"              the GPU of the calling thread's current context; with none, the stream's GPU, or else GPU 0
//   "cuda:1"            that GPU
//   "sim", "sim:sm_80"  the simulator, as sm_90 or the architecture named; tensors are in host memory
//   "ref"               the reference evaluator, which compiles nothing; tensors are in host memory
class FRIT_API Device {
 public:
  enum class Kind { cuda, simulator, reference };

  Device() = default;  // "cuda"
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  Kind kind() const noexcept { return kind_; }
  std::string name() const;
  bool operator==(const Device&) const = default;

 private:
  friend struct Access;
  Kind kind_ = Kind::cuda;
  int number_ = -1;  // a GPU's ordinal, or the simulator's compute capability
};

}  // namespace frit
