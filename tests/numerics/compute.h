#pragma once

#include <string>
#include <vector>

#include "support/text.h"
#include "tests/harness/tensor.h"

namespace frit::testing {

// The elements of each expression, all from one program, since a compile costs more than a run.
inline std::vector<std::vector<Bits>> compute(const Device& device, const std::vector<std::string>& expressions,
                                              std::vector<NamedArgument> arguments) {
  const Program program("return " + join(expressions), {.device = device});
  const std::vector<Output> outputs = program.outputs(arguments);
  std::vector<Tensor> tensors;
  for (const Output& output : outputs) {
    arguments.push_back({output.name, tensors.emplace_back(device, output.type, output.shape).view()});
  }
  program(arguments);
  std::vector<std::vector<Bits>> results;
  results.reserve(tensors.size());
  for (Tensor& tensor : tensors) results.push_back(tensor.read());
  return results;
}

}  // namespace frit::testing
