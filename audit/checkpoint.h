#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/tensor.h"

namespace frit::audit {

struct StoredTensor {
  std::string name;
  std::string file;
  HostTensor tensor;
};

// The tensors of a .safetensors file, of the shards that a .json index names, or of a .npy file.
struct Checkpoint {
  explicit Checkpoint(const std::string& path);

  std::vector<std::string> files;  // all that were opened
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata;  // where shards disagree, the first one's

 private:
  void add_safetensors(const std::string& path);
  void add_shards(const std::string& index_path);
};

}  // namespace frit::audit
