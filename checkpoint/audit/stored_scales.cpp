#include "checkpoint/audit/stored_scales.h"

#include <algorithm>
#include <bit>

#include "checkpoint/audit/floats.h"
#include "support/error.h"

namespace frit::audit {
namespace {

std::string_view layer_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }
std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool is_narrow(DType type) { return dtype_bits(type) < 16 && type != boolean; }

bool is_activation_scale(std::string_view leaf) {
  return leaf.starts_with("input_") || leaf.starts_with("output_") || leaf.starts_with("activation_") ||
         leaf == "k_scale" || leaf == "v_scale" || leaf == "scale_input" || leaf == "qscale_act";
}

std::int64_t blocks_in(std::int64_t size, std::int64_t block) { return (size + block - 1) / block; }

// The length of each of `count` blocks along an axis, or 0 if none fits. A tile's side is a power of two, and the last
// tile may be cut short: 192 rows with two scales are 128 and 64, not 96 and 96.
std::int64_t block_length(std::int64_t size, std::int64_t count, bool is_tile) {
  if (count == 0 || count > size) return 0;
  const auto side = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(blocks_in(size, count)));
  if (is_tile && blocks_in(size, side) == count) return side;
  return size % count == 0 ? size / count : 0;
}

void set_block_scales(ScaledTensor& scaled, const StoredTensor& stored) {
  HostTensor scales = stored.tensor;
  if (scales.type == u8) scales.type = e8m0;
  const std::vector<std::int64_t>& shape = scaled.elements.shape;
  const std::size_t rank = shape.size();
  const bool lacks_axes = scales.shape.size() < rank;  // as [rows], for a scale in each row
  if (lacks_axes) scales.shape.resize(rank, 1);
  bool fits = is_float(scales.type) && rank >= 2 && scales.shape.size() == rank &&
              std::equal(shape.begin(), shape.end() - 2, scales.shape.begin());
  if (fits) {
    const std::int64_t rows = shape[rank - 2], scale_rows = scales.shape[rank - 2];
    scaled.block_rows = block_length(rows, scale_rows, true);
    scaled.block_columns = block_length(shape.back(), scales.shape.back(), scale_rows != rows);
    fits =
        scaled.block_rows != 0 && scaled.block_columns != 0 && (!lacks_axes || scale_rows == 1 || scale_rows == rows);
  }
  if (!fits) {
    fail("'{}' is {}, which cannot be the scales of {}", stored.name, describe(stored.tensor.type, stored.tensor.shape),
         describe(scaled.elements.type, shape));
  }
  scaled.block_scales = std::move(scales);
}

bool is_one_float(const HostTensor& tensor) { return is_float(tensor.type) && element_count(tensor.shape) == 1; }

float only_value(const StoredTensor& stored) {
  if (!is_one_float(stored.tensor)) fail("'{}' must be one float, the scale of a whole tensor", stored.name);
  return static_cast<float>(
      decode_float(stored.tensor.type, read_element(stored.tensor.data(), stored.tensor.type, 0)));
}

}  // namespace

void ScaledTensor::apply(std::int64_t begin, std::span<float> values) const {
  if (!block_scales) {
    for (float& value : values) value *= tensor_scale;
    return;
  }
  const std::int64_t rows = elements.shape.end()[-2], columns = elements.shape.back();
  const std::int64_t scale_rows = block_scales->shape.end()[-2], scale_columns = block_scales->shape.back();
  const auto first_scale_of = [&](std::int64_t element) {
    const std::int64_t row = element / columns;
    return (row / rows * scale_rows + row % rows / block_rows) * scale_columns;
  };
  const std::int64_t end = begin + std::ssize(values), first = first_scale_of(begin);
  std::vector<float> scales(first_scale_of(end - 1) + scale_columns - first);
  load_floats(*block_scales, first, scales, FromDouble::nearest);
  for (std::int64_t at = begin; at < end;) {
    const std::int64_t column = at % columns;
    const std::int64_t run = std::min({block_columns - column % block_columns, columns - column, end - at});
    const float scale = scales[first_scale_of(at) + column / block_columns - first] * tensor_scale;
    for (float& value : values.subspan(at - begin, run)) value *= scale;
    at += run;
  }
}

StoredScales::StoredScales(const Checkpoint& checkpoint) {
  for (const StoredTensor& stored : checkpoint.tensors) {
    by_name_[stored.name] = &stored;
    if (is_narrow(stored.tensor.type)) narrow_layers_[layer_of(stored.name)];
  }
  for (const StoredTensor& stored : checkpoint.tensors) {
    const auto layer = narrow_layers_.find(layer_of(stored.name));
    if (layer != narrow_layers_.end()) layer->second.push_back(&stored);
  }
}

const StoredTensor* StoredScales::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

bool StoredScales::is_scale(std::string_view name) const {
  return leaf_of(name).find("scale") != std::string_view::npos && narrow_layers_.contains(layer_of(name));
}

std::optional<ScaledTensor> StoredScales::scaled(const StoredTensor& stored) const {
  const DType type = stored.tensor.type;
  const bool is_narrow_value = is_float(type) && is_narrow(type) && type != e8m0;
  if ((!is_narrow_value && type != u8) || is_scale(stored.name) || stored.name.ends_with("_zero_point")) return {};

  ScaledTensor scaled{stored.name, stored.tensor};
  if (type == u8 && stored.name.ends_with("_packed")) scaled.name.resize(stored.name.rfind('_'));
  const std::string layer(layer_of(stored.name));
  std::vector<std::string> names = {scaled.name + "_scale", scaled.name + "_scale_inv"};
  if (leaf_of(scaled.name) == "weight") names.insert(names.end(), {layer + "scale_weight", layer + "qscale_weight"});
  const StoredTensor* scales = nullptr;
  for (const std::string& name : names) scales = scales ? scales : find(name);

  if (type == u8) {
    // Only 4-bit floats have 8-bit scales. Other bytes are integers.
    if (!scales || !is_narrow(scales->tensor.type) || stored.tensor.shape.empty()) return {};
    scaled.elements.type = e2m1;
    scaled.elements.shape.back() *= 2;
  }
  if (scales) {
    scaled.parts.push_back(scales);
    if (is_one_float(scales->tensor)) {
      scaled.tensor_scale = only_value(*scales);
    } else {
      set_block_scales(scaled, *scales);
    }
  }
  if (const StoredTensor* factor = find(scaled.name + "_scale_2")) {
    scaled.tensor_scale *= only_value(*scaled.parts.emplace_back(factor));
  }
  if (const StoredTensor* divisor = find(scaled.name + "_global_scale")) {
    scaled.tensor_scale /= only_value(*scaled.parts.emplace_back(divisor));
  }
  if (const StoredTensor* offset = find(scaled.name + "_zero_point")) {
    const bool is_zero = offset->tensor.bytes.view.find_first_not_of('\0') == std::string_view::npos;
    if (is_zero) scaled.parts.push_back(offset);
  }

  // Widening without a scale that the loader would have applied gives a model that loads, and is wrong.
  for (const StoredTensor* other : narrow_layers_.at(layer)) {
    if (other == &stored || std::count(scaled.parts.begin(), scaled.parts.end(), other) != 0) continue;
    const std::size_t suffix = other->name.rfind("_scale");
    const std::string owner = other->name.substr(0, suffix);
    if (suffix != std::string::npos && owner != scaled.name && find(owner)) continue;
    const bool is_its_own = is_scale(other->name) && other->name.starts_with(scaled.name + "_scale");
    const bool may_be_its_own = is_scale(other->name) && leaf_of(scaled.name) == "weight";
    if (is_scale(other->name) && is_activation_scale(leaf_of(other->name))) {
      scaled.parts.push_back(other);
    } else if (is_its_own || may_be_its_own || other->name == scaled.name + "_zero_point" ||
               other->name == scaled.name + "_g_idx") {
      fail("cannot widen '{}': frit does not know how to apply '{}' to it", stored.name, other->name);
    }
  }
  return scaled;
}

}  // namespace frit::audit
