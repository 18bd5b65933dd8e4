#include "checkpoint/audit/loaders.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

#include <algorithm>
#include <set>

#include "checkpoint/audit/linear_layers.h"
#include "support/error.h"

namespace frit::audit {
namespace {

// A type and a scaling, in the words of compressed-tensors.
struct Scheme {
  DType to;
  Scaling scaling;
  std::string_view format;
  std::string_view strategy;
  std::string_view scale_dtype;  // if it is not the model's
};

constexpr Scheme kSchemes[] = {{e4m3, Scaling::tensor, "float-quantized", "tensor"},
                               {e4m3, Scaling::token, "float-quantized", "channel"},
                               {e4m3, Scaling::group, "float-quantized", "group"},
                               {e4m3, Scaling::tile, "float-quantized", "block"},
                               {e4m3, Scaling::mx, "mxfp8-quantized", "group", "torch.uint8"},
                               {e2m1, Scaling::mx, "mxfp4-pack-quantized", "group", "torch.uint8"},
                               {e2m1, Scaling::nvfp4, "nvfp4-pack-quantized", "tensor_group", "torch.float8_e4m3fn"}};

const Scheme& scheme_for(DType to, const Recipe& recipe) {
  for (const Scheme& scheme : kSchemes) {
    if (scheme.to == to && scheme.scaling == recipe.scaling) return scheme;
  }
  fail(
      "no loader reads {} with the scaling '{}'. A model's folder takes f16 or bf16 with none; e4m3 with tensor, "
      "token, group, tile or mx; or e2m1 with mx or nvfp4. A single .safetensors file takes any",
      dtype_name(to), recipe.name);
}

// The endings of a module's name that start at a part, shortest first.
std::vector<std::string_view> endings_of(std::string_view module) {
  std::vector<std::string_view> endings;
  for (std::string_view rest = parent_of(module); !rest.empty(); rest = parent_of(rest)) {
    endings.push_back(module.substr(rest.size() + 1));
  }
  endings.push_back(module);
  return endings;
}

// The layers that a loader is to leave alone. It matches them against its own modules' names, which may have other
// prefixes than the checkpoint's, so each is also given by the shortest ending that no scaled layer has.
Json::Array layers_to_skip(const Plan& plan, std::string_view regex_prefix) {
  std::set<std::string_view> taken;
  for (const Job& job : plan.jobs) {
    if (job.action != Job::Action::narrow) continue;
    for (const std::string_view ending : endings_of(parent_of(job.source->name))) taken.insert(ending);
  }
  std::set<std::string> names = {"lm_head"};  // which is not in the checkpoint if it is tied to the embedding
  std::set<std::string> patterns = {fmt::format("{}{}", regex_prefix, kOutsideBlocks)};
  for (const Job& job : plan.jobs) {
    const std::string_view module = parent_of(job.source->name);
    const std::size_t rank = job.source->tensor.shape.size();
    const bool is_layer = job.source->name.ends_with(".weight") ? rank == 2 : rank == 3 && module.ends_with(".experts");
    if (job.action == Job::Action::narrow || !is_layer) continue;
    names.emplace(module);
    const std::vector<std::string_view> endings = endings_of(module);
    const auto own = std::find_if(endings.begin(), endings.end(), [&](auto ending) { return !taken.contains(ending); });
    if (is_in_block(module) && own != endings.end()) {
      patterns.insert(fmt::format(R"({}(.*\.)?{}$)", regex_prefix, llvm::Regex::escape(*own)));
    }
  }
  Json::Array layers(names.begin(), names.end());
  layers.insert(layers.end(), patterns.begin(), patterns.end());
  return layers;
}

// transformers merges a mixture's experts into one tensor as it loads them. That path knows no blocks in 8 bits, and
// drops NVFP4's global scale without a word.
void check_experts(const Plan& plan) {
  const Scaling scaling = plan.recipe.scaling;
  const bool is_mxfp4 = plan.to == e2m1 && scaling == Scaling::mx;
  const bool is_by_row = scaling == Scaling::tensor || scaling == Scaling::token;
  for (const Job& job : plan.jobs) {
    const std::string& name = job.source->name;
    if (name.find(".experts.") == std::string::npos || !name.ends_with(".weight")) continue;
    if (plan.layout == Layout::fine_grained_fp8 || is_by_row || (is_mxfp4 && job.action == Job::Action::narrow))
      continue;
    fail(
        "transformers would not load experts such as '{}' rightly with the scaling '{}'. It takes e4m3 with token or "
        "tensor, with tile if all sides are multiples of 128, and e2m1 with mx if no expert is kept",
        name, plan.recipe.name);
  }
}

Json compressed_tensors_config(const Plan& plan) {
  const Recipe& recipe = plan.recipe;
  const Scheme& scheme = scheme_for(plan.to, recipe);
  Json::Object weights = {{"type", "float"},
                          {"num_bits", dtype_bits(plan.to)},
                          {"strategy", scheme.strategy},
                          {"symmetric", true},
                          {"dynamic", false}};
  if (recipe.rows > 1) {
    weights.emplace_back("block_structure", Json::Array{recipe.rows, recipe.columns});
  } else if (recipe.columns > 1) {
    weights.emplace_back("group_size", recipe.columns);
  }
  if (!scheme.scale_dtype.empty()) weights.emplace_back("scale_dtype", scheme.scale_dtype);
  const Json::Object group = {{"targets", Json::Array{"Linear"}},
                              {"format", scheme.format},
                              {"weights", std::move(weights)},
                              {"input_activations", Json()}};
  return Json::Object{{"quant_method", "compressed-tensors"},
                      {"format", scheme.format},
                      {"quantization_status", "compressed"},
                      {"config_groups", Json::Object{{"group_0", group}}},
                      {"ignore", layers_to_skip(plan, "re:")}};
}

}  // namespace

void check_loadable(DType to, const Recipe& recipe) {
  if (dtype_bits(to) != 16 || recipe.scaling != Scaling::none) scheme_for(to, recipe);
}

Json quantization_config(const Plan& plan) {
  check_experts(plan);
  if (plan.layout == Layout::compressed_tensors) return compressed_tensors_config(plan);
  return Json::Object{{"quant_method", "fp8"},
                      {"fmt", "e4m3"},
                      {"activation_scheme", "dynamic"},
                      {"weight_block_size", Json::Array{plan.recipe.rows, plan.recipe.columns}},
                      {"modules_to_not_convert", layers_to_skip(plan, "")}};
}

}  // namespace frit::audit
