// One launch's view of global memory: bounds, races between blocks, and traffic.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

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

  const char* verb() const { return writes ? "write" : "read"; }
};

class GlobalMemory {
 public:
  GlobalMemory(int device, FritSimCounters& counters) : device_(device), counters_(counters) {}
  GlobalMemory(const GlobalMemory&) = delete;
  GlobalMemory& operator=(const GlobalMemory&) = delete;
  ~GlobalMemory();

  void begin_block();
  void begin_warp_access() { sector_count_ = 0; }
  void fence() { fenced_ = true; }
  // Checks one lane's aligned access. `value` holds the bytes of a plain store, and is null otherwise.
  uint8_t* access(uint64_t address, const Access& access, const uint8_t* value);

 private:
  static constexpr uint64_t kSectorBytes = 32;
  static constexpr uint64_t kSectorsPerPage = 64;

  // One bit for each byte of a sector.
  struct Touched {
    uint32_t read = 0;
    uint32_t written = 0;
    uint32_t strongly_written = 0;
  };
  // Blocks run one after another, so two sets tell this block's accesses from those of all others.
  struct Sector {
    uint32_t block = 0;
    Touched by_block;
    Touched by_earlier;
  };
  using Page = std::array<Sector, kSectorsPerPage>;
  struct Use {
    std::shared_ptr<Region> region;
    bool writable;
    uint64_t sectors_loaded = 0;
    uint64_t sectors_stored = 0;
  };

  Use& use_of(uint64_t address, const Access& access);
  Sector& sector_of(uint64_t address);
  bool is_new_sector(uint64_t sector);
  void check_races(uint64_t address, const Access& access, const uint8_t* value);

  int device_;
  FritSimCounters& counters_;
  std::vector<Use> uses_;
  size_t last_use_ = 0;
  std::unordered_map<uint64_t, Page> pages_;
  uint64_t last_page_number_ = UINT64_MAX;
  Page* last_page_ = nullptr;
  std::array<uint64_t, 32> sectors_{};
  int sector_count_ = 0;
  uint64_t highest_sector_ = 0;
  uint32_t block_ = 0;
  bool fenced_ = false;
  bool earlier_block_fenced_ = false;
  bool synchronised_ = false;  // an earlier block fenced, and this one has since read an atomic or volatile value
};

}  // namespace frit::sim
