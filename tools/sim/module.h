// A PTX module: its kernels, decoded, and the memory of its variables.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tools/sim/kernel.h"
#include "tools/sim/regions.h"

namespace frit::sim {

struct Target {
  int capability = 0;  // 90 for sm_90
  char suffix = 0;     // 'a', 'f' or none

  bool runs_on(int device_capability) const;
};

struct Module {
  Target target;
  std::vector<Kernel> kernels;
  std::vector<std::unique_ptr<Allocation>> variables;
};

// Throws a Fault that names the line of anything it does not know.
Module parse_module(std::string_view ptx);

}  // namespace frit::sim
