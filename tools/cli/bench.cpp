#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "tools/cli/tensors.h"

namespace frit::cli {
namespace {

constexpr int kL2BytesAttribute = 38;
constexpr std::int64_t kMaxSets = 64;
constexpr int kSamples = 15;
constexpr double kSampleMicroseconds = 5000;
constexpr double kMaxCallsPerSample = 1000;

struct BenchOptions {
  JobOptions job;
  std::string device = "cuda";
  bool json = false;
};

// Times back-to-back calls of some work, each on the next of several sets of buffers.
class Stopwatch {
 public:
  Stopwatch(Gpu& gpu, std::int64_t sets, std::function<void(std::int64_t set)> work)
      : gpu_(gpu), sets_(sets), work_(std::move(work)) {
    microseconds_per_call(sets);  // warms up
    calls_ = std::llround(std::clamp(kSampleMicroseconds / microseconds_per_call(sets), 1.0, kMaxCallsPerSample));
  }

  void sample() { samples_.push_back(microseconds_per_call(calls_)); }

  double median_microseconds() {
    std::sort(samples_.begin(), samples_.end());
    return samples_[samples_.size() / 2];
  }

 private:
  double microseconds_per_call(std::int64_t calls) {
    const double milliseconds = elapsed_milliseconds(gpu_, nullptr, [&] {
      for (std::int64_t i = 0; i < calls; ++i) work_(next_++ % sets_);
    });
    return 1000 * milliseconds / static_cast<double>(calls);
  }

  Gpu& gpu_;
  std::int64_t sets_;
  std::function<void(std::int64_t)> work_;
  std::int64_t next_ = 0;
  std::int64_t calls_ = 1;
  std::vector<double> samples_;
};

struct Measurement {
  int kernels;
  std::int64_t bytes;
  double microseconds;
  double copy_microseconds;  // for the same bytes, half read and half written
  bool fits_in_cache;
};

Measurement measure(const Job& job, const Device& device, Gpu& gpu) {
  const Program program(job.text, job.library_options(device));
  std::deque<Tensors> sets;
  const Tensors& first = sets.emplace_back(job, &gpu);
  const std::int64_t bytes = first.bytes_moved();
  if (bytes == 0) fail("the tensors are empty, so there is nothing to time");

  // By the time a set of tensors comes round again, the others have pushed it out of the L2 cache.
  const std::int64_t sets_needed = 4 * std::int64_t{gpu.attribute(kL2BytesAttribute)} / bytes + 1;
  const std::int64_t set_count = std::min(sets_needed, kMaxSets);
  while (std::ssize(sets) < set_count) sets.emplace_back(job, &gpu);
  const DeviceBuffer workspace(gpu, program.workspace_bytes(first.arguments()));
  const LaunchOptions launch{.workspace = workspace.data(), .workspace_bytes = workspace.size()};
  const int kernels = call_and_report(program, first.arguments(), launch).kernels;

  const std::int64_t half = (bytes + 1) / 2, spacing = (half + 255) / 256 * 256;
  // Memory that was never written may be quicker to read than real data.
  DeviceBuffer copies(gpu, 2 * spacing * set_count);
  const Input noise{{.name = "copied", .type = f16, .shape = {{.example = spacing * set_count}}}};
  copies.upload(noise.tensor().data());
  Stopwatch kernel(gpu, set_count, [&](std::int64_t set) { program(sets[set].arguments(), launch); });
  Stopwatch copy(gpu, set_count, [&](std::int64_t set) {
    char* source = static_cast<char*>(copies.data()) + 2 * spacing * set;
    gpu.copy(source + spacing, source, half);
  });
  for (int i = 0; i < kSamples; ++i) {  // in turn, so that both meet the same clocks
    kernel.sample();
    copy.sample();
  }
  return {kernels, bytes, kernel.median_microseconds(), copy.median_microseconds(), sets_needed > kMaxSets};
}

void bench(const BenchOptions& options) {
  const Job job(options.job);
  job.warn();
  const Device device(options.device);
  if (device.kind() != Device::Kind::cuda) fail("bench times a GPU, and '{}' is not one", options.device);
  if (const std::string reason = why_no_gpu(); !reason.empty()) {
    fail_system(
        "there is no GPU here, so nothing was timed: {}\nWithout one, 'frit explain' gives a kernel's "
        "resources, and 'frit run --json' the bytes that it moves.",
        reason);
  }
  Gpu& gpu = *resolve(device);
  const Measurement result = measure(job, device, gpu);
  const double rate = static_cast<double>(result.bytes) / result.microseconds / 1000;
  const double copy_rate = static_cast<double>(result.bytes) / result.copy_microseconds / 1000;

  if (result.fits_in_cache) note("these tensors are so small that the times show launches and the cache, not memory");
  if (options.json) {
    return print_json(Json::Object{{"device", gpu.name()},
                                   {"model", gpu.model()},
                                   {"kernels", result.kernels},
                                   {"bytes", result.bytes},
                                   {"microseconds", result.microseconds},
                                   {"gigabytes_per_second", rate},
                                   {"copy_microseconds", result.copy_microseconds},
                                   {"copy_gigabytes_per_second", copy_rate}});
  }
  print(fmt::format("{} ({}): {} kernel{}, {} bytes\n", gpu.name(), gpu.model(), result.kernels,
                    result.kernels == 1 ? "" : "s", result.bytes));
  print(fmt::format("program {:10.2f} us {:8.1f} GB/s, {:.0f}% of the copy's rate\n", result.microseconds, rate,
                    100 * rate / copy_rate));
  print(fmt::format("copy    {:10.2f} us {:8.1f} GB/s\n", result.copy_microseconds, copy_rate));
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {"bench", "Time a program on a GPU, beside a copy of as many bytes",
          options->job.with({
              {"--device", &options->device, "cuda or cuda:N", "DEVICE"},
              {"--json", &options->json, "Report as JSON"},
          }),
          [options] { bench(*options); }};
}

}  // namespace frit::cli
