#include "runtime/flat_plan.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

bool is_output(const PlanParameter& parameter) { return parameter.role == PlanParameter::Role::output; }

bool reads_parameter(const Tape::Step& step) { return step.fn >= Fn::size && step.fn <= Fn::scalar; }

std::string describe_scalar(DType type) { return type == boolean ? "a bool" : type == f64 ? "a float" : "an int"; }

std::vector<std::string> names_of(const Plan& plan) {
  std::vector<std::string> names(plan.parameters.size());
  std::transform(plan.parameters.begin(), plan.parameters.end(), names.begin(), std::mem_fn(&PlanParameter::name));
  return names;
}

std::vector<int> add_all(Tape& tape, std::span<const Expr> exprs) {
  std::vector<int> slots(exprs.size());
  std::transform(exprs.begin(), exprs.end(), slots.begin(), [&](const Expr& expr) { return tape.add(expr); });
  return slots;
}

// "x.shape[1] is 100, k is 8"
std::string describe_leaves(const Expr& expr, const Plan& plan, std::span<const Binding> bindings) {
  Tape tape;
  tape.add(expr);
  std::vector<std::string> facts;
  for (const Tape::Step& step : tape.steps()) {
    if (!reads_parameter(step)) continue;
    const std::string& name = plan.parameters[step.parameter].name;
    const Number value = leaf_value(step.fn, bindings[step.parameter], step.axis);
    switch (step.fn) {
      case Fn::size: facts.push_back(fmt::format("{}.shape[{}] is {}", name, step.axis, value.integer)); break;
      case Fn::stride: facts.push_back(fmt::format("{}.stride({}) is {}", name, step.axis, value.integer)); break;
      case Fn::address: facts.push_back(fmt::format("address({}) is {:#x}", name, value.integer)); break;
      default: facts.push_back(fmt::format("{} is {}", name, to_string(Expr(value))));
    }
  }
  return join(facts);
}

}  // namespace

std::string describe(const Binding& binding) {
  if (!binding.is_tensor) return describe_scalar(binding.type);
  return fmt::format("{}[{}]", dtype_name(binding.type), join(binding.shape, ","));
}

FlatPlan::FlatPlan(Plan plan) : plan_(std::move(plan)) {
  if (!std::is_partitioned(plan_.parameters.begin(), plan_.parameters.end(), std::not_fn(is_output))) {
    fail("a plan has an input after an output");
  }
  for (const PlanParameter& parameter : plan_.parameters) shapes_.push_back(add_all(tape_, parameter.shape));
  for (const Requirement& requirement : plan_.requirements) requirements_.push_back(tape_.add(requirement.condition));
  for (const Tape::Step& step : tape_.steps()) {
    if (reads_parameter(step) && is_output(plan_.parameters[step.parameter]))
      fail("a plan's shapes depend on an output");
  }
  slot_count_ = tape_.size();

  for (const Variant& variant : plan_.variants) {
    FlatVariant& flat = variants_.emplace_back(FlatVariant{tape_});
    flat.guards = add_all(flat.tape, variant.guards);
    flat.guards_end = flat.tape.size();
    flat.workspace_bytes = flat.tape.add(variant.workspace_bytes);
    for (const KernelLaunch& kernel : variant.kernels) {
      flat.kernels.push_back({flat.tape.add(kernel.blocks), flat.tape.add(kernel.shared_bytes)});
    }
    flat.sizes_end = flat.tape.size();
    for (const Tape::Step& step : flat.tape.steps()) {
      if (step.fn == Fn::workspace) fail("a plan's guards or sizes depend on the workspace's address");
    }
    for (std::size_t i = 0; i < variant.kernels.size(); ++i) {
      for (const KernelArgument& argument : variant.kernels[i].arguments) {
        flat.kernels[i].arguments.push_back(flat.tape.add(argument.value));
      }
    }
    slot_count_ = std::max(slot_count_, flat.tape.size());
  }
}

bool Call::has_type(int parameter) {
  const PlanParameter& wanted = flat_.plan_.parameters[parameter];
  const Binding& given = bindings_[parameter];
  misfit_ = {Misfit::type, parameter};
  return given.is_tensor == wanted.is_tensor() && given.type == wanted.type &&
         given.shape.size() == wanted.shape.size();
}

bool Call::has_shape(int parameter) {
  const std::vector<int>& wanted = flat_.shapes_[parameter];
  misfit_ = {Misfit::size, parameter};
  return std::equal(wanted.begin(), wanted.end(), bindings_[parameter].shape.begin(),
                    [&](int slot, std::int64_t size) { return slots_[slot] == size; });
}

bool Call::inputs_fit() {
  const std::vector<PlanParameter>& parameters = flat_.plan_.parameters;
  int inputs = 0;
  for (; inputs < std::ssize(parameters) && !is_output(parameters[inputs]); ++inputs) {
    if (!has_type(inputs)) return false;
  }
  slots_.resize_for_overwrite(flat_.slot_count_);
  flat_.tape_.run(0, flat_.tape_.size(), bindings_, nullptr, slots_.data());
  for (int i = 0; i < std::ssize(flat_.requirements_); ++i) {
    misfit_ = {Misfit::requirement, i};
    if (!flat_.tape_.value(flat_.requirements_[i], slots_.data()).is_true()) return false;
  }
  for (int parameter = 0; parameter < inputs; ++parameter) {
    if (!has_shape(parameter)) return false;
  }
  return true;
}

std::vector<std::int64_t> Call::shape_of(int parameter) const {
  std::vector<std::int64_t> shape;
  for (const int slot : flat_.shapes_[parameter]) shape.push_back(slots_[slot]);
  return shape;
}

bool Call::outputs_fit() {
  const std::vector<PlanParameter>& parameters = flat_.plan_.parameters;
  for (int i = static_cast<int>(parameters.size()) - 1; i >= 0 && is_output(parameters[i]); --i) {
    if (!has_type(i) || !has_shape(i)) return false;
  }
  return true;
}

std::string Call::misfit() const {
  const Plan& plan = flat_.plan_;
  if (misfit_.kind == Misfit::requirement) {
    const auto& [condition, message] = plan.requirements[misfit_.index];
    return fmt::format("{}: {} is needed, but {}", message, to_string(condition, names_of(plan)),
                       describe_leaves(condition, plan, bindings_));
  }
  const PlanParameter& wanted = plan.parameters[misfit_.index];
  std::string expected;
  if (!wanted.is_tensor()) {
    expected = describe_scalar(wanted.type);
  } else if (misfit_.kind == Misfit::size || is_output(wanted)) {
    expected = fmt::format("{}[{}]", dtype_name(wanted.type), join(shape_of(misfit_.index), ","));
  } else {
    const auto spell = [](const Expr& size) { return size.as_int() ? to_string(size) : "?"; };
    expected = fmt::format("{}[{}]", dtype_name(wanted.type), join(wanted.shape, ",", spell));
  }
  return fmt::format("{}'{}' must be {}, but is {}", is_output(wanted) ? "the output " : "", wanted.name, expected,
                     describe(bindings_[misfit_.index]));
}

std::optional<int> Call::first_false_guard(const FlatPlan::FlatVariant& variant) {
  int done = flat_.tape_.size();
  for (int i = 0; i < std::ssize(variant.guards); ++i) {
    const int slot = variant.guards[i];
    variant.tape.run(done, slot + 1, bindings_, nullptr, slots_.data());
    done = std::max(done, slot + 1);
    if (!variant.tape.value(slot, slots_.data()).is_true()) return i;
  }
  return std::nullopt;
}

bool Call::select() {
  for (variant_ = 0; variant_ < std::ssize(flat_.variants_); ++variant_) {
    if (first_false_guard(chosen())) continue;
    chosen().tape.run(chosen().guards_end, chosen().sizes_end, bindings_, nullptr, slots_.data());
    return true;
  }
  return false;
}

std::string Call::failed_guards() {
  const Plan& plan = flat_.plan_;
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    const Expr& guard = plan.variants[i].guards[first_false_guard(flat_.variants_[i]).value()];
    std::string line = fmt::format("the code needs {}, but {}", to_string(guard, names_of(plan)),
                                   describe_leaves(guard, plan, bindings_));
    if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(std::move(line));
  }
  return join(lines, "; or ");
}

void Call::compute_arguments(const void* workspace) {
  chosen().tape.run(chosen().sizes_end, chosen().tape.size(), bindings_, workspace, slots_.data());
}

}  // namespace frit
