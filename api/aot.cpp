// Compiles a manifest into a bundle.

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "api/inspect.h"
#include "api/manifest.h"
#include "api/signature.h"
#include "api/tuning_records.h"
#include "checkpoint/io/file.h"
#include "runtime/bundle_file.h"
#include "runtime/jit.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"

namespace frit {
namespace {

// Without the differences that editors make, so that the bundle does not depend on them.
std::string tidied(std::string_view text) {
  std::string result;
  for (const char c : without_byte_order_mark(text)) {
    if (c == '\n') result.erase(result.find_last_not_of(" \t\r") + 1);
    result += c;
  }
  result.erase(result.find_last_not_of(" \t\r\n") + 1);
  return result;
}

// One entry; and a second for later chips, if the first has instructions that only this one has.
std::vector<BundleEntry> plan_entries(const ManifestKernel& kernel, const std::string& arch,
                                      std::span<const TuningRecord> records, std::vector<std::string>& warnings) try {
  std::vector<NamedType> types(kernel.signature.size());
  std::transform(kernel.signature.begin(), kernel.signature.end(), types.begin(), split_named_type);
  const std::vector<ArgumentSpec> signature = parse_signature(types);
  BundleEntry entry{tidied(kernel.program), {}, kernel.fast, kernel.batch_invariant, kernel.dense_only};
  for (const ArgumentSpec& spec : signature) entry.signature.push_back(to_string(spec));
  entry.constant_inputs = kernel.constant_inputs;
  const std::shared_ptr<const ParsedProgram> parsed = parse_stored_program(entry.program);
  check_constant_inputs(*parsed, kernel.constant_inputs);
  const Elaboration elaboration = elaborate(*parsed, signature);
  for (const std::string& warning : elaboration.warnings) {
    warnings.push_back(kernel.origin.empty() ? warning : fmt::format("{}:\n{}", kernel.origin, warning));
  }
  const CompilerOptions options{kernel.fast, kernel.batch_invariant, kernel.dependent_launch, kernel.constant_inputs};
  const Target target = enabled_target(arch);
  const std::string key = tuning_key(*parsed, signature, options), chip = fmt::format("sm_{}", target.capability);
  std::vector<TuningRecord> own;
  std::ranges::copy_if(records, std::back_inserter(own),
                       [&](const TuningRecord& record) { return record.kernel == key && record.arch == chip; });
  const PipelineHooks hooks{recorded_configs(std::move(own), elaboration.graph.parameters)};
  std::vector<BundleEntry> entries;
  for (const Target& each : {target, portable(target)}) {
    entry.plan = build_plan(elaboration.graph, elaboration.shape_env, each, options,
                            kernel.dense_only ? Variants::dense : Variants::all, hooks);
    entry.code.resize(entry.plan.variants.size());
    if (entries.emplace_back(entry).plan.arch == arch) break;
  }
  return entries;
} catch (const Error& error) {
  if (kernel.origin.empty()) throw;
  throw Error(error.kind(),
              fmt::format("{}: for {} on {}:\n{}", kernel.origin, join(kernel.signature, " "), arch, error.what()),
              error.line(), error.column());
}

}  // namespace

std::string compile_bundle(std::span<const ManifestKernel> kernels, const BuildOptions& options) {
  std::vector<std::pair<const ManifestKernel*, const std::string*>> targets;
  std::map<std::string, std::vector<TuningRecord>> records = {{"", {}}};  // by file
  const Warn warn = options.warn ? options.warn : [](const std::string&) {};
  for (const ManifestKernel& kernel : kernels) {
    if (!records.contains(kernel.tuning))
      records[kernel.tuning] = parse_records(read_text(kernel.tuning), kernel.tuning, warn);
    std::set<std::string_view> seen;
    for (const std::string& arch : kernel.architectures) {
      if (seen.insert(arch).second) targets.emplace_back(&kernel, &arch);
    }
  }
  // All is planned first, so that a mistake anywhere in the manifest shows before the long part.
  std::vector<std::vector<BundleEntry>> planned(targets.size());
  std::vector<std::vector<std::string>> warnings(targets.size());
  const auto plan = [&](std::size_t i) {
    const auto [kernel, arch] = targets[i];
    planned[i] = plan_entries(*kernel, *arch, records.at(kernel->tuning), warnings[i]);
  };
  parallel_for(targets.size(), plan, options.threads);
  std::set<std::string_view> reported;
  for (const std::vector<std::string>& of_entry : warnings) {
    for (const std::string& warning : of_entry) {
      if (options.warn && reported.insert(warning).second) options.warn(warning);
    }
  }

  std::vector<BundleEntry> entries;
  for (std::vector<BundleEntry>& some : planned) std::ranges::move(some, std::back_inserter(entries));
  std::vector<std::pair<BundleEntry*, std::size_t>> variants;
  for (BundleEntry& entry : entries) {
    for (std::size_t variant = 0; variant < entry.code.size(); ++variant) variants.emplace_back(&entry, variant);
  }
  const Nvrtc& nvrtc = Nvrtc::get();
  std::mutex mutex;
  std::size_t done = 0;
  if (options.progress) options.progress(done, variants.size());
  const auto compile = [&](std::size_t i) {
    const auto [entry, variant] = variants[i];
    entry->code[variant] = compile_cached(entry->plan.variants[variant], entry->plan.arch, nvrtc);
    const std::lock_guard lock(mutex);
    if (options.progress) options.progress(++done, variants.size());
  };
  parallel_for(variants.size(), compile, options.threads);
  return encode_bundle(entries);
}

void build_bundle(const std::string& manifest_path, const std::string& bundle_path, const BuildOptions& options) {
  const Manifest manifest = read_manifest(manifest_path);
  check_output(bundle_path, manifest.files);
  write_file(bundle_path, compile_bundle(manifest.kernels, options));
}

}  // namespace frit
