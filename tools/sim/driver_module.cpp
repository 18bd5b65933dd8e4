// Entry points for loading and launching code.
#include <fmt/core.h>

#include <cstdio>
#include <cstring>

#include "tools/sim/driver.h"
#include "tools/sim/execute.h"
#include "tools/sim/module.h"

namespace frit::sim {
namespace {

// A CUmodule, which a context owns, or a CUlibrary, which none does.
struct Code : Object {
  std::shared_ptr<const Module> module;
  std::map<const Kernel*, Handle> functions;
};

// A CUfunction, or a CUkernel if it has no context.
struct Function : Object {
  std::weak_ptr<const Module> module;
  const Kernel* kernel = nullptr;
  Handle context = 0;
  int max_dynamic_shared_bytes = 0;
  std::map<Handle, Handle> by_context;
  std::map<int, int> dynamic_shared_bytes_by_device;  // of a CUkernel
};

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
        created->max_dynamic_shared_bytes = std::max(0, kDefaultSharedBytes - static_cast<int>(kernel.shared_bytes));
        known = driver.add(created, handle);
      }
      output(function) = known;
      return;
    }
    fail(kNotFound, fmt::format("there is no kernel named '{}'", name));
  });
}

// As with lazy loading, a library meets a device only here.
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
    const auto limit = function.dynamic_shared_bytes_by_device.find(driver.context(context).device);
    if (limit != function.dynamic_shared_bytes_by_device.end()) created->max_dynamic_shared_bytes = limit->second;
    known = driver.add(created, handle);
  }
  return known;
}

Function& bound_function(Driver& driver, Handle handle) {
  auto& function = driver.get<Function>(handle);
  return function.context != 0 ? function : driver.get<Function>(function_in(driver, handle, driver.current_context()));
}

void check_limits(const LaunchConfig& config, const Function& function) {
  const auto& [grid, block] = std::tie(config.grid, config.block);
  const Kernel& kernel = *function.kernel;
  const auto within = [](const Dim3& size, const Dim3& limit) {
    return size[0] - 1 < limit[0] && size[1] - 1 < limit[1] && size[2] - 1 < limit[2];
  };
  std::string why;
  if (!within(grid, {INT32_MAX, 65535, 65535})) {
    why = fmt::format("a grid of ({}, {}, {})", grid[0], grid[1], grid[2]);
  } else if (!within(block, {1024, 1024, 64}) || block[0] * block[1] * block[2] > kernel.max_threads ||
             (kernel.required_block != Dim3{} && kernel.required_block != block)) {
    why = fmt::format("a block of ({}, {}, {})", block[0], block[1], block[2]);
  } else if (config.dynamic_shared_bytes > static_cast<unsigned>(function.max_dynamic_shared_bytes)) {
    why = fmt::format("{} bytes of dynamic shared memory", config.dynamic_shared_bytes);
  }
  if (!why.empty()) fail(kInvalidValue, fmt::format("launch limit: kernel {} cannot have {}", kernel.name, why));
}

void check_attributes(const LaunchConfig& config) {
  enum { kIgnore = 0, kDependentLaunch = 6, kPriority = 8 };
  require(config.attributes != nullptr || config.attribute_count == 0, kInvalidValue, "the attributes are null");
  for (unsigned i = 0; i < config.attribute_count; ++i) {
    const int id = config.attributes[i].id;
    if (id == kIgnore || id == kDependentLaunch || id == kPriority) continue;
    fail(kNotSupported, fmt::format("launch attribute {} is not simulated", id));
  }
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

int launch(const LaunchConfig* config, Handle handle, void** parameters, void** extra) {
  return with_driver([&](Driver& driver) {
    require(config != nullptr, kInvalidValue, "the launch configuration is null");
    const Handle context = driver.context_of_stream(config->stream);
    require(driver.get<Function>(handle).context == 0 || driver.current_context() == context, kInvalidHandle,
            "the stream is not of the current context");
    const auto& function = driver.get<Function>(function_in(driver, handle, context));
    check_limits(*config, function);
    check_attributes(*config);
    Launch launch{config->grid, config->block, config->dynamic_shared_bytes, driver.context(context).device,
                  copy_parameters(*function.kernel, parameters, extra)};
    driver.submit(config->stream, [module = function.module, kernel = function.kernel, launch = std::move(launch)] {
      const std::shared_ptr<const Module> loaded = module.lock();
      require(loaded != nullptr, kInvalidHandle, "a graph's kernel was unloaded");
      execute(*kernel, launch, this_thread().counters);
    });
  });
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
};

void check_setting(const Function& function, int attribute, int value, int device) {
  require(attribute == kMaxDynamicSharedBytes, kInvalidValue, "the function attribute cannot be set");
  require(value >= 0 && value <= device_at(device).max_shared_bytes() - static_cast<int>(function.kernel->shared_bytes),
          kInvalidValue, "launch limit: the device has less shared memory than that");
}

}  // namespace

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
      case kMaxDynamicSharedBytes: result = function.max_dynamic_shared_bytes; break;
      default: fail(kInvalidValue, fmt::format("function attribute {} is not simulated", attribute));
    }
  });
}

FRIT_SIM_EXPORT int cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return with_driver([&](Driver& driver) {
    Function& function = bound_function(driver, handle);
    if (attribute == kSharedCarveout) return;  // a hint
    check_setting(function, attribute, value, driver.context(function.context).device);
    function.max_dynamic_shared_bytes = value;
  });
}

FRIT_SIM_EXPORT int cuKernelSetAttribute(int attribute, int value, Handle handle, int device) {
  return with_driver([&](Driver& driver) {
    auto& kernel = driver.get<Function>(handle);
    require(kernel.context == 0, kInvalidHandle, "the handle is of a function, not a kernel");
    if (attribute == kSharedCarveout) return;
    check_setting(kernel, attribute, value, device);
    kernel.dynamic_shared_bytes_by_device[device] = value;
    for (const auto& [context, function] : kernel.by_context) {
      const Context* live = driver.find<Context>(context);
      if (live != nullptr && live->device == device) driver.get<Function>(function).max_dynamic_shared_bytes = value;
    }
  });
}

FRIT_SIM_EXPORT int cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                   unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes, Handle stream,
                                   void** parameters, void** extra) {
  const LaunchConfig config{{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared_bytes, stream};
  return launch(&config, function, parameters, extra);
}

FRIT_SIM_EXPORT int cuLaunchKernelEx(const void* config, Handle function, void** parameters, void** extra) {
  return launch(static_cast<const LaunchConfig*>(config), function, parameters, extra);
}

}  // namespace frit::sim
