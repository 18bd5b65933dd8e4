#include "tests/codegen/trial.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "api/signature.h"
#include "tests/harness/random.h"

namespace frit::testing {
namespace {

// Integers are distinct and start at -1, so they serve as indices and as slots.
std::vector<Bits> seeded_elements(DType type, std::int64_t count, Random& random) {
  std::vector<Bits> elements(count);
  for (std::int64_t i = 0; i < count; ++i) {
    elements[i] = is_float(type) ? encode_float(type, random.uniform(-4, 4))
                                 : encode_integer(type, type == boolean ? random.below(2) : i - 1);
  }
  return elements;
}

}  // namespace

Trial::Trial(const std::string& text, const std::string& signature, const Options& options)
    : text_(text), options_(options) {
  std::vector<ArgumentSpec> specs;
  std::istringstream words(signature);
  for (std::string word; words >> word;) {
    const NamedType entry = split_named_type(word);
    specs.push_back(parse_spec(entry.name, entry.type));
    input_names_.push_back(entry.name);
  }
  Random random(1);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const ArgumentSpec& spec = specs[i];
    if (!spec.is_tensor) {
      arguments_.push_back(
          {input_names_[i], spec.type == f64 ? Argument(spec.example->real) : Argument(spec.example->integer)});
      continue;
    }
    std::vector<std::int64_t> shape;
    std::int64_t count = 1;
    for (const SizeSpec& size : spec.shape) count *= shape.emplace_back(*size.fixed);
    Tensor& input = tensors_.try_emplace(spec.name, options.device, spec.type, shape).first->second;
    input.write(seeded_elements(spec.type, count, random));
    arguments_.push_back({input_names_[i], input.view()});
  }
  outputs_ = Program(text, options).outputs(arguments_);
  for (const Output& output : outputs_) {
    const auto [entry, is_new] = tensors_.try_emplace(output.name, options.device, output.type, output.shape);
    if (is_new) arguments_.push_back({output.name, entry->second.view()});
  }
}

void Trial::alias(const std::string& output, const std::string& input) {
  for (NamedArgument& argument : arguments_) {
    if (argument.name == output) argument.value = tensor(input).view();
  }
}

LaunchReport Trial::run() {
  const Program program(text_, options_);
  if (picker_) frit::pick_configs(program, picker_);
  return call_and_report(program, arguments_);
}

std::vector<double> Trial::values(const std::string& name) {
  const DType type = tensor(name).view().type();
  std::vector<double> result;
  for (Bits bits : tensor(name).read()) result.push_back(decode_float(f64, convert(type, f64, bits)));
  return result;
}

Plan Trial::plan(const std::string& arch) const {
  const Elaboration elaboration = elaborate(*parse_program(text_), specs_of(arguments_));
  return build_plan(elaboration.graph, elaboration.shape_env, parse_target(arch),
                    {.fast = options_.fast, .batch_invariant = options_.batch_invariant}, Variants::first);
}

LaunchReport expect_as_reference(const std::string& text, const std::string& signature, const std::string& arch) {
  SCOPED_TRACE(text + "\nwith " + signature + " on " + arch);
  Trial actual(text, signature, {.device = test_device(arch)});
  Trial expected(text, signature, {.device = "ref"});
  LaunchReport report = actual.run();
  expected.run();
  // An updated input is compared too.
  for (const PlanParameter& parameter : actual.plan("sm_90").parameters) {
    if (!parameter.is_written()) continue;
    const std::vector<double> got = actual.values(parameter.name);
    const std::vector<double> wanted = expected.values(parameter.name);
    const bool is_real = is_float(parameter.type);
    const double step = is_real ? std::ldexp(1.0, -float_format(parameter.type).mantissa_bits) : 0;
    double largest = 0;
    for (double value : wanted) largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : largest;
    std::size_t wrong = 0;
    std::size_t rounded_apart = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const double error = std::fabs(got[i] - wanted[i]) - (is_real ? 1e-5 * std::fabs(wanted[i]) + 1e-6 * largest : 0);
      if (error <= 0) continue;
      const double least = is_real ? float_format(parameter.type).min_normal() : 0;
      ++(error <= step * std::max(std::fabs(wanted[i]), least) ? rounded_apart : wrong);
    }
    EXPECT_EQ(wrong, 0) << parameter.name;
    // Few values lie so near a rounding boundary that they may fall on either side of it.
    EXPECT_LE(rounded_apart, 1 + got.size() / 100) << parameter.name;
    EXPECT_TRUE(actual.tensor(parameter.name).surroundings_intact()) << parameter.name;
  }
  return report;
}

}  // namespace frit::testing
