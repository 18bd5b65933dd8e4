#include "tools/cli/self_test.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/text.h"
#include "tools/cli/tensors.h"

namespace frit::embedded {
std::string_view schedules();
}

namespace frit::cli {
namespace {

// An entry may give its own: an 8-bit product does, since the tensor cores of sm_89 keep only 13 bits of such a sum.
constexpr double kDefaultTolerance = 2e-5;

bool are_neighbours(DType type, double a, double b) {
  const Bits first = encode_float(type, a), second = encode_float(type, b);
  return std::isfinite(a - b) && std::max(first, second) - std::min(first, second) == 1;
}

std::vector<double> values_of(const HostTensor& tensor) {
  std::vector<double> values(element_count(tensor.shape).value());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = decode_float(f64, convert(tensor.type, f64, read_element(tensor.data(), tensor.type, i)));
  }
  return values;
}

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
    const double* tolerance = entry.get<double>("tolerance");
    SelfTest& test = tests.emplace_back(
        SelfTest{text("name"), text("schedule"), {text("program")}, tolerance ? *tolerance : kDefaultTolerance});
    for (const Json& word : *entry.get<Json::Array>("inputs")) test.job.inputs.push_back(*word.as<std::string>());
  }
  return tests;
}

std::string difference(const HostTensor& actual, const HostTensor& expected, double tolerance) {
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  double largest = 0;
  for (const double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
  const DType type = expected.type;
  const double slack = is_float(type) ? tolerance * largest : 0;
  std::size_t rounded_apart = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (std::fabs(got[i] - wanted[i]) <= slack) continue;
    // A value beside a tie may round either way, but only a few values are that close to one.
    if (is_float(type) && are_neighbours(type, got[i], wanted[i]) && ++rounded_apart <= got.size() / 100) continue;
    return fmt::format("element {} is {}, and should be {}", i, got[i], wanted[i]);
  }
  return "";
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
