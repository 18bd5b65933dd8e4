// Entry points for devices and contexts.
#include <cstdio>

#include "tools/sim/driver.h"

namespace frit::sim {
namespace {

Handle add_context(Driver& driver, int device, bool primary) {
  device_at(device);
  auto context = std::make_shared<Context>();
  context->device = device;
  context->primary = primary;
  return driver.add(context, 0);
}

void retain(Driver& driver, Handle handle) {
  Context& context = driver.context(handle);
  if (context.references++ == 0) context.id = ++driver.last_context_id;
}

Handle given_or_current(const Driver& driver, Handle context) {
  return context != 0 ? context : driver.current_context();
}

}  // namespace

FRIT_SIM_EXPORT int cuInit(unsigned flags) {
  return guarded([&] {
    require(flags == 0, kInvalidValue, "cuInit takes no flags");
    initialise();
  });
}

FRIT_SIM_EXPORT int cuDeviceGetCount(int* count) {
  return with_driver([&](Driver&) { output(count) = kDeviceCount; });
}

FRIT_SIM_EXPORT int cuDeviceGet(int* device, int ordinal) {
  return with_driver([&](Driver&) {
    device_at(ordinal);
    output(device) = ordinal;
  });
}

FRIT_SIM_EXPORT int cuDeviceGetName(char* name, int capacity, int device) {
  return with_driver([&](Driver&) {
    require(capacity > 0, kInvalidValue, "there is no room for the name");
    std::snprintf(&output(name), capacity, "frit simulator sm_%d", device_at(device).capability);
  });
}

FRIT_SIM_EXPORT int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return with_driver([&](Driver&) { output(value) = device_at(device).attribute(attribute); });
}

FRIT_SIM_EXPORT int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return with_driver([&](Driver&) {
    device_at(device);
    output(bytes) = kDeviceMemoryBytes;
  });
}

FRIT_SIM_EXPORT int cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return with_driver([&](Driver& driver) {
    Handle& primary = driver.primary_contexts[device];
    if (primary == 0) primary = add_context(driver, device, true);
    output(context) = primary;
    retain(driver, primary);
  });
}

FRIT_SIM_EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
  return with_driver([&](Driver& driver) {
    device_at(device);
    const Handle primary = driver.primary_contexts[device];
    Context& context = driver.context(primary);
    require(context.references > 0, kInvalidContext, "the primary context is not retained");
    if (--context.references == 0) driver.destroy_owned_by(primary);
  });
}

FRIT_SIM_EXPORT int cuCtxCreate_v2(Handle* context, unsigned /*flags*/, int device) {
  return with_driver([&](Driver& driver) {
    Handle& created = output(context);
    created = add_context(driver, device, false);
    retain(driver, created);
    this_thread().contexts.push_back(created);
  });
}

FRIT_SIM_EXPORT int cuCtxCreate_v3(Handle* context, const void* /*affinity*/, int /*count*/, unsigned flags,
                                   int device) {
  return cuCtxCreate_v2(context, flags, device);
}

FRIT_SIM_EXPORT int cuCtxCreate_v4(Handle* context, const void* /*parameters*/, unsigned flags, int device) {
  return cuCtxCreate_v2(context, flags, device);
}

FRIT_SIM_EXPORT int cuCtxDestroy_v2(Handle context) {
  return with_driver([&](Driver& driver) {
    require(!driver.context(context).primary, kInvalidContext, "a primary context is released, not destroyed");
    driver.destroy(context);
    std::vector<Handle>& stack = this_thread().contexts;
    if (!stack.empty() && stack.back() == context) stack.pop_back();
  });
}

FRIT_SIM_EXPORT int cuCtxGetCurrent(Handle* context) {
  return with_driver([&](Driver&) {
    const std::vector<Handle>& stack = this_thread().contexts;
    output(context) = stack.empty() ? 0 : stack.back();
  });
}

FRIT_SIM_EXPORT int cuCtxSetCurrent(Handle context) {
  return with_driver([&](Driver& driver) {
    if (context != 0) driver.context(context);
    std::vector<Handle>& stack = this_thread().contexts;
    if (!stack.empty()) stack.pop_back();
    if (context != 0) stack.push_back(context);
  });
}

FRIT_SIM_EXPORT int cuCtxPushCurrent_v2(Handle context) {
  return with_driver([&](Driver& driver) {
    driver.context(context);
    this_thread().contexts.push_back(context);
  });
}

FRIT_SIM_EXPORT int cuCtxPopCurrent_v2(Handle* context) {
  return with_driver([&](Driver&) {
    std::vector<Handle>& stack = this_thread().contexts;
    require(!stack.empty(), kInvalidContext, "this thread has no current context");
    if (context != nullptr) *context = stack.back();
    stack.pop_back();
  });
}

FRIT_SIM_EXPORT int cuCtxGetDevice_v2(int* device, Handle context) {
  return with_driver(
      [&](Driver& driver) { output(device) = driver.context(given_or_current(driver, context)).device; });
}

FRIT_SIM_EXPORT int cuCtxGetDevice(int* device) { return cuCtxGetDevice_v2(device, 0); }

FRIT_SIM_EXPORT int cuCtxGetId(Handle context, unsigned long long* id) {
  return with_driver([&](Driver& driver) {
    const Context& found = driver.context(given_or_current(driver, context));
    require(found.references > 0, kContextIsDestroyed, "the context was destroyed");
    output(id) = found.id;
  });
}

FRIT_SIM_EXPORT int cuCtxSynchronize_v2(Handle context) {
  return with_driver([&](Driver& driver) {
    context = given_or_current(driver, context);
    driver.context(context);
    for (auto& [stream, capture] : driver.captures) {
      if (capture.context != context) continue;
      capture.invalidated = true;
      fail(kCaptureUnsupported, "a context was synchronised while one of its streams is being captured");
    }
    driver.end_chains(context);
  });
}

FRIT_SIM_EXPORT int cuCtxSynchronize() { return cuCtxSynchronize_v2(0); }

}  // namespace frit::sim
