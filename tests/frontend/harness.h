#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/frontend.h"

// Runs programs through the front end and the reference evaluator.
//
// Arguments and results are written as words: `k=3`, `eps=0.5`, `on=true`, `x=f16[2,2]{1,2,nan,-0}`. A tensor with no
// braces holds 0, 1, 2 and so on. Among results, `~` in place of `=` allows a relative error of 1e-6.
namespace frit::test {

struct Array {
  std::string name;
  bool is_tensor = true;
  bool is_approximate = false;
  DType type = f32;
  std::vector<std::int64_t> shape;
  std::vector<double> values;
};

std::vector<Array> parse_arrays(std::string_view words);

// What the front end is told of the sizes. With `unknown`, a size of 1 is fixed, since an unknown one never broadcasts.
enum class Sizes { examples, fixed, unknown };

struct Elaborated {
  ShapeEnv shape_env;
  Graph graph;
  std::vector<std::string> warnings;

  // Whether the arguments meet the plan's requirements.
  bool accepts(const std::vector<Array>& arguments) const;
  // The written parameters, in order.
  std::vector<Array> run(const std::vector<Array>& arguments) const;
};

// The graph is verified.
Elaborated elaborate_for(std::string_view program, const std::vector<Array>& arguments, Sizes sizes = Sizes::examples);

struct Case {
  std::string_view program;
  std::string_view arguments;
  std::string_view expected;
  bool needs_sizes = false;  // it cannot be compiled with Sizes::unknown
};

// Each case must give the expected results with each kind of Sizes.
void expect_results(std::initializer_list<Case> cases);

// Each case must be refused with an input error that contains the expected text.
void expect_errors(std::initializer_list<Case> cases);

}  // namespace frit::test
