#include "runtime/device_memory.h"

#include <fmt/core.h>
#include <llvm/Support/MathExtras.h>

#include <memory>
#include <utility>

namespace frit {
namespace {

using Event = std::unique_ptr<void, int (*)(void*)>;

Event create_event(const Driver& driver) {
  void* event = nullptr;
  driver.check(driver.event_create(&event, 0), "creating an event");
  return {event, driver.event_destroy};
}

}  // namespace

DeviceBuffer::DeviceBuffer(Gpu& gpu, std::size_t bytes) : gpu_(gpu), size_(bytes) {
  if (bytes == 0) return;
  const ContextScope scope(gpu);
  const std::size_t whole_words =
      llvm::alignTo(bytes, 4);  // the last e2m1 elements are stored by atomics on their word
  gpu.driver().check(gpu.driver().allocate(&data_, whole_words),
                     fmt::format("allocating {} bytes on {}", bytes, gpu.name()));
}

DeviceBuffer::DeviceBuffer(DeviceBuffer&& other) noexcept
    : gpu_(other.gpu_), data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

DeviceBuffer::~DeviceBuffer() {
  if (data_ == nullptr) return;
  try {
    const ContextScope scope(gpu_);
    gpu_.driver().free(data_);
  } catch (const std::exception&) {
    // The driver has shut down, or the process was forked: the memory is gone either way.
  }
}

void DeviceBuffer::upload(const void* host) {
  if (size_ == 0) return;
  const ContextScope scope(gpu_);
  gpu_.driver().check(gpu_.driver().copy_to_device(data_, host, size_), "copying to the GPU");
  // A copy from pageable memory may return once the bytes are staged.
  gpu_.synchronise();
}

void DeviceBuffer::download(void* host) const {
  if (size_ == 0) return;
  const ContextScope scope(gpu_);
  gpu_.driver().check(gpu_.driver().copy_to_host(host, data_, size_), "copying from the GPU");
}

double elapsed_milliseconds(Gpu& gpu, void* stream, const std::function<void()>& queue_work) {
  const Driver& driver = gpu.driver();
  const ContextScope scope(gpu);
  const Event start = create_event(driver);
  const Event end = create_event(driver);
  driver.check(driver.event_record(start.get(), stream), "recording an event");
  queue_work();
  driver.check(driver.event_record(end.get(), stream), "recording an event");
  driver.check(driver.event_synchronize(end.get()), "waiting for the GPU");
  float milliseconds = 0;
  driver.check(driver.event_elapsed_time(&milliseconds, start.get(), end.get()), "reading the time between events");
  return milliseconds;
}

}  // namespace frit
