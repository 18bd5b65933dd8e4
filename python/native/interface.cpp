#include "python/native/interface.h"

#include <algorithm>
#include <map>

#include "api/prepared.h"
#include "api/signature.h"
#include "python/native/arrays.h"
#include "python/native/constants.h"
#include "support/error.h"

namespace frit::python {
namespace {

Plan plan_interface(const ParsedProgram& program, std::span<const ArgumentSpec> specs, std::vector<int>* returned) {
  Elaboration elaboration;
  elaboration.graph = elaborate(program, specs, elaboration.shape_env, returned);
  return interface_of(elaboration);
}

ArgumentSpec spec_of(std::string_view name, nb::handle traced) {
  if (nb::len(traced) == 1) {
    const NamedArgument constant{name, constant_argument(name, traced[0]).value()};
    return specs_of({&constant, 1}).front();
  }
  const nb::object example = traced[1];
  if (nb::len(traced) == 2) {
    const NamedArgument scalar{name, plain_number(name, example).value()};
    return specs_of({&scalar, 1}).front();
  }
  const nb::object type_name = traced[2];
  const std::optional<DType> type = parse_dtype(text_of(type_name));
  if (!type) fail("'{}' has the type {}, which frit does not have", name, text_of(type_name));
  ArgumentSpec spec{.name = std::string(name), .type = *type};
  for (const nb::handle size : example) {
    spec.shape.push_back(size.is_none() ? SizeSpec{} : SizeSpec{.example = nb::cast<std::int64_t>(size)});
  }
  return spec;
}

std::vector<ArgumentSpec> traced_specs(const nb::dict& arguments) {
  std::vector<ArgumentSpec> specs;
  specs.reserve(arguments.size());
  for (const auto [name, traced] : arguments) specs.push_back(spec_of(text_of(name), traced));
  return specs;
}

// Evaluates expressions in Python's arithmetic.
class Tracer {
 public:
  Tracer(std::span<const PlanParameter> parameters, nb::handle arguments)
      : parameters_(parameters), arguments_(arguments) {}

  nb::object value(const Expr& expr) {
    if (const auto found = values_.find(expr); found != values_.end()) return found->second;
    return values_[expr] = compute(expr);
  }

  bool holds(const Expr& condition) { return !value(condition).equal(nb::int_(0)); }

 private:
  static nb::object object_of(Number number) {
    return number.is_real ? nb::cast(number.real) : nb::cast(number.integer);
  }

  nb::object compute(const Expr& expr) {
    if (const std::optional<Number> constant = expr.constant()) return object_of(*constant);
    if (expr.fn() == Fn::scalar || expr.fn() == Fn::size) {
      const nb::object given = arguments_[parameters_[expr.parameter()].name.c_str()][0];
      return expr.fn() == Fn::scalar ? given : nb::object(given[expr.axis()]);
    }
    if (expr.is_real()) return concrete(expr);
    const auto operand = [&](int i) { return value(expr.operands()[i]); };
    switch (expr.fn()) {
      case Fn::add: {
        nb::object total = nb::int_(expr.offset());
        for (const Expr::Term& term : expr.terms()) total = total + nb::int_(term.weight) * value(term.value);
        return total;
      }
      case Fn::multiply: {
        nb::object total = nb::int_(1);
        for (const Expr& factor : expr.factors()) total = total * value(factor);
        return total;
      }
      case Fn::floor_divide: return holds(expr.operands()[1]) ? operand(0).floor_div(operand(1)) : nb::int_(0);
      case Fn::minimum: return operand(operand(0) <= operand(1) ? 0 : 1);
      case Fn::maximum: return operand(operand(0) >= operand(1) ? 0 : 1);
      case Fn::less: return nb::int_(operand(0) < operand(1) ? 1 : 0);
      case Fn::less_equal: return nb::int_(operand(0) <= operand(1) ? 1 : 0);
      case Fn::equal: return nb::int_(operand(0).equal(operand(1)) ? 1 : 0);
      case Fn::select: return operand(holds(expr.operands()[0]) ? 1 : 2);
      default: return concrete(expr);
    }
  }

  nb::object concrete(const Expr& expr) {
    Number numbers[3];
    Number* next = numbers;
    for (const Expr& operand : expr.operands()) {
      *next++ = operand.is_real() ? Number::of_real(nb::cast<double>(nb::float_(value(operand))))
                                  : Number::of_integer(nb::cast<std::int64_t>(nb::int_(value(operand))));
    }
    return object_of(apply(expr.fn(), numbers[0], numbers[1], numbers[2]));
  }

  std::span<const PlanParameter> parameters_;
  nb::handle arguments_;
  std::map<Expr, nb::object> values_;
};

}  // namespace

Interface::Interface(const ParsedProgram& program, std::span<const NamedArgument> arguments)
    : flat(plan_interface(program, specs_of(arguments), &returned)) {
  const std::span<const PlanParameter> parameters = flat.plan().parameters;
  for (const NamedArgument& argument : arguments) {
    names.emplace_back(argument.name);
    constants.emplace_back(constant_of(argument));
  }
  int next = static_cast<int>(arguments.size());
  for (int parameter = 0; parameter < std::ssize(parameters); ++parameter) {
    const int place = place_of(arguments, parameters, parameter);
    places.push_back(place < 0 ? next++ : place);
  }
  if (returned.size() < 2) return;
  nb::list fields;
  for (const int parameter : returned) fields.append(parameters[parameter].name.c_str());
  result_type = nb::module_::import_("frit._results").attr("result_type")(nb::tuple(fields));
}

bool Interface::has_names_of(std::span<const NamedArgument> arguments) const {
  return std::equal(names.begin(), names.end(), arguments.begin(), arguments.end(),
                    [](std::string_view name, const NamedArgument& argument) { return name == argument.name; }) &&
         std::equal(constants.begin(), constants.end(), arguments.begin(),
                    [](std::string_view text, const NamedArgument& argument) { return text == constant_of(argument); });
}

nb::list trace(const ParsedProgram& program, const nb::dict& arguments) {
  const Plan plan = plan_interface(program, traced_specs(arguments), nullptr);
  Tracer tracer(plan.parameters, arguments);
  for (const Requirement& requirement : plan.requirements) {
    if (!tracer.holds(requirement.condition)) fail("{}", requirement.message);
  }
  nb::list outputs;
  for (const PlanParameter& parameter : plan.parameters) {
    if (!parameter.is_written()) continue;
    nb::list shape;
    for (const Expr& extent : parameter.shape) shape.append(tracer.value(extent));
    outputs.append(nb::make_tuple(parameter.name.c_str(), std::string(dtype_name(parameter.type)).c_str(), shape,
                                  parameter.role == PlanParameter::Role::updated));
  }
  return outputs;
}

bool depends_on(const ParsedProgram& program, const nb::dict& arguments, std::string_view input) {
  const Graph graph = elaborate(program, traced_specs(arguments)).graph;
  const std::vector<const Node*> nodes = graph.live_nodes();
  return std::any_of(nodes.begin(), nodes.end(), [&](const Node* node) {
    return node->op == Op::input && graph.parameters[node->parameter].name == input;
  });
}

}  // namespace frit::python
