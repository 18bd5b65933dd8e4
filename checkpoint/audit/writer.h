#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/audit/plan.h"

namespace frit::audit {

// One .safetensors file to write.
struct Shard {
  std::string path;
  Metadata metadata;
  std::vector<const Job*> jobs;
};

struct Written {
  Conversion conversion;
  std::map<std::string, std::size_t> shard_of;  // for each tensor's name
  std::int64_t data_bytes = 0;
};

// No file appears until all the data is written. Memory is bounded by a row of blocks for each core.
Written write_shards(const Plan& plan, const std::vector<Shard>& shards, const Progress& progress);

}  // namespace frit::audit
