#pragma once

#include <cstdint>

// The memory layouts of DLPack 1, as far as a consumer that only borrows needs them.
namespace frit::python::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
enum DeviceType : std::int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
enum Flag : std::uint64_t { kReadOnly = 1, kCopied = 2, kPadded = 4 };

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t ndim;
  struct {
    std::uint8_t code;
    std::uint8_t bits;
    std::uint16_t lanes;
  } dtype;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* owner;
  void* deleter;
  std::uint64_t flags;
  Tensor tensor;
};

// A table on an array's type, through which no Python code runs. Its functions set a Python error and give -1.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const Exchange* older;
  void* owning_functions[3];
  int (*borrow)(void* object, Tensor* tensor);  // may be null
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace frit::python::dlpack
