#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frit/list.h"
#include "frit/tensor_view.h"

// What a narrow float type does to a model's weights, and the narrowed checkpoint. None of it needs a GPU.
// `to` is f16, bf16, an 8-bit float or e2m1. A path names a .safetensors file, the .json index of shards, a folder
// with either, or a .npy file.
namespace frit {

struct TensorAudit {
  enum class Verdict { harmless, needs_scale, keep_wider };
  // Only a weight can take a scale. A constant is a scalar, or a table that was computed and not learnt.
  enum class Role { weight, vector, constant, activation };

  std::string name;
  std::string file;
  DType type = f32;

  std::int64_t count = 0;
  std::int64_t zero = 0;       // is zero already
  std::int64_t subnormal = 0;  // rounds to a subnormal
  std::int64_t underflow = 0;  // is not zero, and rounds to zero
  std::int64_t overflow = 0;   // is finite, and rounds past the largest value
  std::int64_t nonfinite = 0;  // is NaN or infinite already

  // The rest describes the values that are finite and not zero.
  double smallest = 0;  // magnitude
  double largest = 0;
  std::map<int, std::int64_t> exponents;  // how many have each floor(log2(|x|))

  double error = 0;    // norm(cast(x) - x) / norm(x)
  int scale_log2 = 0;  // casting x * 2^scale_log2 has the least error
  double scaled_error = 0;
  Verdict verdict = Verdict::harmless;
  Role role = Role::weight;
  std::string reason;  // for a verdict other than harmless
};

// What to do about an audit.
struct Advice {
  std::string text;
  std::vector<std::string> commands;  // for a shell
};

class FRIT_API Audit {
 public:
  Audit(DType to, std::vector<TensorAudit> tensors);
  Audit(DType to, std::vector<TensorAudit> tensors, Advice advice);

  DType to() const noexcept { return to_; }
  // Worst first.
  const std::vector<TensorAudit>& tensors() const noexcept { return tensors_; }
  const Advice& advice() const noexcept { return advice_; }

  std::string table() const;
  // The table with few of its harmless rows.
  std::string brief() const;
  std::string json() const;
  // One page that loads nothing else.
  std::string html() const;

 private:
  DType to_;
  std::vector<TensorAudit> tensors_;
  Advice advice_;
};

// Called as the work advances, from one thread at a time. It may throw to stop the work.
using Progress = std::function<void(double fraction)>;

// Leaves out the tensors that are not floats.
FRIT_API Audit audit_files(List<std::string> paths, DType to, const Progress& progress = {});

// Of a row-major float tensor in host memory, which is judged as a weight whatever its shape.
FRIT_API TensorAudit audit_tensor(std::string name, const TensorView& tensor, DType to);

struct ConvertOptions {
  std::string scaling = "none";       // or tensor, token, group, tile, mx, nvfp4
  std::string underflow = "gradual";  // or flush, clamp
  bool saturate = false;              // overflow gives the largest value, even where the type has an infinity
  std::vector<std::string> keep;      // shell patterns for the names of tensors to leave as they are
  Progress progress;
};

struct Conversion {
  std::int64_t narrowed = 0;                // tensors
  std::map<std::string, std::string> kept;  // each float tensor that was left as it is, and why
  std::int64_t underflow = 0;               // values that were not zero, and became zero
  std::int64_t overflow = 0;                // finite values that rounded past the largest
  std::int64_t widened = 0;                 // 8-bit and 4-bit tensors, whose scales were applied
  std::vector<std::string> notes;           // what to know before loading the output
};

// Writes one .safetensors file or, if the path is a folder or ends in '/', a model that transformers loads. Either
// appears whole or not at all.
FRIT_API Conversion convert_file(const std::string& path, DType to, const std::string& output_path,
                                 const ConvertOptions& options = {});

}  // namespace frit
