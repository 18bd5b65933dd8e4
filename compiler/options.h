#pragma once

#include <string>
#include <vector>

namespace frit {

// What the user may ask of the compiler. Each is as in Options.
struct CompilerOptions {
  bool fast = false;
  bool batch_invariant = false;
  bool dependent_launch = true;
  std::vector<std::string> constant_inputs;
};

}  // namespace frit
