#include <algorithm>

#include "compiler/schedule/kernels.h"
#include "compiler/shapes.h"

namespace frit {
namespace {

// The first and the last kernel that touch a temporary.
struct Lifetime {
  int first = INT32_MAX;
  int last = -1;
};

std::map<int, Lifetime> find_lifetimes(const WorkGraph& work, std::span<const ScheduledKernel> kernels) {
  std::map<int, Lifetime> lifetimes;
  for (int number = 0; number < std::ssize(kernels); ++number) {
    const auto touch = [&](int parameter) {
      if (work.is_temporary(parameter) && !work.homes.contains(parameter))
        lifetimes[parameter] = {std::min(lifetimes[parameter].first, number), number};
    };
    for (const Schedule& schedule : kernels[number].schedules) {
      for (const Node* node : schedule.nodes) touch(node->parameter);
      for (const Stage& stage : schedule.stages) {
        for (const Write& write : stage.writes) touch(write.parameter);
      }
    }
  }
  return lifetimes;
}

// Sizes are not known until the launch, so the workspace is a row of slots, each as large as the largest of its
// tenants.
class Slots {
 public:
  int take(const Expr& bytes) {
    const double size = nominal(bytes);
    // The smallest that is large enough, or else the largest.
    auto slot = free_.lower_bound(size);
    if (slot == free_.end() && !free_.empty()) --slot;
    if (slot == free_.end()) {
      tenants_.push_back({bytes});
      return static_cast<int>(tenants_.size()) - 1;
    }
    const int number = slot->second;
    free_.erase(slot);
    tenants_[number].insert(bytes);
    return number;
  }

  void release(int slot) { free_.emplace(nominal(bytes(slot)), slot); }

  Expr bytes(int slot) const {
    return balanced(Fn::maximum, std::vector(tenants_[slot].begin(), tenants_[slot].end()), 0);
  }
  int count() const { return static_cast<int>(tenants_.size()); }

 private:
  std::vector<std::set<Expr>> tenants_;  // their sizes
  std::multimap<double, int> free_;      // by nominal size
};

}  // namespace

Memory allocate_workspace(Memory memory, const WorkGraph& work, std::span<const ScheduledKernel> kernels) {
  const std::vector<PlanParameter>& parameters = work.graph.parameters;
  std::vector<std::vector<int>> born(kernels.size()), dead(kernels.size());
  for (const auto& [parameter, lifetime] : find_lifetimes(work, kernels)) {
    born[lifetime.first].push_back(parameter);
    dead[lifetime.last].push_back(parameter);
  }
  Slots slots;
  std::map<int, int> slot_of;
  for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
    for (int parameter : born[kernel]) {
      const Expr bits = product(parameters[parameter].shape) * dtype_bits(parameters[parameter].type);
      slot_of[parameter] = slots.take(ceil_div(bits, kWorkspaceAlignment * 8) * kWorkspaceAlignment);
    }
    for (int parameter : dead[kernel]) slots.release(slot_of.at(parameter));
  }
  std::vector<Expr> starts = {0};
  for (int slot = 0; slot < slots.count(); ++slot) starts.push_back(starts.back() + slots.bytes(slot));
  for (int p = static_cast<int>(memory.buffers.size()); p < std::ssize(parameters); ++p) {
    const Expr start = slot_of.contains(p) ? starts[slot_of.at(p)] : 0;
    const Buffer buffer = work.homes.contains(p)
                              ? memory.buffers[work.homes.at(p)]
                              : Buffer{Expr::workspace() + start, dense_strides(parameters[p].shape), kVectorBytes};
    memory.buffers.push_back(buffer);
  }
  memory.workspace_bytes = starts.back();
  return memory;
}

}  // namespace frit
