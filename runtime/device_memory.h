#pragma once

#include <cstddef>
#include <functional>

#include "runtime/gpu.h"

// What a caller of the library does for itself, for the command line, the tests and the benchmarks.
namespace frit {

// Device memory, aligned to 256 bytes. Copies wait until they are done.
class DeviceBuffer {
 public:
  DeviceBuffer(Gpu& gpu, std::size_t bytes);
  DeviceBuffer(DeviceBuffer&& other) noexcept;
  ~DeviceBuffer();

  void* data() const { return data_; }  // null if it is empty
  std::size_t size() const { return size_; }
  void upload(const void* host);
  void download(void* host) const;

 private:
  Gpu& gpu_;
  void* data_ = nullptr;
  std::size_t size_;
};

// The time, between two events, that the device takes over what `queue_work` puts on the stream.
double elapsed_milliseconds(Gpu& gpu, void* stream, const std::function<void()>& queue_work);

}  // namespace frit
