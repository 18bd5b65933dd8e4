#include <memory>

#include "runtime/disk_cache.h"
#include "runtime/environment.h"
#include "support/error.h"
#include "tools/cli/command.h"

namespace frit::cli {
namespace {

struct CacheOptions {
  std::string action;
  bool json = false;
};

void report(const CacheOptions& options, const Json::Object& json, std::string_view text) {
  options.json ? print_json(json) : print(text);
}

void cache(const CacheOptions& options) {
  if (options.action != "stats" && options.action != "verify" && options.action != "clear") {
    fail("'{}' is not something to do with the cache; write stats, verify or clear", options.action);
  }
  for (const std::string& setting : environment().ignored) note(setting);
  const DiskCache disk = DiskCache::from_environment();
  const std::string& folder = disk.folder();
  if (folder.empty()) fail_system("there is no cache: none of FRIT_CACHE_DIR, XDG_CACHE_HOME and HOME is set");

  if (options.action == "stats") {
    const auto [entries, bytes] = disk.usage();
    report(
        options, {{"folder", folder}, {"entries", entries}, {"bytes", bytes}, {"max_bytes", disk.max_bytes()}},
        fmt::format("folder   {}\nentries  {}\nbytes    {} of at most {}\n", folder, entries, bytes, disk.max_bytes()));
  } else if (options.action == "verify") {
    const std::vector<std::string> removed = disk.verify();
    for (const std::string& line : removed) note("removed " + line);
    const std::uint64_t entries = disk.usage().entries;
    report(options, {{"folder", folder}, {"entries", entries}, {"removed", removed.size()}},
           fmt::format("{}: {} sound, {} removed\n", folder, entries, removed.size()));
  } else {
    const auto [entries, bytes] = disk.clear();
    report(options, {{"folder", folder}, {"removed", entries}, {"bytes", bytes}},
           fmt::format("{}: {} removed, {} bytes freed\n", folder, entries, bytes));
  }
}

}  // namespace

Command cache_command() {
  const auto options = std::make_shared<CacheOptions>();
  return {"cache",
          "Measure, check or empty the cache of compiled kernels",
          {{"ACTION", &options->action, "stats; verify, which removes damaged entries; or clear", "", true},
           {"--json", &options->json, "Report as JSON"}},
          [options] { cache(*options); }};
}

}  // namespace frit::cli
