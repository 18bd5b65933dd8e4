#pragma once

#include <span>
#include <vector>

#include "plan/binding.h"
#include "plan/plan.h"
#include "runtime/driver.h"
#include "runtime/launch_report.h"

namespace frit {

// While it lasts, the simulator's kernels may touch exactly the host memory that the arguments span.
class HostMapping {
 public:
  explicit HostMapping(const Driver& simulator) : simulator_(simulator) {}
  HostMapping(const HostMapping&) = delete;
  ~HostMapping();

  void add(const void* base, std::size_t bytes, bool writable);
  void add(std::span<const PlanParameter> parameters, std::span<const Binding> bindings);

  // The running totals of each tensor parameter.
  std::vector<Traffic> traffic(std::span<const PlanParameter> parameters, std::span<const Binding> bindings) const;

 private:
  struct Range {
    const void* base;
    std::size_t bytes;
    bool writable;
  };
  const Driver& simulator_;
  std::vector<Range> ranges_;
};

}  // namespace frit
