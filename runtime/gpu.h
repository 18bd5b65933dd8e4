#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/driver.h"

namespace frit {

// One device of a driver, real or simulated. There is one object for each, and it lasts as long as the process.
class Gpu {
 public:
  static Gpu& at(const Driver& driver, int ordinal);
  // That of the thread's current context; with none, that of the stream; or else the first.
  static Gpu& current(const Driver& driver, void* stream = nullptr);
  static Gpu& simulated(int capability);

  const Driver& driver() const { return driver_; }
  int ordinal() const { return ordinal_; }
  int handle() const { return handle_; }          // a CUdevice
  int capability() const { return capability_; }  // 90
  std::string arch() const;                       // "sm_90"
  std::string name() const;                       // "cuda:0", "sim:sm_90"
  std::string model() const;                      // "NVIDIA H100 80GB HBM3"
  std::size_t memory_bytes() const;
  int multiprocessors() const;
  // Expr::cluster_limit(). The driver is asked once.
  int cluster_limit();
  int attribute(int which) const;  // a CUdevice_attribute

  void synchronise(void* stream = nullptr);
  // Queues a copy within device memory.
  void copy(void* to, const void* from, std::size_t bytes, void* stream = nullptr);

 private:
  friend class ContextScope;
  Gpu(const Driver& driver, int ordinal);
  void* primary_context();

  const Driver& driver_;
  int ordinal_;
  int handle_ = 0;
  int capability_ = 0;
  std::atomic<void*> primary_context_ = nullptr;  // retained only if a caller has no context of its own
  std::atomic<int> cluster_limit_ = 0;
  Gpu* next_ = nullptr;
};

// While it lasts, the thread's current context is on the GPU: the caller's own if that is, or else the primary one.
class ContextScope {
 public:
  explicit ContextScope(Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
};

}  // namespace frit
