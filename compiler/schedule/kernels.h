#pragma once

#include "compiler/fusion/partition.h"
#include "compiler/schedule/schedule.h"

namespace frit {

// Schedules that do not wait for each other share a launch, each with its own range of blocks.
struct ScheduledKernel {
  std::vector<Schedule> schedules;  // with one number of threads
  std::string reason;               // why it is not part of the kernel before

  int threads() const { return schedules[0].config.threads; }
  // Schedules with no clusters may follow those that have.
  int cluster() const { return schedules[0].config.cluster * schedules[0].config.matmul.cluster(); }
};

// Applies each group's config, and packs the schedules of each level into as few kernels as they allow.
std::vector<ScheduledKernel> schedule_kernels(const Partition& partition, std::span<const ScheduleConfig> configs,
                                              const ScheduleContext& context);

// Gives each temporary a place in the workspace. Those that are never alive together share one.
Memory allocate_workspace(Memory memory, const WorkGraph& work, std::span<const ScheduledKernel> kernels);

// The shapes whose elements the kernels may number, so that their indices must be wide enough for those.
std::set<Shape> numbered_shapes(const Graph& graph, std::span<const ScheduledKernel> kernels);

// An internal error unless every layout covers its value once, with threads that the block has.
void verify(std::span<const ScheduledKernel> kernels);

std::string to_string(const Graph& graph, std::span<const ScheduledKernel> kernels);

}  // namespace frit
