#include "compiler/target.h"

#include <charconv>

#include "support/error.h"

namespace frit {
namespace {

using enum Feature;

template <class... Features>
constexpr std::uint32_t with(Features... features) {
  return ((1U << static_cast<int>(features)) | ...);
}

constexpr std::uint32_t kAmpere = with(async_copy, warp_reduce, packed_min_max, bf16_mma);
constexpr std::uint32_t kHopper = kAmpere | with(packed_bf16);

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
    {89, 142, 99, kAmpere | with(fp8_mma, short_fp8_sums)},  // L40S
    {90, 132, 227, kHopper | with(large_shared)},            // H100
    {100, 148, 227, kHopper | with(large_shared)},           // B200
    {110, 64, 99, kHopper},
    {120, 170, 99, kHopper | with(fp8_mma)},  // RTX 5090
    {121, 64, 99, kHopper | with(fp8_mma)},
};

}  // namespace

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
  return {std::string(name), capability, found->multiprocessors, found->shared_kibibytes * 1024, found->features};
}

}  // namespace frit
