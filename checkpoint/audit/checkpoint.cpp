#include "checkpoint/audit/checkpoint.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <set>

#include "checkpoint/audit/foreign.h"
#include "checkpoint/io/folder.h"
#include "support/error.h"
#include "support/json.h"
#include "support/text.h"

namespace frit::audit {
namespace {

std::string checkpoint_in(const std::string& folder) {
  const std::string prefix = folder.ends_with('/') ? folder : folder + "/";
  const std::set<std::string> names = list_folder(folder);
  for (const std::string ending : {".safetensors.index.json", ".safetensors"}) {
    if (names.contains("model" + ending)) return fmt::format("{}model{}", prefix, ending);
    std::vector<std::string> found;
    for (const std::string& name : names) {
      if (has_extension(name, ending)) found.push_back(prefix + name);
    }
    if (found.size() > 1) fail("{} holds several checkpoints; name one of {}", folder, join(found));
    if (found.size() == 1) return found.front();
  }
  refuse_folder(folder);
}

}  // namespace

Checkpoint::Checkpoint(std::string given_name, ElementOrder order) : name(std::move(given_name)) {
  const std::string path = llvm::sys::fs::is_directory(name) ? checkpoint_in(name) : name;
  refuse_foreign_file(path);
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
  for (const std::string& key : file.names()) tensors.push_back({key, path, file.tensor(key)});
  metadata.insert(file.metadata().begin(), file.metadata().end());
}

void Checkpoint::add_shards(const std::string& index_path) {
  files.push_back(index_path);
  const Json index = parse_json(read_text(index_path), index_path);
  const auto* weight_map = index.get<Json::Object>("weight_map");
  if (!weight_map) fail("{} is not an index of shards: it has no weight_map", index_path);

  std::set<std::string> shards;
  for (const auto& [key, value] : *weight_map) {
    const auto* shard = value.as<std::string>();
    // An index may come from anywhere, and must not bring other folders' files into the output.
    if (!shard || shard->find('/') != std::string::npos) {
      fail("{}: the shard of '{}' is not the name of a file beside the index", index_path, key);
    }
    shards.insert(*shard);
  }
  const std::string folder = index_path.substr(0, index_path.rfind('/') + 1);
  for (const std::string& shard : shards) add_safetensors(folder + shard);

  std::set<std::string_view> names;
  for (const StoredTensor& stored : tensors) {
    if (!names.insert(stored.name).second) fail("{}: two shards hold '{}'", index_path, stored.name);
  }
  for (const auto& [key, shard] : *weight_map) {
    if (!names.contains(key)) fail("{} lists '{}', which {} lacks", index_path, key, *shard.as<std::string>());
  }
}

}  // namespace frit::audit
