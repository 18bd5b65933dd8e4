#include "checkpoint/audit/advice.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>

#include "checkpoint/audit/model_folder.h"
#include "checkpoint/audit/shell.h"
#include "support/error.h"

namespace frit::audit {
namespace {

namespace path = llvm::sys::path;
using Verdict = TensorAudit::Verdict;

// A pattern for just this name or, with `any_number`, for its like in every block.
std::string pattern_of(std::string_view name, bool any_number) {
  std::string pattern;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (any_number && llvm::isDigit(name[i])) {
      if (i == 0 || !llvm::isDigit(name[i - 1])) pattern += '*';
      continue;
    }
    if (llvm::StringRef("*?[\\").contains(name[i]) || (i == 0 && name[i] == '-')) pattern += '\\';
    pattern += name[i];
  }
  return pattern;
}

// The Hugging Face cache keeps a model in "models--OWNER--NAME/snapshots/HASH".
std::string model_name(const Checkpoint& checkpoint, bool of_folder) {
  llvm::SmallString<256> file(checkpoint.files.front());
  if (!of_folder && checkpoint.name == checkpoint.files.front()) return path::filename(file).split('.').first.str();
  llvm::sys::fs::make_absolute(file);
  path::remove_dots(file, /*remove_dot_dot=*/true);
  const llvm::StringRef folder = path::parent_path(file), above = path::parent_path(folder);
  const llvm::StringRef cached = path::filename(path::parent_path(above)).rsplit("--").second;
  return (path::filename(above) == "snapshots" && !cached.empty() ? cached : path::filename(folder)).str();
}

bool holds_narrow_floats(const StoredTensor& stored) {
  const DType type = stored.tensor.type;
  return is_float(type) ? dtype_bits(type) < 16 : type == u8 && stored.name.ends_with("_packed");
}

bool loads_as_folder(const Checkpoint& checkpoint, DType to, const ConvertOptions& options) {
  try {
    const ModelFolder trial(checkpoint, to, options);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// A 16-bit type is used with no scales, so whatever it harms is kept. With scales, only matrices are narrowed, and a
// block's scale mends all but NaN, Inf and, in 8 bits, a range that is too wide.
bool must_keep(const TensorAudit& tensor, DType to) {
  if (dtype_bits(to) == 16) return tensor.verdict != Verdict::harmless;
  const bool is_too_wide = tensor.role == TensorAudit::Role::weight && tensor.verdict == Verdict::keep_wider;
  return tensor.nonfinite != 0 || (is_too_wide && to != e2m1);
}

}  // namespace

std::vector<std::string> patterns_for(const std::vector<std::string>& names, const std::vector<std::string>& others) {
  std::map<std::string, std::vector<std::string_view>> families;
  for (const std::string& name : names) families[pattern_of(name, true)].push_back(name);
  std::vector<std::string> patterns;
  for (const auto& family : families) {
    const auto is_match = [&](const std::string& other) { return matches(family.first, other); };
    if (family.second.size() > 1 && std::none_of(others.begin(), others.end(), is_match)) {
      patterns.push_back(family.first);
    } else {
      for (const std::string_view name : family.second) patterns.push_back(pattern_of(name, false));
    }
  }
  return patterns;
}

std::string free_name(const std::string& stem, const std::string& ending) {
  std::string name = stem + ending;
  for (int n = 2; llvm::sys::fs::exists(name); ++n) name = fmt::format("{}-{}{}", stem, n, ending);
  return name;
}

Advice advise(const Checkpoint& checkpoint, DType to, std::span<const TensorAudit> tensors) {
  const StoredScales scales(checkpoint);
  std::vector<std::string> kept, others;
  const bool is_quantized = std::any_of(checkpoint.tensors.begin(), checkpoint.tensors.end(), holds_narrow_floats);
  bool has_work = is_quantized && dtype_bits(to) == 16;
  for (const TensorAudit& tensor : tensors) {
    const bool is_wide = dtype_bits(tensor.type) >= 16 && !scales.is_scale(tensor.name);
    has_work |= is_wide && tensor.type != to;
    (is_wide && must_keep(tensor, to) ? kept : others).push_back(tensor.name);
  }
  const std::string_view type = dtype_name(to);
  if (!has_work) return {fmt::format("There is nothing to convert to {}.", type)};

  const bool is_cast = dtype_bits(to) == 16;
  if (is_quantized && !is_cast) return {"It is quantized already. To change its format, convert it to bf16 first."};
  const ConvertOptions options{.scaling = is_cast      ? "none"
                                          : to == e2m1 ? "nvfp4"
                                                       : "token",
                               .keep = patterns_for(kept, others)};
  const bool is_folder = loads_as_folder(checkpoint, to, options);
  std::string command = fmt::format("frit convert {} --to {}", shell_path(checkpoint.name), type);
  if (!is_cast) command += " --scaling " + options.scaling;
  for (const std::string& pattern : options.keep) command += " --keep " + shell_word(pattern);
  const std::string stem = fmt::format("{}-{}", model_name(checkpoint, is_folder), type);
  command += " -o " + shell_path(is_folder ? free_name(stem, "") + "/" : free_name(stem, ".safetensors"));

  const char* text = "Nothing in the weights stands in the way. Convert it:";
  if (!is_cast) {
    text = is_folder ? "Scale the linear layers. Embeddings, norms and the head will stay wide:"
                     : "Scale the matrices. Your own code must apply the scales, since no loader will:";
  } else if (is_quantized) {
    text = "Widen it, which applies its scales:";
  } else if (!kept.empty()) {
    text = "Convert it with those kept wide, and see that your loader does not cast them:";
  }
  return {text, {command}};
}

}  // namespace frit::audit
