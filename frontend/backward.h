#pragma once

#include <string>
#include <string_view>
#include <vector>

// The backward pass of a whole program, for a framework's autograd. It is the program's own text, so that errors point
// at the user's lines, with one more line:
//
//   $vjp y:dy z:dz > x:dx
//
// Here the new inputs dy and dz are the gradients of the outputs y and z, the one output dx is the gradient of the
// input x, and nothing is updated in place. A further such line differentiates that program in turn.
namespace frit::frontend {

struct BackwardStep {
  struct Pair {
    std::string value;
    std::string gradient;
  };
  std::vector<Pair> outputs;
  std::vector<Pair> inputs;
};

// Takes those lines off the end of `text`.
std::vector<BackwardStep> take_backward_steps(std::string_view& text);

}  // namespace frit::frontend
