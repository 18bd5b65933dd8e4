#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The backward pass of a whole program, for a framework's autograd. It is the program's own text, so that errors point
// at the user's lines, with one more line:
//
//   $vjp 0:dy 2:dz > x:dx
//
// Here the new inputs dy and dz are the gradients of outputs 0 and 2, and the one output dx is the gradient of the
// input x. Outputs count in the order of the program's ending, and then come the updated inputs, which now stay as they
// are. A further such line differentiates that program in turn.
namespace frit::frontend {

struct BackwardStep {
  // Each with the name of its gradient.
  std::vector<std::pair<std::size_t, std::string>> outputs;
  std::vector<std::pair<std::string, std::string>> inputs;
};

// Takes those lines off the end of `text`.
std::vector<BackwardStep> take_backward_steps(std::string_view& text);

}  // namespace frit::frontend
