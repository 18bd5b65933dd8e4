#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frit {

// All that frit takes from environment variables.
struct Environment {
  std::string cache_dir;  // empty where there is no place for a cache
  std::uint64_t cache_max_bytes = std::uint64_t{1} << 30;
  std::string nvrtc;                       // the only library to try, if not empty
  std::vector<std::string> cuda_prefixes;  // toolkits, virtual environments and conda prefixes
  bool no_jit = false;
  std::string record;  // a manifest to add signatures to
  bool log = false;
  std::vector<std::string> disabled;  // the names in FRIT_DISABLE, sorted, and not checked
  std::string tuning;                 // a file of tuning records
  std::vector<std::string> ignored;   // a sentence for each setting that made no sense
};

Environment read_environment();

// What read_environment() gave when this was first called.
const Environment& environment();

// A line on stderr, if FRIT_LOG asks for that.
void log_line(std::string_view text);

}  // namespace frit
