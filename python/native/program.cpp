#include "python/native/program.h"

#include "api/inspect.h"
#include "api/signature.h"
#include "support/error.h"

namespace frit::python {
namespace {

// Adds the outputs that the caller left off, if the interface is the one for these arguments.
bool try_interface(const Interface& interface, Arguments& arguments) {
  if (!interface.has_names_of(arguments.named())) return false;
  const std::span<const PlanParameter> parameters = interface.flat.plan().parameters;
  const int given = static_cast<int>(arguments.named().size());
  llvm::SmallVector<Binding, 12> bindings;
  for (const int place : interface.places) {
    if (place >= given) break;
    bindings.push_back(binding_of(arguments.named()[place].value));
  }
  Call call(interface.flat, bindings);
  if (!call.inputs_fit()) return false;
  // The shapes come first, for adding an argument may move those that the bindings point into.
  llvm::SmallVector<std::pair<const PlanParameter*, std::vector<std::int64_t>>, 4> wanted;
  for (int parameter = 0; parameter < std::ssize(parameters); ++parameter) {
    if (interface.places[parameter] >= given) wanted.emplace_back(&parameters[parameter], call.shape_of(parameter));
  }
  for (const auto& [output, shape] : wanted) arguments.add_output(output->name, output->type, shape);
  return true;
}

// A first call compiles, and the simulator runs for long, so other threads carry on meanwhile. `queue` is given the
// stream, and a function that allocates a workspace.
template <class Queue>
void launch(const Program& program, Arguments& arguments, Queue queue) {
  void* const stream = arguments.stream();
  // Such a framework cannot be told that its new arrays are still being written.
  const bool must_wait = arguments.gpu() != kHost && arguments.array_type().is_immutable;
  const nb::gil_scoped_release release;
  queue(stream, [&](std::size_t bytes) {
    const nb::gil_scoped_acquire acquire;
    return arguments.allocate_workspace(bytes);
  });
  if (must_wait) resolve(program.options().device)->synchronise(stream);
}

void check_item(Arguments& item, Arguments& first) {
  if (item.needs_autograd()) fail("for_each has no backward pass; call it under torch.no_grad()");
  if (item.gpu() != first.gpu() || !item.array_type().framework.is(first.array_type().framework)) {
    fail("the arrays of all items must come from one framework, and be on one device");
  }
}

void report_writes(const Interface& interface, Arguments& arguments) {
  const nb::object& wrote = arguments.array_type().wrote;
  if (wrote.is_none()) return;
  const std::span<const PlanParameter> parameters = interface.flat.plan().parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const int place = interface.places[i];
    if (parameters[i].is_written() && place < std::ssize(interface.names)) wrote(arguments.object(place));
  }
}

// Hands the call to frit._autograd, which makes it again with grad mode off.
nb::object record(nb::handle program, const nb::kwargs& keywords, const Interface& interface) {
  using Role = PlanParameter::Role;
  const std::span<const PlanParameter> parameters = interface.flat.plan().parameters;
  nb::list buffers, updates, returned;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].is_written() || interface.places[i] >= std::ssize(interface.names)) continue;
    (parameters[i].role == Role::updated ? updates : buffers).append(parameters[i].name.c_str());
  }
  for (const int i : interface.returned) {
    returned.append(parameters[i].role == Role::updated ? nb::object(nb::str(parameters[i].name.c_str())) : nb::none());
  }
  const nb::object results =
      nb::module_::import_("frit._autograd").attr("record")(program, keywords, buffers, updates, returned);
  if (interface.returned.empty()) return nb::none();
  return interface.returned.size() == 1 ? nb::object(results[0]) : interface.result_type(*results);
}

nb::object results_of(const Interface& interface, const Arguments& arguments) {
  if (interface.returned.empty()) return nb::none();
  if (interface.returned.size() == 1) return arguments.object(interface.places[interface.returned[0]]);
  nb::list results;
  for (const int parameter : interface.returned) results.append(arguments.object(interface.places[parameter]));
  return interface.result_type(*results);
}

}  // namespace

Callable::Callable(std::shared_ptr<const ParsedProgram> parsed, Options options)
    : options_(std::move(options)), parsed_(std::move(parsed)) {}

nb::object Callable::call(const nb::kwargs& keywords) {
  Arguments arguments(types_);
  for (const auto [name, value] : keywords) arguments.add(text_of(name), value);
  Placed& placed = program_for(arguments);
  const Interface& interface = add_outputs(arguments);
  if (arguments.needs_autograd()) {
    arguments.release();
    return record(nb::find(*this), keywords, interface);
  }
  launch(placed.program, arguments, [&](void* stream, auto allocate) {
    call_with_allocator(placed.program, arguments.named(), stream, allocate);
  });
  report_writes(interface, arguments);
  if (warning_count(placed.program) != placed.warnings_seen) report_warnings(placed);
  return results_of(interface, arguments);
}

nb::list Callable::for_each(const nb::dict& lists, const nb::dict& shared, std::size_t count) {
  std::deque<Arguments> calls;
  std::vector<const Interface*> interfaces;
  std::vector<std::span<const NamedArgument>> named;
  for (std::size_t item = 0; item < count; ++item) {
    try {
      Arguments& arguments = calls.emplace_back(types_);
      for (const auto [name, value] : shared) arguments.add(text_of(name), value);
      for (const auto [name, items] : lists) arguments.add(text_of(name), items[item]);
      check_item(arguments, calls.front());
      interfaces.push_back(&add_outputs(arguments));
      named.push_back(arguments.named());
    } catch (const Error& error) {
      throw about_item(error, item);
    }
  }
  nb::list results;
  if (count == 0) return results;
  Placed& placed = program_for(calls.front());
  const std::size_t shared_count = shared.size();
  launch(placed.program, calls.front(),
         [&](void* stream, auto allocate) { call_each(placed.program, named, shared_count, stream, allocate); });
  for (std::size_t item = 0; item < count; ++item) {
    report_writes(*interfaces[item], calls[item]);
    results.append(results_of(*interfaces[item], calls[item]));
  }
  if (warning_count(placed.program) != placed.warnings_seen) report_warnings(placed);
  return results;
}

nb::tuple Callable::tune(const nb::dict& keywords, int candidates, const nb::bytes& save_to,
                         const nb::object& progress) {
  Arguments arguments(types_);
  for (const auto [name, value] : keywords) arguments.add(text_of(name), value);
  const Program& program = program_for(arguments).program;
  TuneOptions options{candidates, std::string(save_to.c_str(), save_to.size())};
  options.progress = [&](const std::string& line) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none())
      progress(nb::steal(PyUnicode_DecodeUTF8(line.data(), std::ssize(line), "backslashreplace")));
  };
  const Tuned result = [&] {
    const nb::gil_scoped_release release;
    return program.tune(arguments.named(), options);
  }();
  return nb::make_tuple(result.default_microseconds, result.best_microseconds);
}

void Callable::report_warnings(Placed& placed) {
  const std::vector<std::string> warnings = placed.program.warnings();
  for (const std::string& text : warnings) {
    if (!warnings_.insert(text).second) continue;
    nb::module_::import_("frit._results").attr("warn")(nb::bytes(text.data(), text.size()));
  }
  placed.warnings_seen = warnings.size();
}

Callable::Placed& Callable::program_for(const Arguments& arguments) {
  const int gpu = arguments.gpu();
  if (const auto found = programs_.find(gpu); found != programs_.end()) return found->second;
  Options options = options_;
  const bool wants_gpu = options.device.kind() == Device::Kind::cuda;
  if (gpu != kHost) {
    const Device place(fmt::format("cuda:{}", gpu));
    if (options.device != Device() && options.device != place) {
      fail("the arrays are on {}, but the program is for {}", place.name(), options.device.name());
    }
    options.device = place;
  } else if (wants_gpu && !arguments.has_arrays()) {
    fail("no argument is an array, so there is no GPU or framework to use; pass an array for an output");
  } else if (wants_gpu) {
    fail("the arrays are on the CPU; move them to the GPU, or use the simulator with device=\"sim\"");
  }
  return programs_.try_emplace(gpu, Placed{make_program(parsed_, std::move(options))}).first->second;
}

const Interface& Callable::add_outputs(Arguments& arguments) {
  for (const Interface& interface : interfaces_) {
    if (try_interface(interface, arguments)) return interface;
  }
  // Made first, since making it runs Python code, and so other threads.
  Interface made(*parsed_, arguments.named());
  const Interface& interface = interfaces_.emplace_back(std::move(made));
  if (!try_interface(interface, arguments)) fail_internal("an interface does not fit the call that it was made for");
  return interface;
}

}  // namespace frit::python
