#include "api/inspect.h"
#include "runtime/device_memory.h"
#include "support/error.h"
#include "tools/cli/command.h"
#include "tools/cli/features.h"
#include "tools/cli/self_test.h"

namespace frit::cli {
namespace {

struct DoctorOptions {
  bool full = false;
  bool schedules = false;
  std::string device;
};

// Compiles a kernel, runs it and checks its result.
Finding try_kernel(const Device& device) {
  try {
    Gpu& gpu = *resolve(device);
    const float x[] = {1, -2, 0.25};
    float y[] = {0, 0, 0};
    DeviceBuffer buffer(gpu, sizeof x);
    buffer.upload(x);
    const TensorView tensor(buffer.data(), f32, {3});
    Program("y = 2 * x + 1", {.device = device})({{"x", tensor}, {"y", tensor}});
    buffer.download(y);
    if (y[0] != 3 || y[1] != -3 || y[2] != 1.5) return {"kernel", "gave a wrong result on " + gpu.name(), false};
    return {"kernel", "compiled and ran on " + gpu.name()};
  } catch (const Error& error) {
    return {"kernel", error.what(), false};
  }
}

// Returns whether all is well.
bool report(const Finding& finding) {
  print(fmt::format("{:3} {:10} {}\n", finding.ok ? "ok" : "no", finding.subject, finding.text));
  return finding.ok;
}

void try_every_schedule(const Device& device) {
  const std::vector<SelfTest> tests = self_tests();
  int failed = 0;
  for (const SelfTest& test : tests) failed += report(run_self_test(test, device)) ? 0 : 1;
  const std::string name = resolve(device)->name();
  if (failed != 0) fail_system("{} of {} programs failed on {}", failed, tests.size(), name);
  print(fmt::format("All {} programs agree with the reference evaluator on {}.\n", tests.size(), name));
}

void doctor(const DoctorOptions& options) {
  const Device device(!options.device.empty() ? options.device : why_no_gpu().empty() ? "cuda" : "sim");
  if (device == Device("ref")) fail("doctor tries kernels, and 'ref' runs none; name a GPU or the simulator");
  if (options.schedules) return try_every_schedule(device);
  for (const Finding& finding : examine_system()) report(finding);
  bool is_well = report(try_kernel(device));
  if (!is_well && !options.full) fail_system("kernels cannot run on this machine");
  if (!options.full) return;
  // Even if that kernel failed, since a feature may be the cause.
  for (const Finding& finding : try_features(device)) is_well &= report(finding);
  if (!is_well) fail_system("some kernels do not run rightly on this machine");
}

}  // namespace

Command doctor_command() {
  const auto options = std::make_shared<DoctorOptions>();
  return {
      "doctor",
      "Check the driver, the compiler and the cache, and try a kernel",
      {{"--full", &options->full,
        "Also check every kind of schedule, with each of the GPU's optional features on and off"},
       {"--schedules", &options->schedules, "Only compare every kind of schedule with the reference evaluator, once"},
       {"--device", &options->device, "cuda, cuda:N, sim or sim:sm_80; by default a GPU, else sim", "DEVICE"}},
      [options] { doctor(*options); }};
}

}  // namespace frit::cli
