#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "tests/io/scratch.h"

namespace frit {

using Words = std::vector<std::string>;

// Starts programs in a folder of the test's own, with no HOME and none of frit's variables but those given.
class Deployed : public ::testing::Test {
 protected:
  pid_t start(Words words, Words variables = {}) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      if (!text.starts_with("FRIT_") && !text.starts_with("HOME=") && !text.starts_with("XDG_"))
        variables.emplace_back(text);
    }
    const auto pointers = [](Words& texts) {
      std::vector<char*> list;
      for (std::string& text : texts) list.push_back(text.data());
      list.push_back(nullptr);
      return list;
    };
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, scratch.path("").c_str());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, logs_.path("new").c_str(), O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = -1;
    const int error =
        posix_spawn(&child, words[0].c_str(), &actions, nullptr, pointers(words).data(), pointers(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
    rename(logs_.path("new").c_str(), logs_.path(std::to_string(child)).c_str());
    return child;
  }

  // What it printed, and then its status unless that is 0.
  std::string finish(pid_t child) const {
    int status = -1;
    waitpid(child, &status, 0);
    const std::string printed = logs_.get(std::to_string(child));
    if (WIFSIGNALED(status)) return printed + "signal " + std::to_string(WTERMSIG(status));
    return status == 0 ? printed : printed + "exit " + std::to_string(WEXITSTATUS(status));
  }

  std::string run(Words words, Words variables = {}) { return finish(start(std::move(words), std::move(variables))); }

  static ::testing::AssertionResult says(const std::string& printed, const Words& parts) {
    for (const std::string& part : parts) {
      if (printed.find(part) == std::string::npos)
        return ::testing::AssertionFailure() << "no '" << part << "' in:\n" << printed;
    }
    return ::testing::AssertionSuccess();
  }

  Scratch scratch;

 private:
  Scratch logs_;
};

}  // namespace frit
