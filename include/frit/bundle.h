#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "frit/error.h"

namespace frit {

// Kernels compiled ahead of time. A Program that has a bundle in its Options runs them with no compiler.
class FRIT_API Bundle {
 public:
  // Both copy what they need, and refuse a bundle that is damaged or of a later format.
  static Bundle from_file(const std::string& path);
  static Bundle from_memory(const void* data, std::size_t size);

 private:
  friend struct Access;
  struct Impl;
  explicit Bundle(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

struct BuildOptions {
  int threads = 0;  // 0 for one on each core
  // Called as kernels finish compiling, from one thread at a time.
  std::function<void(std::size_t done, std::size_t total)> progress;
  // Called with each warning about a program, before any kernel is compiled.
  std::function<void(const std::string& warning)> warn;
};

// Compiles what a TOML manifest lists into one bundle file. It needs NVRTC, and no GPU.
FRIT_API void build_bundle(const std::string& manifest_path, const std::string& bundle_path,
                           const BuildOptions& options = {});

}  // namespace frit
