#include "tools/sim/driver.h"

#include <pthread.h>

#include <utility>

namespace frit::sim {
namespace {

std::atomic<bool> initialised = false;
std::atomic<bool> forked = false;

void check_not_forked() { require(!forked, kNotInitialized, "the process was forked after cuInit"); }

}  // namespace

// A thread_local object would be gone by the time that the main thread's static destructors call the driver.
ThreadState& this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* state) { delete static_cast<ThreadState*>(state); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadState);
  return *static_cast<ThreadState*>(pthread_getspecific(key));
}

Driver& Driver::instance() {
  static auto* const driver = new Driver;
  return *driver;
}

void initialise() {
  check_not_forked();
  if (!initialised.exchange(true)) pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

int guarded(const std::function<void()>& body) {
  try {
    body();
    return kSuccess;
  } catch (const Fault& fault) {
    this_thread().last_error = fault.message;
    return fault.code;
  } catch (const std::bad_alloc&) {
    this_thread().last_error = "the host is out of memory";
    return kOutOfMemory;
  }
}

int with_driver(const std::function<void(Driver&)>& body) {
  return guarded([&] {
    check_not_forked();
    require(initialised, kNotInitialized, "cuInit has not been called");
    Driver& driver = Driver::instance();
    std::unique_lock lock(driver.mutex_);
    body(driver);
    const Work work = std::exchange(driver.ready_, nullptr);
    lock.unlock();
    if (work) work();
  });
}

Handle Driver::add(std::shared_ptr<Object> object, Handle owner) {
  object->owner = owner;
  last_handle_ += 16;
  objects_[last_handle_] = std::move(object);
  return last_handle_;
}

void Driver::destroy(Handle handle) {
  objects_.erase(handle);
  captures.erase(handle);
  destroy_owned_by(handle);
}

void Driver::destroy_owned_by(Handle owner) {
  chains_.erase(owner);
  std::vector<Handle> owned;
  // An object is younger than its owner.
  for (auto entry = objects_.upper_bound(owner); entry != objects_.end(); ++entry) {
    if (entry->second->owner == owner) owned.push_back(entry->first);
  }
  for (const Handle handle : owned) destroy(handle);
  std::erase_if(memory, [&](const auto& entry) { return entry.second.context == owner; });
}

Context& Driver::context(Handle handle) const {
  auto* found = find<Context>(handle);
  require(found != nullptr, kInvalidContext, "the context is not valid");
  return *found;
}

Handle Driver::current_context() const {
  const std::vector<Handle>& stack = this_thread().contexts;
  require(!stack.empty(), kInvalidContext, "this thread has no current context");
  const auto* current = find<Context>(stack.back());
  require(current != nullptr && current->references > 0, kContextIsDestroyed, "the current context was destroyed");
  return stack.back();
}

Handle Driver::context_of_stream(Handle stream) const {
  return stream <= kPerThreadStream ? current_context() : get<Stream>(stream).owner;
}

Capture* Driver::capture_on(Handle stream) {
  const Handle context = context_of_stream(stream);
  if (stream <= kLegacyStream) {
    for (auto& [captured, capture] : captures) {
      if (capture.context != context || !capture.blocks_legacy_stream) continue;
      capture.invalidated = true;
      fail(kCaptureImplicit, "the legacy stream was used while a blocking stream is being captured");
    }
  }
  const auto entry = captures.find(stream);
  if (entry == captures.end()) return nullptr;
  require(!entry->second.invalidated, kCaptureInvalidated, "an earlier error invalidated the capture");
  return &entry->second;
}

void Driver::submit(Handle stream, Work work) {
  if (Capture* capture = capture_on(stream)) {
    capture->work.push_back(std::move(work));
  } else {
    ready_ = std::move(work);
  }
}

std::shared_ptr<KernelChain>& Driver::chain_on(Handle stream) {
  if (Capture* capture = capture_on(stream)) return capture->chain;
  return chains_[stream <= kPerThreadStream ? current_context() : stream];
}

void Driver::end_chains(Handle context) {
  std::erase_if(chains_,
                [&](const auto& entry) { return entry.first == context || get<Object>(entry.first).owner == context; });
}

void Driver::check_unsafe_call() {
  const CaptureMode mode = this_thread().capture_mode;
  for (auto& [stream, capture] : captures) {
    const bool own = capture.thread == std::this_thread::get_id();
    const bool barred = own ? mode != kRelaxedCapture && capture.mode != kRelaxedCapture
                            : mode == kGlobalCapture && capture.mode == kGlobalCapture;
    if (!barred) continue;
    capture.invalidated = true;
    fail(kCaptureUnsupported, "this call is not allowed while a stream is being captured");
  }
}

}  // namespace frit::sim
