#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace frit {

// Turns a program into its backward pass, for a framework's autograd. Its new inputs are the gradients of some outputs,
// and its outputs are the gradients of some inputs. Inputs that the program updates now stay as they are.
struct BackwardStep {
  // Each with the name of its gradient. Outputs count in the order of the program's ending, then the updated inputs.
  std::vector<std::pair<std::size_t, std::string>> outputs;
  std::vector<std::pair<std::string, std::string>> inputs;
};

// Manifests and bundles store a step as a line after the program's text, such as `$vjp 0:dy 2:dz > x:dx`.
namespace frontend {

// Each line comes after a line break.
std::string backward_lines(std::span<const BackwardStep> steps);

// Takes those lines off the end of `text`.
std::vector<BackwardStep> take_backward_steps(std::string_view& text);

}  // namespace frontend
}  // namespace frit
