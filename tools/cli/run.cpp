#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <map>

#include "checkpoint/io/npy.h"
#include "checkpoint/io/safetensors.h"
#include "support/error.h"
#include "tools/cli/literal.h"
#include "tools/cli/tensors.h"

namespace frit::cli {
namespace {

struct RunOptions {
  JobOptions job;
  std::string out;
  std::string device;
  std::vector<std::string> bundles;
  bool json = false;
};

Device choose_device(const std::string& name) {
  if (!name.empty()) return name;
  if (why_no_gpu().empty()) return "cuda";
  note("no usable GPU, so this runs on the simulator ('frit doctor' says why)");
  return "sim";
}

// The results may replace the file of their inputs, but not take its other tensors with it.
void check_destination(const RunOptions& options, const Job& job) {
  std::vector<std::string> others = options.bundles;
  if (has_extension(options.job.program, ".frit")) others.push_back(options.job.program);
  check_output(options.out, others);
  const auto is_replaced = [&](const std::string& file) { return llvm::sys::fs::equivalent(file, options.out); };
  if (has_extension(options.out, ".npy") || std::none_of(job.files.begin(), job.files.end(), is_replaced)) return;
  const std::vector<PlanParameter>& parameters = job.elaboration.graph.parameters;
  const SafetensorsFile file(options.out);
  for (const std::string& name : file.names()) {
    const auto is_result = [&](const PlanParameter& parameter) {
      return parameter.name == name &&
             (parameter.role == PlanParameter::Role::output || parameter.role == PlanParameter::Role::updated);
    };
    if (std::none_of(parameters.begin(), parameters.end(), is_result)) {
      fail("{} is an input, and its '{}' would be lost; write the results to another file", options.out, name);
    }
  }
}

void save(const std::string& path, const std::vector<NamedTensor>& results) {
  if (!has_extension(path, ".npy")) return write_safetensors(path, results);
  if (results.size() != 1)
    fail("{} can hold one tensor, and the program gives {}: use .safetensors", path, results.size());
  write_npy(path, results[0].tensor);
}

Json traffic_json(const std::vector<Traffic>& traffic) {
  std::map<std::string, Traffic> by_name;  // in x = x + 1, two tensors have one name
  for (const Traffic& tensor : traffic) {
    by_name[tensor.name].loaded += tensor.loaded;
    by_name[tensor.name].stored += tensor.stored;
  }
  Json::Object object;
  for (const auto& [name, total] : by_name) {
    object.emplace_back(name, Json::Object{{"loaded", total.loaded}, {"stored", total.stored}});
  }
  return object;
}

Json report_json(const Device& device, const LaunchReport& report, const std::vector<NamedTensor>& results) {
  Json::Object outputs;
  for (const auto& [name, tensor] : results) outputs.emplace_back(name, describe(tensor.type, tensor.shape));
  Json::Object object = {
      {"device", report.device}, {"kernels", report.kernels}, {"compiles", counters().compiles}, {"outputs", outputs}};
  if (device.kind() == Device::Kind::simulator) {
    object.emplace_back("traffic", traffic_json(report.traffic));
    object.emplace_back("matrix_multiplies", report.matrix_multiplies);
  }
  return object;
}

void run(const RunOptions& options) {
  const Job job(options.job);
  job.warn();
  if (!options.out.empty()) check_destination(options, job);
  const Device device = choose_device(options.device);
  Options library_options = job.library_options(device);
  for (const std::string& path : options.bundles) library_options.bundles.push_back(Bundle::from_file(path));
  const Program program(job.text, library_options);
  const Tensors tensors(job, resolve(device));
  const LaunchReport report = call_and_report(program, tensors.arguments());
  const std::vector<NamedTensor> results = tensors.results();

  if (!options.out.empty()) save(options.out, results);
  if (options.json) return print_json(report_json(device, report, results));
  if (!options.out.empty()) return;
  for (const auto& [name, tensor] : results) {
    print(fmt::format("{}: {}\n{}\n", name, describe(tensor.type, tensor.shape), format_tensor(tensor)));
  }
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  return {
      "run", "Run a program, and print or save its results",
      options->job.with({
          {"-o,--out", &options->out, "Save the results: .safetensors, or .npy for a single one", "FILE"},
          {"--device", &options->device, "cuda, cuda:N, sim, sim:sm_80 or ref; by default a GPU, else sim", "DEVICE"},
          {"--bundle", &options->bundles, "Take kernels from a bundle that 'frit aot' made", "FILE"},
          {"--json", &options->json, "Report the device, launches, compiles and traffic as JSON"},
      }),
      [options] { run(*options); }};
}

}  // namespace frit::cli
