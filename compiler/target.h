#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

// Instructions that only some architectures have. The compiler asks for these, and never for an architecture's number.
enum class Feature : std::uint8_t {
  async_copy,        // cp.async
  warp_reduce,       // redux.sync, on 32-bit integers
  packed_min_max,    // min and max of f16x2 and bf16x2
  packed_bf16,       // add, sub and mul of bf16x2
  bf16_mma,          // and with it the m16n8k16 shape
  fp8_mma,           // as one machine instruction; sm_90 and sm_100 widen its operands anew for each one
  short_fp8_sums,    // fp8_mma keeps few bits of a sum, so the running total is added apart, in more registers
  large_shared,      // a multiprocessor has room for several blocks with deep pipelines
  dependent_launch,  // griddepcontrol
  clusters,          // of blocks that run together, and reach each other's shared memory
  warpgroup_mma,     // wgmma, whose code runs on no other architecture
  tensor_copies,     // cp.async.bulk.tensor
};

// What the compiler knows of a GPU. It follows from the architecture's name, never from a live device, so that a plan
// is the same wherever it is made.
struct Target {
  std::string name;         // "sm_90", "sm_100a"
  int capability = 0;       // 90: for telling which chips run its code
  int multiprocessors = 0;  // of a typical chip
  int shared_bytes = 0;     // that a block may have on every chip that runs its machine code
  std::uint32_t features = 0;

  bool has(Feature feature) const { return (features >> static_cast<int>(feature) & 1) != 0; }
  bool has_warpgroups() const { return has(Feature::warpgroup_mma) && has(Feature::tensor_copies); }
  // Expr::cluster_limit() on a typical chip.
  int cluster_limit() const;
};

// An input error for a name that is not an architecture from sm_75 on.
Target parse_target(std::string_view name);

// The target without the features that FRIT_DISABLE has these names for. An input error for any other name.
Target without(Target target, std::span<const std::string> names);

// The target without the features whose code would not run on later chips.
Target portable(Target target);

// Those names of the features that the target has.
std::vector<std::string> optional_features(const Target& target);

}  // namespace frit
