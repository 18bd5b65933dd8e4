#include "tools/cli/self_test.h"

#include "support/error.h"
#include "support/text.h"
#include "tools/cli/tensors.h"

namespace frit::embedded {
std::string_view schedules();
}

namespace frit::cli {
namespace {

std::vector<NamedTensor> results_on(const Job& job, const Device& device) {
  const Tensors tensors(job, resolve(device));
  Program(job.text, job.library_options(device))(tensors.arguments());
  return tensors.results();
}

}  // namespace

std::vector<SelfTest> self_tests() {
  const Json list = parse_json(embedded::schedules(), "schedules.json");
  std::vector<SelfTest> tests;
  for (const Json& entry : *list.as<Json::Array>()) {
    const auto text = [&](std::string_view key) { return *entry.get<std::string>(key); };
    // An 8-bit product has its own, since the tensor cores of sm_89 keep only 13 bits of such a sum.
    const double* tolerance = entry.get<double>("tolerance");
    SelfTest& test = tests.emplace_back(
        SelfTest{text("name"), text("schedule"), {text("program")}, tolerance ? *tolerance : kDefaultTolerance});
    for (const Json& word : *entry.get<Json::Array>("inputs")) test.job.inputs.push_back(*word.as<std::string>());
  }
  return tests;
}

Finding run_self_test(const SelfTest& test, const Device& device) {
  try {
    const Job job(test.job);
    const std::vector<NamedTensor> actual = results_on(job, device);
    const std::vector<NamedTensor> expected = results_on(job, "ref");
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const std::string fault = difference(actual[i].tensor, expected[i].tensor, test.tolerance);
      if (!fault.empty()) fail_system("in '{}', {}", expected[i].name, fault);
    }
    return {"schedule", test.name};
  } catch (const Error& error) {
    return {"schedule",
            fmt::format("{}: {}\n    to repeat it: frit run '{}' --in '{}' --device {}", test.name, error.what(),
                        test.job.program, join(test.job.inputs, "' '"), device.name()),
            false};
  }
}

}  // namespace frit::cli
