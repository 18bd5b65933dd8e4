#pragma once

#include <set>
#include <string>
#include <string_view>

#include "checkpoint/audit/checkpoint.h"

namespace frit::audit {

// Loaders apply scales only in a torch.nn.Linear, and a checkpoint does not say which layers those are. This takes
// them to be the matrices called "weight" inside a model's numbered blocks, such as "layers.3.mlp.up_proj.weight".
// Embeddings and heads lie outside those blocks, whatever they are called.
class LinearLayers {
 public:
  // An input Error if the blocks hold their matrices transposed, which shows that they are of another class.
  explicit LinearLayers(const Checkpoint& checkpoint);

  // Empty for the weight of a linear layer that is to be scaled.
  std::string reason_to_keep(const StoredTensor& stored) const;

 private:
  std::set<std::string_view> mixtures_;  // the modules that have experts
};

// "a.b" of "a.b.c", and nothing of a name with no dot.
std::string_view parent_of(std::string_view name);

// Whether a part of the module's name is a number, other than the first and the last.
bool is_in_block(std::string_view module);

// A Python regular expression for the names that are not in a block.
inline constexpr std::string_view kOutsideBlocks = R"((?!.*\.\d+\.).*)";

}  // namespace frit::audit
