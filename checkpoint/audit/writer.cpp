#include "checkpoint/audit/writer.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "checkpoint/audit/floats.h"
#include "checkpoint/audit/pieces.h"
#include "support/atomic_file.h"
#include "support/error.h"

// The arithmetic here is that of frontend/scaled_formats.frit's quantisers, operation for operation. Only a
// loader's 16-bit scales, and tiles that are cut short, have no counterpart there.
namespace frit::audit {
namespace {

constexpr std::int64_t kPieceElements = 1 << 18;
constexpr float kLeastScale = 0x1p-126F;

std::int64_t blocks_in(std::int64_t size, std::int64_t block) { return (size + block - 1) / block; }

// As bits, among which NaN and the infinities are the greatest.
std::uint32_t largest_magnitude(std::span<const float> values) {
  std::uint32_t largest = 0;
  for (float value : values) largest = std::max(largest, std::bit_cast<std::uint32_t>(value) & kMagnitudeMask);
  return largest;
}

// A 16-bit scale is rounded up: a subnormal one, rounded down, could clip a large part of its block.
Bits encode_scale(DType type, float scale) {
  const Bits code = encode_float(type, scale);
  return dtype_bits(type) == 16 && decode_float(type, code) < scale ? code + 1 : code;
}

// A job, with its places in a file.
struct Task {
  const Job* job;
  const AtomicFile* file = nullptr;
  DType scale_type = f32;  // of the scales that divide the elements
  std::int64_t block_columns = 1;
  std::int64_t data = 0;
  std::int64_t block_scales = 0;
  std::int64_t tensor_scale = 0;
  std::uint32_t largest = 0;

  const HostTensor& tensor() const { return job->scaled ? job->scaled->elements : job->source->tensor; }
  bool is_narrowed() const { return job->action == Job::Action::narrow; }
};

// A tensor of the output, with no data, and where to note its offset.
struct Outputs {
  std::vector<NamedTensor> tensors;
  std::vector<std::int64_t*> offsets;

  void add(std::string name, DType type, std::vector<std::int64_t> shape, std::int64_t& offset) {
    tensors.push_back({std::move(name), {type, std::move(shape), {}}});
    offsets.push_back(&offset);
  }
};

class Writer {
 public:
  Writer(const Plan& plan, const std::vector<Shard>& shards)
      : plan_(plan), recipe_(plan.recipe), encoder_(plan.to, plan.rounding), written_{plan.conversion} {
    for (const Shard& shard : shards) start_file(shard);
  }

  Written write(const Progress& progress) && {
    const double first_share = recipe_.has_tensor_scale() ? 0.25 : 0;
    if (recipe_.has_tensor_scale()) write_tensor_scales(stage(progress, 0, first_share));
    std::mutex mutex;
    for_each_piece(data_pieces(), stage(progress, first_share, 1), [&](const Piece& piece) {
      const Encoder::Losses losses = write_piece(piece);
      const std::lock_guard lock(mutex);
      written_.conversion.underflow += losses.underflow;
      written_.conversion.overflow += losses.overflow;
    });
    for (AtomicFile& file : files_) file.commit();
    return std::move(written_);
  }

 private:
  static Progress stage(const Progress& progress, double from, double to) {
    if (!progress) return {};
    return [=](double fraction) { progress(from + fraction * (to - from)); };
  }

  bool is_compressed_tensors() const { return plan_.layout == Layout::compressed_tensors; }

  void start_file(const Shard& shard) {
    Outputs outputs;
    const std::size_t first_task = tasks_.size();
    for (const Job* job : shard.jobs) add_outputs(tasks_.emplace_back(Task{job}), outputs);
    const SafetensorsLayout layout = lay_out_safetensors(shard.path, outputs.tensors, shard.metadata);
    for (std::size_t t = 0; t < outputs.tensors.size(); ++t) {
      const auto& [name, tensor] = outputs.tensors[t];
      *outputs.offsets[t] = layout.offsets[t];
      if (!written_.shard_of.emplace(name, files_.size()).second) fail("two tensors would be named '{}'", name);
      written_.data_bytes += byte_count(tensor.type, element_count(tensor.shape).value());
    }
    files_.emplace_back(shard.path).write(0, layout.header);
    for (std::size_t t = first_task; t < tasks_.size(); ++t) tasks_[t].file = &files_.back();
  }

  void add_outputs(Task& task, Outputs& outputs) const {
    const std::string& name = task.job->scaled ? task.job->scaled->name : task.job->source->name;
    const auto& [type, shape, bytes] = task.tensor();
    if (task.is_narrowed() && is_compressed_tensors() && plan_.to == e2m1) {
      outputs.add(name + "_packed", u8, {shape[0], shape[1] / 2}, task.data);
    } else {
      outputs.add(name, task.job->action == Job::Action::copy ? type : plan_.to, shape, task.data);
    }
    if (!task.is_narrowed()) return;

    // compressed-tensors holds a float scale in the model's type, so the elements are made to suit the rounded one.
    const bool has_model_type = is_compressed_tensors() && recipe_.scale_type == f32 && dtype_bits(type) == 16;
    task.scale_type = has_model_type ? type : recipe_.scale_type;
    if (recipe_.has_block_scales()) {
      std::vector<std::int64_t> blocks = shape;
      task.block_columns = recipe_.scaling == Scaling::token ? shape.back() : recipe_.columns;
      blocks.back() = blocks_in(shape.back(), task.block_columns);
      blocks.end()[-2] = blocks_in(shape.end()[-2], recipe_.rows);
      outputs.add(name + (plan_.layout == Layout::fine_grained_fp8 ? "_scale_inv" : "_scale"),
                  is_compressed_tensors() && task.scale_type == e8m0 ? u8 : task.scale_type, blocks, task.block_scales);
    }
    if (recipe_.has_tensor_scale()) {
      const char* second_scale = is_compressed_tensors() ? "_global_scale" : "_scale_2";
      outputs.add(name + (recipe_.has_block_scales() ? second_scale : "_scale"), tensor_scale_type(task),
                  std::vector<std::int64_t>(is_compressed_tensors() ? 1 : 0, 1), task.tensor_scale);
    }
  }

  // The least run of elements that holds whole blocks.
  std::int64_t band(const Task& task) const {
    return recipe_.rows == 1 ? task.block_columns : recipe_.rows * task.tensor().shape.back();
  }

  // Those of a tensor that is only copied count bytes.
  std::vector<Piece> data_pieces() const {
    std::vector<Piece> pieces;
    for (std::size_t t = 0; t < tasks_.size(); ++t) {
      const Task& task = tasks_[t];
      if (task.job->action == Job::Action::copy) {
        cut(pieces, t, std::ssize(task.tensor().bytes.view), kPieceElements);
      } else {
        const std::int64_t size = std::max<std::int64_t>(kPieceElements / band(task), 1) * band(task);
        cut(pieces, t, element_count(task.tensor().shape).value(), size);
      }
    }
    return pieces;
  }

  std::vector<float> load(const Piece& piece) const {
    std::vector<float> values(piece.count);
    load_floats(tasks_[piece.tensor].tensor(), piece.begin, values,
                recipe_.scaling == Scaling::none ? FromDouble::to_odd : FromDouble::nearest);
    return values;
  }

  static float finite_amax(const Task& task, std::uint32_t largest) {
    if (largest < kInfinityBits) return std::bit_cast<float>(largest);
    fail("'{}' holds NaN or Inf, which would spoil its scale; keep it", task.job->source->name);
  }

  float top() const { return static_cast<float>(float_format(plan_.to).max); }

  DType tensor_scale_type(const Task& task) const { return recipe_.has_block_scales() ? f32 : task.scale_type; }

  float tensor_scale(const Task& task) const {
    const auto block_top = static_cast<float>(recipe_.has_block_scales() ? float_format(recipe_.scale_type).max : 1);
    const float exact = std::max(finite_amax(task, task.largest) / (top() * block_top), kLeastScale);
    return static_cast<float>(decode_float(tensor_scale_type(task), encode_scale(tensor_scale_type(task), exact)));
  }

  // An engine fuses layers that have one input, such as q, k and v, and gives the result one NVFP4 global scale.
  void share_among_siblings() {
    const auto family_of = [](const Task& task) {
      std::string_view name = task.job->source->name;
      name = name.substr(0, name.rfind('.'));
      return std::pair(name.substr(0, name.rfind('.')), task.tensor().shape.back());
    };
    std::map<std::pair<std::string_view, std::int64_t>, std::uint32_t> largest;
    for (const Task& task : tasks_) {
      if (task.is_narrowed()) largest[family_of(task)] = std::max(largest[family_of(task)], task.largest);
    }
    for (Task& task : tasks_) {
      if (task.is_narrowed()) task.largest = largest[family_of(task)];
    }
  }

  void write_tensor_scales(const Progress& progress) {
    std::vector<Piece> pieces = data_pieces();
    std::erase_if(pieces, [&](const Piece& piece) { return !tasks_[piece.tensor].is_narrowed(); });
    std::mutex mutex;
    for_each_piece(pieces, progress, [&](const Piece& piece) {
      Task& task = tasks_[piece.tensor];
      const auto largest = std::bit_cast<std::uint32_t>(finite_amax(task, largest_magnitude(load(piece))));
      const std::lock_guard lock(mutex);
      task.largest = std::max(task.largest, largest);
    });
    const bool is_global_scale = is_compressed_tensors() && recipe_.has_block_scales();  // which the loader divides by
    if (is_global_scale) share_among_siblings();
    for (const Task& task : tasks_) {
      if (!task.is_narrowed()) continue;
      const DType type = tensor_scale_type(task);
      const float scale = is_global_scale ? 1 / tensor_scale(task) : tensor_scale(task);
      std::string bytes(byte_count(type), '\0');
      write_element(bytes.data(), type, 0, encode_float(type, scale));
      task.file->write(task.tensor_scale, bytes);
    }
  }

  // Divides whole bands by their blocks' scales, and writes those.
  void scale_blocks(const Task& task, std::int64_t begin, std::span<float> values) const {
    const std::int64_t band_size = band(task), stride = band_size / recipe_.rows, columns = task.block_columns;
    const std::int64_t band_blocks = blocks_in(stride, columns);
    const float outer = recipe_.has_tensor_scale() ? tensor_scale(task) : 1;
    const DType type = task.scale_type;
    const float least = type == e8m0 ? 0 : type == e4m3 ? 0x1p-9F : kLeastScale;
    std::string scales(byte_count(type, blocks_in(std::ssize(values), band_size) * band_blocks), '\0');
    std::int64_t block = 0;
    for (std::int64_t start = 0; start < std::ssize(values); start += band_size) {
      const std::int64_t rows = std::min(band_size, std::ssize(values) - start) / stride;
      for (std::int64_t column = 0; column < stride; column += columns) {
        const auto row = [&](std::int64_t r) {
          return values.subspan(start + r * stride + column, std::min(columns, stride - column));
        };
        std::uint32_t largest = 0;
        for (std::int64_t r = 0; r < rows; ++r) largest = std::max(largest, largest_magnitude(row(r)));
        const Bits code = encode_scale(type, std::max(finite_amax(task, largest) / top() / outer, least));
        write_element(scales.data(), type, block++, code);
        const float divisor = static_cast<float>(decode_float(type, code)) * outer;
        for (std::int64_t r = 0; r < rows; ++r) {
          for (float& value : row(r)) value /= divisor;
        }
      }
    }
    task.file->write(task.block_scales + byte_count(type, begin / band_size * band_blocks), scales);
  }

  Encoder::Losses write_piece(const Piece& piece) const {
    const Task& task = tasks_[piece.tensor];
    if (task.job->action == Job::Action::copy) {
      const SharedBytes bytes = task.tensor().bytes.slice(piece.begin, piece.count);
      task.file->write(task.data + piece.begin, bytes.view);
      release_pages(bytes);
      return {};
    }
    std::vector<float> values = load(piece);
    if (task.job->scaled) {
      task.job->scaled->apply(piece.begin, values);
    } else if (recipe_.has_block_scales()) {
      scale_blocks(task, piece.begin, values);
    } else if (recipe_.has_tensor_scale()) {
      const float divisor = tensor_scale(task);
      for (float& value : values) value /= divisor;
    }
    task.file->write(task.data + byte_count(plan_.to, piece.begin), encoder_.encode(values));
    return encoder_.losses(values);
  }

  const Plan& plan_;
  const Recipe& recipe_;
  Encoder encoder_;
  Written written_;
  // Deques, since their elements stay in place.
  std::deque<AtomicFile> files_;
  std::deque<Task> tasks_;
};

}  // namespace

Written write_shards(const Plan& plan, const std::vector<Shard>& shards, const Progress& progress) {
  return Writer(plan, shards).write(progress);
}

}  // namespace frit::audit
