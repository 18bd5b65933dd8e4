#include "tools/cli/command.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/error.h"

namespace frit::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_system("cannot write to stdout: {}", std::generic_category().message(errno));
  }
}

void print_json(const Json& json) { print(to_string(json, 2) + "\n"); }

void note(std::string_view text) {
  const std::string line = fmt::format("frit: {}\n", text);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace frit::cli
