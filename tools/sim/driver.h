// The state behind the Driver API's entry points, and the rules that they share.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tools/sim/devices.h"
#include "tools/sim/fault.h"
#include "tools/sim/frit_sim.h"
#include "tools/sim/global_memory.h"
#include "tools/sim/regions.h"

#define FRIT_SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace frit::sim {

// Stands for every opaque pointer of the API. A handle is never used twice, so a stale one is always recognised.
using Handle = uintptr_t;

struct Object {
  virtual ~Object() = default;
  Handle owner = 0;  // the context, module or library that it is destroyed with
};

struct Context : Object {
  int device = 0;
  uint64_t id = 0;
  int references = 0;  // a primary context keeps its handle while there are none
  bool primary = false;
};

using Work = std::function<void()>;

// A run of kernels in a stream with nothing between them. Only there can a dependent launch start early.
struct KernelChain {
  std::mutex mutex;
  Predecessors predecessors;
};

enum CaptureMode { kGlobalCapture, kThreadLocalCapture, kRelaxedCapture };

struct Capture {
  Handle context;
  bool blocks_legacy_stream;
  CaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Work> work;
  std::shared_ptr<KernelChain> chain;
};

struct Stream : Object {
  bool blocking = true;
};

struct DeviceMemory {
  Handle context;
  std::shared_ptr<Allocation> allocation;
};

struct ThreadState {
  std::vector<Handle> contexts;
  CaptureMode capture_mode = kGlobalCapture;
  std::string last_error;
  FritSimCounters counters{};
};
ThreadState& this_thread();

class Driver {
 public:
  static Driver& instance();

  Handle add(std::shared_ptr<Object> object, Handle owner);
  void destroy(Handle handle);
  void destroy_owned_by(Handle owner);

  template <class T>
  T* find(Handle handle) const {
    const auto entry = objects_.find(handle);
    return entry == objects_.end() ? nullptr : dynamic_cast<T*>(entry->second.get());
  }
  template <class T>
  T& get(Handle handle) const {
    T* object = find<T>(handle);
    require(object != nullptr, kInvalidHandle, "the handle is not valid, or what it named was destroyed");
    return *object;
  }

  Context& context(Handle handle) const;
  Handle current_context() const;
  Handle context_of_stream(Handle stream) const;

  // The stream's open capture, or null. Using the legacy stream spoils the captures that it would wait for.
  Capture* capture_on(Handle stream);
  // Records the work if the stream is being captured. Otherwise it runs before the entry point returns.
  void submit(Handle stream, Work work);
  // For calls that wait for the device, and so are barred during a capture that is not relaxed.
  void check_unsafe_call();

  // The stream's chain, which is null until a launch starts one. A capture has its own while it lasts.
  std::shared_ptr<KernelChain>& chain_on(Handle stream);
  // Called when the host has waited for every stream of the context.
  void end_chains(Handle context);

  std::map<Handle, Capture> captures;  // by stream
  std::map<uint64_t, DeviceMemory> memory;
  std::map<int, Handle> primary_contexts;
  uint64_t last_context_id = 0;

 private:
  friend int with_driver(const std::function<void(Driver&)>& body);

  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
  std::map<Handle, std::shared_ptr<KernelChain>> chains_;  // by stream, or by context for its default streams
  Handle last_handle_ = 0x1000;
  Work ready_;
};

inline constexpr Handle kLegacyStream = 1;
inline constexpr Handle kPerThreadStream = 2;

void initialise();

// Turns a Fault into a result code and this thread's last error.
int guarded(const std::function<void()>& body);

// Likewise, with the driver initialised and locked. Submitted work runs after the lock is released.
int with_driver(const std::function<void(Driver&)>& body);

template <class T>
T& output(T* pointer) {
  require(pointer != nullptr, kInvalidValue, "a pointer for a result is null");
  return *pointer;
}

}  // namespace frit::sim
