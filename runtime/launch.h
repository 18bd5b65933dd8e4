#pragma once

#include <cstdint>

#include "plan/plan.h"
#include "runtime/driver.h"

namespace frit {

// A CUlaunchConfig, followed by the attributes that it points to.
struct LaunchConfig {
  // A CUlaunchAttribute.
  struct Attribute {
    enum Id : int { cluster_shape = 4, programmatic_stream_serialisation = 6 } id;
    alignas(8) unsigned value[16];
  };

  LaunchConfig(const KernelLaunch& launch, unsigned blocks, unsigned shared_bytes, void* stream)
      : grid{blocks, 1, 1},
        block{static_cast<unsigned>(launch.threads), 1, 1},
        shared_bytes(shared_bytes),
        stream(stream) {
    if (launch.dependent_launch) storage[count++] = {Attribute::programmatic_stream_serialisation, {1}};
    if (launch.cluster_blocks > 1)
      storage[count++] = {Attribute::cluster_shape, {static_cast<unsigned>(launch.cluster_blocks), 1, 1}};
  }
  LaunchConfig(const LaunchConfig&) = delete;

  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void* stream;
  const Attribute* attributes = storage;
  unsigned count = 0;
  Attribute storage[2];
};

// Queues a CUkernel with the launch's threads and attributes, and gives the driver's result.
inline int queue_kernel(const Driver& driver, void* kernel, const KernelLaunch& launch, unsigned blocks,
                        unsigned shared_bytes, void* stream, void** arguments) {
  if (!launch.dependent_launch && launch.cluster_blocks == 1)
    return driver.launch_kernel(kernel, blocks, 1, 1, launch.threads, 1, 1, shared_bytes, stream, arguments, nullptr);
  const LaunchConfig config(launch, blocks, shared_bytes, stream);
  return driver.launch_kernel_ex(&config, kernel, arguments, nullptr);
}

}  // namespace frit
