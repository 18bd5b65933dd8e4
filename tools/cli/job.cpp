#include "tools/cli/job.h"

#include <llvm/Support/FileSystem.h>

#include "support/error.h"

namespace frit::cli {
namespace {

// If the text is no valid program but is the path of a file, the user meant that file.
template <class Step>
auto blaming_file(const std::string& program, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    if (has_extension(program, ".frit") || !llvm::sys::fs::is_regular_file(program)) throw;
    fail("{} is a file, but only a path that ends in .frit is read; rename it, or pass its text. As a program:\n{}",
         program, error.what());
  }
}

}  // namespace

std::vector<Option> JobOptions::with(std::initializer_list<Option> others) {
  std::vector<Option> options = {
      {"PROGRAM", &program, "The program's text, or the path of a .frit file", "", true},
      {"--in", &inputs, "k=8, b=None, x=f16([1,2]), x=bf16[64,4096], x=a.npy, x=m.safetensors:NAME or m.safetensors",
       "ARG"},
      {"--fast", &compiler.fast, "Allow contraction, reciprocals and approximate functions"},
      {"--batch-invariant", &compiler.batch_invariant, "Make a row's bits independent of the number of rows"},
      {"--constant", &compiler.constant_inputs, "An input that no queued kernel writes, so it can be loaded early",
       "NAME", false, true},
      {"--no-dependent-launch", &no_dependent_launch, "Start each kernel only when the one before it has ended"}};
  options.insert(options.end(), others);
  return options;
}

void JobOptions::check_for_manifest(bool has_others) const {
  if (has_others || !inputs.empty() || compiler.fast || compiler.batch_invariant || no_dependent_launch ||
      !compiler.constant_inputs.empty()) {
    fail("a manifest holds its own signatures and options; --in, --fast and the like go with a program");
  }
}

std::string read_program(const std::string& program) {
  return has_extension(program, ".frit") ? read_text(program) : program;
}

void print_warning(const std::string& warning) { note("warning: " + warning); }

Job::Job(const JobOptions& options) : compiler(options.compiler), text(read_program(options.program)) {
  const std::shared_ptr<const ParsedProgram> parsed =
      blaming_file(options.program, [&] { return parse_program(text); });
  compiler.dependent_launch &= !options.no_dependent_launch;
  check_constant_inputs(*parsed, compiler.constant_inputs);
  inputs = parse_inputs(options.inputs, free_names(*parsed));
  std::vector<ArgumentSpec> signature;
  signature.reserve(inputs.size());
  for (const Input& input : inputs) signature.push_back(input.spec);
  if (has_extension(options.program, ".frit")) files.push_back(options.program);
  for (const Input& input : inputs) {
    if (!input.file.empty()) files.push_back(input.file);
  }
  elaboration = blaming_file(options.program, [&] { return elaborate(*parsed, signature); });
}

void Job::warn() const {
  for (const std::string& warning : elaboration.warnings) print_warning(warning);
}

const Input& Job::input(const std::string& name) const {
  for (const Input& input : inputs) {
    if (input.spec.name == name) return input;
  }
  fail_internal("the parameter '{}' has no argument", name);
}

Options Job::library_options(const Device& device) const {
  return {.device = device,
          .fast = compiler.fast,
          .batch_invariant = compiler.batch_invariant,
          .dependent_launch = compiler.dependent_launch,
          .constant_inputs = compiler.constant_inputs};
}

Plan Job::dense_plan(const std::string& arch, const PipelineHooks& hooks) const {
  const Target target = enabled_target(arch);
  ShapeEnv shape_env = elaboration.shape_env;
  set_chip(shape_env, target.multiprocessors, target.cluster_limit());
  return build_plan(elaboration.graph, shape_env, target, compiler, Variants::first, hooks);
}

}  // namespace frit::cli
