#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <unistd.h>

#include <cstdio>

#include "api/manifest.h"
#include "api/signature.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/cli/job.h"

namespace frit::cli {
namespace {

struct AotOptions {
  JobOptions job;
  std::string out;
  std::string arch;
  std::string jobs;
  std::string depfile;
  std::string tuning;
  bool dense_only = false;
};

std::vector<std::string> split_architectures(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef> words;
  list.split(words, ',', -1, /*KeepEmpty=*/false);
  std::vector<std::string> names;
  for (const llvm::StringRef word : words) names.push_back(parse_target(word.trim()).name);
  return names;
}

Manifest manifest_of(const AotOptions& options) {
  const JobOptions& job = options.job;
  const std::vector<std::string> architectures = split_architectures(options.arch);
  if (has_extension(job.program, ".toml")) {
    job.check_for_manifest(options.dense_only || !options.tuning.empty());
    return read_manifest(job.program, architectures);
  }
  if (architectures.empty()) fail("name the architectures to compile for, as in --arch sm_80,sm_90");
  const Job checked(job);
  ManifestKernel kernel{checked.text,      {}, architectures, job.compiler.fast, job.compiler.batch_invariant,
                        options.dense_only};
  kernel.dependent_launch = checked.compiler.dependent_launch;
  kernel.constant_inputs = checked.compiler.constant_inputs;
  for (const Input& input : checked.inputs) kernel.signature.push_back(to_string(input.spec));
  kernel.tuning = options.tuning;
  Manifest manifest{{kernel}, checked.files};
  if (!options.tuning.empty()) manifest.files.push_back(options.tuning);
  return manifest;
}

void draw_progress(std::size_t done, std::size_t total) {
  constexpr std::size_t kWidth = 40;
  const std::string filled(total == 0 ? kWidth : kWidth * done / total, '#');
  std::fputs(fmt::format("\r[{:<{}}] {}/{}{}", filled, kWidth, done, total, done == total ? "\n" : "").c_str(), stderr);
}

std::string escaped_for_make(const std::string& path) {
  std::string escaped;
  for (const char c : path) escaped += c == '$' ? "$$" : c == ' ' || c == '#' ? std::string{'\\', c} : std::string{c};
  return escaped;
}

void aot(const AotOptions& options) {
  BuildOptions build{.warn = print_warning};
  if (!options.jobs.empty() && (llvm::StringRef(options.jobs).getAsInteger(10, build.threads) || build.threads < 1)) {
    fail("--jobs takes a number from 1 up, not '{}'", options.jobs);
  }
  if (isatty(STDERR_FILENO) != 0) build.progress = draw_progress;
  const Manifest manifest = manifest_of(options);
  check_output(options.out, manifest.files);
  if (!options.depfile.empty()) check_output(options.depfile, manifest.files);
  const std::string bundle = compile_bundle(manifest.kernels, build);
  write_file(options.out, bundle);
  if (!options.depfile.empty()) {
    write_file(options.depfile,
               fmt::format("{}: {}\n", escaped_for_make(options.out), join(manifest.files, " ", escaped_for_make)));
  }
  note(fmt::format("wrote {}: {} signature{}, {} KiB", options.out, manifest.kernels.size(),
                   manifest.kernels.size() == 1 ? "" : "s", (bundle.size() + 1023) / 1024));
}

}  // namespace

Command aot_command() {
  const auto options = std::make_shared<AotOptions>();
  std::vector<Option> all = options->job.with({
      {"-o,--out", &options->out, "The bundle to write", "FILE", true},
      {"--arch", &options->arch, "sm_80,sm_90 or the like; it replaces a manifest's own list", "LIST"},
      {"--dense-only", &options->dense_only, "Make code only for contiguous, aligned tensors"},
      {"--tuning", &options->tuning, "Records from 'frit tune' to build in", "FILE"},
      {"-j,--jobs", &options->jobs, "How many kernels to compile at once; by default one on each core", "N"},
      {"--depfile", &options->depfile, "Also list the files that were read, for Make or Ninja", "FILE"},
  });
  all.front().help = "A .toml manifest; or a program's text, or the path of a .frit file";
  return {"aot", "Compile kernels ahead of time into a bundle, with no GPU", all, [options] { aot(*options); }};
}

}  // namespace frit::cli
