#pragma once

#include <vector>

#include "bench/trace/warp.h"

// Estimates what a whole launch does from some of its blocks.
namespace frit::trace {

struct Sampling {
  std::int64_t resident_blocks = 1;  // on the whole chip
  double cache_bytes = 0;
  std::int64_t work = 0;  // steps to spend. A launch that needs no more is traced whole.
};

// Of one step, over all the warps of a section.
struct Totals {
  double issues = 0;
  double lanes = 0;    // that take part in a global access
  double sectors = 0;  // each time that they are touched
  double guessed = 0;  // of those, at addresses that depend on unknown data
  double missed = 0;   // of those, not in the cache
  double passes = 0;   // through shared memory
  std::uint64_t region = 0;
};

// A range of blocks that start the same way.
struct Section {
  std::int64_t first = 0;
  std::int64_t blocks = 0;
  std::int64_t traced = 0;
  std::vector<Totals> steps;
  double bytes_in_flight = 0;          // for each block
  std::int64_t most_instructions = 0;  // in any block that was traced
  std::int64_t most_sectors = 0;
};

std::vector<Section> sample(const Launch& launch, const Sampling& sampling);

}  // namespace frit::trace
