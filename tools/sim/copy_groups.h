// The asynchronous copies that each thread has in flight, and the groups that it waits for them by.
#pragma once

#include <deque>
#include <map>

#include "tools/sim/shared_memory.h"

namespace frit::sim {

// At most one chunk that is being written to shared memory. `source` is its bytes in global memory, if any.
struct Piece {
  Place place;
  uint32_t bytes;
  std::span<const uint8_t> source;
  bool async_proxy = false;
};

// Ends the write, and checks that its source stayed as it was.
void land(SharedMemory& shared, const Piece& piece, const Visit& visit);

// A bulk copy from shared to global memory.
struct BulkStore {
  std::vector<Place> read;
  std::vector<std::pair<uint64_t, uint32_t>> written;  // addresses and sizes
  uint32_t group = 0;
};

class CopyGroups {
 public:
  CopyGroups(int warps, const Clocks& clocks, SharedMemory& shared, GlobalMemory& global)
      : warps_(warps), clocks_(clocks), shared_(shared), global_(global) {}

  void begin_cluster();

  // cp.async
  void add(int warp, int lane, const Piece& piece);
  void commit(int warp, int lane) { ++queue_of(warp, lane).groups; }
  // Completes all but the lane's `pending` latest groups.
  void wait(int warp, int lane, uint32_t pending);
  // How many copies the lane has begun. An mbarrier may complete the first so many, as `visit`.
  uint32_t begun(int warp, int lane) { return queue_of(warp, lane).begun; }
  void complete(int warp, int lane, uint32_t copies, const Visit& visit);

  // cp.async.bulk
  void add_bulk(int warp, int lane, BulkStore store);
  void commit_bulk(int warp, int lane) { ++bulk_queues_[{warp, lane}].groups; }
  void wait_bulk(int warp, int lane, uint32_t pending, bool reads_only);

 private:
  struct Copy {
    Piece piece;
    uint32_t group;
  };
  struct Queue {
    std::vector<Copy> in_flight;  // oldest first
    uint32_t groups = 0;
    uint32_t begun = 0;
  };
  struct BulkQueue {
    std::deque<BulkStore> in_flight;
    uint32_t groups = 0;
  };

  Queue& queue_of(int warp, int lane);
  void land_oldest(Queue& queue, size_t copies, const Visit& visit);

  int warps_;
  const Clocks& clocks_;
  SharedMemory& shared_;
  GlobalMemory& global_;
  std::vector<Queue> queues_;  // empty until the first cp.async
  std::map<std::pair<int, int>, BulkQueue> bulk_queues_;
};

}  // namespace frit::sim
