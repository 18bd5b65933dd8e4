#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "frit/kernel.h"
#include "runtime/code.h"
#include "runtime/flat_plan.h"
#include "runtime/gpu.h"
#include "runtime/launch_report.h"

namespace frit {

// An input Error if a call that has selected its variant needs more blocks than a grid has.
void check_grids(const Plan& plan, const Call& call);

// A plan on one GPU. Each variant's code is fetched and loaded when it is first needed.
class Executable {
 public:
  using CodeSource = std::function<std::shared_ptr<const Code>(const Plan& plan, int variant)>;

  // The plan must outlast it.
  Executable(const Plan& plan, Gpu& gpu, CodeSource source)
      : plan_(plan), gpu_(gpu), source_(std::move(source)), loaded_(plan.variants.size()) {}

  void load_all() const;

  enum class MissingWorkspace { refuse, allocate };

  // Checks the memory of a call that has selected its variant, and queues the kernels.
  void launch(Call& call, const LaunchOptions& options, MissingWorkspace policy, LaunchReport* report) const;

 private:
  struct Loaded {
    std::mutex mutex;
    std::atomic<bool> is_ready = false;
    std::vector<void*> kernels;
  };

  const std::vector<void*>& kernels_of(int variant) const;
  int queue(Call& call, void* stream, const void* workspace) const;
  int queue_on_simulator(Call& call, void* stream, const void* workspace, LaunchReport* report) const;

  const Plan& plan_;
  Gpu& gpu_;
  CodeSource source_;
  mutable std::vector<Loaded> loaded_;
};

}  // namespace frit
