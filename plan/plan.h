#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "symbolic/expr.h"

// What the compiler hands to the runtime: plain data, with everything that depends on a launch's arguments written
// as an Expr over the parameters.
namespace frit {

struct PlanParameter {
  enum class Role : std::uint8_t { scalar, input, output, updated };

  std::string name;  // an output may share its name with an input: x = x + 1
  Role role = Role::input;
  DType type = f32;  // of a scalar: boolean, i64 or f64
  // What each size must equal. A free size is its own leaf, Expr::size(this parameter, axis); only inputs have those.
  std::vector<Expr> shape;

  bool is_tensor() const { return role != Role::scalar; }
  bool is_written() const { return role == Role::output || role == Role::updated; }
};

// A condition on the inputs without which the plan does not apply.
struct Requirement {
  Expr condition;
  std::string message;  // what is needed, in the user's terms, with no actual sizes in it
};

struct KernelArgument {
  DType type;  // the kernel takes to_bits(value, type), at its natural alignment; a pointer is a u64
  Expr value;
};

// What the copy engine is told of a tensor, from which it takes boxes. Each launch encodes it as a CUtensorMap.
struct TensorMap {
  static constexpr int kBytes = 128;     // of a CUtensorMap
  static constexpr int kRowBytes = 128;  // of a box, whose rows are swizzled in shared memory
  static constexpr int kMaxAxes = 5;

  struct Axis {
    Expr size;
    Expr stride;  // in bytes
    int box;
  };

  Expr address;
  std::vector<Axis> axes;  // the dense one first

  int element_bytes() const { return kRowBytes / axes[0].box; }
};

inline constexpr int kMaxTensorMaps = 8;  // of one kernel

struct KernelLaunch {
  std::string name;
  Expr blocks;  // the grid has one dimension; with 0 blocks there is no launch
  int threads = 0;
  std::vector<KernelArgument> arguments;
  std::string description;   // for `explain`: its schedule, and why it is a kernel of its own
  Expr shared_bytes;         // dynamic shared memory
  int max_shared_bytes = 0;  // a bound on it, which the driver is told of when the kernel is loaded
  int cluster_blocks = 1;    // `blocks` is a multiple of it, and a guard must keep it within Expr::cluster_limit()
  // It may start while the kernel before it runs, since its code waits for that one.
  bool dependent_launch = false;
  std::vector<TensorMap> tensor_maps;  // the kernel takes these before its arguments
  bool warpgroups = false;             // it has wgmma, which runs on one architecture alone
};

// The code for one class of arguments.
struct Variant {
  std::vector<Expr> guards;  // all must be non-zero
  std::string description;
  std::string source;                         // one CUDA translation unit that holds every kernel
  std::vector<std::string> compiler_options;  // for NVRTC, beside the architecture
  std::vector<KernelLaunch> kernels;          // run in order
  Expr workspace_bytes;

  bool has_warpgroups() const { return std::ranges::any_of(kernels, &KernelLaunch::warpgroups); }
};

inline constexpr int kWorkspaceAlignment = 16;

struct Plan {
  std::string arch;  // "sm_90"
  std::vector<PlanParameter> parameters;
  std::vector<Requirement> requirements;
  std::vector<Variant> variants;  // the first whose guards hold is used
};

}  // namespace frit
