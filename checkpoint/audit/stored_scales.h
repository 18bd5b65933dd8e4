#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/audit/checkpoint.h"

namespace frit::audit {

// A narrow tensor of a checkpoint, with the scales that give back its values.
struct ScaledTensor {
  std::string name;     // what it is called once it is wide
  HostTensor elements;  // as e2m1, even if the file calls the pairs bytes
  std::optional<HostTensor> block_scales;
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
  float tensor_scale = 1;
  std::vector<const StoredTensor*> parts;  // the other tensors that serve it, and have no use once it is wide

  // Multiplies the elements from `begin` on by their scales.
  void apply(std::int64_t begin, std::span<float> values) const;
};

// Finds scales by the names that frit, compressed-tensors, fine-grained fp8 and TensorRT Model Optimizer give them.
class StoredScales {
 public:
  explicit StoredScales(const Checkpoint& checkpoint);

  // Whether the tensor is a scale of a narrow layer, such as "layer.weight_scale_inv" or "layer.input_scale".
  bool is_scale(std::string_view name) const;

  // Nothing unless the tensor holds 8-bit or 4-bit floats. Scales that cannot be understood are an input Error.
  std::optional<ScaledTensor> scaled(const StoredTensor& stored) const;

 private:
  const StoredTensor* find(const std::string& name) const;

  std::map<std::string_view, const StoredTensor*> by_name_;
  std::map<std::string_view, std::vector<const StoredTensor*>> narrow_layers_;  // by their names up to the last dot
};

}  // namespace frit::audit
