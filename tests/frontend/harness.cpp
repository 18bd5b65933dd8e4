#include "tests/frontend/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "ir/evaluate.h"
#include "ir/verify.h"
#include "support/text.h"

namespace frit::test {
namespace {

std::vector<double> numbers_between(const std::string& word, char open, char close) {
  std::vector<double> numbers;
  const std::size_t start = word.find(open) + 1;
  std::istringstream list(word.substr(start, word.find(close) - start));
  for (std::string item; std::getline(list, item, ',');) numbers.push_back(std::strtod(item.c_str(), nullptr));
  return numbers;
}

std::int64_t element_count(const std::vector<std::int64_t>& shape) {
  std::int64_t count = 1;
  for (std::int64_t size : shape) count *= size;
  return count;
}

Array parse_array(const std::string& word) {
  const std::size_t split = word.find_first_of("=~");
  const std::string text = word.substr(split + 1);
  Array array{word.substr(0, split), text.find('[') != std::string::npos, word[split] == '~'};
  if (!array.is_tensor) {
    array.type = text == "true" || text == "false" ? boolean : text.find('.') == std::string::npos ? i64 : f64;
    array.values = {text == "true" ? 1 : std::strtod(text.c_str(), nullptr)};
    return array;
  }
  array.type = parse_dtype(text.substr(0, text.find('['))).value();
  for (double size : numbers_between(text, '[', ']')) array.shape.push_back(static_cast<std::int64_t>(size));
  if (text.ends_with('}')) {
    array.values = numbers_between(text, '{', '}');
  } else {
    for (std::int64_t i = 0; i < element_count(array.shape); ++i) array.values.push_back(static_cast<double>(i));
  }
  return array;
}

Number number_of(const Array& scalar) {
  const double value = scalar.values[0];
  return scalar.type == f64 ? Number::of_real(value) : Number::of_integer(static_cast<std::int64_t>(value));
}

// Dense host memory for each parameter.
class Launch {
 public:
  Launch(const Graph& graph, const std::vector<Array>& arguments) {
    arrays_.reserve(graph.parameters.size());
    for (const PlanParameter& parameter : graph.parameters) {
      if (parameter.role == PlanParameter::Role::output) {
        Array& output = arrays_.emplace_back(Array{.name = parameter.name, .type = parameter.type});
        for (const Expr& extent : parameter.shape) output.shape.push_back(evaluate(extent, bindings).integer);
      } else {
        const auto has_name = [&](const Array& array) { return array.name == parameter.name; };
        arrays_.push_back(*std::find_if(arguments.begin(), arguments.end(), has_name));
      }
      bind(arrays_.back());
    }
  }

  Array read(int parameter) const {
    Array array = arrays_[parameter];
    array.values.resize(element_count(array.shape));
    for (std::int64_t i = 0; i < std::ssize(array.values); ++i) {
      array.values[i] =
          decode_float(f64, convert(array.type, f64, read_element(bindings[parameter].data, array.type, i)));
    }
    return array;
  }

  std::vector<Binding> bindings;

 private:
  void bind(const Array& array) {
    if (!array.is_tensor) return bindings.push_back({.type = array.type, .scalar = number_of(array)});
    std::vector<std::int64_t>& strides = strides_.emplace_back(array.shape.size(), 1);
    for (auto axis = std::ssize(strides) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * array.shape[axis];
    void* data = memory_.emplace_back(element_count(array.shape) + 1).data();
    for (std::int64_t i = 0; i < std::ssize(array.values); ++i) {
      write_element(data, array.type, i, convert(f64, array.type, encode_float(f64, array.values[i])));
    }
    bindings.push_back({array.type, true, true, {}, data, array.shape, strides});
  }

  std::vector<Array> arrays_;
  std::vector<std::vector<std::int64_t>> strides_;
  std::vector<std::vector<std::uint64_t>> memory_;
};

std::string show(const std::vector<Array>& arrays) {
  return join(arrays, " ", [](const Array& array) {
    const auto spell = [](double value) { return std::isnan(value) ? "nan" : fmt::format("{}", value); };
    return fmt::format("{}={}[{}]{{{}}}", array.name, dtype_name(array.type), join(array.shape, ","),
                       join(array.values, ",", spell));
  });
}

// Makes values that are close enough equal, so that the two can be compared as text.
void absorb_allowed_error(std::vector<Array>& got, const std::vector<Array>& expected) {
  for (std::size_t i = 0; i < std::min(got.size(), expected.size()); ++i) {
    if (!expected[i].is_approximate || got[i].values.size() != expected[i].values.size()) continue;
    for (std::size_t j = 0; j < got[i].values.size(); ++j) {
      const double wanted = expected[i].values[j];
      if (std::isfinite(wanted) && std::abs(got[i].values[j] - wanted) <= 1e-6 * std::abs(wanted))
        got[i].values[j] = wanted;
    }
  }
}

void expect_result(const Case& test, Sizes sizes) {
  const std::vector<Array> arguments = parse_arrays(test.arguments);
  const std::vector<Array> expected = parse_arrays(test.expected);
  const Elaborated program = elaborate_for(test.program, arguments, sizes);
  ASSERT_TRUE(program.accepts(arguments));
  std::vector<Array> results = program.run(arguments);
  absorb_allowed_error(results, expected);
  EXPECT_EQ(show(results), show(expected));
}

}  // namespace

std::vector<Array> parse_arrays(std::string_view words) {
  std::vector<Array> arrays;
  std::istringstream stream{std::string(words)};
  for (std::string word; stream >> word;) arrays.push_back(parse_array(word));
  return arrays;
}

bool Elaborated::accepts(const std::vector<Array>& arguments) const {
  Graph inputs;
  for (const PlanParameter& parameter : graph.parameters) {
    if (parameter.role != PlanParameter::Role::output) inputs.parameters.push_back(parameter);
  }
  const Launch launch(inputs, arguments);
  return std::all_of(shape_env.requirements().begin(), shape_env.requirements().end(),
                     [&](const Requirement& need) { return evaluate(need.condition, launch.bindings).is_true(); });
}

std::vector<Array> Elaborated::run(const std::vector<Array>& arguments) const {
  const Launch launch(graph, arguments);
  evaluate(graph, launch.bindings);
  std::vector<Array> results;
  for (int i = 0; i < std::ssize(graph.parameters); ++i) {
    if (graph.parameters[i].is_written()) results.push_back(launch.read(i));
  }
  return results;
}

Elaborated elaborate_for(std::string_view program, const std::vector<Array>& arguments, Sizes sizes) {
  std::vector<ArgumentSpec> specs;
  for (const Array& array : arguments) {
    ArgumentSpec& spec = specs.emplace_back(ArgumentSpec{array.name, array.is_tensor, array.type});
    if (!array.is_tensor) spec.example = number_of(array);
    for (std::int64_t size : array.shape) {
      SizeSpec& extent = spec.shape.emplace_back();
      if (sizes == Sizes::fixed || (sizes == Sizes::unknown && size == 1)) extent.fixed = size;
      if (sizes == Sizes::examples) extent.example = size;
    }
  }
  Elaborated result;
  result.graph = elaborate(*parse_stored_program(program), specs, result.shape_env, nullptr, &result.warnings);
  verify(result.graph, result.shape_env);
  return result;
}

void expect_results(std::initializer_list<Case> cases) {
  for (const Case& test : cases) {
    for (Sizes sizes : {Sizes::examples, Sizes::fixed, Sizes::unknown}) {
      if (sizes == Sizes::unknown && test.needs_sizes) continue;
      SCOPED_TRACE(fmt::format("{}\nwith {}, sizes of kind {}", test.program, test.arguments, static_cast<int>(sizes)));
      try {
        expect_result(test, sizes);
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
    }
  }
}

void expect_errors(std::initializer_list<Case> cases) {
  for (const Case& test : cases) {
    SCOPED_TRACE(std::string(test.program.substr(0, 200)));
    try {
      elaborate_for(test.program, parse_arrays(test.arguments));
      ADD_FAILURE() << "it was accepted";
    } catch (const Error& error) {
      // The lines after the first only echo the program.
      const std::string_view message = error.what();
      EXPECT_EQ(error.kind(), Error::Kind::input) << message;
      EXPECT_NE(message.substr(0, message.find('\n')).find(test.expected), std::string::npos) << message;
    }
  }
}

}  // namespace frit::test
