#include <nanobind/nanobind.h>

#include <exception>

#include "frontend/builtins.h"
#include "python/native/audit.h"
#include "python/native/program.h"
#include "runtime/counters.h"
#include "runtime/disk_cache.h"

namespace frit::python {
namespace {

const char* kind_name(Error::Kind kind) {
  if (kind == Error::Kind::input) return "input";
  return kind == Error::Kind::system ? "system" : "internal";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string_view what = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "backslashreplace"));
    const nb::object type = nb::module_::import_("frit._results").attr("Error");
    PyErr_SetObject(type.ptr(), type(message, kind_name(error.kind()), error.line(), error.column()).ptr());
  }
}

// From a pair of dicts, which name the gradients of outputs by place and of inputs by name.
BackwardStep backward_step(nb::handle given) {
  BackwardStep step;
  for (const auto [place, gradient] : nb::cast<nb::dict>(given[0])) {
    step.outputs.emplace_back(nb::cast<std::size_t>(place), text_of(gradient));
  }
  for (const auto [name, gradient] : nb::cast<nb::dict>(given[1])) {
    step.inputs.emplace_back(text_of(name), text_of(gradient));
  }
  return step;
}

void construct(Callable* self, const nb::str& text, const nb::str& device, bool fast, bool batch_invariant,
               const nb::list& bundles, bool dependent_launch, const nb::list& constant_inputs,
               const nb::tuple& backward) {
  Options options{.device = text_of(device),
                  .fast = fast,
                  .batch_invariant = batch_invariant,
                  .dependent_launch = dependent_launch};
  for (const nb::handle name : constant_inputs) options.constant_inputs.emplace_back(text_of(name));
  for (const nb::handle bundle : bundles) options.bundles.push_back(nb::cast<const Bundle&>(bundle));
  std::vector<BackwardStep> steps;
  for (const nb::handle step : backward) steps.push_back(backward_step(step));
  new (self) Callable(parse_program(text_of(text), std::move(steps)), std::move(options));
}

nb::object call(Callable& self, const nb::args& positional, const nb::kwargs& keywords) {
  if (!positional.empty()) throw nb::type_error("a program takes its arguments by name, as in f(x=x)");
  return self.call(keywords);
}

nb::tuple read_counters() {
  const Counters now = counters();
  return nb::make_tuple(now.compiles, now.memory_hits, now.disk_hits, now.bundle_hits, now.disk_faults, launch_count());
}

void define(nb::module_& module) {
  // A registered PyTorch op holds its program until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = FRIT_VERSION;
  // The same as __call__, for a caller that has the arguments in a dict already, and need not unpack them again.
  module.def("call", [](Callable& program, const nb::tuple& positional, const nb::dict& keywords) {
    return call(program, nb::borrow<nb::args>(positional), nb::borrow<nb::kwargs>(keywords));
  });
  module.def("for_each", &Callable::for_each);
  module.def("tune", &Callable::tune, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("is_builtin", [](const nb::str& name) { return frontend::find_builtin(text_of(name)).has_value(); });
  module.def("counters", read_counters);
  module.def("load_tuning", [](const nb::str& key) {
    const std::string text = DiskCache::from_environment().load_tuning(key.c_str());
    return nb::bytes(text.data(), text.size());
  });
  module.def("store_tuning", [](const nb::str& key, const nb::bytes& text) {
    return DiskCache::from_environment().store_tuning(key.c_str(), text.c_str());
  });
  module.def("trace",
             [](const Callable& program, const nb::dict& arguments) { return trace(program.parsed(), arguments); });
  module.def("depends_on", [](const Callable& program, const nb::dict& arguments, const nb::str& input) {
    return depends_on(program.parsed(), arguments, text_of(input));
  });
  nb::class_<Bundle>(module, "Bundle").def("__init__", [](Bundle* self, const nb::bytes& path) {
    new (self) Bundle(Bundle::from_file(path.c_str()));
  });
  nb::class_<Callable>(module, "Callable").def("__init__", construct).def("__call__", call);
  define_audit(module);
}

}  // namespace
}  // namespace frit::python

NB_MODULE(_native, module) { frit::python::define(module); }  // NOLINT
