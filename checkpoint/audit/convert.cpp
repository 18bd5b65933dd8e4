#include <llvm/Support/FileSystem.h>

#include "checkpoint/audit/floats.h"
#include "checkpoint/audit/model_folder.h"
#include "checkpoint/audit/writer.h"
#include "support/error.h"

namespace frit {

using namespace audit;

Conversion convert_file(const std::string& path, DType to, const std::string& output_path,
                        const ConvertOptions& options) {
  check_target(to);
  for (const char* extension : {".npy", ".json", ".onnx", ".gguf"}) {
    if (!has_extension(output_path, extension)) continue;
    fail("the output is one safetensors file or a folder, and {} is not a name for one", output_path);
  }
  const Checkpoint checkpoint(path, ElementOrder::row_major);
  if (output_path.ends_with('/') || llvm::sys::fs::is_directory(output_path)) {
    return ModelFolder(checkpoint, to, options).write(output_path, options.progress);
  }

  const audit::Plan plan = plan_conversion(checkpoint, to, options, Destination::file);
  check_output(output_path, checkpoint.files);
  Shard file{output_path, checkpoint.metadata};
  for (const Job& job : plan.jobs) file.jobs.push_back(&job);
  Conversion conversion = write_shards(plan, {file}, options.progress).conversion;
  if (plan.recipe.scaling != Scaling::none && conversion.narrowed != 0) {
    conversion.notes.emplace_back(
        "loaders such as transformers will not apply this file's scales; for a model that they load, write a folder: "
        "-o FOLDER/");
  }
  return conversion;
}

}  // namespace frit
