#include "checkpoint/audit/checkpoint.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <set>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace frit::audit {
namespace {

std::string checkpoint_in(const std::string& folder) {
  for (const char* ending : {".safetensors.index.json", ".safetensors"}) {
    std::set<std::string> found;
    std::error_code error;
    for (llvm::sys::fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
      const bool is_hidden = llvm::sys::path::filename(at->path()).front() == '.';
      if (has_extension(at->path(), ending) && !is_hidden) found.insert(at->path());
    }
    if (error) fail("cannot read {}: {}", folder, error.message());
    if (found.size() > 1) fail("{} holds several checkpoints; name one of {}", folder, join(found));
    if (found.size() == 1) return *found.begin();
  }
  fail("{} holds no .safetensors file", folder);
}

}  // namespace

Checkpoint::Checkpoint(const std::string& name, ElementOrder order) {
  const std::string path = llvm::sys::fs::is_directory(name) ? checkpoint_in(name) : name;
  if (has_extension(path, ".onnx")) fail("{} is an ONNX model, which only frit.audit() in Python reads", path);
  if (has_extension(path, ".json")) {
    add_shards(path);
  } else if (const std::optional<NpyName> npy = parse_npy_name(path)) {
    files.push_back(npy->path);
    tensors.push_back({llvm::sys::path::stem(npy->path).str(), npy->path, read_npy(npy->path, npy->declared, order)});
  } else {
    add_safetensors(path);
  }
}

void Checkpoint::add_safetensors(const std::string& path) {
  const SafetensorsFile file(path);
  files.push_back(path);
  for (const std::string& name : file.names()) tensors.push_back({name, path, file.tensor(name)});
  metadata.insert(file.metadata().begin(), file.metadata().end());
}

void Checkpoint::add_shards(const std::string& index_path) {
  files.push_back(index_path);
  const Json index = parse_json(read_text(index_path), index_path);
  const auto* weight_map = index.get<Json::Object>("weight_map");
  if (!weight_map) fail("{} is not an index of shards: it has no weight_map", index_path);

  std::set<std::string> shards;
  for (const auto& [name, value] : *weight_map) {
    const auto* shard = value.as<std::string>();
    // An index may come from anywhere, and must not bring other folders' files into the output.
    if (!shard || shard->find('/') != std::string::npos) {
      fail("{}: the shard of '{}' is not the name of a file beside the index", index_path, name);
    }
    shards.insert(*shard);
  }
  const std::string folder = index_path.substr(0, index_path.rfind('/') + 1);
  for (const std::string& shard : shards) add_safetensors(folder + shard);

  std::set<std::string_view> names;
  for (const StoredTensor& stored : tensors) {
    if (!names.insert(stored.name).second) fail("{}: two shards hold '{}'", index_path, stored.name);
  }
  for (const auto& [name, shard] : *weight_map) {
    if (!names.contains(name)) fail("{} lists '{}', which {} lacks", index_path, name, *shard.as<std::string>());
  }
}

}  // namespace frit::audit
