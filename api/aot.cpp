// Compiles a manifest into a bundle.

#include <llvm/Support/Threading.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <set>
#include <thread>

#include "api/inspect.h"
#include "api/manifest.h"
#include "api/signature.h"
#include "checkpoint/io/file.h"
#include "runtime/bundle_file.h"
#include "runtime/jit.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

// Runs job(0) to job(count - 1), and throws what the earliest that failed threw.
void run_in_parallel(std::size_t count, int threads, const std::function<void(std::size_t)>& job) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> failures(count);
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        job(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;
      }
    }
  };
  {
    const std::size_t wanted = threads > 0 ? threads : llvm::hardware_concurrency().compute_thread_count();
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min(wanted, count)) helpers.emplace_back(work);
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

// Without the differences that editors make, so that the bundle does not depend on them.
std::string tidied(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string result;
  for (const char c : text) {
    if (c == '\n') result.erase(result.find_last_not_of(" \t\r") + 1);
    result += c;
  }
  result.erase(result.find_last_not_of(" \t\r\n") + 1);
  return result;
}

BundleEntry plan_entry(const ManifestKernel& kernel, const std::string& arch) try {
  std::vector<NamedType> types(kernel.signature.size());
  std::transform(kernel.signature.begin(), kernel.signature.end(), types.begin(), split_named_type);
  const std::vector<ArgumentSpec> signature = parse_signature(types);
  BundleEntry entry{tidied(kernel.program), {}, kernel.fast, kernel.batch_invariant, kernel.dense_only};
  for (const ArgumentSpec& spec : signature) entry.signature.push_back(to_string(spec));
  const Elaboration elaboration = elaborate(*parse_program(entry.program), signature);
  entry.plan = build_plan(elaboration.graph, elaboration.shape_env, parse_target(arch),
                          {kernel.fast, kernel.batch_invariant}, kernel.dense_only ? Variants::dense : Variants::all);
  entry.code.resize(entry.plan.variants.size());
  return entry;
} catch (const Error& error) {
  if (kernel.origin.empty()) throw;
  throw Error(error.kind(),
              fmt::format("{}: for {} on {}:\n{}", kernel.origin, join(kernel.signature, " "), arch, error.what()),
              error.line(), error.column());
}

}  // namespace

std::string compile_bundle(std::span<const ManifestKernel> kernels, const BuildOptions& options) {
  std::vector<std::pair<const ManifestKernel*, const std::string*>> targets;
  for (const ManifestKernel& kernel : kernels) {
    std::set<std::string_view> seen;
    for (const std::string& arch : kernel.architectures) {
      if (seen.insert(arch).second) targets.emplace_back(&kernel, &arch);
    }
  }
  // All is planned first, so that a mistake anywhere in the manifest shows before the long part.
  std::vector<BundleEntry> entries(targets.size());
  run_in_parallel(targets.size(), options.threads,
                  [&](std::size_t i) { entries[i] = plan_entry(*targets[i].first, *targets[i].second); });

  std::vector<std::pair<BundleEntry*, std::size_t>> variants;
  for (BundleEntry& entry : entries) {
    for (std::size_t variant = 0; variant < entry.code.size(); ++variant) variants.emplace_back(&entry, variant);
  }
  const Nvrtc& nvrtc = Nvrtc::get();
  std::mutex mutex;
  std::size_t done = 0;
  if (options.progress) options.progress(done, variants.size());
  run_in_parallel(variants.size(), options.threads, [&](std::size_t i) {
    const auto [entry, variant] = variants[i];
    entry->code[variant] = compile_cached(entry->plan.variants[variant], entry->plan.arch, nvrtc);
    const std::lock_guard lock(mutex);
    if (options.progress) options.progress(++done, variants.size());
  });
  return encode_bundle(entries);
}

void build_bundle(const std::string& manifest_path, const std::string& bundle_path, const BuildOptions& options) {
  const Manifest manifest = read_manifest(manifest_path);
  check_output(bundle_path, manifest.files);
  write_file(bundle_path, compile_bundle(manifest.kernels, options));
}

}  // namespace frit
