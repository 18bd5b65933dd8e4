#pragma once

#include <cstddef>
#include <functional>

namespace frit {

// Starts job(0) to job(count - 1) in order, on this thread and others; 0 `threads` means one for each core. An
// exception stops further jobs from starting, and that of the earliest job is thrown again.
//
// LLVM's parallel loops carry no exceptions, and their threads outlive the call, which would spoil a later fork.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job, int threads = 0);

}  // namespace frit
