#include "frit/kernel.h"

#include "api/access.h"
#include "api/prepared.h"
#include "api/signature.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {

struct Kernel::Impl {
  std::unique_ptr<const Prepared> prepared;
  std::vector<Parameter> parameters;
};

namespace {

Parameter::Role public_role(PlanParameter::Role role) {
  switch (role) {
    case PlanParameter::Role::scalar: return Parameter::Role::scalar;
    case PlanParameter::Role::input: return Parameter::Role::input;
    case PlanParameter::Role::output: return Parameter::Role::output;
    default: return Parameter::Role::updated;
  }
}

// The first `least` parameters need an argument, and the rest may have one.
void bind_in_order(const Prepared& prepared, std::span<const Argument> arguments, std::size_t least,
                   Bindings& bindings) {
  const std::span<const PlanParameter> parameters = prepared.parameters();
  if (arguments.size() < least || arguments.size() > parameters.size()) {
    const std::span<const PlanParameter> wanted = arguments.size() < least ? parameters.first(least) : parameters;
    fail("the kernel takes {} arguments ({}), and was given {}", wanted.size(),
         join(wanted, ", ", std::mem_fn(&PlanParameter::name)), arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Binding& binding = bindings.emplace_back(binding_of(arguments[i]));
    // As in C++, an integer will do for a float.
    if (!binding.is_tensor && binding.type == i64 && !parameters[i].is_tensor() && parameters[i].type == f64) {
      binding = {.type = f64, .scalar = Number::of_real(binding.scalar.as_real())};
    }
  }
}

void select_variant(Call& call) {
  if (!call.inputs_fit() || !call.outputs_fit()) fail("{}", call.misfit());
  if (!call.select()) fail("the kernel was not compiled for such arguments: {}", call.failed_guards());
}

void launch_kernel(const Kernel& kernel, std::span<const Argument> arguments, const LaunchOptions& options,
                   LaunchReport* report) {
  const Prepared& prepared = *Access::impl(kernel).prepared;
  Bindings bindings;
  bind_in_order(prepared, arguments, prepared.parameters().size(), bindings);
  Call call(prepared.flat(), bindings);
  select_variant(call);
  prepared.run(call, options, Executable::MissingWorkspace::refuse, report);
}

}  // namespace

Kernel make_kernel(std::unique_ptr<Prepared> prepared) {
  prepared->load_all();
  auto impl = std::make_shared<Access::KernelImpl>();
  for (const PlanParameter& parameter : prepared->parameters()) {
    impl->parameters.push_back(
        {parameter.name, public_role(parameter.role), parameter.type, static_cast<int>(parameter.shape.size())});
  }
  impl->prepared = std::move(prepared);
  return Access::make(std::move(impl));
}

std::span<const Parameter> Kernel::parameters() const noexcept { return impl_->parameters; }

std::vector<Output> Kernel::outputs(List<Argument> inputs) const {
  const Prepared& prepared = *impl_->prepared;
  Bindings bindings;
  bind_in_order(prepared, inputs, prepared.input_count(), bindings);
  Call call(prepared.flat(), bindings);
  if (!call.inputs_fit()) fail("{}", call.misfit());
  return prepared.outputs(call);
}

std::size_t Kernel::workspace_bytes(List<Argument> arguments) const {
  const Prepared& prepared = *impl_->prepared;
  const std::vector<Output> made = outputs(arguments);
  std::vector<Argument> all(arguments.begin(), arguments.end());
  for (const Output& output : std::span(made).last(prepared.parameters().size() - all.size())) {
    all.emplace_back(TensorView(nullptr, output.type, output.shape));
  }
  Bindings bindings;
  bind_in_order(prepared, all, all.size(), bindings);
  Call call(prepared.flat(), bindings);
  select_variant(call);
  return call.workspace_bytes();
}

void Kernel::launch(List<Argument> arguments, const LaunchOptions& options) const {
  launch_kernel(*this, arguments, options, nullptr);
}

LaunchReport launch_and_report(const Kernel& kernel, List<Argument> arguments, const LaunchOptions& options) {
  LaunchReport report;
  launch_kernel(kernel, arguments, options, &report);
  return report;
}

}  // namespace frit
