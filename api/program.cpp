#include "frit/program.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "api/access.h"
#include "api/bundle_search.h"
#include "api/for_each.h"
#include "api/prepared.h"
#include "api/record.h"
#include "api/signature.h"
#include "api/tune.h"
#include "api/warnings.h"
#include "support/error.h"
#include "support/text.h"

namespace frit {
namespace {

using Arguments = std::span<const NamedArgument>;

// Plans made for earlier calls. Looking among them takes no lock.
class PlanList {
 public:
  // Calls `attempt` on plans, the last that served first, until it gives true.
  template <class Attempt>
  bool find(Attempt attempt) {
    const Node* const likely = last_used_.load(std::memory_order_acquire);
    if (likely != nullptr && attempt(*likely->prepared)) return true;
    for (const Node* node = newest_.load(std::memory_order_acquire); node != nullptr; node = node->older) {
      if (node == likely || !attempt(*node->prepared)) continue;
      last_used_.store(node, std::memory_order_release);
      return true;
    }
    return false;
  }

  // Threads that miss together each add a plan. The spare ones are harmless, and their code is compiled once.
  const Prepared& add(std::unique_ptr<const Prepared> prepared) {
    const std::lock_guard lock(mutex_);
    const Node& node = nodes_.emplace_back(Node{std::move(prepared), newest_});
    newest_ = &node;
    last_used_ = &node;
    return *node.prepared;
  }

  // Later calls plan anew. The plans stay alive, since other threads may be using them.
  void forget() {
    const std::lock_guard lock(mutex_);
    newest_ = nullptr;
    last_used_ = nullptr;
  }

 private:
  struct Node {
    std::unique_ptr<const Prepared> prepared;
    const Node* older;
  };
  std::mutex mutex_;
  std::deque<Node> nodes_;
  std::atomic<const Node*> newest_ = nullptr;
  std::atomic<const Node*> last_used_ = nullptr;
};

// Whether the arguments are exactly those for the first `count` parameters, and the plan's compile-time arguments.
bool bind_by_name(const Prepared& prepared, std::size_t count, Arguments arguments, Bindings& bindings) {
  if (arguments.size() != count + prepared.constants.size() || !has_constants(arguments, prepared.constants))
    return false;
  const std::span<const PlanParameter> parameters = prepared.parameters();
  for (int parameter = 0; parameter < static_cast<int>(count); ++parameter) {
    const int place = place_of(arguments, parameters, parameter);
    if (place < 0) return false;
    bindings.push_back(binding_of(arguments[place].value));
  }
  return true;
}

// Calls `use` if the plan has code for the arguments, and else gives false.
template <class Use>
bool try_plan(const Prepared& prepared, Arguments arguments, Use use) {
  Bindings bindings;
  if (!bind_by_name(prepared, prepared.parameters().size(), arguments, bindings)) return false;
  Call call(prepared.flat(), bindings);
  if (!call.inputs_fit() || !call.outputs_fit() || !call.select()) return false;
  use(call);
  return true;
}

// Why try_plan() gave false.
std::string why_not(const Prepared& prepared, Arguments arguments) {
  const std::span<const PlanParameter> parameters = prepared.parameters();
  Bindings bindings;
  if (!has_constants(arguments, prepared.constants)) return "it is for " + to_string(prepared.constants);
  if (!bind_by_name(prepared, parameters.size(), arguments, bindings)) {
    return fmt::format("the arguments must be {}, but are {}",
                       join(parameters, ", ", std::mem_fn(&PlanParameter::name)),
                       join(arguments, ", ", [](const NamedArgument& argument) { return std::string(argument.name); }));
  }
  Call call(prepared.flat(), bindings);
  if (!call.inputs_fit() || !call.outputs_fit()) return call.misfit();
  call.select();
  return call.failed_guards();
}

// For a plan that was elaborated from these very arguments.
std::vector<Output> outputs_for(const Prepared& prepared, Arguments arguments) {
  Bindings bindings;
  for (int parameter = 0; parameter < prepared.input_count(); ++parameter) {
    bindings.push_back(binding_of(arguments[place_of(arguments, prepared.parameters(), parameter)].value));
  }
  Call call(prepared.flat(), bindings);
  if (!call.inputs_fit()) fail("{}", call.misfit());
  return prepared.outputs(call);
}

// The front end has checked the inputs; this checks the outputs.
void check_outputs(const Prepared& prepared, Arguments arguments) {
  if (try_plan(prepared, arguments, [](Call&) {})) return;
  int parameter = prepared.input_count();
  for (const Output& output : outputs_for(prepared, arguments)) {
    if (place_of(arguments, prepared.parameters(), parameter++) >= 0) continue;
    const bool is_input_too = std::any_of(arguments.begin(), arguments.end(), [&](const NamedArgument& given) {
      return given.name == output.name && constant_of(given).empty();
    });
    fail("there is no argument for the output '{}', which is {}[{}]{}", output.name, dtype_name(output.type),
         join(output.shape, ","), is_input_too ? "; pass the name twice, the input first" : "");
  }
  fail("{}", why_not(prepared, arguments));
}

// With an example of every stride and address, the compiler makes one variant.
void add_layouts(Elaboration& elaboration, Arguments arguments) {
  const std::span<const PlanParameter> parameters = elaboration.graph.parameters;
  for (int parameter = 0; parameter < std::ssize(parameters); ++parameter) {
    const Binding binding = binding_of(arguments[place_of(arguments, parameters, parameter)].value);
    if (!binding.is_tensor) continue;
    elaboration.shape_env.set_example(Expr::address(parameter), leaf_value(Fn::address, binding, 0));
    for (int axis = 0; axis < std::ssize(binding.shape); ++axis) {
      elaboration.shape_env.set_example(Expr::stride(parameter, axis), leaf_value(Fn::stride, binding, axis));
    }
  }
}

std::unique_ptr<Prepared> prepare_interface(const Elaboration& elaboration, std::span<const ArgumentSpec> signature) {
  auto prepared = std::make_unique<Prepared>(interface_of(elaboration));
  prepared->constants = constants_of(signature);
  return prepared;
}

std::unique_ptr<Prepared> prepare_call(const Source& source, Arguments arguments, Gpu* gpu, Warnings& warnings) {
  std::string notes;
  for (const BundledPlan& bundled : gpu == nullptr ? std::vector<BundledPlan>() : search_bundles(source, *gpu, notes)) {
    std::unique_ptr<Prepared> prepared = prepare_bundled(bundled, *gpu);
    if (try_plan(*prepared, arguments, [](Call&) {})) {
      record_bundled(source, *bundled.entry);
      return prepared;
    }
    add_note(notes, *bundled.entry, why_not(*prepared, arguments));
  }

  const std::vector<ArgumentSpec> signature = specs_of(arguments);
  Elaboration elaboration = elaborate(*source.parsed, signature);
  check_outputs(*prepare_interface(elaboration, signature), arguments);
  warnings.add(elaboration);
  warnings.count_values(elaboration, signature);
  std::unique_ptr<Prepared> prepared;
  if (gpu == nullptr) {
    prepared = std::make_unique<Prepared>(std::move(elaboration));
  } else {
    add_layouts(elaboration, arguments);
    prepared = prepare_for_jit(source, signature, elaboration, *gpu, Variants::all, notes);
    record_call(source, signature, prepared->flat().plan());
  }
  prepared->constants = constants_of(signature);
  return prepared;
}

}  // namespace

struct Program::Impl {
  Source source;
  PlanList plans;
  PlanList interfaces;  // for outputs()
  Warnings warnings;
  Batches batches;
};

namespace {

// Calls `use` with a plan for the arguments, which are whole. Without `may_plan` it gives false if none is at hand.
template <class Use>
bool with_call(const Program& program, Arguments arguments, void* stream, bool may_plan, Use use) {
  auto& impl = Access::impl(program);
  Gpu* gpu = resolve(impl.source.options.device, stream);
  const auto attempt = [&](const Prepared& prepared) {
    return prepared.gpu() == gpu && try_plan(prepared, arguments, [&](Call& call) { use(prepared, call); });
  };
  if (impl.plans.find(attempt)) return true;
  if (!may_plan) return false;
  const Prepared& made = impl.plans.add(prepare_call(impl.source, arguments, gpu, impl.warnings));
  if (!attempt(made)) fail_internal("a plan does not fit the call that it was made for: {}", why_not(made, arguments));
  return true;
}

void call_program(const Program& program, Arguments arguments, const LaunchOptions& options, LaunchReport* report) {
  with_call(program, arguments, options.stream, /*may_plan=*/true, [&](const Prepared& prepared, Call& call) {
    prepared.run(call, options, Executable::MissingWorkspace::allocate, report);
  });
}

}  // namespace

Program make_program(std::shared_ptr<const ParsedProgram> parsed, Options options) {
  check_constant_inputs(*parsed, options.constant_inputs);
  auto impl = std::make_shared<Access::ProgramImpl>();
  impl->source = {std::move(parsed), std::move(options)};
  return Access::make(std::move(impl));
}

Program::Program(std::string_view text, Options options)
    : Program(make_program(parse_program(text), std::move(options))) {}

std::vector<std::string> Program::warnings() const { return impl_->warnings.list(); }

std::size_t warning_count(const Program& program) { return Access::impl(program).warnings.size(); }

const Options& Program::options() const noexcept { return impl_->source.options; }

void Program::operator()(List<NamedArgument> arguments, const LaunchOptions& options) const {
  call_program(*this, arguments, options, nullptr);
}

LaunchReport call_and_report(const Program& program, List<NamedArgument> arguments, const LaunchOptions& options) {
  LaunchReport report;
  call_program(program, arguments, options, &report);
  return report;
}

void call_with_allocator(const Program& program, List<NamedArgument> arguments, void* stream,
                         llvm::function_ref<void*(std::size_t bytes)> allocate) {
  with_call(program, arguments, stream, /*may_plan=*/true, [&](const Prepared& prepared, Call& call) {
    const std::size_t bytes = call.workspace_bytes();
    const LaunchOptions options{
        .stream = stream, .workspace = bytes == 0 ? nullptr : allocate(bytes), .workspace_bytes = bytes};
    prepared.run(call, options, Executable::MissingWorkspace::refuse, nullptr);
  });
}

int call_each(const Program& program, std::span<const Arguments> calls, std::size_t shared_count, void* stream,
              llvm::function_ref<void*(std::size_t bytes)> allocate) {
  Gpu* gpu = resolve(program.options().device, stream);
  std::vector<PlannedCall> planned;
  planned.reserve(calls.size());
  try {
    for (const Arguments arguments : calls) {
      with_call(program, arguments, stream, /*may_plan=*/true, [&](const Prepared& prepared, Call& call) {
        planned.push_back(planned_call(prepared, call, arguments, shared_count));
      });
    }
  } catch (const Error& error) {
    throw about_item(error, planned.size());
  }
  return Access::impl(program).batches.run(planned, gpu, stream, allocate);
}

void Program::for_each(List<NamedList> lists, List<NamedArgument> shared, void* stream) const {
  const std::vector<std::vector<NamedArgument>> calls = calls_of(lists, shared);
  call_each(*this, std::vector<Arguments>(calls.begin(), calls.end()), shared.size(), stream, nullptr);
}

std::vector<Output> Program::outputs(List<NamedArgument> inputs) const {
  std::vector<Output> found;
  const auto attempt = [&](const Prepared& prepared) {
    Bindings bindings;
    if (!bind_by_name(prepared, prepared.input_count(), inputs, bindings)) return false;
    Call call(prepared.flat(), bindings);
    if (!call.inputs_fit()) return false;
    found = prepared.outputs(call);
    return true;
  };
  if (impl_->interfaces.find(attempt)) return found;
  const std::vector<ArgumentSpec> signature = specs_of(inputs);
  std::unique_ptr<Prepared> prepared = prepare_interface(elaborate(*impl_->source.parsed, signature), signature);
  found = outputs_for(*prepared, inputs);
  // A plan whose outputs were given types would answer wrongly for a call that gives none.
  if (prepared->input_count() + prepared->constants.size() == inputs.size()) impl_->interfaces.add(std::move(prepared));
  return found;
}

std::size_t Program::workspace_bytes(List<NamedArgument> arguments) const {
  std::size_t bytes = 0;
  const auto read = [&](const Prepared&, Call& call) { bytes = call.workspace_bytes(); };
  if (with_call(*this, arguments, nullptr, /*may_plan=*/false, read)) return bytes;

  const Prepared interface(interface_of(elaborate(*impl_->source.parsed, specs_of(arguments))));
  const std::vector<Output> made = outputs_for(interface, arguments);
  std::vector<NamedArgument> all(arguments.begin(), arguments.end());
  int parameter = interface.input_count();
  for (const Output& output : made) {
    if (place_of(Arguments(arguments), interface.parameters(), parameter++) >= 0) continue;
    all.push_back({output.name, TensorView(nullptr, output.type, output.shape)});
  }
  with_call(*this, all, nullptr, /*may_plan=*/true, read);
  return bytes;
}

void pick_configs(const Program& program, ConfigPicker picker) {
  Access::impl(program).source.hooks.pick_config = std::move(picker);
}

Tuned tune(const Program& program, List<NamedArgument> arguments, const TuneOptions& options, const Clock& clock) {
  auto& impl = Access::impl(program);
  Source source = impl.source;
  source.options.dense_only = false;  // which is only for compile()
  const Tuned result = tune(source, specs_of(arguments), arguments, options, clock);
  impl.plans.forget();
  return result;
}

Tuned Program::tune(List<NamedArgument> arguments, const TuneOptions& options) const {
  return frit::tune(*this, arguments, options, {});
}

Kernel Program::compile(List<NamedType> signature) const { return compile(signature, impl_->source.options.device); }

Kernel Program::compile(List<NamedType> types, const Device& device) const {
  const Source& source = impl_->source;
  const std::vector<ArgumentSpec> signature = parse_signature(types);
  Gpu* gpu = resolve(device);
  const auto elaborated = [&] {
    Elaboration elaboration = elaborate(*source.parsed, signature);
    impl_->warnings.add(elaboration);
    return elaboration;
  };
  if (gpu == nullptr) return make_kernel(std::make_unique<Prepared>(elaborated()));

  std::string notes;
  for (const BundledPlan& bundled : search_bundles(source, *gpu, notes)) {
    const std::string difference = signature_difference(*bundled.entry, signature, source.options);
    if (difference.empty()) {
      record_bundled(source, *bundled.entry);
      return make_kernel(prepare_bundled(bundled, *gpu));
    }
    add_note(notes, *bundled.entry, difference);
  }
  const Variants variants = source.options.dense_only ? Variants::dense : Variants::all;
  std::unique_ptr<Prepared> prepared = prepare_for_jit(source, signature, elaborated(), *gpu, variants, notes);
  record_compile(source, signature, prepared->flat().plan());
  return make_kernel(std::move(prepared));
}

}  // namespace frit
