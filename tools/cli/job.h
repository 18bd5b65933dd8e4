#pragma once

#include <string>
#include <vector>

#include "api/inspect.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"

namespace frit::cli {

// The options that every command on a program takes.
struct JobOptions {
  std::string program;
  std::vector<std::string> inputs;
  CompilerOptions compiler;
  bool no_dependent_launch = false;

  // An input Error if any is set that a manifest has for itself.
  void check_for_manifest(bool has_others = false) const;
  // These options, then the command's own.
  std::vector<Option> with(std::initializer_list<Option> others);
};

// PROGRAM's text: the file's contents if it names a .frit file, else itself.
std::string read_program(const std::string& program);

void print_warning(const std::string& warning);

// A program and its inputs, read and checked against each other.
struct Job {
  explicit Job(const JobOptions& options);

  // Prints the program's warnings on stderr.
  void warn() const;

  const Input& input(const std::string& name) const;
  Options library_options(const Device& device) const;
  // Its one variant is the code that dense, aligned arguments get on a typical chip.
  Plan dense_plan(const std::string& arch, const PipelineHooks& hooks = {}) const;

  CompilerOptions compiler;
  std::string text;
  std::vector<Input> inputs;
  std::vector<std::string> files;  // that were read
  Elaboration elaboration;
};

}  // namespace frit::cli
