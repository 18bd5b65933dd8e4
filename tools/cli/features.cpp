#include "tools/cli/features.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <unistd.h>

#include "runtime/environment.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/cli/command.h"

namespace frit::cli {
namespace {

constexpr unsigned kPatienceSeconds = 600;

std::string setting_without(std::vector<std::string> features) {
  features.insert(features.begin(), environment().disabled.begin(), environment().disabled.end());
  return "FRIT_DISABLE=" + join(features, ",");
}

// Only the run with nothing more turned off shows its output.
bool passes_without(const std::vector<std::string>& features, const Device& device) {
  const std::string setting = setting_without(features);
  std::vector<llvm::StringRef> variables = {setting};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!llvm::StringRef(*entry).startswith("FRIT_DISABLE=")) variables.emplace_back(*entry);
  }
  const std::string self = llvm::sys::fs::getMainExecutable(nullptr, nullptr), name = device.name();
  const auto output = features.empty() ? llvm::None : llvm::Optional<llvm::StringRef>("");
  std::string cause;
  bool did_not_start = false;
  const int status = llvm::sys::ExecuteAndWait(self, {self, "doctor", "--schedules", "--device", name},
                                               llvm::makeArrayRef(variables), {llvm::None, output, output},
                                               kPatienceSeconds, /*MemoryLimit=*/0, &cause, &did_not_start);
  if (did_not_start) fail_system("cannot start {}: {}", self, cause);
  if (status < 0) note(fmt::format("with {}, the schedules did not finish: {}", setting, cause));
  return status == 0;
}

Finding verdict(const std::vector<std::string>& features, bool passes_on, bool passes_off) {
  const std::string names = join(features, " and "), setting = setting_without(features);
  if (passes_on && passes_off) return {"feature", names + ": the schedules pass with it on and off"};
  if (passes_off)
    return {"feature", fmt::format("{} fails: the schedules pass only with it off; set {}", names, setting), false};
  if (passes_on) return {"feature", fmt::format("{}: the schedules fail with {}", names, setting), false};
  return {"feature", names + ": the schedules fail with it on and off", false};
}

}  // namespace

std::vector<Finding> try_features(const Device& device) {
  const std::vector<std::string> features = optional_features(enabled_target(resolve(device)->arch()));
  const bool passes_on = passes_without({}, device);
  if (features.empty()) return {{"feature", "none is in use", passes_on}};
  std::vector<Finding> findings;
  bool is_explained = passes_on;
  for (const std::string& feature : features) {
    const bool passes_off = passes_without({feature}, device);
    findings.push_back(verdict({feature}, passes_on, passes_off));
    is_explained |= passes_off;
  }
  if (!is_explained && features.size() > 1)
    findings.push_back(verdict(features, false, passes_without(features, device)));
  return findings;
}

}  // namespace frit::cli
