#pragma once

#include "frit/counters.h"

namespace frit {

// count(&Counters::compiles)
void count(std::uint64_t Counters::*counter);

// Kernels queued. It is not in Counters, whose size callers of a released library have compiled in.
void count_launches(int kernels);
std::uint64_t launch_count();

}  // namespace frit
