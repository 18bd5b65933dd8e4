// Compiles CUDA C++ with NVRTC and runs it on the simulator, with nothing of frit between.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tools/sim/frit_sim.h"

namespace frit::sim::testing {

// Throws, with the simulator's message, unless the result is success.
void check(CUresult result);

// The target is an 'a' one from sm_100 on, or if `specific`.
std::string compile(const std::string& source, int capability = 90, bool specific = false);

// Makes the primary context of the first device with this capability current.
CUcontext use_device(int capability = 90);

template <class T>
class Buffer {
 public:
  explicit Buffer(size_t size) : size_(size) { check(cuMemAlloc(&address_, size * sizeof(T))); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    check(cuMemcpyHtoD(address_, values.data(), size_ * sizeof(T)));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { cuMemFree(address_); }

  CUdeviceptr address() const { return address_; }
  std::vector<T> read() const {
    std::vector<T> values(size_);
    check(cuMemcpyDtoH(values.data(), address_, size_ * sizeof(T)));
    return values;
  }

 private:
  size_t size_;
  CUdeviceptr address_ = 0;
};

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
  CUstream stream = nullptr;
  unsigned cluster = 0;  // in blocks; 0 for none
  bool dependent = false;
};

CUresult launch(CUfunction function, const Shape& shape, void** parameters);

// PTX, loaded on a device of the given capability, whose context stays current.
class Program {
 public:
  explicit Program(const std::string& ptx, int capability = 90);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { cuModuleUnload(module_); }

  CUfunction function(const char* name) const;

  template <class... Arguments>
  CUresult launch(const char* name, Shape shape, Arguments... arguments) const {
    void* pointers[] = {&arguments..., nullptr};
    return testing::launch(function(name), shape, pointers);
  }

 private:
  CUmodule module_ = nullptr;
};

// The bits of a function's three arguments, and of its result.
struct Inputs {
  uint64_t a = 0, b = 0, c = 0;
};

// Runs each expression over every input, as one kernel. An expression sees the bits as `a`, `b` and `c`, and may use
// `as<T>(bits)`, `bits(value)` and whatever `prelude` declares. The result is indexed by expression, then input.
std::vector<std::vector<uint64_t>> evaluate(const std::string& prelude, const std::vector<std::string>& expressions,
                                            const std::vector<Inputs>& inputs, int capability = 90);

// The host's versions of those two helpers.
template <class T>
T as(uint64_t bits) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}
template <class T>
uint64_t bits(T value) {
  uint64_t result = 0;
  __builtin_memcpy(&result, &value, sizeof(T));
  return result;
}

// An expression for the device, and what the host expects of it.
struct Case {
  const char* device;
  uint64_t (*host)(uint64_t a, uint64_t b, uint64_t c);
};
#define FRIT_SIM_CASE(device, host)                                                                                  \
  Case {                                                                                                             \
    "bits(" #device ")", []([[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b, [[maybe_unused]] uint64_t c) { \
      return bits(host);                                                                                             \
    }                                                                                                                \
  }
#define FRIT_SIM_SAME(expression) FRIT_SIM_CASE(expression, expression)

// The first input on which each case differs, a line each; empty if there is none.
std::string differences(const std::string& prelude, const std::vector<Case>& cases, const std::vector<Inputs>& inputs,
                        int capability = 90);

// Every triple of `edges`, then `random_count` seeded ones.
std::vector<Inputs> mixed_inputs(const std::vector<uint64_t>& edges, size_t random_count);

}  // namespace frit::sim::testing
