#include "compiler/target.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/text.h"
#include "symbolic/expr.h"

namespace frit {
namespace {

using enum Feature;

template <class... Features>
constexpr std::uint32_t with(Features... features) {
  return ((1U << static_cast<int>(features)) | ...);
}

constexpr std::uint32_t kAmpere = with(async_copy, warp_reduce, packed_min_max, bf16_mma);
constexpr std::uint32_t kHopper = kAmpere | with(packed_bf16, dependent_launch, clusters);

struct OptionalFeature {
  std::string_view name;
  std::uint32_t features;
};

// Tensor copies only feed wgmma, so they go with it.
constexpr OptionalFeature kOptionalFeatures[] = {{"pdl", with(dependent_launch)},
                                                 {"clusters", with(clusters)},
                                                 {"wgmma", with(warpgroup_mma, tensor_copies)},
                                                 {"tma", with(tensor_copies)}};

struct Architecture {
  int capability;
  int multiprocessors;
  int shared_kibibytes;
  std::uint32_t features;
};

// An architecture with no row is treated as the one before it.
constexpr Architecture kArchitectures[] = {
    {75, 40, 64, 0},                              // T4
    {80, 108, 99, kAmpere | with(large_shared)},  // A100; its code also runs on sm_86, with less memory
    {86, 72, 99, kAmpere},                        // A10
    {87, 64, 99, kAmpere},
    {89, 142, 99, kAmpere | with(fp8_mma, short_fp8_sums)},                      // L40S
    {90, 132, 227, kHopper | with(large_shared, warpgroup_mma, tensor_copies)},  // H100
    {100, 148, 227, kHopper | with(large_shared)},                               // B200
    {110, 64, 99, kHopper},
    {120, 170, 99, kHopper | with(fp8_mma)},  // RTX 5090
    {121, 64, 99, kHopper | with(fp8_mma)},
};

}  // namespace

int Target::cluster_limit() const { return has(clusters) ? kMaxClusterBlocks : 1; }

Target parse_target(std::string_view name) {
  int capability = 0;
  std::string_view suffix = name;
  if (name.starts_with("sm_")) {
    const char* end = name.data() + name.size();
    suffix = {std::from_chars(name.data() + 3, end, capability).ptr, end};
  }
  if (capability <= 0 || (!suffix.empty() && suffix != "a" && suffix != "f")) {
    fail("'{}' is not a GPU architecture; write one such as sm_80, sm_90 or sm_100a", name);
  }
  const Architecture* found = nullptr;
  for (const Architecture& row : kArchitectures) found = row.capability <= capability ? &row : found;
  if (found == nullptr) fail("{} is too old: frit supports sm_75 and later", name);
  const Target target{std::string(name), capability, found->multiprocessors, found->shared_kibibytes * 1024,
                      found->features};
  return capability == found->capability ? target : portable(target);
}

Target portable(Target target) {
  target.features &= ~with(warpgroup_mma);
  return target;
}

Target without(Target target, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(kOptionalFeatures, name, &OptionalFeature::name);
    if (found == std::end(kOptionalFeatures)) {
      fail("FRIT_DISABLE has '{}', which is not a feature; the features are {}", name,
           join(kOptionalFeatures, ", ", [](const OptionalFeature& known) { return std::string(known.name); }));
    }
    target.features &= ~found->features;
  }
  return target;
}

std::vector<std::string> optional_features(const Target& target) {
  std::vector<std::string> names;
  std::uint32_t unnamed = target.features;
  for (const auto& [name, features] : kOptionalFeatures) {
    if ((unnamed & features) != 0) names.emplace_back(name);
    unnamed &= ~features;
  }
  return names;
}

}  // namespace frit
