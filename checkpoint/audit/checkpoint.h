#pragma once

#include <string>
#include <vector>

#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"

namespace frit::audit {

struct StoredTensor {
  std::string name;
  std::string file;
  HostTensor tensor;
};

// The tensors of a .safetensors file, of the shards that a .json index names, of a folder with either, or of a .npy
// file.
struct Checkpoint {
  Checkpoint(std::string given_name, ElementOrder order);

  std::string name;
  std::vector<std::string> files;  // all that were opened; an index is the first
  std::vector<StoredTensor> tensors;
  Metadata metadata;  // where shards disagree, the first one's

 private:
  void add_safetensors(const std::string& path);
  void add_shards(const std::string& index_path);
};

}  // namespace frit::audit
