// One launch's view of global memory: bounds, races between blocks and with earlier kernels, and traffic.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "tools/sim/clocks.h"
#include "tools/sim/frit_sim.h"
#include "tools/sim/regions.h"

namespace frit::sim {

struct Access {
  uint32_t bytes = 0;
  bool reads = false;
  bool writes = false;
  bool strong = false;  // atomic or volatile
  bool non_coherent = false;
  bool counted = true;
  bool async_proxy = false;
  Scope scope = Scope::kDevice;  // within which it is strong

  const char* verb() const { return writes ? "write" : "read"; }
};

// The bytes of global memory that one launch touched.
struct Footprint {
  static constexpr uint64_t kSectorBytes = 32;
  static constexpr uint64_t kSectorsPerPage = 64;

  // One bit for each byte of a sector.
  struct Touched {
    uint32_t read = 0;
    uint32_t written = 0;
    uint32_t strongly_written = 0;
  };
  // Clusters run one after another, so two sets tell this cluster's accesses from those of all others.
  struct Sector {
    uint32_t cluster = 0;
    uint32_t in_flight = 0;  // bytes of this cluster's bulk stores
    Touched by_cluster;
    Touched by_earlier;
  };
  using Page = std::array<Sector, kSectorsPerPage>;

  std::unordered_map<uint64_t, Page> pages;
  std::vector<std::weak_ptr<Region>> regions;
};

// The kernels that may still be running when a dependent launch starts.
using Predecessors = std::vector<std::shared_ptr<const Footprint>>;

// Without clusters, each block counts as a cluster of one.
class GlobalMemory {
 public:
  GlobalMemory(int device, FritSimCounters& counters, const Clocks& clocks, int blocks, int warps_per_block,
               Predecessors predecessors);
  GlobalMemory(const GlobalMemory&) = delete;
  GlobalMemory& operator=(const GlobalMemory&) = delete;
  ~GlobalMemory();

  void begin_cluster();
  void begin_warp_access(int warp) {
    warp_ = warp;
    sector_count_ = 0;
  }
  void fence() { fenced_ = true; }
  void proxy_fence() { proxy_fenced_ = true; }
  // Checks one lane's aligned access. `value` holds the bytes of a plain store, and is null otherwise.
  uint8_t* access(uint64_t address, const Access& access, const uint8_t* value);
  // Checks up to 16 aligned bytes of a bulk copy. A write is in flight until it is ended.
  uint8_t* bulk_access(uint64_t address, const Access& access);
  void end_bulk_write(uint64_t address, uint32_t bytes);

  // griddepcontrol
  void wait_for_predecessors();
  void launch_dependents() { launched_dependents_ = true; }
  bool has_waited() const { return waited_; }
  // What may still be running when the next launch starts, if that one is dependent. Nothing may follow this call.
  Predecessors hand_over();

 private:
  using Sector = Footprint::Sector;
  struct Use {
    std::shared_ptr<Region> region;
    bool writable;
    uint64_t sectors_loaded = 0;
    uint64_t sectors_stored = 0;
  };
  // The blocks of a cluster take turns, so races between them are looked for in each sector's latest accesses.
  struct Recent {
    Visit visit;
    uint32_t bytes = 0;
    bool strong = false;
  };
  struct RecentPair {
    Recent read;
    Recent write;
  };
  using RecentPage = std::array<RecentPair, Footprint::kSectorsPerPage>;

  Use& use_of(uint64_t address, const Access& access);
  Sector& sector_of(uint64_t address);
  bool is_new_sector(uint64_t sector);
  void check_races(uint64_t address, const Access& access, const uint8_t* value);
  [[gnu::noinline]] void check_cluster(uint64_t address, const Access& access, const uint8_t* value);
  [[gnu::noinline]] void check_predecessors(uint64_t address, const Access& access) const;

  int device_;
  FritSimCounters& counters_;
  const Clocks& clocks_;
  bool has_clusters_;
  bool has_predecessors_;
  int warps_per_block_;
  Predecessors predecessors_;
  std::vector<Use> uses_;
  size_t last_use_ = 0;
  Footprint footprint_;
  uint64_t last_page_number_ = UINT64_MAX;
  Footprint::Page* last_page_ = nullptr;
  std::unordered_map<uint64_t, RecentPage> recent_;
  std::array<uint64_t, 32> sectors_{};
  int sector_count_ = 0;
  uint64_t highest_sector_ = 0;
  int warp_ = 0;
  uint32_t cluster_ = 0;
  bool fenced_ = false;
  bool earlier_block_fenced_ = false;
  bool synchronised_ = false;  // an earlier block fenced, and this one has since read an atomic or volatile value
  bool proxy_fenced_ = false;  // by this cluster, as is the next
  bool launched_dependents_ = false;
  bool waited_ = false;
  bool holds_back_dependents_ = false;  // until this launch's own predecessors are done
};

}  // namespace frit::sim
