#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/json.h"

// A command describes its options as plain data, so that only main.cpp pays for compiling CLI11.
// To add one: write its file, declare it here, and list it in main.cpp.
namespace frit::cli {

struct Option {
  std::string names;  // "--json", "-o,--out"; with no dash, a positional
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
  std::string help;
  std::string value_name;
  bool required = false;
  bool one_word_each_time = false;  // for a list whose words are taken as they are
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::function<void()> run;  // owns the options' targets; fails by throwing an Error
};

Command run_command();
Command bench_command();
Command tune_command();
Command emit_command();
Command explain_command();
Command aot_command();
Command audit_command();
Command convert_command();
Command cache_command();
Command doctor_command();

// To stdout. A failure to write is an error.
void print(std::string_view text);
void print_json(const Json& json);

// A line on stderr.
void note(std::string_view text);

}  // namespace frit::cli
