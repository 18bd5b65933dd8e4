#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "support/json.h"
#include "tests/io/scratch.h"

namespace frit::cli {

struct Outcome {
  int status;
  std::string out;
  std::string err;

  Json json() const { return parse_json(out, "stdout, with stderr '" + err + "',"); }
};

// Runs the built program in a folder and with a cache of the test's own.
class CommandLine : public ::testing::Test {
 protected:
  static std::string bin_folder() {
    const std::string self = llvm::sys::fs::getMainExecutable(nullptr, nullptr);
    return self.substr(0, self.rfind('/'));
  }

  static std::string device() {
    const char* name = std::getenv("FRIT_TEST_DEVICE");
    return name ? name : "sim";
  }

  // `variables` are NAME=VALUE words for its environment.
  Outcome frit(const std::vector<std::string>& words, const std::vector<std::string>& variables = {}) const {
    std::string command = "cd" + word(scratch.path("")) + " && env" + word("FRIT_CACHE_DIR=" + scratch.path("cache"));
    for (const std::string& variable : variables) command += word(variable);
    command += word(bin_folder() + "/frit");
    for (const std::string& text : words) command += word(text);
    const int status = std::system((command + " >stdout 2>stderr").c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch.get("stdout"), scratch.get("stderr")};
  }

  Scratch scratch;

 private:
  static std::string word(const std::string& text) {
    std::string quoted = " '";
    for (char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
    return quoted + "'";
  }
};

// The T at a path of keys. It throws, and so fails the test, if there is none.
template <class T = std::int64_t>
T at(const Json& json, std::initializer_list<const char*> keys) {
  const Json* value = &json;
  for (const char* key : keys) value = value ? value->find(key) : nullptr;
  if (!value || !value->as<T>()) throw std::runtime_error(*(keys.end() - 1) + (" is wrong in " + to_string(json)));
  return *value->as<T>();
}

inline ::testing::AssertionResult has(const std::string& text, const std::string& part) {
  return ::testing::AssertionResult(text.find(part) != std::string::npos) << "looked for '" << part << "' in:\n"
                                                                          << text;
}

}  // namespace frit::cli
