#pragma once

#include <cstdint>

#include "frit/error.h"

namespace frit {

// Where this process's kernels came from. Launching a kernel that is already loaded counts as nothing.
struct Counters {
  std::uint64_t compiles = 0;  // runs of NVRTC
  std::uint64_t memory_hits = 0;
  std::uint64_t disk_hits = 0;
  std::uint64_t bundle_hits = 0;
  std::uint64_t disk_faults = 0;  // damaged entries, failed writes and locks given up on; none of them fails a call
};

FRIT_API Counters counters() noexcept;

}  // namespace frit
