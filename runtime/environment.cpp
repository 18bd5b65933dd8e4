#include "runtime/environment.h"

#include <fmt/core.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <set>

namespace frit {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_on(const char* name) {
  const std::string value = variable(name);
  return !value.empty() && value != "0" && value != "false" && value != "off" && value != "no";
}

std::vector<std::string> names_in(const std::string& list) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(list, words, ", ");
  const std::set<llvm::StringRef> names(words.begin(), words.end());
  return {names.begin(), names.end()};
}

// The process may change its working folder later.
std::string absolute(const std::string& path) {
  llvm::SmallString<256> full(path);
  return path.empty() || llvm::sys::fs::make_absolute(full) ? path : std::string(full);
}

std::string cache_dir() {
  if (const std::string chosen = variable("FRIT_CACHE_DIR"); !chosen.empty()) return absolute(chosen);
  if (const std::string base = variable("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/frit";
  if (const std::string home = variable("HOME"); home.starts_with('/')) return home + "/.cache/frit";
  return "";
}

}  // namespace

Environment read_environment() {
  Environment found{.cache_dir = cache_dir(),
                    .nvrtc = variable("FRIT_NVRTC"),
                    .no_jit = is_on("FRIT_NO_JIT"),
                    .record = absolute(variable("FRIT_RECORD")),
                    .log = is_on("FRIT_LOG"),
                    .disabled = names_in(variable("FRIT_DISABLE")),
                    .tuning = absolute(variable("FRIT_TUNING"))};
  for (const char* name : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (std::string prefix = variable(name); !prefix.empty()) found.cuda_prefixes.push_back(std::move(prefix));
  }
  if (const std::string limit = variable("FRIT_CACHE_MAX_BYTES"); !limit.empty()) {
    std::uint64_t bytes = 0;
    const auto [end, error] = std::from_chars(limit.data(), limit.data() + limit.size(), bytes);
    if (error == std::errc() && *end == '\0') {
      found.cache_max_bytes = bytes;
    } else {
      found.ignored.push_back(fmt::format("FRIT_CACHE_MAX_BYTES is '{}', which is not a number of bytes", limit));
    }
  }
  return found;
}

// Like all of the runtime's process-wide state it is never destroyed, so static destructors can still launch.
const Environment& environment() {
  static const Environment* const settings = new Environment(read_environment());
  return *settings;
}

void log_line(std::string_view text) {
  if (environment().log) std::fputs(fmt::format("frit: {}\n", text).c_str(), stderr);
}

}  // namespace frit
