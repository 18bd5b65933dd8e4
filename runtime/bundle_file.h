#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/bytes.h"
#include "plan/plan.h"
#include "runtime/code.h"

// The bundle format of docs/bundle-format.md. Every release reads every earlier version.
namespace frit {

inline constexpr FileKind kBundleKind{"fritbndl", "bundle", 2};

// One program, compiled for one signature and one architecture.
struct BundleEntry {
  std::string program;                 // its text
  std::vector<std::string> signature;  // "x=bf16[?,256]"
  bool fast = false;
  bool batch_invariant = false;
  bool dense_only = false;
  Plan plan;
  std::vector<std::shared_ptr<const Code>> code;  // for each variant
  std::vector<std::string> constant_inputs;       // its kernels may load these before they wait
};

std::string encode_bundle(std::span<const BundleEntry> entries);

// An input Error gives the cause if the bytes are not a whole bundle.
std::vector<BundleEntry> decode_bundle(std::string_view bytes);

}  // namespace frit
