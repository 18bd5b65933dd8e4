#pragma once

#include "checkpoint/audit/model_config.h"
#include "checkpoint/audit/plan.h"

namespace frit::audit {

// The conversion of a whole model: its shards, its config, and the tokenizer and other files beside them.
class ModelFolder {
 public:
  // Reads no data. An input Error if no loader would read the result rightly.
  ModelFolder(const Checkpoint& checkpoint, DType to, const ConvertOptions& options);

  Conversion write(const std::string& path, const Progress& progress) const;

 private:
  void describe_scaling();
  void describe_cast();
  void set_dtype(DType type);

  const Checkpoint& checkpoint_;
  std::string source_;  // the folder that holds the checkpoint
  ModelConfig config_;
  Plan plan_;
};

}  // namespace frit::audit
