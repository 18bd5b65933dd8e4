#include "api/tune.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <utility>

#include "api/manifest.h"
#include "api/signature.h"
#include "support/error.h"
#include "tools/cli/job.h"

namespace frit::cli {
namespace {

struct TuneCommandOptions {
  JobOptions job;
  std::string device = "cuda";
  std::string out;
  std::string candidates;
  std::vector<std::string> rows;
};

// A program and a signature, which may leave sizes open.
struct Subject {
  Source source;
  std::vector<ArgumentSpec> signature;
};

int positive(std::string_view option, const std::string& word) {
  int number = 0;
  if (llvm::StringRef(word).getAsInteger(10, number) || number < 1)
    fail("{} takes a number from 1 up, not '{}'", option, word);
  return number;
}

Subject subject_of(const ManifestKernel& kernel, const Device& device) {
  std::vector<NamedType> types(kernel.signature.size());
  std::ranges::transform(kernel.signature, types.begin(), split_named_type);
  const Options options{.device = device,
                        .fast = kernel.fast,
                        .batch_invariant = kernel.batch_invariant,
                        .dense_only = kernel.dense_only,
                        .dependent_launch = kernel.dependent_launch,
                        .constant_inputs = kernel.constant_inputs};
  return {{parse_stored_program(kernel.program), options}, parse_signature(types)};
}

// Inputs with no memory. A first size that the signature leaves open is `rows`, and an open scalar is 1.
std::vector<NamedArgument> arguments_for(const Subject& subject, std::int64_t rows) {
  const std::vector<PlanParameter> parameters = elaborate(*subject.source.parsed, subject.signature).graph.parameters;
  std::vector<NamedArgument> arguments;
  for (int i = 0; i < std::ssize(parameters) && parameters[i].role != PlanParameter::Role::output; ++i) {
    const ArgumentSpec& spec = subject.signature[place_of(std::span(subject.signature), parameters, i)];
    if (!spec.is_tensor) {
      const Number value = spec.example.value_or(Number::of_integer(1));
      arguments.push_back({spec.name, spec.type == f64       ? Argument(value.as_real())
                                      : spec.type == boolean ? Argument(value.is_true())
                                                             : Argument(value.integer)});
      continue;
    }
    std::vector<std::int64_t> shape;
    for (const SizeSpec& size : spec.shape) {
      if (!size.fixed && !size.example && !shape.empty())
        fail("cannot tune {}: only a tensor's first size may be left open, so give the others", to_string(spec));
      shape.push_back(size.fixed.value_or(size.example.value_or(rows)));
    }
    arguments.push_back({spec.name, TensorView(nullptr, spec.type, shape)});
  }
  return arguments;
}

void tune_all(const TuneCommandOptions& options) {
  TuneOptions tuning{.save_to = options.out, .progress = note};
  if (!options.candidates.empty()) tuning.candidates = positive("--candidates", options.candidates);
  const Device device(options.device);
  std::vector<Subject> subjects;
  if (has_extension(options.job.program, ".toml")) {
    options.job.check_for_manifest();
    const std::string any_architecture = "sm_90";  // the GPU's is what counts, so the manifest need name none
    for (const ManifestKernel& kernel : read_manifest(options.job.program, {&any_architecture, 1}).kernels) {
      subjects.push_back(subject_of(kernel, device));
      if (options.out.empty()) tuning.save_to = kernel.tuning;
    }
  } else {
    const Job job(options.job);
    job.warn();
    Subject& subject = subjects.emplace_back(Subject{{parse_program(job.text), job.library_options(device)}});
    for (const Input& input : job.inputs) subject.signature.push_back(input.spec);
  }

  // All are listed first, so that a mistake shows before the long part.
  std::vector<std::pair<const Subject*, std::vector<NamedArgument>>> calls;
  for (const Subject& subject : subjects) {
    std::string last;
    for (const std::string& rows : options.rows.empty() ? std::vector<std::string>{"8", "4096"} : options.rows) {
      std::vector<NamedArgument> arguments = arguments_for(subject, positive("--rows", rows));
      const std::string text = to_string(specs_of(arguments));
      if (std::exchange(last, text) != text) calls.emplace_back(&subject, std::move(arguments));
    }
  }
  const std::string model = gpu_to_time(device).model();
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [subject, arguments] = calls[i];
    const std::string text = to_string(specs_of(arguments));
    note(fmt::format("{} of {}: {}", i + 1, calls.size(), text));
    const Tuned result = tune(subject->source, subject->signature, arguments, tuning);
    print(fmt::format("{} on {}: {:.2f} us by default, {:.2f} us tuned\n", text, model, result.default_microseconds,
                      result.best_microseconds));
  }
}

}  // namespace

Command tune_command() {
  const auto options = std::make_shared<TuneCommandOptions>();
  std::vector<Option> all = options->job.with({
      {"-o,--out", &options->out, "Also add the records to this file; by default, to the one a manifest names", "FILE"},
      {"--candidates", &options->candidates, "How many schedules to try for each fused group; 6 by default", "N"},
      {"--rows", &options->rows, "The values to try for a first size that is left open; 8 and 4096 by default", "N"},
      {"--device", &options->device, "cuda or cuda:N", "DEVICE"},
  });
  all.front().help = "A .toml manifest; or a program's text, or the path of a .frit file";
  return {"tune", "Time other schedules on a GPU, and record the quickest", all, [options] { tune_all(*options); }};
}

}  // namespace frit::cli
