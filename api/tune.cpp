// Tries the neighbours of each group's config, a group at a time, and keeps the quickest that gives the same results.

#include "api/tune.h"

#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "api/difference.h"
#include "api/trial_memory.h"
#include "api/tuning_records.h"
#include "runtime/disk_cache.h"
#include "support/error.h"

namespace frit {
namespace {

using Configs = std::vector<ScheduleConfig>;

constexpr int kL2BytesAttribute = 38;
constexpr int kSamples = 21;
// A smaller gain may be noise.
constexpr double kLeastGain = 1.02;

// Events are too coarse for the median of a short kernel's times to mean much, so this is the mean of the middle third.
// A copy before each call empties the cache, and keeps the GPU busy while the call is queued.
Clock cold_cache_clock(Gpu& gpu) {
  const std::size_t bytes = gpu.attribute(kL2BytesAttribute);
  const auto flush = std::make_shared<DeviceBuffer>(gpu, 2 * bytes);
  return [&gpu, flush, bytes](std::span<const ScheduleConfig>, const std::function<void()>& call) {
    std::array<double, kSamples> samples{};
    for (double& sample : samples) {
      gpu.copy(static_cast<char*>(flush->data()) + bytes, flush->data(), bytes);
      sample = 1000 * elapsed_milliseconds(gpu, nullptr, call);
    }
    std::ranges::sort(samples);
    const std::span middle = std::span(samples).subspan(kSamples / 3, kSamples / 3);
    return std::accumulate(middle.begin(), middle.end(), 0.0) / static_cast<double>(middle.size());
  };
}

class Tuner {
 public:
  Tuner(const Source& source, std::span<const ArgumentSpec> signature, const Elaboration& elaboration,
        const Example& example, Gpu& gpu, const TuneOptions& options, const Clock& clock)
      : source_(source),
        signature_(signature),
        elaboration_(elaboration),
        example_(example.bindings()),
        gpu_(gpu),
        options_(options),
        clock_(clock),
        memory_(gpu, elaboration.graph.parameters, example_) {}

  Tuned search(std::vector<TuningRecord::Group>& groups) {
    Configs defaults;
    std::vector<Configs> neighbours;
    const auto standard = plan([&](const ScheduleConfig& chosen, const ConfigSpace& space) {
      neighbours.push_back(space.neighbours(chosen, std::bind_front(&Tuner::value_of, this)));
      return defaults.emplace_back(chosen);
    });
    is_new(*standard);
    const double time = measure(*standard, defaults);
    say(fmt::format("{:9.2f} us  the default", time));
    Tuned result{time, time};
    Configs best = defaults;
    for (std::size_t group = 0; group < defaults.size(); ++group) {
      const auto [config, quickest] = search_group(best, group, neighbours[group], result.best_microseconds);
      best[group] = config;
      result.best_microseconds = quickest;
      groups.push_back({to_json(defaults[group]), changes_between(defaults[group], config)});
    }
    return result;
  }

 private:
  std::pair<ScheduleConfig, double> search_group(const Configs& start, std::size_t group, const Configs& candidates,
                                                 double start_time) {
    std::pair best(start[group], start_time);
    Configs configs = start;
    int left = options_.candidates;
    for (auto next = candidates.begin(); next != candidates.end() && left > 0; ++next) {
      configs[group] = *next;
      const std::string subject =
          fmt::format("group {} of {}: {}", group + 1, start.size(), to_string(changes_between(start[group], *next)));
      try {
        const auto prepared =
            plan([&](const ScheduleConfig&, const ConfigSpace& space) { return configs.at(space.group); });
        if (!is_new(*prepared)) continue;
        --left;
        const double time = measure(*prepared, configs);
        say(fmt::format("{:9.2f} us  {}", time, subject));
        if (time < best.second && time * kLeastGain < start_time) best = {*next, time};
      } catch (const Error& error) {
        gpu_.synchronise();  // which throws if the fault has spoilt the context
        say(fmt::format("    rejected  {}: {}", subject, error.what()));
      }
    }
    return best;
  }

  Expr value_of(const Expr& leaf) const {
    if (leaf.fn() == Fn::multiprocessors) return gpu_.multiprocessors();
    return leaf.fn() == Fn::cluster_limit ? cluster_limit(gpu_) : Expr(evaluate(leaf, example_));
  }

  std::unique_ptr<Prepared> plan(ConfigPicker picker) const {
    Source source = source_;
    source.hooks = {std::move(picker)};
    const Variants variants = source.options.dense_only ? Variants::dense : Variants::all;
    return prepare_for_jit(source, signature_, elaboration_, gpu_, variants, "");
  }

  // Many changes to a config leave a given program's code as it was.
  bool is_new(const Prepared& prepared) { return sources_.insert(prepared.flat().plan().variants.at(0).source).second; }

  // The first results are the ones that all others must agree with.
  double measure(const Prepared& prepared, const Configs& configs) {
    Call call(prepared.flat(), memory_.bindings());
    if (!call.inputs_fit() || !call.outputs_fit() || !call.select()) fail("the arguments do not fit the options");
    const DeviceBuffer workspace(gpu_, call.workspace_bytes());
    const auto run = [&] {
      prepared.run(call, {nullptr, workspace.data(), workspace.size()}, Executable::MissingWorkspace::refuse, nullptr);
    };
    memory_.reset();
    run();
    const std::vector<NamedTensor> results = memory_.results();
    if (expected_.empty()) expected_ = results;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const HostTensor &actual = results[i].tensor, &expected = expected_[i].tensor;
      if (source_.options.batch_invariant && actual.bytes.view != expected.bytes.view)
        fail("it changes the bits of '{}'", results[i].name);
      if (const std::string fault = difference(actual, expected, kDefaultTolerance); !fault.empty())
        fail("in '{}', {}", results[i].name, fault);
    }
    return clock_(configs, run);
  }

  void say(const std::string& line) const {
    if (options_.progress) options_.progress(line);
  }

  const Source& source_;
  std::span<const ArgumentSpec> signature_;
  const Elaboration& elaboration_;
  std::vector<Binding> example_;
  Gpu& gpu_;
  const TuneOptions& options_;
  const Clock& clock_;
  TrialMemory memory_;
  std::vector<NamedTensor> expected_;
  std::set<std::string> sources_;
};

std::string text_if_any(const std::string& path) { return llvm::sys::fs::is_regular_file(path) ? read_text(path) : ""; }

void keep(const TuningRecord& record, const DiskCache& cache, const std::string& path) {
  if (!path.empty()) write_file(path, with_record(text_if_any(path), path, record));
  const DiskCache::Lock lock(cache, record.kernel);
  std::string text;
  try {
    text = with_record(cache.load_tuning(record.kernel), "", record);
  } catch (const Error&) {
    text = with_record("", "", record);  // what the cache had is damaged
  }
  if (!cache.store_tuning(record.kernel, text) && path.empty())
    fail_system("the winner is lost, since the cache '{}' cannot be written; save it to a file", cache.folder());
}

}  // namespace

Gpu& gpu_to_time(const Device& device) {
  if (device.kind() != Device::Kind::cuda) fail("tuning times a GPU, and cannot time '{}'", device.name());
  if (const std::string reason = why_no_gpu(); !reason.empty())
    fail_system("cannot time anything, since there is no GPU here: {}", reason);
  return *resolve(device);
}

Tuned tune(const Source& source, std::span<const ArgumentSpec> signature, std::span<const NamedArgument> arguments,
           const TuneOptions& options, const Clock& clock) {
  if (options.candidates < 1) fail("tuning needs at least 1 candidate, not {}", options.candidates);
  Elaboration elaboration = elaborate(*source.parsed, signature);
  const Example example(elaboration, arguments);
  example.set_examples(elaboration.shape_env);
  const DiskCache cache = DiskCache::from_environment();
  if (!options.save_to.empty()) {
    check_output(options.save_to, {});
    check_records_file(text_if_any(options.save_to), options.save_to);
  } else if (!cache.is_enabled()) {
    fail("the cache is off, so tuning needs a file to save its records to");
  }
  Gpu& gpu = clock ? *resolve(source.options.device) : gpu_to_time(source.options.device);
  TuningRecord record{tuning_key(*source.parsed, signature, source.compiler_options()), gpu.model(), gpu.arch(),
                      example};
  const Clock timer = clock ? clock : cold_cache_clock(gpu);
  const Tuned result = Tuner(source, signature, elaboration, example, gpu, options, timer).search(record.groups);
  keep(record, cache, options.save_to);
  return result;
}

}  // namespace frit
