#include "tools/sim/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "tools/sim/fault.h"

namespace frit::sim {

const Device& device_at(int ordinal) {
  static constexpr Device kDevices[kDeviceCount] = {
      {90, 132, 2048, 32, 228, 50},   {75, 40, 1024, 16, 64, 4},      {80, 108, 2048, 32, 164, 40},
      {86, 84, 1536, 16, 100, 6},     {87, 16, 1536, 16, 164, 4},     {89, 128, 1536, 24, 100, 72},
      {100, 148, 2048, 32, 228, 126}, {103, 148, 2048, 32, 228, 126}, {110, 20, 1536, 24, 228, 32},
      {120, 170, 1536, 24, 100, 96},  {121, 48, 1536, 24, 100, 24},   {90, 132, 2048, 32, 228, 50},
  };
  require(ordinal >= 0 && ordinal < kDeviceCount, kInvalidDevice, "there is no such device");
  return kDevices[ordinal];
}

int Device::max_cluster_size() const {
  if (capability < 90) return 0;
  const int size = capability < 110 ? 16 : kPortableClusterSize;
  const char* limit = std::getenv("FRIT_SIM_MAX_CLUSTER");
  if (limit == nullptr || *limit == 0) return size;
  char* end = nullptr;
  const long blocks = std::strtol(limit, &end, 10);
  require(*end == 0 && blocks > 0, kInvalidValue, "FRIT_SIM_MAX_CLUSTER is not a positive number");
  return static_cast<int>(std::min<long>(size, blocks));
}

int Device::resident_blocks(int threads, int shared_bytes) const {
  const int by_threads = threads_per_multiprocessor / ((threads + 31) / 32 * 32);
  const int by_shared = shared_kib_per_multiprocessor * 1024 / std::max(1, shared_bytes + reserved_shared_bytes());
  return std::min({blocks_per_multiprocessor, by_threads, by_shared});
}

// A cluster runs within one group of multiprocessors. Here they are dealt to the groups in pairs.
int Device::resident_clusters(int size, int threads, int shared_bytes) const {
  if (size > max_cluster_size()) return 0;
  const int groups = std::max(1, multiprocessors / 16);
  int clusters = 0;
  for (int group = 0; group < groups; ++group) {
    clusters += 2 * ((multiprocessors / 2 + group) / groups) * resident_blocks(threads, shared_bytes) / size;
  }
  return clusters;
}

// The numbers are those of CUdevice_attribute.
int Device::attribute(int which) const {
  switch (which) {
    case 1:                    // threads in a block
    case 2:                    // block x
    case 3: return 1024;       // block y
    case 4: return 64;         // block z
    case 5: return INT32_MAX;  // grid x
    case 6:                    // grid y
    case 7: return 65535;      // grid z
    case 8: return kDefaultSharedBytes;
    case 9:                 // constant memory
    case 12:                // registers in a block
    case 82: return 65536;  // registers in a multiprocessor
    case 10: return 32;     // warp size
    case 13:                // clock rate: there is no timing model
    case 18:                // integrated
    case 20:                // compute mode
    case 36:                // memory clock rate
    case 37: return 0;      // memory bus width
    case 16: return multiprocessors;
    case 38: return l2_mib << 20;
    case 39: return threads_per_multiprocessor;
    case 41:             // unified addressing
    case 115: return 1;  // memory pools
    case 75: return capability / 10;
    case 76: return capability % 10;
    case 81: return shared_kib_per_multiprocessor * 1024;
    case 97: return max_shared_bytes();
    case 106: return blocks_per_multiprocessor;
    case 111: return reserved_shared_bytes();
    case 95: return 0;                  // cooperative launch
    case 120:                           // cluster launch
    case 127: return capability >= 90;  // tensor maps
    default: fail(kInvalidValue, fmt::format("device attribute {} is not simulated", which));
  }
}

}  // namespace frit::sim
