#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "checkpoint/io/safetensors.h"
#include "support/rounding.h"
#include "support/text.h"

namespace frit::testing {

using Tensors = std::vector<NamedTensor>;

inline HostTensor tensor_of(DType type, std::vector<std::int64_t> shape, const std::vector<Bits>& elements) {
  std::string bytes(byte_count(type, std::ssize(elements)), '\0');
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) write_element(bytes.data(), type, i, elements[i]);
  return {type, std::move(shape), SharedBytes::own(std::move(bytes))};
}

inline HostTensor floats(std::vector<std::int64_t> shape, const std::vector<float>& values) {
  return {f32, std::move(shape), SharedBytes::own({reinterpret_cast<const char*>(values.data()), 4 * values.size()})};
}

inline std::vector<Bits> elements_of(const HostTensor& tensor) {
  std::vector<Bits> elements(element_count(tensor.shape).value());
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) elements[i] = read_element(tensor.data(), tensor.type, i);
  return elements;
}

inline std::vector<float> weights(std::size_t count, float deviation) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(engine);
  return values;
}

inline HostTensor filled(std::vector<std::int64_t> shape, float value) {
  const std::vector values(element_count(shape).value(), value);
  return floats(std::move(shape), values);
}

// Such as "a f32[2]; b u8[1]", by name.
inline std::string contents_of(const std::string& path) {
  const SafetensorsFile file(path);
  std::vector<std::string> names = file.names();
  std::sort(names.begin(), names.end());
  return join(names, "; ", [&](const std::string& name) {
    return name + " " + describe(file.tensor(name).type, file.tensor(name).shape);
  });
}

}  // namespace frit::testing
