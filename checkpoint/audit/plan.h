#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/audit/checkpoint.h"
#include "checkpoint/audit/recipe.h"
#include "checkpoint/audit/stored_scales.h"
#include "frit/audit.h"

namespace frit::audit {

// Whose names, shapes and types the scaled tensors have.
enum class Layout { frit, compressed_tensors, fine_grained_fp8 };

// What becomes of one tensor.
struct Job {
  enum class Action { copy, narrow, widen };

  const StoredTensor* source;
  Action action = Action::copy;
  std::optional<ScaledTensor> scaled;  // if it is widened
};

// A conversion, before any data is read. It points into its checkpoint.
struct Plan {
  DType to;
  Recipe recipe;
  Rounding rounding;
  Layout layout = Layout::frit;
  std::vector<Job> jobs;
  Conversion conversion;  // without the counts of values
};

enum class Destination { file, model_folder };

Plan plan_conversion(const Checkpoint& checkpoint, DType to, const ConvertOptions& options, Destination destination);

// Whether `name` is the pattern, or matches it as in a shell.
bool matches(const std::string& pattern, const std::string& name);

}  // namespace frit::audit
