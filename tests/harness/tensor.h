#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "frit/frit.h"
#include "support/rounding.h"

namespace frit {
class DeviceBuffer;
}

// What tests that run kernels share, so that they run on the simulator and on a GPU alike.
namespace frit::testing {

// The device that FRIT_TEST_DEVICE names, or else "sim". If that is plain "sim", it simulates `arch`.
Device test_device(std::string_view arch = "sm_90");

// A tensor in memory that the device can use. It starts out filled with a pattern, as are margins around it.
class Tensor {
 public:
  // With no strides it is row-major. Its lowest element lies `offset` elements past a 256-byte boundary.
  Tensor(const Device& device, DType type, std::vector<std::int64_t> shape, std::vector<std::int64_t> strides = {},
         std::int64_t offset = 0);
  // One axis.
  static Tensor of(const Device& device, DType type, std::span<const Bits> elements);
  Tensor(Tensor&& other) noexcept;
  ~Tensor();

  TensorView view() const;

  // Elements are in row-major order. Reading waits for the device.
  void write(std::span<const Bits> elements);
  std::vector<Bits> read();

  // Whether the margins, and the gaps between elements, still hold the pattern.
  bool surroundings_intact();

 private:
  unsigned char* host_base() const;
  std::vector<std::int64_t> offsets() const;
  void download();

  DType type_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  std::size_t bytes_;
  std::int64_t origin_;  // of the element whose indices are 0, in elements from the base
  std::unique_ptr<unsigned char[]> host_;
  std::unique_ptr<DeviceBuffer> device_;  // on a GPU. The simulator checks accesses to host memory more closely.
};

// Whether the two have the same bits, or are both NaN.
bool same_element(DType type, Bits a, Bits b);

}  // namespace frit::testing
