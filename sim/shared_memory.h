// A block's shared memory, with the history that finds races and reads of unwritten bytes.
#pragma once

#include <array>
#include <vector>

#include "sim/global_memory.h"
#include "sim/kernel.h"

namespace frit::sim {

class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps);

  void begin_block();
  void synchronise_block() { block_synchronised_ = ++now_; }
  void synchronise_lanes(int warp, LaneMask lanes);
  // Checks one lane's aligned access. `value` holds the bytes of a plain store, and is null otherwise.
  uint8_t* access(uint64_t address, const Access& access, const uint8_t* value, int warp, int lane);

 private:
  using Time = uint32_t;

  // The threads that touched a byte, and when the first of them did.
  struct Visitors {
    Time time = 0;
    uint32_t warps = 0;
    LaneMask lanes = 0;
  };
  struct History {
    Visitors writers;
    Visitors readers;
    bool strong_write = false;
    bool strong_reads = false;
  };
  struct Array {
    std::vector<uint8_t> data;
    std::vector<History> history;
  };
  struct WarpClock {
    Time all_synchronised = 0;
    std::array<std::array<Time, kWarpSize>, kWarpSize> pair_synchronised{};
  };

  // Whether all of the visits are sure to come before what this lane does now.
  bool precede(const Visitors& visitors, int warp, int lane) const;
  void add(Visitors& visitors, int warp, int lane) const;

  std::vector<Array> arrays_;
  std::vector<WarpClock> clocks_;
  Time now_ = 0;
  Time block_began_ = 0;
  Time block_synchronised_ = 0;
};

// The extra passes over the 32 banks that one warp-wide access needs.
int count_bank_conflicts(const std::array<uint64_t, kWarpSize>& addresses, LaneMask lanes, uint32_t bytes);

}  // namespace frit::sim
