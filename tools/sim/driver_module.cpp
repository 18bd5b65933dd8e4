// Entry points for loading code, and for the attributes of its functions.
#include <fmt/core.h>

#include <cstdio>

#include "tools/sim/driver_function.h"

namespace frit::sim {
namespace {

// A CUmodule, which a context owns, or a CUlibrary, which none does.
struct Code : Object {
  std::shared_ptr<const Module> module;
  std::map<const Kernel*, Handle> functions;
};

std::shared_ptr<const Module> parse_image(const void* image) {
  require(image != nullptr, kInvalidValue, "the image is null");
  const std::string_view text = static_cast<const char*>(image);
  require(!text.starts_with("\177ELF") && !text.starts_with("\x50\xed\x55\xba"), kNoBinaryForGpu,
          "the simulator runs PTX, not machine code");
  return std::make_shared<const Module>(parse_module(text));
}

void check_target(const Module& module, const Context& context) {
  const int capability = device_at(context.device).capability;
  if (module.target.runs_on(capability)) return;
  const char suffix[] = {module.target.suffix, 0};
  fail(kInvalidPtx,
       fmt::format("PTX for sm_{}{} does not run on sm_{}", module.target.capability, +suffix, capability));
}

int load(Handle* handle, const void* image, bool into_context) {
  auto code = std::make_shared<Code>();
  // Parsing needs no lock.
  if (const int result = guarded([&] { code->module = parse_image(image); })) return result;
  return with_driver([&](Driver& driver) {
    const Handle context = into_context ? driver.current_context() : 0;
    if (into_context) check_target(*code->module, driver.context(context));
    output(handle) = driver.add(code, context);
  });
}

Code& code_of(const Driver& driver, Handle handle, bool in_context) {
  auto& code = driver.get<Code>(handle);
  require((code.owner != 0) == in_context, kInvalidHandle, "a module and a library are not interchangeable");
  return code;
}

int unload(Handle handle, bool in_context) {
  return with_driver([&](Driver& driver) {
    code_of(driver, handle, in_context);
    driver.destroy(handle);
  });
}

int find_function(Handle* function, Handle handle, const char* name, bool in_context) {
  return with_driver([&](Driver& driver) {
    Code& code = code_of(driver, handle, in_context);
    require(name != nullptr, kInvalidValue, "the name is null");
    for (const Kernel& kernel : code.module->kernels) {
      if (kernel.name != name) continue;
      Handle& known = code.functions[&kernel];
      if (known == 0) {
        auto created = std::make_shared<Function>();
        created->module = code.module;
        created->kernel = &kernel;
        created->context = code.owner;
        created->settings.max_dynamic_shared_bytes =
            std::max(0, kDefaultSharedBytes - static_cast<int>(kernel.shared_bytes));
        known = driver.add(created, handle);
      }
      output(function) = known;
      return;
    }
    fail(kNotFound, fmt::format("there is no kernel named '{}'", name));
  });
}

Function& bound_function(Driver& driver, Handle handle) {
  auto& function = driver.get<Function>(handle);
  return function.context != 0 ? function : driver.get<Function>(function_in(driver, handle, driver.current_context()));
}

// Copies the reason for a failed load into the log buffer, if the options name one.
int with_error_log(int result, unsigned count, const int* options, void** values) {
  enum { kErrorLog = 5, kErrorLogBytes = 6 };
  char* log = nullptr;
  unsigned capacity = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == kErrorLog) log = static_cast<char*>(values[i]);
    if (options[i] == kErrorLogBytes) capacity = reinterpret_cast<uintptr_t>(values[i]);
  }
  if (log != nullptr) std::snprintf(log, capacity, "%s", result == kSuccess ? "" : this_thread().last_error.c_str());
  return result;
}

enum FunctionAttribute {
  kMaxThreads,
  kSharedBytes,
  kConstantBytes,
  kLocalBytes,
  kRegisters,
  kPtxVersion,
  kBinaryVersion,
  kMaxDynamicSharedBytes = 8,
  kSharedCarveout,
  kNeedsCluster,
  kClusterWidth,
  kClusterHeight,
  kClusterDepth,
  kLargeClusters,
  kClusterPolicy,
};

void set_attribute(FunctionSettings& settings, const Kernel& kernel, int attribute, int value, int device) {
  if (attribute == kSharedCarveout || attribute == kClusterPolicy) return;  // hints
  if (attribute == kLargeClusters) {
    settings.allows_large_clusters = value != 0;
    return;
  }
  require(attribute == kMaxDynamicSharedBytes, kInvalidValue, "the function attribute cannot be set");
  require(value >= 0 && value <= device_at(device).max_shared_bytes() - static_cast<int>(kernel.shared_bytes),
          kInvalidValue, "launch limit: the device has less shared memory than that");
  settings.max_dynamic_shared_bytes = value;
}

}  // namespace

Handle function_in(Driver& driver, Handle handle, Handle context) {
  auto& function = driver.get<Function>(handle);
  if (function.context != 0) {
    require(function.context == context, kInvalidHandle, "the function was loaded into another context");
    return handle;
  }
  check_target(*function.module.lock(), driver.context(context));
  Handle& known = function.by_context[context];
  if (known == 0) {
    auto created = std::make_shared<Function>(function);
    created->context = context;
    const auto settings = function.settings_by_device.find(driver.context(context).device);
    if (settings != function.settings_by_device.end()) created->settings = settings->second;
    known = driver.add(created, handle);
  }
  return known;
}

FRIT_SIM_EXPORT int cuModuleLoadData(Handle* module, const void* image) { return load(module, image, true); }

FRIT_SIM_EXPORT int cuModuleLoadDataEx(Handle* module, const void* image, unsigned count, int* options, void** values) {
  return with_error_log(load(module, image, true), count, options, values);
}

FRIT_SIM_EXPORT int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return find_function(function, module, name, true);
}

FRIT_SIM_EXPORT int cuModuleUnload(Handle module) { return unload(module, true); }

FRIT_SIM_EXPORT int cuLibraryLoadData(Handle* library, const void* image, int* options, void** values, unsigned count,
                                      int* /*library_options*/, void** /*library_values*/, unsigned /*library_count*/) {
  return with_error_log(load(library, image, false), count, options, values);
}

FRIT_SIM_EXPORT int cuLibraryGetKernel(Handle* kernel, Handle library, const char* name) {
  return find_function(kernel, library, name, false);
}

FRIT_SIM_EXPORT int cuLibraryUnload(Handle library) { return unload(library, false); }

FRIT_SIM_EXPORT int cuKernelGetFunction(Handle* function, Handle kernel) {
  return with_driver([&](Driver& driver) { output(function) = function_in(driver, kernel, driver.current_context()); });
}

FRIT_SIM_EXPORT int cuFuncGetAttribute(int* value, int attribute, Handle handle) {
  return with_driver([&](Driver& driver) {
    const Function& function = bound_function(driver, handle);
    int& result = output(value);
    switch (attribute) {
      case kMaxThreads: result = static_cast<int>(function.kernel->max_threads); break;
      case kSharedBytes: result = static_cast<int>(function.kernel->shared_bytes); break;
      case kLocalBytes: result = static_cast<int>(function.kernel->local_bytes); break;
      case kConstantBytes:
      case kRegisters: result = 0; break;  // only ptxas knows
      case kPtxVersion: result = function.module.lock()->target.capability; break;
      case kBinaryVersion: result = device_at(driver.context(function.context).device).capability; break;
      case kMaxDynamicSharedBytes: result = function.settings.max_dynamic_shared_bytes; break;
      case kNeedsCluster: result = function.kernel->needs_cluster; break;
      case kClusterWidth:
      case kClusterHeight:
      case kClusterDepth:
        result = static_cast<int>(function.kernel->required_cluster[attribute - kClusterWidth]);
        break;
      case kLargeClusters: result = function.settings.allows_large_clusters; break;
      default: fail(kInvalidValue, fmt::format("function attribute {} is not simulated", attribute));
    }
  });
}

FRIT_SIM_EXPORT int cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return with_driver([&](Driver& driver) {
    Function& function = bound_function(driver, handle);
    set_attribute(function.settings, *function.kernel, attribute, value, driver.context(function.context).device);
  });
}

FRIT_SIM_EXPORT int cuKernelSetAttribute(int attribute, int value, Handle handle, int device) {
  return with_driver([&](Driver& driver) {
    auto& kernel = driver.get<Function>(handle);
    require(kernel.context == 0, kInvalidHandle, "the handle is of a function, not a kernel");
    FunctionSettings& settings = kernel.settings_by_device.try_emplace(device, kernel.settings).first->second;
    set_attribute(settings, *kernel.kernel, attribute, value, device);
    for (const auto& [context, function] : kernel.by_context) {
      const Context* live = driver.find<Context>(context);
      if (live == nullptr || live->device != device) continue;
      set_attribute(driver.get<Function>(function).settings, *kernel.kernel, attribute, value, device);
    }
  });
}

}  // namespace frit::sim
