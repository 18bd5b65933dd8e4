#include "api/inspect.h"
#include "runtime/device_memory.h"
#include "support/error.h"
#include "tools/cli/command.h"

namespace frit::cli {
namespace {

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

void doctor() {
  std::vector<Finding> findings = examine_system();
  findings.push_back(try_kernel(why_no_gpu().empty() ? "cuda" : "sim"));
  for (const Finding& finding : findings) {
    print(fmt::format("{:3} {:10} {}\n", finding.ok ? "ok" : "no", finding.subject, finding.text));
  }
  if (!findings.back().ok) fail_system("kernels cannot run on this machine");
}

}  // namespace

Command doctor_command() {
  return {"doctor", "Check the driver, the compiler and the cache, and try a kernel", {}, doctor};
}

}  // namespace frit::cli
