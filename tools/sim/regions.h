// The process-wide record of which host bytes count as device memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace frit::sim {

inline constexpr int kAnyDevice = -1;
// Fresh memory and registers. In every float format of 8 bits or more but the fnuz ones, all ones are a NaN.
inline constexpr uint8_t kPoison = 0xff;

inline uint8_t* host_pointer(uint64_t address) { return reinterpret_cast<uint8_t*>(address); }

struct Region {
  Region(uint64_t base, uint64_t bytes, int device, bool owns_memory)
      : base(base), bytes(bytes), device(device), owns_memory(owns_memory) {}
  ~Region();

  bool holds(uint64_t address, uint64_t size) const {
    return address - base < bytes && size <= bytes - (address - base);
  }

  const uint64_t base;
  const uint64_t bytes;
  const int device;
  const bool owns_memory;
  std::atomic<int> read_only_mappings = 0;
  std::atomic<int> writable_mappings = 0;
  std::atomic<uint64_t> loaded_bytes = 0;
  std::atomic<uint64_t> stored_bytes = 0;
};

// A region that holds all of the bytes, a writable one if there is a choice; or null.
std::shared_ptr<Region> find_region(uint64_t address, uint64_t bytes);

void map_host(uint64_t base, uint64_t bytes, bool writable);
void unmap_host(uint64_t base, uint64_t bytes, bool writable);

// Poisoned device memory, 256-byte aligned, that kernels may touch while this object lives.
class Allocation {
 public:
  Allocation(uint64_t bytes, int device, bool writable);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  uint64_t address() const { return region_->base; }

 private:
  std::shared_ptr<Region> region_;
};

}  // namespace frit::sim
