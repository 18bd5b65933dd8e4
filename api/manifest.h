#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frit/bundle.h"

// The TOML manifest of docs/deployment.md.
namespace frit {

// One program and one signature, with `each` multiplied out.
struct ManifestKernel {
  std::string program;                 // its text
  std::vector<std::string> signature;  // "x=bf16[?,256]"
  std::vector<std::string> architectures;
  bool fast = false;
  bool batch_invariant = false;
  bool dense_only = false;
  std::string origin;  // "kernels.toml:12", for errors
  bool dependent_launch = true;
  std::vector<std::string> constant_inputs;
  std::string tuning;  // the path of a file of tuning records, if there is one
};

struct Manifest {
  std::vector<ManifestKernel> kernels;
  std::vector<std::string> files;  // all that were read
};

using TextReader = std::function<std::string(const std::string& path)>;

// `path` is for errors, and programs' files are found from its folder. `architectures`, if any, replace the manifest's.
Manifest parse_manifest(std::string_view text, const std::string& path, std::span<const std::string> architectures,
                        const TextReader& read_text);
Manifest read_manifest(const std::string& path, std::span<const std::string> architectures = {});

// A [[kernel]] table that parses back to the kernel.
std::string to_toml(const ManifestKernel& kernel);

// The bundle's bytes, which depend only on the kernels, on NVRTC and on frit's release.
std::string compile_bundle(std::span<const ManifestKernel> kernels, const BuildOptions& options = {});

}  // namespace frit
