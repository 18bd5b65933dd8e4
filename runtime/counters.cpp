#include "runtime/counters.h"

#include <atomic>

namespace frit {
namespace {

Counters totals;
std::atomic<std::uint64_t> launches;

std::atomic_ref<std::uint64_t> total(std::uint64_t Counters::*counter) { return std::atomic_ref(totals.*counter); }

}  // namespace

void count(std::uint64_t Counters::*counter) { ++total(counter); }

void count_launches(int kernels) { launches += kernels; }

std::uint64_t launch_count() { return launches; }

Counters counters() noexcept {
  return {.compiles = total(&Counters::compiles),
          .memory_hits = total(&Counters::memory_hits),
          .disk_hits = total(&Counters::disk_hits),
          .bundle_hits = total(&Counters::bundle_hits),
          .disk_faults = total(&Counters::disk_faults)};
}

}  // namespace frit
