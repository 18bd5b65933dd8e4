#pragma once

#include "frit/counters.h"

namespace frit {

// count(&Counters::compiles)
void count(std::uint64_t Counters::*counter);

}  // namespace frit
