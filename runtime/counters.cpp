#include "runtime/counters.h"

#include <atomic>

namespace frit {
namespace {

Counters totals;

std::atomic_ref<std::uint64_t> total(std::uint64_t Counters::*counter) { return std::atomic_ref(totals.*counter); }

}  // namespace

void count(std::uint64_t Counters::*counter) { ++total(counter); }

Counters counters() noexcept {
  return {.compiles = total(&Counters::compiles),
          .memory_hits = total(&Counters::memory_hits),
          .disk_hits = total(&Counters::disk_hits),
          .bundle_hits = total(&Counters::bundle_hits),
          .disk_faults = total(&Counters::disk_faults)};
}

}  // namespace frit
