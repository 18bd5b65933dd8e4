#pragma once

#include <map>
#include <string>
#include <vector>

#include "api/inspect.h"
#include "tests/harness/tensor.h"

namespace frit::testing {

// One call of a program, on seeded inputs. `signature` is as in "x=bf16[3,8] k=2".
class Trial {
 public:
  Trial(const std::string& text, const std::string& signature, const Options& options = {.device = test_device()});

  Tensor& tensor(const std::string& name) { return tensors_.at(name); }
  // Makes an output the same memory as an input.
  void alias(const std::string& output, const std::string& input);
  void pick_configs(ConfigPicker picker) { picker_ = std::move(picker); }
  LaunchReport run();

  const std::vector<Output>& outputs() const { return outputs_; }
  std::vector<double> values(const std::string& name);
  // Its code for dense, aligned arguments.
  Plan plan(const std::string& arch) const;

 private:
  std::string text_;
  Options options_;
  ConfigPicker picker_;
  std::map<std::string, Tensor> tensors_;
  std::vector<NamedArgument> arguments_;
  std::vector<std::string> input_names_;
  std::vector<Output> outputs_;
};

// Runs the program on the test device and on the reference evaluator, and expects results that differ by rounding at
// most. Returns what the device did.
LaunchReport expect_as_reference(const std::string& text, const std::string& signature,
                                 const std::string& arch = "sm_90");

}  // namespace frit::testing
