#include "tests/harness/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "api/inspect.h"
#include "runtime/device_memory.h"
#include "support/error.h"

namespace frit::testing {
namespace {

constexpr int kMargin = 256;  // bytes; also the alignment
constexpr unsigned char kPattern = 0xa5;

}  // namespace

Device test_device(std::string_view arch) {
  const char* setting = std::getenv("FRIT_TEST_DEVICE");
  const std::string name = setting == nullptr || *setting == 0 ? "sim" : setting;
  return name == "sim" ? name + ":" + std::string(arch) : name;
}

Tensor::Tensor(const Device& device, DType type, std::vector<std::int64_t> shape, std::vector<std::int64_t> strides,
               std::int64_t offset)
    : type_(type), shape_(std::move(shape)), strides_(std::move(strides)) {
  if (strides_.empty()) {
    const TensorView dense(nullptr, type, shape_);
    strides_.assign(dense.strides().begin(), dense.strides().end());
  }
  std::int64_t below = 0, above = 0;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    (strides_[axis] < 0 ? below : above) += std::abs(strides_[axis]) * std::max<std::int64_t>(shape_[axis] - 1, 0);
  }
  origin_ = kMargin * 8 / dtype_bits(type) + offset + below;
  if (type == e2m1) origin_ += origin_ % 2;  // a pointer names a whole byte
  bytes_ = byte_count(type, origin_ + above + 1) + kMargin;
  host_ = std::make_unique<unsigned char[]>(bytes_ + kMargin);
  std::fill_n(host_base(), bytes_, kPattern);
  if (device.kind() == Device::Kind::cuda) {
    device_ = std::make_unique<DeviceBuffer>(*resolve(device), bytes_);
    device_->upload(host_base());
  }
}

Tensor Tensor::of(const Device& device, DType type, std::span<const Bits> elements) {
  Tensor tensor(device, type, {std::ssize(elements)});
  tensor.write(elements);
  return tensor;
}

Tensor::Tensor(Tensor&& other) noexcept = default;
Tensor::~Tensor() = default;

unsigned char* Tensor::host_base() const {
  return host_.get() + (kMargin - reinterpret_cast<std::uintptr_t>(host_.get()) % kMargin);
}

TensorView Tensor::view() const {
  unsigned char* base = device_ ? static_cast<unsigned char*>(device_->data()) : host_base();
  return {base + byte_count(type_, origin_), type_, shape_, strides_};
}

std::vector<std::int64_t> Tensor::offsets() const {
  std::vector<std::int64_t> result{origin_};
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    std::vector<std::int64_t> longer;
    longer.reserve(result.size() * shape_[axis]);
    for (std::int64_t start : result) {
      for (std::int64_t i = 0; i < shape_[axis]; ++i) longer.push_back(start + i * strides_[axis]);
    }
    result = std::move(longer);
  }
  return result;
}

void Tensor::download() {
  if (device_) device_->download(host_base());
}

void Tensor::write(std::span<const Bits> elements) {
  const std::vector<std::int64_t> places = offsets();
  if (places.size() != elements.size()) fail("{} elements for a tensor of {}", elements.size(), places.size());
  for (std::size_t i = 0; i < places.size(); ++i) write_element(host_base(), type_, places[i], elements[i]);
  if (device_) device_->upload(host_base());
}

std::vector<Bits> Tensor::read() {
  download();
  std::vector<Bits> elements;
  for (std::int64_t place : offsets()) elements.push_back(read_element(host_base(), type_, place));
  return elements;
}

bool Tensor::surroundings_intact() {
  download();
  std::vector<unsigned char> copy(host_base(), host_base() + bytes_);
  const Bits pattern = kPattern * Bits{0x0101010101010101};
  for (std::int64_t place : offsets()) {
    write_element(copy.data(), type_, place, type_ == e2m1 ? kPattern >> place % 2 * 4 & 15 : pattern);
  }
  return std::all_of(copy.begin(), copy.end(), [](unsigned char byte) { return byte == kPattern; });
}

bool same_element(DType type, Bits a, Bits b) {
  return a == b || (is_float(type) && std::isnan(decode_float(type, a)) && std::isnan(decode_float(type, b)));
}

}  // namespace frit::testing
