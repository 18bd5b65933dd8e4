// A block's shared memory, with the history that finds races and reads of unwritten bytes.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "tools/sim/global_memory.h"
#include "tools/sim/kernel.h"

namespace frit::sim {

class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps);

  void begin_block();
  void synchronise_block() { block_synchronised_ = ++now_; }
  void synchronise_lanes(int warp, LaneMask lanes);
  // Checks one lane's aligned access. `value` holds the bytes of a plain store, and is null otherwise.
  uint8_t* access(uint64_t address, const Access& access, const uint8_t* value, int warp, int lane);
  bool holds(uint64_t address, uint32_t bytes) const;

  // One lane's cp.async. The bytes after the source's are zeros. Nobody may touch any of them until the lane has
  // waited.
  void begin_copy(uint64_t address, uint32_t bytes, std::span<const uint8_t> source, int warp, int lane);
  void commit_copies(int warp, int lane) { ++copies_[warp][lane].groups; }
  // Completes all but the lane's `pending` latest groups.
  void wait_for_copies(int warp, int lane, uint32_t pending);

 private:
  using Time = uint32_t;

  // The threads that touched a byte, and when the first of them did.
  struct Visitors {
    Time time = 0;
    uint32_t warps = 0;
    LaneMask lanes = 0;

    bool operator==(const Visitors&) const = default;
  };
  struct History {
    Visitors writers;
    Visitors readers;
    bool strong_write = false;
    bool strong_reads = false;
    bool in_flight = false;

    bool operator==(const History&) const = default;
  };
  // The bytes of the widest access. While only such accesses touch them, the first's history stands for all.
  static constexpr uint32_t kChunkBytes = 16;
  struct Chunk {
    bool alike = true;
    std::array<History, kChunkBytes> bytes;
  };
  struct Array {
    std::vector<uint8_t> data;
    std::vector<Chunk> chunks;
  };
  struct Copy {
    uint64_t address;
    uint32_t bytes;
    uint32_t group;
    std::span<const uint8_t> source;
  };
  struct CopyQueue {
    std::vector<Copy> in_flight;  // oldest first
    uint32_t groups = 0;
  };
  struct WarpClock {
    Time all_synchronised = 0;
    std::array<std::array<Time, kWarpSize>, kWarpSize> pair_synchronised{};
  };

  // Whether all of the visits are sure to come before what this lane does now.
  bool precede(const Visitors& visitors, int warp, int lane) const;
  void add(Visitors& visitors, int warp, int lane) const;
  uint8_t* data_at(uint64_t address);
  // One history for each byte, or one for all.
  std::span<History> histories(uint64_t address, uint32_t bytes);

  std::vector<Array> arrays_;
  std::vector<WarpClock> clocks_;
  std::vector<std::array<CopyQueue, kWarpSize>> copies_;
  Time now_ = 0;
  Time block_began_ = 0;
  Time block_synchronised_ = 0;
  bool block_copied_ = false;
};

// The extra passes over the 32 banks that one warp-wide access needs.
int count_bank_conflicts(const std::array<uint64_t, kWarpSize>& addresses, LaneMask lanes, uint32_t bytes);

}  // namespace frit::sim
