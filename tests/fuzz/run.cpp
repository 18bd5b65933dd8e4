#include <algorithm>
#include <cmath>
#include <map>

#include "api/inspect.h"
#include "support/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/harness/tensor.h"

namespace frit::fuzz {
namespace {

using testing::Tensor;

Argument scalar_argument(DType type, double value) {
  if (type == boolean) return value != 0;
  return type == i64 ? Argument(static_cast<std::int64_t>(value)) : Argument(value);
}

// A case's arguments on one device.
class Call {
 public:
  Call(const Case& test, const Device& device, const std::string& text)
      : test_(test), device_(device), program_(text, {.device = device, .batch_invariant = test.batch_invariant}) {
    for (const Input& input : test.inputs) {
      if (input.scalar) {
        arguments_.push_back({input.name, scalar_argument(input.type, *input.scalar)});
      } else {
        add_tensor(input.name, input.type, input.shape, input.layout).write(input.elements());
      }
    }
  }

  // Outputs that the case does not list are f64.
  void add_outputs() {
    outputs_ = program_.outputs(arguments_);
    for (const frit::Output& output : outputs_) {
      const auto listed = std::find_if(test_.outputs.begin(), test_.outputs.end(),
                                       [&](const Output& other) { return other.name == output.name; });
      if (tensors_.contains(output.name)) continue;
      if (listed == test_.outputs.end()) {
        add_tensor(output.name, f64, output.shape, {});
      } else if (listed->alias.empty()) {
        add_tensor(output.name, listed->type.value_or(output.type), output.shape, listed->layout);
      } else {
        arguments_.push_back({output.name, tensor(listed->alias).view()});
      }
    }
  }

  const Program& program() const { return program_; }
  void call() { program_(arguments_); }

  // False if the program needs to know a size that the signature leaves open.
  bool launch_as_kernel() {
    std::optional<Kernel> kernel;
    std::vector<Argument> arguments;
    std::size_t workspace_bytes = 0;
    try {
      kernel = program_.compile(signature());
      for (const Parameter& parameter : kernel->parameters()) {
        const auto is_it = [&](const NamedArgument& argument) { return argument.name == parameter.name; };
        arguments.push_back(std::find_if(arguments_.begin(), arguments_.end(), is_it)->value);
      }
      workspace_bytes = kernel->workspace_bytes(arguments);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::input) return false;
      throw;
    }
    Tensor& workspace = add_tensor("workspace", u8, {static_cast<std::int64_t>(workspace_bytes)}, {});
    kernel->launch(arguments,
                   {.workspace = const_cast<void*>(workspace.view().data()), .workspace_bytes = workspace_bytes});
    return true;
  }

  Tensor& tensor(const std::string& name) { return tensors_.at(name); }
  std::map<std::string, Tensor>& tensors() { return tensors_; }

 private:
  Tensor& add_tensor(const std::string& name, DType type, const Sizes& shape, const Layout& layout) {
    auto& [key, tensor] = *tensors_.try_emplace(name, device_, type, shape, layout.strides(shape), layout.offset).first;
    arguments_.push_back({key, tensor.view()});
    return tensor;
  }

  std::vector<NamedType> signature() const {
    std::vector<NamedType> entries;
    for (const NamedArgument& argument : arguments_) {
      const Argument::Value& value = argument.value.value();
      std::string type = std::holds_alternative<bool>(value)     ? "bool"
                         : std::holds_alternative<double>(value) ? "float"
                                                                 : "int";
      if (const auto* view = std::get_if<TensorView>(&value)) {
        type = dtype_name(view->type());
        std::size_t from_last = view->shape().size();
        const std::string sizes = join(view->shape(), ",", [&](std::int64_t size) {
          return (test_.open_axes >> --from_last & 1) != 0 && size != 1 ? "?" : std::to_string(size);
        });
        if (entries.size() < test_.inputs.size()) type += "[" + sizes + "]";
      }
      entries.push_back({std::string(argument.name), type});
    }
    return entries;
  }

  const Case& test_;
  Device device_;
  Program program_;
  std::map<std::string, Tensor> tensors_;
  std::vector<frit::Output> outputs_;
  std::vector<NamedArgument> arguments_;
};

// The value that ends up in the tensor of this name; null if the tensor is only read.
const Value* value_left_in(const Case& test, const std::string& name) {
  for (const Output& output : test.outputs) {
    if (output.alias == name) return test.find_value(output.name);
  }
  return test.find_value(name);
}

// Whether `got` is what some number within `error` of `centre` rounds to.
bool is_within(DType type, Bits got, double centre, double error) {
  const auto rounded = [&](double x) { return decode_float(type, encode_float(type, x)); };
  const double value = decode_float(type, got);
  if (type == e8m0) centre = std::abs(centre);  // it has no sign
  const double least = type == e8m0 ? std::max(centre - error, 0.0) : centre - error;
  return std::isnan(centre) ? std::isnan(value) : value >= rounded(least) && value <= rounded(centre + error);
}

void compare(const Case& test, const std::string& name, Call& reference, Call& actual, std::optional<Call>& bounds,
             Outcome& outcome) {
  const DType type = reference.tensor(name).view().type();
  const std::vector<Bits> expected = reference.tensor(name).read(), got = actual.tensor(name).read();
  const Value* value = value_left_in(test, name);
  std::vector<Bits> centres, errors;
  if (value != nullptr && value->approximate && bounds) {
    centres = bounds->tensor(value->name + "_v").read();
    errors = bounds->tensor(value->name + "_e").read();
  }
  const auto agrees = [&](std::size_t i) {
    if (value == nullptr) return got[i] == expected[i];
    if (!errors.empty() && !std::isfinite(decode_float(f64, errors.at(i)))) {
      ++outcome.unbounded;
      return true;
    }
    ++outcome.compared;
    if (testing::same_element(type, got[i], expected[i])) return true;
    if (!errors.empty()) return is_within(type, got[i], decode_float(f64, centres[i]), decode_float(f64, errors[i]));
    return value->loose_zero && is_float(type) && decode_float(type, got[i]) == decode_float(type, expected[i]);
  };
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!agrees(i)) wrong.push_back(i);
  }
  if (wrong.empty()) return;
  outcome.kind = Outcome::Kind::differed;
  outcome.message +=
      fmt::format("{}: {} of {} elements differ; number {} is {}, and should be {}. ", name, wrong.size(), got.size(),
                  wrong[0], element_text(type, got[wrong[0]]), element_text(type, expected[wrong[0]]));
}

}  // namespace

bool infer(const Case& test, Value& output) {
  std::vector<NamedArgument> arguments;
  arguments.reserve(test.inputs.size());
  for (const Input& input : test.inputs) {
    arguments.push_back({input.name, input.scalar ? scalar_argument(input.type, *input.scalar)
                                                  : Argument(TensorView(nullptr, input.type, input.shape))});
  }
  try {
    for (frit::Output& found : Program(test.text(), {.device = "ref"}).outputs(arguments)) {
      if (found.name != test.outputs[0].name) continue;
      output.type = found.type;
      output.shape = std::move(found.shape);
    }
    return true;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::input) return false;
    throw Error(error.kind(), fmt::format("{}\n{}", error.what(), to_string(test)));
  }
}

Outcome run(const Case& test) {
  Outcome outcome;
  bool is_valid = false;
  try {
    Call reference(test, "ref", test.text());
    reference.add_outputs();
    reference.call();
    std::optional<Call> bounds;
    if (const std::string text = test.error_text(); !text.empty()) {
      bounds.emplace(test, "ref", text).add_outputs();
      bounds->call();
    }
    is_valid = true;

    Call actual(test, testing::test_device(test.arch), test.text());
    actual.add_outputs();
    if (test.config_seed != 0) pick_configs(actual.program(), random_configs(test.config_seed, outcome.configs));
    outcome.ran_as_kernel = test.open_axes != 0 && actual.launch_as_kernel();
    if (!outcome.ran_as_kernel) actual.call();
    for (auto& [name, tensor] : actual.tensors()) {
      if (reference.tensors().contains(name)) compare(test, name, reference, actual, bounds, outcome);
      if (tensor.surroundings_intact()) continue;
      outcome.kind = Outcome::Kind::differed;
      outcome.message += fmt::format("Bytes outside {} were written. ", name);
    }
  } catch (const Error& error) {
    outcome.kind = !is_valid && error.kind() == Error::Kind::input ? Outcome::Kind::refused : Outcome::Kind::failed;
    outcome.message = error.what();
  }
  return outcome;
}

}  // namespace frit::fuzz
