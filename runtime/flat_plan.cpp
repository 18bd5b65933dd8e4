#include "runtime/flat_plan.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/text.h"
#include "symbolic/tape.h"

namespace frit {
namespace {

bool is_output(const PlanParameter& parameter) { return parameter.role == PlanParameter::Role::output; }

std::string describe_scalar(DType type) { return type == boolean ? "a bool" : type == f64 ? "a float" : "an int"; }

std::vector<std::string> names_of(const Plan& plan) {
  std::vector<std::string> names(plan.parameters.size());
  std::transform(plan.parameters.begin(), plan.parameters.end(), names.begin(), std::mem_fn(&PlanParameter::name));
  return names;
}

// Which of the conditions, whose steps end at `ends`, a step belongs to.
int condition_of(int step, std::span<const int> ends) {
  return static_cast<int>(std::upper_bound(ends.begin(), ends.end(), step) - ends.begin());
}

// "x.shape[1] is 100, k is 8"
std::string describe_leaves(const Expr& expr, const Plan& plan, std::span<const Binding> bindings) {
  Tape tape;
  tape.add(expr);
  std::vector<std::string> shape_env;
  for (const Tape::Step& step : tape.steps()) {
    if (step.fn < Fn::size || step.fn > Fn::scalar) continue;
    const std::string& name = plan.parameters[step.parameter].name;
    const Number value = leaf_value(step.fn, bindings[step.parameter], step.axis);
    switch (step.fn) {
      case Fn::size: shape_env.push_back(fmt::format("{}.shape[{}] is {}", name, step.axis, value.integer)); break;
      case Fn::stride: shape_env.push_back(fmt::format("{}.stride({}) is {}", name, step.axis, value.integer)); break;
      case Fn::address: shape_env.push_back(fmt::format("address({}) is {:#x}", name, value.integer)); break;
      default: shape_env.push_back(fmt::format("{} is {}", name, to_string(Expr(value))));
    }
  }
  return join(shape_env);
}

}  // namespace

std::string describe(const Binding& binding) {
  if (!binding.is_tensor) return describe_scalar(binding.type);
  return fmt::format("{}[{}]", dtype_name(binding.type), join(binding.shape, ","));
}

FlatPlan::FlatPlan(Plan plan, int multiprocessors, int cluster_limit)
    : plan_(std::move(plan)), formulas_(plan_.parameters, multiprocessors, cluster_limit) {
  const std::vector<PlanParameter>& parameters = plan_.parameters;
  if (!std::is_partitioned(parameters.begin(), parameters.end(), std::not_fn(is_output))) {
    fail("a plan has an input after an output");
  }
  for (int p = 0; p < std::ssize(parameters); ++p) {
    input_count_ += is_output(parameters[p]) ? 0 : 1;
    std::vector<Value>& shape = shapes_.emplace_back();
    for (const Expr& size : parameters[p].shape) {
      const int axis = static_cast<int>(shape.size());
      shape.push_back(formulas_.add(size));
      if (size == Expr::size(p, axis)) continue;
      (is_output(parameters[p]) ? output_sizes_ : input_sizes_).push_back({p, axis, shape.back()});
    }
  }
  for (const Requirement& requirement : plan_.requirements) {
    formulas_.expect(requirement.condition);
    requirement_ends_.push_back(formulas_.size());
  }
  if (formulas_.last_parameter_read() >= input_count_) fail("a plan's shapes depend on an output");

  slot_count_ = formulas_.slot_count();
  std::span<const Expr> previous_guards;
  for (const Variant& variant : plan_.variants) {
    variants_.push_back(flatten(variant, std::exchange(previous_guards, variant.guards)));
    slot_count_ = std::max(slot_count_, variants_.back().formulas.slot_count());
  }
}

FlatPlan::FlatVariant FlatPlan::flatten(const Variant& variant, std::span<const Expr> previous_guards) const {
  FlatVariant flat{formulas_};
  Formulas& formulas = flat.formulas;
  const std::vector<Expr>& guards = variant.guards;
  for (const Expr& guard : guards) {
    formulas.expect(guard);
    flat.guard_ends.push_back(formulas.size());
  }
  const auto shared =
      std::mismatch(guards.begin(), guards.end(), previous_guards.begin(), previous_guards.end()).first -
      guards.begin();
  flat.shared_end = shared == 0 ? formulas_.size() : flat.guard_ends[shared - 1];

  flat.workspace_bytes = formulas.add(variant.workspace_bytes);
  for (const KernelLaunch& kernel : variant.kernels) {
    flat.kernels.push_back({formulas.add(kernel.blocks), formulas.add(kernel.shared_bytes)});
  }
  flat.sizes_end = formulas.size();
  if (formulas.reads_workspace()) fail("a plan's guards or sizes depend on the workspace's address");

  for (std::size_t i = 0; i < variant.kernels.size(); ++i) {
    for (const auto& [type, value] : variant.kernels[i].arguments) {
      const bool converts = value.is_real() || !is_integer(type);
      flat.kernels[i].arguments.push_back({formulas.add(value), converts ? std::optional(type) : std::nullopt});
    }
    std::vector<Value>& values = flat.kernels[i].map_values;
    for (const TensorMap& map : variant.kernels[i].tensor_maps) {
      values.push_back(formulas.add(map.address));
      for (const TensorMap::Axis& axis : map.axes) values.push_back(formulas.add(axis.size));
      for (const TensorMap::Axis& axis : map.axes) values.push_back(formulas.add(axis.stride));
    }
  }
  return flat;
}

inline bool Call::load(int first, int end) {
  const PlanParameter* wanted = flat_.plan_.parameters.data() + first;
  const Binding* given = bindings_.data() + first;
  std::int64_t* slots = slots_.data();
  for (int parameter = first; parameter < end; ++parameter, ++wanted, ++given) {
    if (given->is_tensor != wanted->is_tensor() || given->type != wanted->type ||
        given->shape.size() != wanted->shape.size()) {
      misfit_ = {Misfit::type, parameter};
      return false;
    }
    flat_.formulas_.load(parameter, *given, slots);
  }
  return true;
}

inline bool Call::has_sizes(std::span<const FlatPlan::Size> sizes) {
  for (const auto& [parameter, axis, wanted] : sizes) {
    if (bindings_[parameter].shape[axis] == wanted.bits(slots_.data())) continue;
    misfit_ = {Misfit::size, parameter};
    return false;
  }
  return true;
}

bool Call::inputs_fit() {
  slots_.resize_for_overwrite(flat_.slot_count_);
  slots_[Formulas::kWorkspaceSlot] = 0;
  if (!load(0, flat_.input_count_)) return false;
  const int end = flat_.formulas_.size();
  const int stop = flat_.formulas_.run(0, end, slots_.data());
  if (stop == end) return has_sizes(flat_.input_sizes_);
  misfit_ = {Misfit::requirement, condition_of(stop, flat_.requirement_ends_)};
  return false;
}

std::vector<std::int64_t> Call::shape_of(int parameter) const {
  std::vector<std::int64_t> shape;
  shape.reserve(flat_.shapes_[parameter].size());
  for (const Formulas::Value& size : flat_.shapes_[parameter]) shape.push_back(size.bits(slots_.data()));
  return shape;
}

bool Call::outputs_fit() {
  return load(flat_.input_count_, static_cast<int>(flat_.shapes_.size())) && has_sizes(flat_.output_sizes_);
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

// Variants are the paths of a tree of decisions, so what one has in common with the last is not tested again.
bool Call::select() {
  int stop = flat_.formulas_.size();
  for (const FlatPlan::FlatVariant& variant : flat_.variants_) {
    if (stop < variant.shared_end) continue;
    stop = variant.formulas.run(variant.shared_end, variant.sizes_end, slots_.data());
    if (stop != variant.sizes_end) continue;
    chosen_ = &variant;
    return true;
  }
  return false;
}

std::string Call::failed_guards() {
  const Plan& plan = flat_.plan_;
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    const FlatPlan::FlatVariant& variant = flat_.variants_[i];
    const int stop = variant.formulas.run(flat_.formulas_.size(), variant.sizes_end, slots_.data());
    const Expr& guard = plan.variants[i].guards.at(condition_of(stop, variant.guard_ends));
    std::string line = fmt::format("the code needs {}, but {}", to_string(guard, names_of(plan)),
                                   describe_leaves(guard, plan, bindings_));
    if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(std::move(line));
  }
  return join(lines, "; or ");
}

}  // namespace frit
