#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace frit {

// The bytes of the 32-byte sectors that the simulator saw each warp-wide access touch, summed.
struct Traffic {
  std::string name;
  std::uint64_t loaded = 0;
  std::uint64_t stored = 0;
};

// What one call did.
struct LaunchReport {
  std::string device;  // "cuda:0", "sim:sm_90", "ref"
  int kernels = 0;     // launches made
  std::string variant;
  std::vector<Traffic> traffic;         // for each tensor parameter, in order; only on the simulator
  std::uint64_t matrix_multiplies = 0;  // M x N x K of each mma and wgmma; only on the simulator
};

}  // namespace frit
