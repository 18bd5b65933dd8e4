#include "compiler/schedule/kernels.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "compiler/schedule/chains.h"
#include "compiler/schedule/matmul_layouts.h"
#include "support/error.h"

namespace frit {
namespace {

std::string why_later(const WorkGraph& work, const IterationSpace& space) {
  for (auto read = space.reads.rbegin(); read != space.reads.rend(); ++read) {
    if (!work.is_temporary(*read)) continue;
    return fmt::format("it waits for '{}'{}: {}", work.graph.parameters[*read].name,
                       work.homes.contains(*read) ? "" : " in the workspace", work.temporaries.at(*read));
  }
  return "it overwrites elements that the kernel before reads or writes";
}

// Static arrays add up. Dynamic shared memory is one array, which each schedule uses from its start.
struct SharedBudget {
  std::int64_t static_bytes = 0;
  std::int64_t dynamic_bytes = 0;
  int tensor_maps = 0;

  SharedBudget with(const Schedule& schedule) const {
    const int maps = schedule.config.matmul.warpgroups ? 2 * static_cast<int>(matmuls_of(schedule).size()) : 0;
    return {static_bytes + schedule.static_shared_bytes, std::max(dynamic_bytes, schedule.dynamic_shared_bytes),
            tensor_maps + maps};
  }
  bool fits(const Target& target) const {
    return static_bytes <= kMaxStaticSharedBytes && static_bytes + dynamic_bytes <= target.shared_bytes &&
           tensor_maps <= kMaxTensorMaps;
  }
};

}  // namespace

std::vector<ScheduledKernel> schedule_kernels(const Partition& partition, std::span<const ScheduleConfig> configs,
                                              const ScheduleContext& context) {
  // Matmuls take so many registers and so much shared memory that other work would be slow beside them.
  const auto rank = [&](int i) {
    return std::tuple(partition.groups[i].level, partition.groups[i].space.multiplies(), configs[i].matmul.warpgroups,
                      configs[i].matmul.cluster(), -configs[i].threads);
  };
  std::vector<int> order(configs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return std::pair(rank(i), -configs[i].cluster); });
  std::vector<ScheduledKernel> kernels;
  SharedBudget shared;
  int previous = -1;
  for (int i : order) {
    const FusionGroup& group = partition.groups[i];
    Scheduled scheduled = apply(configs[i], group.space, context);
    if (!scheduled)
      fail_internal("the config {} was chosen, but {}", to_string(to_json(configs[i])), scheduled.obstacle);
    const Schedule& first = scheduled.schedules[0];
    if (previous < 0 || rank(previous) != rank(i) || first.chain || kernels.back().schedules[0].chain ||
        (configs[i].cluster > 1 && configs[i].cluster != kernels.back().cluster()) ||
        !shared.with(first).fits(context.target)) {
      kernels.push_back({.reason = previous < 0 ? ""
                                   : partition.groups[previous].level == group.level
                                       ? "its blocks need other numbers of threads, or more shared memory"
                                       : why_later(partition.work, group.space)});
      shared = {};
    }
    shared = shared.with(first);
    for (Schedule& schedule : scheduled.schedules) kernels.back().schedules.push_back(std::move(schedule));
    previous = i;
  }
  return kernels;
}

// A chain has a coordinate for each axis of its scores, and numbers them only where a reshape does.
std::set<Shape> numbered_shapes(const Graph& graph, std::span<const ScheduledKernel> kernels) {
  std::set<Shape> shapes;
  for (const PlanParameter& parameter : graph.parameters) {
    if (parameter.is_written()) shapes.insert(parameter.shape);
  }
  for (const ScheduledKernel& kernel : kernels) {
    for (const Schedule& schedule : kernel.schedules) {
      for (const Node* node : schedule.nodes) {
        if (!schedule.chain || node->operands.empty() || node->op == Op::reshape) shapes.insert(node->shape);
      }
      if (schedule.chain)
        shapes.insert({{schedule.blocks}, {schedule.chain->chain->rows()}, {schedule.chain->chain->length()}});
    }
  }
  return shapes;
}

}  // namespace frit
