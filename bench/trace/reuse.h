#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bench/trace/warp.h"

// Which touches of a sector find it in the L2 cache, from a sample of the sectors.
//
// Time is counted in lives of a block. The cache keeps a sector for as long as the resident blocks take to touch
// enough distinct sectors to fill it (Che's approximation of LRU), so blocks can be traced in any order.
namespace frit::trace {

class Reuse {
 public:
  struct Touch {
    std::uint64_t sector;
    double time;
    std::int64_t block;
    int step;
    bool is_store;
    float lanes;      // its share of those of its access
    float gap;        // since the sector's last touch
    float store_gap;  // since its last store
  };

  // The next global access of the warp at hand.
  void access(const GlobalAccess& access, bool is_store);
  // Spreads the warp's accesses evenly over the life of its block.
  void finish_warp(std::int64_t block, double start);
  // Call it once, after the last warp. It sorts the touches by block.
  void find_gaps();

  std::span<const Touch> touches(std::int64_t first_block, std::int64_t end_block) const;
  // How long a sector stays, if `copies` times these touches go on at once.
  double lifetime(std::span<const Touch> touches, double copies, double cache_bytes) const;
  // A store to a sector that was only loaded must still be written back.
  static bool misses(const Touch& touch, double lifetime) {
    return (touch.is_store ? touch.store_gap : touch.gap) > lifetime;
  }

 private:
  bool is_sampled(std::uint64_t sector) const;

  std::vector<Touch> touches_;
  std::size_t finished_ = 0;  // touches of earlier warps
  std::int64_t accesses_ = 0;
  int halvings_ = 0;  // of the share of sectors that is kept
};

}  // namespace frit::trace
