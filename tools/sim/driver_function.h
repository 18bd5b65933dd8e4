// A kernel as the Driver API knows it.
#pragma once

#include "tools/sim/driver.h"
#include "tools/sim/module.h"

namespace frit::sim {

struct FunctionSettings {
  int max_dynamic_shared_bytes = 0;
  bool allows_large_clusters = false;  // above the portable size
};

// A CUfunction, or a CUkernel if it has no context.
struct Function : Object {
  std::weak_ptr<const Module> module;
  const Kernel* kernel = nullptr;
  Handle context = 0;
  FunctionSettings settings;
  std::map<Handle, Handle> by_context;
  std::map<int, FunctionSettings> settings_by_device;  // of a CUkernel
};

// The CUfunction of either kind of handle. As with lazy loading, a library meets a device only here.
Handle function_in(Driver& driver, Handle handle, Handle context);

}  // namespace frit::sim
