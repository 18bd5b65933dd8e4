#include "checkpoint/audit/model_folder.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <set>

#include "checkpoint/audit/loaders.h"
#include "checkpoint/audit/writer.h"
#include "checkpoint/io/folder.h"
#include "support/error.h"

namespace frit::audit {
namespace {

namespace fs = llvm::sys::fs;

constexpr const char* kConfig = "config.json";
constexpr const char* kQuantization = "quantization_config";

std::string file_name(const std::string& path) { return llvm::sys::path::filename(path).str(); }

std::string folder_of(const Checkpoint& checkpoint) {
  const std::string& first = checkpoint.files.front();
  std::string folder = llvm::sys::path::has_parent_path(first) ? llvm::sys::path::parent_path(first).str() : ".";
  if (has_extension(first, ".npy") || !fs::exists(folder + "/" + kConfig)) {
    fail(
        "a folder as output is a whole model, and {} is not part of one: that takes safetensors with a {} beside "
        "them. Name a .safetensors file as the output",
        checkpoint.name, kConfig);
  }
  if (checkpoint.files.size() == 1 && file_name(first).find("-of-") != std::string::npos) {
    fail("{} is one shard of a model; name the folder that holds them all and their index", first);
  }
  return folder;
}

// The same weights in any format, which a loader might take in place of the converted ones.
bool holds_weights(const std::string& name) {
  constexpr std::string_view kEndings[] = {
      ".safetensors", ".index.json", ".bin",  ".pt",        ".pth",  ".ckpt",  ".h5",        ".msgpack",         ".ot",
      ".onnx",        ".tflite",     ".gguf", ".onnx.data", ".nemo", ".keras", ".onnx_data", "quant_config.json"};
  return std::any_of(std::begin(kEndings), std::end(kEndings), [&](auto end) { return has_extension(name, end); });
}

// Subfolders mostly hold exports and logs. The model's own are chat templates and sentence-transformers' modules.
std::set<std::string> subfolders_of_model(const std::string& folder) {
  std::set<std::string> names = {"additional_chat_templates"};
  const std::string path = folder + "/modules.json";
  if (!fs::exists(path)) return names;
  const Json modules = parse_json(read_text(path), path);
  if (!modules.as<Json::Array>()) return names;
  for (const Json& module : *modules.as<Json::Array>()) {
    if (const auto* name = module.get<std::string>("path")) names.insert(*name);
  }
  return names;
}

void copy_companions(const Checkpoint& checkpoint, const std::string& source, const AtomicFolder& output) {
  std::set<std::string> replaced = {kConfig};
  for (const std::string& path : checkpoint.files) replaced.insert(file_name(path));
  const std::set<std::string> subfolders = subfolders_of_model(source);
  for (const std::string& name : list_folder(source)) {
    const std::string path = fmt::format("{}/{}", source, name);
    if (fs::is_directory(path) ? subfolders.contains(name) : !replaced.contains(name) && !holds_weights(name)) {
      output.copy(path, name);
    }
  }
}

}  // namespace

ModelFolder::ModelFolder(const Checkpoint& checkpoint, DType to, const ConvertOptions& options)
    : checkpoint_(checkpoint),
      source_(folder_of(checkpoint)),
      config_(source_ + "/" + kConfig),
      plan_(plan_conversion(checkpoint, to, options, Destination::model_folder)) {
  if (plan_.recipe.scaling == Scaling::none) {
    describe_cast();
  } else {
    describe_scaling();
  }
}

void ModelFolder::set_dtype(DType type) {
  const char* name = type == f16 ? "float16" : "bfloat16";
  if (config_.find("dtype")) config_.set("dtype", name);
  if (config_.find("torch_dtype") || !config_.find("dtype")) config_.set("torch_dtype", name);
}

void ModelFolder::describe_scaling() {
  if (config_.find(kQuantization)) fail("{} is quantized already; convert it to bf16 first", checkpoint_.name);
  if (!config_.find("model_type")) {
    fail(
        "{}/{} has no model_type, so transformers does not load this model, and nothing would apply its scales; "
        "convert it to bf16 or f16",
        source_, kConfig);
  }
  if (plan_.conversion.narrowed == 0) {
    std::set<std::string> reasons;
    for (const auto& [name, reason] : plan_.conversion.kept) reasons.insert("\n  " + reason);
    std::string list;
    for (const std::string& reason : reasons) list += reason;
    fail("no tensor of {} would be narrowed with the scaling '{}'. Each is kept for one of these reasons:{}",
         checkpoint_.name, plan_.recipe.name, list);
  }
  config_.set(kQuantization, quantization_config(plan_));
  // compressed-tensors unpacks MX and NVFP4 weights to bf16, and the other layers have to match.
  if (plan_.recipe.scale_type != f32) set_dtype(bf16);
  const bool is_fine_grained = plan_.layout == Layout::fine_grained_fp8;
  plan_.conversion.notes.push_back(fmt::format("the layout is {}; transformers needs the package {} to load it",
                                               is_fine_grained ? "fine-grained fp8" : "that of compressed-tensors",
                                               is_fine_grained ? "accelerate" : "compressed-tensors"));
  if (plan_.recipe.scaling == Scaling::tile && !is_fine_grained) {
    plan_.conversion.notes.emplace_back("some layers end in part of a tile, which that loader warns of and then pads");
  }
}

void ModelFolder::describe_cast() {
  set_dtype(plan_.to);
  const std::optional<Json> quantization = config_.find(kQuantization);
  if (!quantization) return;
  if (plan_.conversion.widened == 0) {
    fail("{} is quantized, but holds no 8-bit or 4-bit floats in a layout that frit can widen", checkpoint_.name);
  }
  const auto* transforms = quantization->get<Json::Object>("transform_config");
  if (transforms && !transforms->empty()) fail("cannot widen {}: its weights are rotated", checkpoint_.name);
  // The config is about to say that nothing is quantized.
  const StoredScales scales(checkpoint_);
  for (const Job& job : plan_.jobs) {
    const std::string& name = job.source->name;
    const DType type = job.source->tensor.type;
    const bool is_narrow = is_float(type) && dtype_bits(type) < 16;
    if (job.action != Job::Action::widen && (is_narrow || scales.is_scale(name) || name.ends_with("_packed"))) {
      fail("cannot widen {}: '{}' would stay quantized, where no loader expects it", checkpoint_.name, name);
    }
  }
  config_.erase(kQuantization);
}

Conversion ModelFolder::write(const std::string& path, const Progress& progress) const {
  AtomicFolder folder(path);
  std::vector<Shard> shards;
  for (const Job& job : plan_.jobs) {
    const std::string shard_path = folder.path_of(file_name(job.source->file));
    if (shards.empty() || shards.back().path != shard_path) {
      shards.push_back({shard_path, checkpoint_.metadata});
      shards.back().metadata.emplace("format", "pt");
    }
    shards.back().jobs.push_back(&job);
  }
  const Written written = write_shards(plan_, shards, progress);
  if (const std::string& index = checkpoint_.files.front(); has_extension(index, ".json")) {
    Json::Object weight_map;
    for (const auto& [name, shard] : written.shard_of) weight_map.emplace_back(name, file_name(shards[shard].path));
    const Json::Object members = {{"metadata", Json::Object{{"total_size", written.data_bytes}}},
                                  {"weight_map", std::move(weight_map)}};
    write_file(folder.path_of(file_name(index)), to_string(members, 2) + "\n");
  }
  write_file(folder.path_of(kConfig), config_.text());
  copy_companions(checkpoint_, source_, folder);
  folder.commit();
  return written.conversion;
}

}  // namespace frit::audit
