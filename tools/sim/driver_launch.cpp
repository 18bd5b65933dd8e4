// Entry points for launching kernels, and for asking how many blocks or clusters fit.
#include <fmt/core.h>

#include <cstring>
#include <span>
#include <utility>

#include "tools/sim/driver_function.h"
#include "tools/sim/execute.h"

namespace frit::sim {
namespace {

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  unsigned dynamic_shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

void check_limits(const LaunchConfig& config, const Function& function) {
  const auto& [grid, block] = std::tie(config.grid, config.block);
  const Kernel& kernel = *function.kernel;
  const auto within = [](const Dim3& size, const Dim3& limit) {
    return size[0] - 1 < limit[0] && size[1] - 1 < limit[1] && size[2] - 1 < limit[2];
  };
  std::string why;
  if (!within(grid, {INT32_MAX, 65535, 65535})) {
    why = fmt::format("a grid of ({}, {}, {})", grid[0], grid[1], grid[2]);
  } else if (!within(block, {1024, 1024, 64}) || volume(block) > kernel.max_threads ||
             (kernel.required_block != Dim3{} && kernel.required_block != block)) {
    why = fmt::format("a block of ({}, {}, {})", block[0], block[1], block[2]);
  } else if (config.dynamic_shared_bytes > static_cast<unsigned>(function.settings.max_dynamic_shared_bytes)) {
    why = fmt::format("{} bytes of dynamic shared memory", config.dynamic_shared_bytes);
  }
  if (!why.empty()) fail(kInvalidValue, fmt::format("launch limit: kernel {} cannot have {}", kernel.name, why));
}

// The function and the device that a configuration is for.
struct Binding {
  const Function& function;
  int ordinal;
  const Device& device;
};

Binding bind(Driver& driver, Handle handle, Handle stream) {
  const Handle context = driver.context_of_stream(stream);
  require(driver.get<Function>(handle).context == 0 || driver.current_context() == context, kInvalidHandle,
          "the stream is not of the current context");
  const int ordinal = driver.context(context).device;
  return {driver.get<Function>(function_in(driver, handle, context)), ordinal, device_at(ordinal)};
}

const LaunchConfig& config_at(const void* config) {
  require(config != nullptr, kInvalidValue, "the launch configuration is null");
  return *static_cast<const LaunchConfig*>(config);
}

// Everything but the parameters.
Launch describe(const LaunchConfig& config, const Binding& binding) {
  enum { kIgnore = 0, kCooperative = 2, kCluster = 4, kClusterPolicy = 5, kDependent = 6, kPriority = 8 };
  require(config.attributes != nullptr || config.attribute_count == 0, kInvalidValue, "the attributes are null");
  Launch launch{.grid = config.grid,
                .block = config.block,
                .dynamic_shared_bytes = config.dynamic_shared_bytes,
                .device = binding.ordinal};
  for (const LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    const int id = attribute.id;
    if (id == kCluster) {
      std::memcpy(launch.cluster.data(), attribute.value, sizeof launch.cluster);
      launch.explicit_cluster = true;
    } else if (id == kDependent) {
      launch.dependent = attribute.value[0] != 0;
    } else if (id != kIgnore && id != kClusterPolicy && id != kPriority &&
               (id != kCooperative || attribute.value[0] != 0)) {
      fail(kNotSupported, fmt::format("launch attribute {} is not simulated", id));
    }
  }
  require(binding.device.capability >= 90 || !(launch.dependent || launch.explicit_cluster), kNotSupported,
          "clusters and dependent launch need sm_90");
  const Dim3& required = binding.function.kernel->required_cluster;
  if (required != Dim3{}) {
    require(!launch.explicit_cluster || launch.cluster == required, kInvalidClusterSize,
            "launch limit: the kernel was compiled for another shape of cluster");
    launch.cluster = required;
    launch.explicit_cluster = true;
  }
  return launch;
}

// The largest cluster that the function may ask for, whether or not the device has room for it.
uint32_t allowed_cluster_size(const Function& function) {
  const uint32_t size = function.settings.allows_large_clusters ? 2 * kPortableClusterSize : kPortableClusterSize;
  return function.kernel->max_cluster_size == 0 ? size : std::min(size, function.kernel->max_cluster_size);
}

void check_cluster(const Launch& launch, const Function& function) {
  require(launch.explicit_cluster || !function.kernel->needs_cluster, kInvalidClusterSize,
          "launch limit: the kernel needs the shape of its cluster");
  const uint32_t allowed = allowed_cluster_size(function);
  for (int axis = 0; axis < 3; ++axis) {
    const uint32_t side = launch.cluster[axis];
    require(side != 0 && launch.grid[axis] % side == 0, kInvalidClusterSize,
            "launch limit: the grid is not a whole number of clusters");
    if (side <= allowed && volume(launch.cluster) <= allowed) continue;
    fail(kInvalidClusterSize,
         fmt::format("launch limit: kernel {} allows clusters of {} blocks", function.kernel->name, allowed));
  }
}

int resident_clusters(const Launch& launch, const Binding& binding, uint32_t size) {
  const uint32_t shared_bytes = binding.function.kernel->shared_bytes + launch.dynamic_shared_bytes;
  return binding.device.resident_clusters(static_cast<int>(size), static_cast<int>(volume(launch.block)),
                                          static_cast<int>(shared_bytes));
}

std::vector<uint8_t> copy_parameters(const Kernel& kernel, void** pointers, void** extra) {
  std::vector<uint8_t> bytes(kernel.parameter_bytes, kPoison);
  require(pointers == nullptr || extra == nullptr, kInvalidValue, "parameters were given in two ways at once");
  if (bytes.empty()) return bytes;
  if (pointers != nullptr) {
    for (const Parameter& parameter : kernel.parameters) {
      require(*pointers != nullptr, kInvalidValue, "a parameter is null");
      std::memcpy(bytes.data() + parameter.offset, *pointers++, parameter.bytes);
    }
    return bytes;
  }
  enum : uintptr_t { kBufferPointer = 1, kBufferSize = 2 };
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != nullptr; extra += 2) {
    const auto key = reinterpret_cast<uintptr_t>(extra[0]);
    require(key == kBufferPointer || key == kBufferSize, kInvalidValue, "unknown extra launch option");
    if (key == kBufferPointer) buffer = extra[1];
    if (key == kBufferSize) size = static_cast<const size_t*>(extra[1]);
  }
  if (buffer == nullptr || size == nullptr) fail(kInvalidValue, "the kernel's parameters are missing");
  if (*size != bytes.size()) {
    fail(kLaunchOutOfResources,
         fmt::format("kernel {} takes {} bytes of parameters, not {}", kernel.name, bytes.size(), *size));
  }
  std::memcpy(bytes.data(), buffer, bytes.size());
  return bytes;
}

// `overlaps` says whether the launch may start before the chain's last kernel has ended.
void run(const Kernel& kernel, const Launch& launch, KernelChain& chain, bool overlaps) {
  std::unique_lock lock(chain.mutex);
  Predecessors predecessors = std::exchange(chain.predecessors, {});
  lock.unlock();
  if (!overlaps) predecessors.clear();
  predecessors = execute(kernel, launch, std::move(predecessors), this_thread().counters);
  if (device_at(launch.device).capability < 90) return;
  lock.lock();
  chain.predecessors.swap(predecessors);
}

int launch(const void* pointer, Handle handle, void** parameters, void** extra) {
  return with_driver([&](Driver& driver) {
    const LaunchConfig& config = config_at(pointer);
    const Binding binding = bind(driver, handle, config.stream);
    const Function& function = binding.function;
    check_limits(config, function);
    Launch launch = describe(config, binding);
    check_cluster(launch, function);
    require(!launch.explicit_cluster || resident_clusters(launch, binding, volume(launch.cluster)) > 0,
            kInvalidClusterSize, "launch limit: the device has no room for a cluster of that size");
    launch.parameters = copy_parameters(*function.kernel, parameters, extra);
    std::shared_ptr<KernelChain>& chain = driver.chain_on(config.stream);
    const bool overlaps = launch.dependent && chain != nullptr;
    if (chain == nullptr) chain = std::make_shared<KernelChain>();
    driver.submit(config.stream,
                  [module = function.module, kernel = function.kernel, launch = std::move(launch), chain, overlaps] {
                    const std::shared_ptr<const Module> loaded = module.lock();
                    require(loaded != nullptr, kInvalidHandle, "a graph's kernel was unloaded");
                    run(*kernel, launch, *chain, overlaps);
                  });
  });
}

}  // namespace

FRIT_SIM_EXPORT int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes, Handle stream,
                                   void** parameters, void** extra) {
  const LaunchConfig config{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared_bytes, stream};
  return launch(&config, function, parameters, extra);
}

FRIT_SIM_EXPORT int cuLaunchKernelEx(const void* config, Handle function, void** parameters, void** extra) {
  return launch(config, function, parameters, extra);
}

FRIT_SIM_EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle handle, int threads,
                                                                size_t dynamic_shared_bytes) {
  return with_driver([&](Driver& driver) {
    const auto [function, ordinal, device] = bind(driver, handle, kLegacyStream);
    require(threads > 0, kInvalidValue, "a block needs threads");
    const bool launchable = threads <= static_cast<int>(function.kernel->max_threads) &&
                            dynamic_shared_bytes <= static_cast<size_t>(function.settings.max_dynamic_shared_bytes);
    output(blocks) = launchable ? device.resident_blocks(
                                      threads, static_cast<int>(function.kernel->shared_bytes + dynamic_shared_bytes))
                                : 0;
  });
}

FRIT_SIM_EXPORT int cuOccupancyMaxActiveClusters(int* clusters, Handle handle, const void* pointer) {
  return with_driver([&](Driver& driver) {
    const LaunchConfig& config = config_at(pointer);
    const Binding binding = bind(driver, handle, config.stream);
    check_limits(config, binding.function);
    const Launch launch = describe(config, binding);
    require(launch.explicit_cluster, kInvalidClusterSize, "neither the kernel nor the launch gives a cluster's shape");
    check_cluster(launch, binding.function);
    output(clusters) = resident_clusters(launch, binding, volume(launch.cluster));
  });
}

FRIT_SIM_EXPORT int cuOccupancyMaxPotentialClusterSize(int* size, Handle handle, const void* pointer) {
  return with_driver([&](Driver& driver) {
    const LaunchConfig& config = config_at(pointer);
    const Binding binding = bind(driver, handle, config.stream);
    check_limits(config, binding.function);
    const Launch launch{.block = config.block, .dynamic_shared_bytes = config.dynamic_shared_bytes};
    const uint32_t required = volume(binding.function.kernel->required_cluster);
    uint32_t largest = required != 0 ? required : allowed_cluster_size(binding.function);
    while (largest > 0 && resident_clusters(launch, binding, largest) == 0) largest = required != 0 ? 0 : largest - 1;
    output(size) = static_cast<int>(largest);
  });
}

}  // namespace frit::sim
