#include "checkpoint/audit/linear_layers.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <map>

#include "support/error.h"

namespace frit::audit {
namespace {

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// The words by which tables and norms inside a block go, such as T5's "relative_attention_bias".
bool names_a_table(std::string_view module) {
  const std::string leaf = llvm::StringRef(module.substr(module.rfind('.') + 1)).lower();
  constexpr std::string_view kWords[] = {"emb", "bias", "norm", "position", "codebook", "head"};
  return std::any_of(std::begin(kWords), std::end(kWords), [&](std::string_view word) { return has(leaf, word); });
}

}  // namespace

std::string_view parent_of(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool is_in_block(std::string_view module) {
  for (std::size_t dot = module.find('.'); dot != std::string_view::npos; dot = module.find('.', dot + 1)) {
    const std::size_t end = module.find_first_not_of("0123456789", dot + 1);
    if (end != std::string_view::npos && end > dot + 1 && module[end] == '.') return true;
  }
  return false;
}

LinearLayers::LinearLayers(const Checkpoint& checkpoint) {
  std::map<std::string_view, std::int64_t> bias_lengths;
  for (const auto& [name, file, tensor] : checkpoint.tensors) {
    if (name.ends_with(".bias") && tensor.shape.size() == 1) bias_lengths[parent_of(name)] = tensor.shape[0];
    const std::size_t experts = name.find(".experts.");
    // Where the block itself holds the experts, their neighbours are not routers.
    if (experts != std::string::npos && is_in_block(name.substr(0, experts))) {
      mixtures_.insert(std::string_view(name).substr(0, experts));
    }
  }
  for (const StoredTensor& stored : checkpoint.tensors) {
    const auto bias = bias_lengths.find(parent_of(stored.name));
    if (bias == bias_lengths.end() || !reason_to_keep(stored).empty()) continue;
    if (bias->second != stored.tensor.shape[0] && bias->second == stored.tensor.shape[1]) {
      fail(
          "'{}' is stored as [in, out], as in GPT-2's Conv1D layers, and no loader applies scales to those; "
          "convert this model to bf16 or f16",
          stored.name);
    }
  }
}

std::string LinearLayers::reason_to_keep(const StoredTensor& stored) const {
  const std::string_view module = parent_of(stored.name);
  if (stored.tensor.shape.size() != 2 || !stored.name.ends_with(".weight")) return "loaders scale only linear layers";
  if (!is_in_block(module) || names_a_table(module)) return "embeddings, norms and heads stay wide";
  const bool names_a_router = has(module, "router") || has(stored.name, ".gate.");
  if (names_a_router || mixtures_.contains(parent_of(module))) return "routers and gates stay wide";
  return "";
}

}  // namespace frit::audit
