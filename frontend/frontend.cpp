#include "frontend/frontend.h"

#include <algorithm>
#include <map>

#include "frontend/constants.h"
#include "frontend/diagnostics.h"
#include "frontend/free_names.h"
#include "frontend/gradients.h"
#include "frontend/interpreter.h"
#include "frontend/limits.h"
#include "frontend/parser.h"
#include "frontend/pointwise.h"
#include "support/error.h"

namespace frit {
namespace frontend {
namespace {

using Kind = Expression::Kind;
using Role = PlanParameter::Role;

struct Output {
  std::string name;
  Value value;
  Position position;
};

// Joins the interpreter to a signature: arguments become inputs, and the program's ending becomes outputs.
class Elaboration {
 public:
  Elaboration(const ParsedProgram& program, std::span<const ArgumentSpec> arguments, ShapeEnv& shape_env,
              bool gives_advice = false)
      : program_(program), context_(graph_, shape_env), interpreter_(context_, names_of(arguments)) {
    context_.differentiates = program.differentiates;
    context_.gives_advice = gives_advice;
    for (const ArgumentSpec& argument : arguments) unused_.emplace(argument.name, &argument);
  }

  Graph run(std::vector<int>* returned) {
    for (const std::string& name : program_.free_names) {
      if (const ArgumentSpec* argument = take_argument(name)) add_input(name, *argument);
    }
    try {
      const Interpreter::Ending ending = interpreter_.run(program_.body);
      std::vector<Output> outputs = outputs_of(ending);
      interpreter_.warn_of_lost_updates();
      for (const auto& [parameter, contents] : interpreter_.updates()) add_update(parameter, contents, outputs);
      for (const BackwardStep& step : program_.backward_steps) outputs = gradients_of(outputs, step);
      for (const Output& output : outputs) {
        const int parameter = add_output(output);
        if (returned) returned->push_back(parameter);
      }
      if (graph_.results.empty())
        fail("the program has no output; end it with an expression, an assignment or 'return'");
      check_requirements();
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::input) throw;
      fail_at(program_.text, graph_.position.line > 0 ? graph_.position : Position{1, 1}, error.what());
    }
    if (!unused_.empty()) refuse_argument(unused_.begin()->first);
    graph_.position = {};
    return context_.marks.erased_from(std::move(graph_));
  }

  std::vector<std::string> remarks() const {
    std::vector<std::string> texts;
    texts.reserve(context_.remarks.size());
    for (const auto& [position, message] : context_.remarks) {
      texts.push_back(pointing_at(program_.text, position, message));
    }
    return texts;
  }

 private:
  static std::vector<std::string_view> names_of(std::span<const ArgumentSpec> arguments) {
    std::vector<std::string_view> names;
    for (const ArgumentSpec& argument : arguments) names.push_back(argument.name);
    return names;
  }

  const ArgumentSpec* take_argument(std::string_view name) {
    const auto first = unused_.lower_bound(name);
    return first != unused_.end() && first->first == name ? unused_.extract(first).mapped() : nullptr;
  }

  [[noreturn]] void refuse_argument(std::string_view name) const {
    const std::vector<std::string> names = graph_.parameter_names();
    if (std::find(names.begin(), names.end(), name) != names.end())
      fail("there are too many arguments {}", quoted(name));
    std::vector<std::string_view> candidates(names.begin(), names.end());
    candidates.insert(candidates.end(), program_.free_names.begin(), program_.free_names.end());
    fail("the program has no input or output {}{}", quoted(name), did_you_mean(name, candidates));
  }

  // With no example to test it on, a requirement may be contradicted by a later one.
  void check_requirements() const {
    for (const Requirement& requirement : context_.shape_env.requirements()) {
      if (context_.shape_env.simplify(requirement.condition) != 0) continue;
      fail("no sizes meet all the program's conditions; one is that {}", requirement.message);
    }
  }

  void add_input(std::string_view name, const ArgumentSpec& argument) {
    Variable& variable = interpreter_.globals().variables[name];
    if (!argument.constant.empty()) {
      variable = {constant_value(argument.constant)};
      return;
    }
    const int parameter = static_cast<int>(graph_.parameters.size());
    graph_.parameters.push_back({argument.name, argument.is_tensor ? Role::input : Role::scalar, argument.type});
    if (!argument.is_tensor) {
      if (argument.is_fixed) context_.fixed_scalars.insert(parameter);
      const Expr leaf = Expr::scalar(parameter, argument.type == f64);
      if (argument.example) context_.shape_env.set_example(leaf, *argument.example);
      variable = {Scalar{leaf, argument.type}};
      return;
    }
    const int rank = static_cast<int>(argument.shape.size());
    if (rank > kMaxRank) fail("{} has {} axes, and a tensor is limited to {}", quoted(name), rank, kMaxRank);
    context_.shape_env.set_rank(parameter, rank);
    for (int axis = 0; axis < rank; ++axis) {
      graph_.parameters.back().shape.push_back(extent_of(argument.shape[axis], Expr::size(parameter, axis)));
    }
    context_.check_shape(graph_.parameters.back().shape);
    variable = {Tensor{graph_.input(parameter), argument.type, true}, parameter};
  }

  Expr extent_of(const SizeSpec& size, const Expr& leaf) {
    if (size.fixed) return *size.fixed;
    if (size.example) context_.shape_env.set_example(leaf, Number::of_integer(*size.example));
    if (size.name.empty()) return leaf;
    const Expr& first = named_sizes_.try_emplace(size.name, leaf).first->second;
    const std::optional<Number> earlier = context_.shape_env.example(first);
    if (earlier && size.example && earlier->integer != *size.example) {
      fail("the size {} is both {} and {}", quoted(size.name), earlier->integer, *size.example);
    }
    return first;
  }

  std::vector<Output> outputs_of(const Interpreter::Ending& ending) {
    std::vector<Output> outputs;
    if (!ending.statement) return outputs;
    const std::vector<Expression>& parts = ending.statement->expressions;
    const Statement::Kind kind = ending.statement->kind;
    if (kind == Statement::Kind::assign || kind == Statement::Kind::update) {
      for (std::size_t i = 0; i + 1 < parts.size(); ++i) add_assigned(parts[i], outputs);
      return outputs;
    }
    if (ending.value.is<None>()) return outputs;
    refuse_bare_pair(parts[0], ending.value);
    const auto values = ending.value.one_or_many();
    const bool is_tuple = ending.value.items() != nullptr;
    const bool is_written_out = (parts[0].kind == Kind::tuple || parts[0].kind == Kind::list) &&
                                std::none_of(parts[0].operands.begin(), parts[0].operands.end(),
                                             [](const Expression& item) { return item.kind == Kind::starred; });
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Expression& source = is_written_out ? parts[0].operands[i] : parts[0];
      const bool is_named = kind == Statement::Kind::give && source.kind == Kind::name && is_written_out == is_tuple;
      const std::string place = is_tuple ? fmt::format("out{}", i) : "out";
      outputs.push_back({is_named ? std::string(source.text) : place, values[i], source.position});
    }
    return outputs;
  }

  // The author of x.max(dim=1) alone may not know that it has two results.
  static void refuse_bare_pair(const Expression& ending, const Value& value) {
    if (ending.kind != Kind::call || !value.items() || !value.get<Sequence>()->is_selection) return;
    const std::string_view name = ending.operands[0].text;
    if (name != "max" && name != "min") return;
    fail("in PyTorch, {0} over an axis also gives indices; unpack the pair, or use a{0} for the values alone", name);
  }

  void add_assigned(const Expression& target, std::vector<Output>& outputs) {
    if (target.kind == Kind::subscript) return add_assigned(target.operands[0], outputs);
    for (const Expression& item : target.operands) add_assigned(item, outputs);
    if (target.kind != Kind::name || target.text == "_") return;
    const auto has_name = [&](const Output& output) { return output.name == target.text; };
    if (std::any_of(outputs.begin(), outputs.end(), has_name)) return;
    const Value& value = interpreter_.read(interpreter_.globals().variables.at(target.text));
    outputs.push_back({std::string(target.text), value, target.position});
  }

  // A backward pass updates nothing, but the new contents may have a gradient.
  void add_update(int parameter, const Node* contents, std::vector<Output>& outputs) {
    PlanParameter& input = graph_.parameters[parameter];
    if (!program_.backward_steps.empty()) {
      return outputs.push_back({input.name, Tensor{contents, input.type}, contents->position});
    }
    input.role = Role::updated;
    graph_.results.push_back({parameter, contents});
  }

  Tensor input_named(const std::string& name) {
    for (int i = 0; i < std::ssize(graph_.parameters); ++i) {
      const PlanParameter& input = graph_.parameters[i];
      if (input.name == name && input.is_tensor()) return {graph_.input(i), input.type};
    }
    fail("the backward pass needs a tensor {}", quoted(name));
  }

  std::vector<Output> gradients_of(const std::vector<Output>& outputs, const BackwardStep& step) {
    std::vector<Value> y, dy, x;
    for (const auto& [position, gradient] : step.outputs) {
      if (position >= outputs.size()) fail("the program has no output at position {}", position);
      y.push_back(outputs[position].value);
      dy.emplace_back(input_named(gradient));
    }
    for (const auto& [name, gradient] : step.inputs) x.emplace_back(input_named(name));
    const Value dx = vjp(context_, Sequence(std::move(y)), Sequence(std::move(x)), Sequence(std::move(dy)));
    std::vector<Output> gradients;
    for (const Value& gradient : *dx.items()) {
      gradients.push_back({step.inputs[gradients.size()].second, gradient, graph_.position});
    }
    return gradients;
  }

  int add_output(const Output& output) {
    graph_.position = output.position;
    if (!output.value.is_numeric()) {
      fail("the output {} must be a tensor or a number, not {}", quoted(output.name), output.value.describe());
    }
    for (const Result& result : graph_.results) {
      const PlanParameter& earlier = graph_.parameters[result.parameter];
      if (earlier.name != output.name) continue;
      const auto* tensor = output.value.get<Tensor>();
      if (earlier.role == Role::updated && tensor && tensor->node == result.value) return result.parameter;
      fail("there are two outputs named {}{}", quoted(output.name),
           earlier.role == Role::updated ? ": an input that is updated in place is an output too" : "");
    }
    const ArgumentSpec* buffer = take_argument(output.name);
    while (buffer && buffer->constant == "None") buffer = take_argument(output.name);
    if (buffer && !buffer->is_tensor) fail("{} is an output, so its argument must be a tensor", quoted(output.name));
    const Tensor value = to_stored(context_, output.value, buffer ? buffer->type : output.value.element_type());
    graph_.set_name(value.node, output.name);
    graph_.results.push_back({static_cast<int>(graph_.parameters.size()), value.node});
    graph_.parameters.push_back({output.name, Role::output, value.type, value.shape()});
    for (Expr& extent : graph_.parameters.back().shape) extent = context_.shape_env.simplify(extent);
    return graph_.results.back().parameter;
  }

  const ParsedProgram& program_;
  Graph graph_;
  Context context_;
  Interpreter interpreter_;
  std::multimap<std::string_view, const ArgumentSpec*> unused_;
  std::map<std::string_view, Expr> named_sizes_;
};

}  // namespace
}  // namespace frontend

std::shared_ptr<const ParsedProgram> parse_program(std::string_view text, std::vector<BackwardStep> steps) {
  if (text.size() > frontend::kMaxProgramBytes) {
    fail("the program is too large: it has {} bytes, and the limit is {}", text.size(), frontend::kMaxProgramBytes);
  }
  auto program = std::make_shared<ParsedProgram>();
  program->backward_steps = std::move(steps);
  program->text = frontend::plain_lines(text);
  const std::vector<frontend::Token> tokens = frontend::tokenise(program->text);
  program->body = frontend::parse(program->text, tokens);
  if (program->body.empty()) frontend::fail_at(program->text, {1, 1}, "the program is empty");
  program->free_names = frontend::find_free_names(program->body);
  program->normalised_text = frontend::spell(tokens) + frontend::backward_lines(program->backward_steps);
  for (const BackwardStep& step : program->backward_steps) {
    for (const auto& [position, gradient] : step.outputs) program->free_names.push_back(gradient);
  }
  const auto asks_for_gradient = [](const frontend::Token& token) {
    return token.text == "grad" || token.text == "vjp";
  };
  program->differentiates =
      !program->backward_steps.empty() || std::any_of(tokens.begin(), tokens.end(), asks_for_gradient);
  return program;
}

std::string stored_text(const ParsedProgram& program) {
  return program.text + frontend::backward_lines(program.backward_steps);
}

std::shared_ptr<const ParsedProgram> parse_stored_program(std::string_view text) {
  std::vector<BackwardStep> steps = frontend::take_backward_steps(text);
  return parse_program(text, std::move(steps));
}

std::span<const std::string> free_names(const ParsedProgram& program) { return program.free_names; }

std::string normalised_text(const ParsedProgram& program) { return program.normalised_text; }

Graph elaborate(const ParsedProgram& program, std::span<const ArgumentSpec> arguments, ShapeEnv& shape_env,
                std::vector<int>* returned, std::vector<std::string>* warnings) {
  frontend::Elaboration elaboration(program, arguments, shape_env);
  Graph graph = elaboration.run(returned);
  if (warnings) *warnings = elaboration.remarks();
  return graph;
}

std::vector<std::string> advise(const ParsedProgram& program, std::span<const ArgumentSpec> arguments) {
  ShapeEnv shape_env;
  frontend::Elaboration elaboration(program, arguments, shape_env, /*gives_advice=*/true);
  elaboration.run(nullptr);
  return elaboration.remarks();
}

}  // namespace frit
