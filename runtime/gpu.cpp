#include "runtime/gpu.h"

#include <algorithm>
#include <memory>
#include <set>

#include "runtime/loader.h"
#include "support/error.h"
#include "support/text.h"
#include "symbolic/expr.h"

namespace frit {
namespace {

constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

// A list that only grows, so that a launch finds its GPU with no lock.
std::atomic<Gpu*> known_gpus = nullptr;

// The handles 0, 1 and 2 are the default streams of whichever context is current.
bool is_default_stream(void* stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

void* current_context(const Driver& driver) {
  void* context = nullptr;
  driver.check(driver.context_get_current(&context), "finding the current context");
  return context;
}

int current_device(const Driver& driver) {
  int handle = 0;
  driver.check(driver.context_get_device(&handle), "finding the current context's GPU");
  return handle;
}

int device_of_stream(const Driver& driver, void* stream) {
  void* context = nullptr;
  driver.check(driver.stream_get_context(stream, &context), "finding the stream's context");
  driver.check(driver.context_push(context), "entering the stream's context");
  int handle = 0;
  const int result = driver.context_get_device(&handle);
  driver.context_pop(&context);
  driver.check(result, "finding the stream's GPU");
  return handle;
}

}  // namespace

Gpu::Gpu(const Driver& driver, int ordinal) : driver_(driver), ordinal_(ordinal) {
  if (ordinal >= driver.device_count) {
    fail_system("there is no cuda:{}: the driver sees {} GPU{}", ordinal, driver.device_count,
                driver.device_count == 1 ? "" : "s");
  }
  driver.check(driver.device_get(&handle_, ordinal), "finding a GPU");
  capability_ = attribute(kCapabilityMajor) * 10 + attribute(kCapabilityMinor);
}

Gpu& Gpu::at(const Driver& driver, int ordinal) {
  while (true) {
    Gpu* head = known_gpus;
    for (Gpu* gpu = head; gpu != nullptr; gpu = gpu->next_) {
      if (&gpu->driver_ == &driver && gpu->ordinal_ == ordinal) return *gpu;
    }
    std::unique_ptr<Gpu> added(new Gpu(driver, ordinal));
    added->next_ = head;
    if (known_gpus.compare_exchange_strong(head, added.get())) return *added.release();
  }
}

Gpu& Gpu::current(const Driver& driver, void* stream) {
  const bool has_context = current_context(driver) != nullptr;
  if (!has_context && is_default_stream(stream)) return at(driver, 0);
  const int handle = has_context ? current_device(driver) : device_of_stream(driver, stream);
  // Every driver so far uses the ordinal as the handle, but none promises to.
  if (handle >= 0 && handle < driver.device_count && at(driver, handle).handle_ == handle) return at(driver, handle);
  for (int ordinal = 0; ordinal < driver.device_count; ++ordinal) {
    if (at(driver, ordinal).handle_ == handle) return at(driver, ordinal);
  }
  fail_system("the current context is on a GPU that the driver does not list");
}

Gpu& Gpu::simulated(int capability) {
  const Driver& driver = Driver::simulator();
  for (int ordinal = 0; ordinal < driver.device_count; ++ordinal) {
    if (Gpu& gpu = at(driver, ordinal); gpu.capability_ == capability) return gpu;
  }
  std::set<int> offered;
  for (int ordinal = 0; ordinal < driver.device_count; ++ordinal) offered.insert(at(driver, ordinal).capability_);
  fail("the simulator has no sm_{}; it has sm_{}", capability, join(offered, ", sm_"));
}

std::string Gpu::arch() const { return fmt::format("sm_{}", capability_); }

std::string Gpu::name() const { return driver_.maps_host_memory ? "sim:" + arch() : fmt::format("cuda:{}", ordinal_); }

std::string Gpu::model() const {
  char text[256] = {};
  driver_.check(driver_.device_get_name(text, sizeof text - 1, handle_), "reading a GPU's name");
  return text;
}

std::size_t Gpu::memory_bytes() const {
  std::size_t bytes = 0;
  driver_.check(driver_.device_total_memory(&bytes, handle_), "reading a GPU's memory size");
  return bytes;
}

int Gpu::multiprocessors() const { return std::clamp(attribute(kMultiprocessorCount), 1, kMaxMultiprocessors); }

int Gpu::cluster_limit() {
  if (cluster_limit_ == 0) cluster_limit_ = find_cluster_limit(*this);
  return cluster_limit_;
}

int Gpu::attribute(int which) const {
  int value = 0;
  driver_.check(driver_.device_get_attribute(&value, which, handle_), "reading a GPU's attribute");
  return value;
}

void Gpu::synchronise(void* stream) {
  const ContextScope scope(*this);
  driver_.check(driver_.stream_synchronize(stream), "waiting for the GPU");
}

void Gpu::copy(void* to, const void* from, std::size_t bytes, void* stream) {
  const ContextScope scope(*this);
  if (bytes != 0) driver_.check(driver_.copy_on_device_async(to, from, bytes, stream), "copying on the GPU");
}

// It is never released: the last release would reset it, under graphs that hold frit's kernels.
void* Gpu::primary_context() {
  void* context = primary_context_;
  if (context == nullptr) {
    driver_.check(driver_.primary_context_retain(&context, handle_), "starting the GPU's context");
    primary_context_ = context;
  }
  return context;
}

ContextScope::ContextScope(Gpu& gpu) : driver_(gpu.driver_) {
  const void* current = current_context(driver_);
  if (current != nullptr && (current == gpu.primary_context_ || current_device(driver_) == gpu.handle_)) return;
  driver_.check(driver_.context_push(gpu.primary_context()), "entering the GPU's context");
  pushed_ = true;
}

ContextScope::~ContextScope() {
  void* popped = nullptr;
  if (pushed_) driver_.context_pop(&popped);
}

}  // namespace frit
