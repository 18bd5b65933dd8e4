// The simulated devices: one for each architecture, and a second sm_90.
#pragma once

#include <cstdint>

namespace frit::sim {

struct Device {
  int capability;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_kib_per_multiprocessor;
  int l2_mib;

  int reserved_shared_bytes() const { return capability >= 80 ? 1024 : 0; }
  int max_shared_bytes() const { return shared_kib_per_multiprocessor * 1024 - reserved_shared_bytes(); }
  // In blocks; 0 before sm_90. FRIT_SIM_MAX_CLUSTER lowers it, as on a MIG instance.
  int max_cluster_size() const;
  // How many fit at once. Only ptxas knows the registers, so they are left out.
  int resident_blocks(int threads, int shared_bytes) const;
  int resident_clusters(int size, int threads, int shared_bytes) const;
  int attribute(int which) const;
};

inline constexpr int kDeviceCount = 12;
inline constexpr int kPortableClusterSize = 8;
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr uint64_t kDeviceMemoryBytes = uint64_t{80} << 30;

const Device& device_at(int ordinal);

}  // namespace frit::sim
