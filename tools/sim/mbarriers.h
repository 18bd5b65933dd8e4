// A cluster's mbarriers. The copies that one tracks complete only when a thread waits for them.
#pragma once

#include <map>
#include <string>

#include "tools/sim/copy_groups.h"

namespace frit::sim {

struct Mbarrier {
  struct CopiesOfLane {
    int warp;
    int lane;
    uint32_t copies;
  };

  Place place = 0;
  Visit initialised;
  int agent = 0;
  uint32_t phase = 0;
  uint32_t expected_arrivals = 0;
  uint32_t pending_arrivals = 0;
  int64_t expected_bytes = 0;
  bool observed = true;  // a wait has seen the last phase complete
  int waiter = -1;       // a warp that waits for the current one
  Clock released;
  Clock completed;  // `released`, as it was at the end of the last phase

  // What is in flight.
  int64_t bytes = 0;
  std::vector<Piece> written;
  std::vector<Place> read;
  std::vector<CopiesOfLane> copies;
};

class Mbarriers {
 public:
  Mbarriers(Clocks& clocks, SharedMemory& shared, CopyGroups& copies)
      : clocks_(clocks), shared_(shared), copies_(copies) {}

  void begin_cluster() {
    mbarriers_.clear();
    agents_.clear();
  }
  void end_block(int block) const;

  void initialise(const Warp& warp, int lane, uint64_t address, uint32_t arrivals);
  void invalidate(const Warp& warp, int lane, uint64_t address);
  // The mbarrier at a shared address, which this lane must be sure has been initialised.
  Mbarrier& find(const Warp& warp, int lane, uint64_t address, bool remote);

  void arrive(Mbarrier& mbarrier, uint32_t arrivals);
  void expect(Mbarrier& mbarrier, int64_t bytes);
  // Call after adding a copy of so many bytes to what is in flight.
  void track(Mbarrier& mbarrier, uint32_t bytes);
  // Whether the phase of this parity is over. It ends now, if all that it lacks is in flight.
  bool test(Mbarrier& mbarrier, uint32_t parity, int warp);

  // For a deadlock: the awaited mbarrier that is most likely its cause, or null, and what that lacks.
  const Mbarrier* find_stuck() const;
  std::string describe_stuck(const Mbarrier& mbarrier) const;

 private:
  [[noreturn]] void refuse(const Mbarrier& mbarrier, const char* kind, const std::string& why) const;
  Place locate(const Warp& warp, uint64_t address, bool remote);
  void settle(Mbarrier& mbarrier);
  void complete_phase(Mbarrier& mbarrier);

  Clocks& clocks_;
  SharedMemory& shared_;
  CopyGroups& copies_;
  std::map<Place, Mbarrier> mbarriers_;
  std::map<Place, int> agents_;  // outlive invalidation, so that clocks do not grow in a loop
};

}  // namespace frit::sim
