// Entry points for streams, events and graphs.
#include <chrono>
#include <utility>

#include "tools/sim/driver.h"

namespace frit::sim {
namespace {

struct Event : Object {
  bool timed = true;
  bool captured = false;
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

struct Graph : Object {
  std::vector<Work> work;
};

struct ExecutableGraph : Object {
  std::vector<Work> work;
};

const Event& finished_event(const Driver& driver, Handle handle) {
  const auto& event = driver.get<Event>(handle);
  require(!event.captured, kCapturedEvent, "the event was last recorded in a capture");
  return event;
}

CaptureMode capture_mode(int mode) {
  require(mode >= kGlobalCapture && mode <= kRelaxedCapture, kInvalidValue, "there is no such capture mode");
  return static_cast<CaptureMode>(mode);
}

template <class T>
int destroy(Handle handle) {
  return with_driver([&](Driver& driver) {
    driver.get<T>(handle);
    driver.destroy(handle);
  });
}

}  // namespace

FRIT_SIM_EXPORT int cuStreamCreate(Handle* stream, unsigned flags) {
  return with_driver([&](Driver& driver) {
    require(flags <= 1, kInvalidValue, "unknown stream flags");
    auto created = std::make_shared<Stream>();
    created->blocking = flags == 0;
    output(stream) = driver.add(created, driver.current_context());
  });
}

FRIT_SIM_EXPORT int cuStreamDestroy_v2(Handle stream) { return destroy<Stream>(stream); }

FRIT_SIM_EXPORT int cuStreamSynchronize(Handle stream) {
  return with_driver([&](Driver& driver) {
    if (Capture* capture = driver.capture_on(stream)) {
      capture->invalidated = true;
      fail(kCaptureUnsupported, "a stream was synchronised while it is being captured");
    }
    driver.chain_on(stream).reset();
  });
}

FRIT_SIM_EXPORT int cuStreamGetCtx(Handle stream, Handle* context) {
  return with_driver([&](Driver& driver) { output(context) = driver.context_of_stream(stream); });
}

FRIT_SIM_EXPORT int cuStreamGetCtx_v2(Handle stream, Handle* context, Handle* green_context) {
  if (green_context != nullptr) *green_context = 0;
  return cuStreamGetCtx(stream, context);
}

FRIT_SIM_EXPORT int cuStreamIsCapturing(Handle stream, int* status) {
  return with_driver([&](Driver& driver) {
    enum { kNone, kActive, kInvalidated };
    const Handle context = driver.context_of_stream(stream);
    output(status) = kNone;
    for (const auto& [captured, capture] : driver.captures) {
      require(stream > kLegacyStream || capture.context != context || !capture.blocks_legacy_stream, kCaptureImplicit,
              "the legacy stream was queried while a blocking stream is being captured");
      if (captured == stream) *status = capture.invalidated ? kInvalidated : kActive;
    }
  });
}

FRIT_SIM_EXPORT int cuStreamBeginCapture_v2(Handle stream, int mode) {
  return with_driver([&](Driver& driver) {
    require(stream > kPerThreadStream, kCaptureUnsupported, "a default stream cannot be captured");
    const auto& found = driver.get<Stream>(stream);
    const Capture capture{found.owner, found.blocking, capture_mode(mode), std::this_thread::get_id()};
    require(driver.captures.emplace(stream, capture).second, kIllegalState, "the stream is already being captured");
  });
}

FRIT_SIM_EXPORT int cuStreamEndCapture(Handle stream, Handle* graph) {
  return with_driver([&](Driver& driver) {
    output(graph) = 0;
    driver.context_of_stream(stream);
    const auto entry = driver.captures.find(stream);
    require(entry != driver.captures.end(), kIllegalState, "the stream is not being captured");
    require(entry->second.mode == kRelaxedCapture || entry->second.thread == std::this_thread::get_id(),
            kCaptureWrongThread, "another thread began the capture");
    Capture capture = std::move(entry->second);
    driver.captures.erase(entry);
    require(!capture.invalidated, kCaptureInvalidated, "an earlier error invalidated the capture");
    auto created = std::make_shared<Graph>();
    created->work = std::move(capture.work);
    *graph = driver.add(created, 0);
  });
}

FRIT_SIM_EXPORT int cuThreadExchangeStreamCaptureMode(int* mode) {
  return with_driver([&](Driver&) { *mode = std::exchange(this_thread().capture_mode, capture_mode(output(mode))); });
}

FRIT_SIM_EXPORT int cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long /*flags*/) {
  return with_driver([&](Driver& driver) {
    auto created = std::make_shared<ExecutableGraph>();
    created->work = driver.get<Graph>(graph).work;
    output(executable) = driver.add(created, driver.current_context());
  });
}

FRIT_SIM_EXPORT int cuGraphLaunch(Handle executable, Handle stream) {
  return with_driver([&](Driver& driver) {
    driver.chain_on(stream).reset();
    driver.submit(stream, [steps = driver.get<ExecutableGraph>(executable).work] {
      for (const Work& step : steps) step();
    });
  });
}

FRIT_SIM_EXPORT int cuGraphDestroy(Handle graph) { return destroy<Graph>(graph); }

FRIT_SIM_EXPORT int cuGraphExecDestroy(Handle executable) { return destroy<ExecutableGraph>(executable); }

FRIT_SIM_EXPORT int cuEventCreate(Handle* event, unsigned flags) {
  return with_driver([&](Driver& driver) {
    constexpr unsigned kDisableTiming = 2;
    auto created = std::make_shared<Event>();
    created->timed = (flags & kDisableTiming) == 0;
    output(event) = driver.add(created, driver.current_context());
  });
}

FRIT_SIM_EXPORT int cuEventRecord(Handle event, Handle stream) {
  return with_driver([&](Driver& driver) {
    auto& found = driver.get<Event>(event);
    require(found.owner == driver.context_of_stream(stream), kInvalidHandle,
            "the event and the stream are of different contexts");
    found.captured = driver.capture_on(stream) != nullptr;
    found.recorded = std::chrono::steady_clock::now();
  });
}

FRIT_SIM_EXPORT int cuEventSynchronize(Handle event) {
  return with_driver([&](Driver& driver) { driver.end_chains(finished_event(driver, event).owner); });
}

// This is the host's time, spent simulating. It says nothing about a GPU.
FRIT_SIM_EXPORT int cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return with_driver([&](Driver& driver) {
    const auto time_of = [&](Handle handle) {
      const Event& event = finished_event(driver, handle);
      if (!event.timed || !event.recorded) fail(kInvalidHandle, "the event has recorded no time");
      return *event.recorded;
    };
    output(milliseconds) = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}

FRIT_SIM_EXPORT int cuEventElapsedTime_v2(float* milliseconds, Handle start, Handle end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

FRIT_SIM_EXPORT int cuEventDestroy_v2(Handle event) { return destroy<Event>(event); }

}  // namespace frit::sim
