#include <fnmatch.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "checkpoint/audit/checkpoint.h"
#include "checkpoint/audit/floats.h"
#include "checkpoint/audit/pieces.h"
#include "support/atomic_file.h"
#include "support/error.h"
#include "support/text.h"

// The arithmetic here is that of the quantize functions in frontend/library.frit, operation for operation.
namespace frit {
namespace {

using namespace audit;

constexpr std::int64_t kPieceElements = 1 << 18;
constexpr float kLeastScale = 0x1p-126F;

enum class Scaling { none, tensor, token, group, tile, mx, nvfp4 };

struct Recipe {
  std::string_view name;
  Scaling scaling;
  std::int64_t rows = 1;  // of a block that shares a scale
  std::int64_t columns = 1;
  DType scale_type = f32;

  bool has_block_scales() const { return scaling != Scaling::none && scaling != Scaling::tensor; }
  bool has_tensor_scale() const { return scaling == Scaling::tensor || scaling == Scaling::nvfp4; }
};

constexpr Recipe kRecipes[] = {{"none", Scaling::none},
                               {"tensor", Scaling::tensor},
                               {"token", Scaling::token},
                               {"group", Scaling::group, 1, 128},
                               {"tile", Scaling::tile, 128, 128},
                               {"mx", Scaling::mx, 1, 32, e8m0},
                               {"nvfp4", Scaling::nvfp4, 1, 16, e4m3}};

const Recipe& recipe_for(const std::string& name, DType to) {
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name != name) continue;
    if (recipe.scaling == Scaling::nvfp4 && to != e2m1) fail("nvfp4 is a scaling of e2m1, not of {}", dtype_name(to));
    if (recipe.scaling != Scaling::none && to == bf16) fail("bf16 has the range of f32, and takes no scaling");
    return recipe;
  }
  fail("'{}' is not a scaling; write one of {}", name, join(kRecipes, ", ", [](const Recipe& r) { return r.name; }));
}

Underflow underflow_named(const std::string& name) {
  if (name == "gradual") return Underflow::gradual;
  if (name == "flush") return Underflow::flush;
  if (name == "clamp") return Underflow::clamp;
  fail("'{}' is not an underflow policy; write gradual, flush or clamp", name);
}

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// As bits, among which NaN and the infinities are the greatest.
std::uint32_t largest_magnitude(std::span<const float> values) {
  std::uint32_t largest = 0;
  for (float value : values) largest = std::max(largest, std::bit_cast<std::uint32_t>(value) & kMagnitudeMask);
  return largest;
}

// What becomes of one tensor.
struct Job {
  const StoredTensor* source;
  bool is_narrowed = false;
  std::int64_t block_columns = 1;
  // Places among the output's tensors.
  std::size_t data = 0;
  std::size_t block_scales = 0;
  std::size_t tensor_scale = 0;
  std::uint32_t largest = 0;

  std::int64_t count() const { return element_count(source->tensor.shape).value(); }
};

class Converter {
 public:
  Converter(const std::string& path, DType to, const ConvertOptions& options)
      : to_(to),
        options_(options),
        recipe_(recipe_for(options.scaling, to)),
        encoder_(to, {options.saturate || recipe_.scaling != Scaling::none ? Overflow::saturate : Overflow::by_type,
                      underflow_named(options.underflow)}),
        checkpoint_(path, ElementOrder::row_major) {
    for (const std::string& pattern : options.keep) {
      const auto is_match = [&](const StoredTensor& stored) { return matches(pattern, stored.name); };
      if (std::none_of(checkpoint_.tensors.begin(), checkpoint_.tensors.end(), is_match)) {
        fail("no tensor of {} matches '{}'; a pattern must cover a whole name, and * stands for any text", path,
             pattern);
      }
    }
    for (const StoredTensor& stored : checkpoint_.tensors) {
      const std::string_view name = stored.name;
      const bool is_narrow = dtype_bits(stored.tensor.type) < 16 && stored.tensor.type != boolean;
      if (is_narrow) narrow_layers_.insert(name.substr(0, name.rfind('.') + 1));
    }
    for (const StoredTensor& stored : checkpoint_.tensors) plan(stored);
  }

  Conversion write(const std::string& path) {
    check_output(path, checkpoint_.files);
    layout_ = lay_out_safetensors(path, outputs_, checkpoint_.metadata);
    AtomicFile file(path);
    file.write(0, layout_.header);
    const double first_share = recipe_.has_tensor_scale() ? 0.25 : 0;
    if (recipe_.has_tensor_scale()) write_tensor_scales(file, stage(0, first_share));
    std::mutex mutex;
    for_each_piece(data_pieces(), stage(first_share, 1), [&](const Piece& piece) {
      const Encoder::Losses losses = write_piece(file, piece);
      const std::lock_guard lock(mutex);
      conversion_.underflow += losses.underflow;
      conversion_.overflow += losses.overflow;
    });
    file.commit();
    return conversion_;
  }

 private:
  // A narrow "layer.weight" has scales such as "layer.weight_scale_inv" and "layer.input_scale".
  bool is_scale(std::string_view name) const {
    const std::size_t leaf = name.rfind('.') + 1;
    return name.find("scale", leaf) != std::string_view::npos && narrow_layers_.contains(name.substr(0, leaf));
  }

  // Empty if a float tensor is to be narrowed.
  std::string reason_to_keep(const StoredTensor& stored) const {
    const auto& [type, shape, bytes] = stored.tensor;
    for (const std::string& pattern : options_.keep) {
      if (matches(pattern, stored.name)) return fmt::format("it matches '{}'", pattern);
    }
    if (type == to_ || dtype_bits(type) < 16) return "it is narrow already";
    if (is_scale(stored.name)) return "it is the scale of a narrow tensor";
    if (to_ == e2m1 && (shape.empty() || shape.back() % 2 != 0)) return "its rows would not fill whole bytes";
    if (recipe_.scaling == Scaling::none) return "";
    if (shape.size() < 2 || bytes.view.empty()) return "only matrices are scaled";
    if (shape.end()[-2] % recipe_.rows != 0 || shape.back() % recipe_.columns != 0) {
      return fmt::format("it does not divide into blocks of {} x {}", recipe_.rows, recipe_.columns);
    }
    const std::int64_t bits_saved = shape.back() * (dtype_bits(type) - dtype_bits(to_));
    if (recipe_.scaling == Scaling::token && bits_saved <= dtype_bits(recipe_.scale_type)) {
      return "a scale for each row would take more room than it saves";
    }
    return "";
  }

  std::size_t add_output(std::string name, DType type, std::vector<std::int64_t> shape) {
    outputs_.push_back({std::move(name), {type, std::move(shape), {}}});
    return outputs_.size() - 1;
  }

  void plan(const StoredTensor& stored) {
    Job& job = jobs_.emplace_back(Job{&stored});
    if (is_float(stored.tensor.type)) {
      const std::string reason = reason_to_keep(stored);
      job.is_narrowed = reason.empty();
      if (!job.is_narrowed) conversion_.kept[stored.name] = reason;
    }
    job.data = add_output(stored.name, job.is_narrowed ? to_ : stored.tensor.type, stored.tensor.shape);
    if (!job.is_narrowed) return;
    ++conversion_.narrowed;
    if (recipe_.has_block_scales()) {
      std::vector<std::int64_t> shape = stored.tensor.shape;
      job.block_columns = recipe_.scaling == Scaling::token ? shape.back() : recipe_.columns;
      shape.back() /= job.block_columns;
      shape.end()[-2] /= recipe_.rows;
      job.block_scales = add_output(stored.name + "_scale", recipe_.scale_type, shape);
    }
    if (recipe_.has_tensor_scale()) {
      job.tensor_scale = add_output(stored.name + (recipe_.has_block_scales() ? "_scale_2" : "_scale"), f32, {});
    }
  }

  Progress stage(double from, double to) const {
    if (!options_.progress) return {};
    return [=, this](double fraction) { options_.progress(from + fraction * (to - from)); };
  }

  // The least run of elements that holds whole blocks.
  std::int64_t band(const Job& job) const {
    return recipe_.rows == 1 ? job.block_columns : recipe_.rows * job.source->tensor.shape.back();
  }

  // Those of a tensor that is only copied count bytes.
  std::vector<Piece> data_pieces() const {
    std::vector<Piece> pieces;
    for (std::size_t j = 0; j < jobs_.size(); ++j) {
      const Job& job = jobs_[j];
      if (job.is_narrowed) {
        cut(pieces, j, job.count(), std::max<std::int64_t>(kPieceElements / band(job), 1) * band(job));
      } else {
        cut(pieces, j, std::ssize(job.source->tensor.bytes.view), kPieceElements);
      }
    }
    return pieces;
  }

  std::vector<float> load(const Piece& piece) const {
    std::vector<float> values(piece.count);
    load_floats(jobs_[piece.tensor].source->tensor, piece.begin, values,
                recipe_.scaling == Scaling::none ? FromDouble::to_odd : FromDouble::nearest);
    return values;
  }

  static float finite_amax(const Job& job, std::uint32_t largest) {
    if (largest >= kInfinityBits) fail("'{}' holds NaN or Inf, which would spoil its scale; keep it", job.source->name);
    return std::bit_cast<float>(largest);
  }

  float top() const { return static_cast<float>(float_format(to_).max); }

  float tensor_scale(const Job& job) const {
    const auto block_top = static_cast<float>(recipe_.has_block_scales() ? float_format(recipe_.scale_type).max : 1);
    return std::max(finite_amax(job, job.largest) / (top() * block_top), kLeastScale);
  }

  void write_tensor_scales(const AtomicFile& file, const Progress& progress) {
    std::vector<Piece> pieces = data_pieces();
    std::erase_if(pieces, [&](const Piece& piece) { return !jobs_[piece.tensor].is_narrowed; });
    std::mutex mutex;
    for_each_piece(pieces, progress, [&](const Piece& piece) {
      const std::uint32_t largest = largest_magnitude(load(piece));
      const std::lock_guard lock(mutex);
      jobs_[piece.tensor].largest = std::max(jobs_[piece.tensor].largest, largest);
    });
    for (const Job& job : jobs_) {
      if (!job.is_narrowed) continue;
      const float scale = tensor_scale(job);
      file.write(layout_.offsets[job.tensor_scale], {reinterpret_cast<const char*>(&scale), sizeof scale});
    }
  }

  // Divides whole bands by their blocks' scales, and returns those as they are stored.
  std::string scale_blocks(const Job& job, std::span<float> values) const {
    const std::int64_t band_size = band(job), stride = band_size / recipe_.rows, columns = job.block_columns;
    const float outer = recipe_.has_tensor_scale() ? tensor_scale(job) : 1;
    const DType type = recipe_.scale_type;
    const auto least = static_cast<float>(type == f32 ? kLeastScale : type == e4m3 ? 0x1p-9 : 0);
    std::string scales(byte_count(type, std::ssize(values) / (recipe_.rows * columns)), '\0');
    std::int64_t block = 0;
    for (std::int64_t start = 0; start < std::ssize(values); start += band_size) {
      for (std::int64_t corner = start; corner < start + stride; corner += columns) {
        const auto row = [&](std::int64_t r) { return values.subspan(corner + r * stride, columns); };
        std::uint32_t largest = 0;
        for (std::int64_t r = 0; r < recipe_.rows; ++r) largest = std::max(largest, largest_magnitude(row(r)));
        const Bits code = encode_float(type, std::max(finite_amax(job, largest) / top() / outer, least));
        write_element(scales.data(), type, block++, code);
        const float divisor = static_cast<float>(decode_float(type, code)) * outer;
        for (std::int64_t r = 0; r < recipe_.rows; ++r) {
          for (float& value : row(r)) value /= divisor;
        }
      }
    }
    return scales;
  }

  Encoder::Losses write_piece(const AtomicFile& file, const Piece& piece) const {
    const Job& job = jobs_[piece.tensor];
    if (!job.is_narrowed) {
      const SharedBytes bytes = job.source->tensor.bytes.slice(piece.begin, piece.count);
      file.write(layout_.offsets[job.data] + piece.begin, bytes.view);
      release_pages(bytes);
      return {};
    }
    std::vector<float> values = load(piece);
    if (recipe_.has_block_scales()) {
      const std::int64_t first_block = piece.begin / (recipe_.rows * job.block_columns);
      file.write(layout_.offsets[job.block_scales] + byte_count(recipe_.scale_type, first_block),
                 scale_blocks(job, values));
    } else if (recipe_.has_tensor_scale()) {
      const float divisor = tensor_scale(job);
      for (float& value : values) value /= divisor;
    }
    file.write(layout_.offsets[job.data] + byte_count(to_, piece.begin), encoder_.encode(values));
    return encoder_.losses(values);
  }

  DType to_;
  const ConvertOptions& options_;
  const Recipe& recipe_;
  Encoder encoder_;
  Checkpoint checkpoint_;
  std::set<std::string_view> narrow_layers_;  // their names up to the last dot
  std::vector<Job> jobs_;
  std::vector<NamedTensor> outputs_;  // with no data
  SafetensorsLayout layout_;
  Conversion conversion_;
};

}  // namespace

Conversion convert_file(const std::string& path, DType to, const std::string& output_path,
                        const ConvertOptions& options) {
  check_target(to);
  if (has_extension(output_path, ".npy") || has_extension(output_path, ".json")) {
    fail("the output is one safetensors file, and {} is not a name for one", output_path);
  }
  return Converter(path, to, options).write(output_path);
}

}  // namespace frit
