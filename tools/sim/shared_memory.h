// The shared memory of a cluster's blocks, with the history that finds races and reads of unwritten bytes.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "tools/sim/clocks.h"
#include "tools/sim/global_memory.h"
#include "tools/sim/kernel.h"

namespace frit::sim {

// A byte of the cluster's shared memory, known to lie within a variable.
using Place = uint32_t;

class SharedMemory {
 public:
  // The widest access, and the unit of bulk copies and of wgmma's operands.
  static constexpr uint32_t kChunkBytes = 16;

  SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int blocks, int warps_per_block, Clocks& clocks);

  void begin_cluster();
  // Called once every visit so far precedes everything to come.
  void forget_visits() { earlier_visits_.resize(1); }
  // `exited` is what the block's warps knew at their ends.
  void end_block(int block, const Clock& exited);

  bool holds(uint64_t address, uint32_t bytes) const;
  // Only a `remote` address may be in another block.
  Place locate(const Warp& warp, uint64_t address, const Access& access, bool remote = false);
  // Records that the warp is touching the place now, so that its block must not end yet.
  void note_visit(Place place, const Warp& warp);
  // A matrix descriptor keeps only the offset of an address. This gives the rest back.
  uint64_t address_at(uint32_t offset) const;
  int block_of(Place place) const { return static_cast<int>(place / block_bytes_); }
  uint32_t offset_of(Place place) const { return place % block_bytes_; }
  uint8_t* data(Place place) { return &data_[place]; }

  // Checks one lane's aligned access. `value` holds the bytes of a plain store, and is null otherwise.
  uint8_t* access(Place place, const Access& access, const uint8_t* value, int warp, int lane);

  // An asynchronous write or reduction. Nobody may touch its bytes until it ends.
  uint8_t* begin_write(Place place, const Access& access, int warp, int lane);
  void end_write(Place place, uint32_t bytes, const Visit& visit);
  // A read of a chunk in the async proxy, for `warps` consecutive warps. Nobody may write the chunk until it ends.
  // Only its first `bytes` need have been written.
  const uint8_t* begin_read(Place place, int warp, int warps, int lane, uint32_t bytes = kChunkBytes);
  void end_read(Place place, const Visit& visit);

  // An mbarrier's bytes are out of reach of other instructions.
  void reserve(Place place, int warp, int lane);
  void unreserve(Place place, int warp, int lane);

 private:
  // The visits to a byte that no later one is known to follow.
  struct Visitors {
    Visit latest;
    uint32_t earlier : 31 = 0;  // an index into `earlier_visits_`, or 0
    uint32_t strong : 1 = 0;    // all are atomic or volatile

    bool operator==(const Visitors&) const = default;
  };
  enum State : uint8_t { kIdle, kBeingWritten, kBeingReduced, kMbarrier };
  struct History {
    Visitors writers;
    Visitors readers;
    uint16_t reads_in_flight = 0;
    State state = kIdle;
    bool atomically_written = false;

    bool operator==(const History&) const = default;
  };
  // Has one history for each `grain` bytes, the size of the narrowest access that it has had lately.
  struct Chunk {
    History whole;
    uint32_t split : 24 = 0;  // one more than an index into `splits_`, or 0
    uint32_t grain : 8 = kChunkBytes;
  };
  struct Block {
    bool exited = false;
    size_t reads_in_flight = 0;
    std::vector<Visit> remote_visits;  // the latest of each agent outside the block
  };

  [[noreturn, gnu::noinline]] void refuse(Place place, const Access& access, const char* kind,
                                          std::string_view why) const;
  [[noreturn, gnu::noinline]] void refuse_race(Place place, const Access& access, int warp, const Visit& other,
                                               const char* did) const;
  void check_idle(Place place, const Access& access, const History& history) const;
  void check_proxy(Place place, const Access& access, const Visitors& visitors, int warp, int lane) const;
  void enter_remote_block(int block, int warp);
  void note_remote_visit(int block, const Visit& visit);

  template <class Predicate>
  const Visit* find_visit(const Visitors& visitors, Predicate predicate) const;
  // A visit that is not sure to come before what this lane does now, or null.
  const Visit* find_unordered(const Visitors& visitors, int warp, int lane, Order order) const;
  void add(Visitors& visitors, const Visit& visit, bool strong, Order order);
  std::span<History> histories(Place place, uint32_t bytes);

  Clocks& clocks_;
  int warps_per_block_;
  std::vector<SharedVariable> variables_;  // the dynamic one first
  uint32_t block_bytes_;
  std::vector<uint8_t> data_;
  std::vector<Chunk> chunks_;
  std::vector<std::array<History, kChunkBytes>> splits_;
  std::vector<Visitors> earlier_visits_;  // linked lists that are never changed, so histories may share them
  std::vector<Block> blocks_;
};

// The extra passes over the 32 banks that one warp-wide access needs.
int count_bank_conflicts(const std::array<uint64_t, kWarpSize>& addresses, LaneMask lanes, uint32_t bytes);

}  // namespace frit::sim
