#pragma once

#include <string>
#include <string_view>

namespace frit {

// What the compiler knows of a GPU. It follows from the architecture's name, never from a live device, so that a plan
// is the same wherever it is made.
struct Target {
  std::string name;     // "sm_90", "sm_100a"
  int capability;       // 90
  int multiprocessors;  // of a typical chip
  int shared_bytes;     // that a block may have on every chip that runs its machine code
};

// An input error for a name that is not an architecture from sm_75 on.
Target parse_target(std::string_view name);

// Values that replace those of compiler/rules.h, for timing the schedules around the chosen one. 0 keeps the rule's.
struct Tuning {
  int block_threads = 0;       // a power of two from 32 to 512
  int vectors_per_thread = 0;  // of a pointwise kernel, 1 to 4
  int threads_per_row = 0;     // a power of two up to 512
};

// What the user may ask of the compiler.
struct CompilerOptions {
  bool fast = false;
  bool batch_invariant = false;
  Tuning tuning;
};

}  // namespace frit
