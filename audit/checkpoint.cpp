#include "audit/checkpoint.h"

#include <llvm/Support/Path.h>

#include <set>

#include "io/npy.h"
#include "io/safetensors.h"
#include "support/error.h"
#include "support/json.h"
#include "support/rounding.h"

namespace frit::audit {

Checkpoint::Checkpoint(const std::string& path) {
  if (path.ends_with(".json")) {
    add_shards(path);
  } else if (path.ends_with(".npy")) {
    files.push_back(path);
    tensors.push_back({llvm::sys::path::stem(path).str(), path, read_npy(path)});
  } else {
    add_safetensors(path);
  }
}

void Checkpoint::add_safetensors(const std::string& path) {
  const SafetensorsFile file(path);
  files.push_back(path);
  for (const std::string& name : file.names()) tensors.push_back({name, path, file.tensor(name)});

  const SharedBytes bytes = read_file(path);
  const Json header = parse_json(bytes.view.substr(8, read_element(bytes.view.data(), u64, 0)), path);
  if (const auto* entries = header.get<Json::Object>("__metadata__")) {
    for (const auto& [key, value] : *entries) {
      metadata.emplace(key, value.as<std::string>() ? *value.as<std::string>() : to_string(value));
    }
  }
}

void Checkpoint::add_shards(const std::string& index_path) {
  files.push_back(index_path);
  const Json index = parse_json(read_file(index_path).view, index_path);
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
