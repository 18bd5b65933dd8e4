#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/code.h"
#include "runtime/environment.h"

namespace frit {

// NVIDIA's run-time compiler, version 12 or 13. It needs no GPU, and any number of threads may compile at once.
class Nvrtc {
 public:
  static constexpr int kNewestMajor = 13;

  // The process's compiler for a driver of this major version. A system Error says where it looked, if it finds none.
  static const Nvrtc& get(int driver_major = kNewestMajor);
  // The search behind get(). It prefers a version that the driver can load, and settles for a later one.
  static Nvrtc find(const Environment& environment, int driver_major);

  const std::string& path() const { return path_; }
  int version() const { return version_; }                                // 13000
  std::string name() const;                                               // "NVRTC 13.0"
  const std::vector<int>& capabilities() const { return capabilities_; }  // ascending

  // The key of the code that compile() gives for the same arguments.
  std::string key(const std::string& source, std::span<const std::string> options, const std::string& arch) const;
  Code compile(const std::string& source, std::span<const std::string> options, const std::string& arch) const;

 private:
  struct Functions;
  explicit Nvrtc(void* library);

  std::shared_ptr<const Functions> functions_;
  std::string path_;
  int version_ = 0;
  long long file_bytes_ = 0;  // tells apart the patch releases, which report one version
  std::vector<int> capabilities_;
};

}  // namespace frit
