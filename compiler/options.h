#pragma once

namespace frit {

// What the user may ask of the compiler.
struct CompilerOptions {
  bool fast = false;
  bool batch_invariant = false;
};

}  // namespace frit
